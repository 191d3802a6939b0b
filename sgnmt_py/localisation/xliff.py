"""XLIFF 1 and 2. The tree is edited in place, since translate-toolkit's units drop inline tags and indent anew."""

import codecs
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from lxml import etree

from sgnmt_py.alignment.tmx import XML_LANG
from sgnmt_py.errors import InputError
from sgnmt_py.localisation.inline import Element, Inline, inherited, name_of
from sgnmt_py.localisation.languages import agree
from sgnmt_py.localisation.message import Format, Message

_NOT_STARTED = ("new", "needs-translation", "initial")
_FINISHED = ("translated", "reviewed", "final", "signed-off")
_FOR_REVIEW = "needs-review-translation"
_SUBSTATE_FOR_REVIEW = "sgnmt:needs-review"
_PROLOGUE = re.compile(r"\ufeff?(<\?xml\s[^>]*>\s*)?")


@dataclass(frozen=True)
class _Segment:
    """`unit` is a `trans-unit`, or in XLIFF 2 a `segment`. `source` is its source, or one `mrk` of its `seg-source`."""

    unit: Element
    source: Element
    part: Element  # which names the languages

    @property
    def target(self) -> Element | None:
        target = self.unit.find("{*}target")
        if target is None or name_of(self.source) == "source":
            return target
        return next((each for each in _marked_segments(target) if each.get("mid") == self.source.get("mid")), target)

    @property
    def is_untranslated(self) -> bool:
        """Some tools start a target as a copy of its source, and say so in its state."""
        if not _is_translatable(self.source) or self._is_locked:
            return False
        target = self.target
        state = inherited(self.unit if target is None else target, "state")
        if state in _FINISHED or self.unit.get("approved") == "yes":
            return False
        if target is None or _is_blank(target):
            return True
        return state in _NOT_STARTED and _content(target) == _content(self.source)

    @property
    def is_by_a_person(self) -> bool:
        target = self.target
        if target is None or _is_blank(target) or self.is_untranslated:
            return False
        if inherited(target, "state") == _FOR_REVIEW:
            return inherited(target, "state-qualifier") != "mt-suggestion"
        return (self.unit.get("state"), self.unit.get("subState")) != ("initial", _SUBSTATE_FOR_REVIEW)

    @property
    def _is_locked(self) -> bool:
        """memoQ and Phrase say so on the unit, and Trados in a list of its segments."""
        listed = self.unit.iterfind("{*}seg-defs/{*}seg")
        holders = [self.unit, *(each for each in listed if each.get("id") == self.source.get("mid"))]
        attributes = (attribute for holder in holders for attribute in holder.items())
        return any(
            etree.QName(name).localname == "locked" and value in ("true", "locked") for name, value in attributes
        )


class Xliff(Format):
    def __init__(self, content: bytes) -> None:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)
        try:
            self._root = etree.fromstring(content, parser)
            is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            self._encoding = "utf-16" if is_wide else self._root.getroottree().docinfo.encoding
            self._original = content.decode(self._encoding)
        except (etree.XMLSyntaxError, LookupError, UnicodeError) as error:
            raise InputError(f"not well-formed XML ({getattr(error, 'msg', error)}): export it again") from None
        if name_of(self._root) != "xliff":
            raise InputError(f"XML that starts with <{name_of(self._root)}> is not XLIFF: export it as XLIFF or PO")
        self._is_first_version = not self._root.get("version", "1").startswith("2")
        self._attributes = ("source-language", "target-language") if self._is_first_version else ("srcLang", "trgLang")
        self._parts = self._root.findall("{*}file") if self._is_first_version else [self._root]
        self._segments = [segment for part in self._parts for segment in _segments(part)]

    def languages(self) -> list[tuple[str | None, str | None]]:
        parts = [segment.part for segment in self._segments if segment.is_untranslated] or self._parts[:1]
        return list(dict.fromkeys(map(self._languages_of, parts))) or [(None, None)]

    def _languages_of(self, part: Element) -> tuple[str | None, str | None]:
        source, target = self._attributes
        return part.get(source) or None, part.get(target) or None

    def sources(self) -> list[str]:
        return ["".join(segment.source.itertext()) for segment in self._segments]

    def human_translations(self) -> set[str]:
        return {_content(segment.target) for segment in self._segments if segment.is_by_a_person}

    def untranslated(self, src_lang: str | None, trg_lang: str | None) -> list[Message]:
        messages = []
        for segment in self._segments:
            source, target = self._languages_of(segment.part)
            if segment.is_untranslated and agree(source, src_lang) and agree(target, trg_lang):
                if trg_lang and not target:
                    segment.part.set(self._attributes[1], trg_lang.replace("_", "-"))
                inline = Inline(segment.source)
                name = f"line {segment.source.sourceline}"
                fill = partial(self._fill, segment, inline)
                messages.append(Message(name, inline.text, fill, spellings=inline.spellings()))
        if messages and not (trg_lang or self._is_first_version or self._root.get("trgLang")):
            raise InputError("XLIFF 2 must name its target language: give it a trgLang")
        return messages

    def _fill(self, segment: _Segment, inline: Inline, translation: str) -> None:
        try:
            content = inline.rebuilt(translation)
        except ValueError:
            raise InputError("its translation has a character that XML forbids") from None
        whole = _whole_target(segment)
        target = segment.target
        assert target is not None
        target.text = content.text
        target[:] = list(content)
        if self._is_first_version:
            whole.set("state", _FOR_REVIEW)
            whole.set("state-qualifier", "mt-suggestion")
        else:
            segment.unit.set("state", "initial")  # any later state says that a translator has seen it
            segment.unit.set("subState", _SUBSTATE_FOR_REVIEW)

    def content(self) -> bytes:
        text = etree.tostring(self._root.getroottree(), encoding="unicode")
        if "\r\n" in self._original:
            text = text.replace("\n", "\r\n")
        prologue = _PROLOGUE.match(self._original)
        assert prologue
        ending = self._original[len(self._original.rstrip()) :]
        return (prologue[0] + text + ending).encode(self._encoding, "xmlcharrefreplace")


def _segments(part: Element) -> Iterator[_Segment]:
    for unit in part.iter("{*}trans-unit", "{*}segment"):
        if unit.get("restype") != "x-gettext-domain-header":
            for source in _segmented_sources(unit) or unit.findall("{*}source"):
                yield _Segment(unit, source, part)


def _segmented_sources(unit: Element) -> list[Element]:
    """None if the target has text that is not cut into segments."""
    segmented, target = unit.find("{*}seg-source"), unit.find("{*}target")
    is_whole = target is not None and not _is_blank(target) and not _marked_segments(target)
    return [] if segmented is None or is_whole else _marked_segments(segmented)


def _marked_segments(element: Element) -> list[Element]:
    return element.findall(".//{*}mrk[@mtype='seg']")


def _is_blank(element: Element) -> bool:
    """A comment is no content."""
    return not element.xpath("string()").strip() and all(child.tag is etree.Comment for child in element)


def _is_translatable(source: Element) -> bool:
    return inherited(source, "translate") != "no" and not _is_blank(source)


def _content(element: Element) -> str:
    return Inline(element).text


def _whole_target(segment: _Segment) -> Element:
    """The unit's `target`, which is made if need be, with an empty `mrk` for each segment to translate."""
    unit = segment.unit
    source = [each for each in unit if name_of(each) in ("source", "seg-source")][-1]
    target = unit.find("{*}target")
    if target is None:
        target = unit.makeelement(source.tag.removesuffix(name_of(source)) + "target")
        target.attrib.update({name: value for name, value in source.items() if name != XML_LANG})
        previous = source.getprevious()
        source.addnext(target)
        target.tail = source.tail
        source.tail = unit.text if previous is None else previous.tail  # the indentation
    if name_of(segment.source) == "mrk" and not _marked_segments(target):
        target.text = source.text
        target[:] = map(copy.deepcopy, source)
        for each in filter(_is_translatable, _marked_segments(target)):
            each.text = None
            each[:] = []
    return target
