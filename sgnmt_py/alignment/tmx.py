"""The sentence pairs in a TMX translation memory."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import IO
from xml.etree import ElementTree

from sgnmt_py.errors import InputError
from sgnmt_py.files import composed
from sgnmt_py.languages import are_other_variants, tag_of, variants_of

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
UNNAMED_PLACEHOLDER = "{x}"
_XML_SPACES = re.compile(r"[ \t\r\n]+")  # A no-break space is text.
_FORMATTING_CODES = {"bpt", "ept", "it", "ut"}


def pairs_of_tmx(stream: IO[bytes], name: str, src_lang: str, trg_lang: str) -> Iterator[tuple[str, str]]:
    seen: set[str] = set()
    try:
        for _, unit in ElementTree.iterparse(stream):
            if local_name(unit) == "tu":
                segments = _segments_by_language(unit)
                seen |= segments.keys()
                if tags := _chosen(tuple(segments), src_lang, trg_lang):
                    yield _pair(segments[tags[0]], segments[tags[1]])
                unit.clear()
    except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
        raise InputError(f"{name} is not a well-formed TMX file ({error}); export it again") from None
    if not seen:
        raise InputError(f"{name} is XML, but has no translation unit with a language; export the memory as TMX")
    if not _chosen(tuple(seen), src_lang, trg_lang):
        raise InputError(f"{name} has the languages {', '.join(sorted(seen))}; choose --src_lang and --trg_lang there")


@lru_cache(1 << 10)
def _chosen(tags: tuple[str, ...], src_lang: str, trg_lang: str) -> tuple[str, str] | None:
    """The closest source and target."""
    pairs = ((source, target) for source in _fitting(src_lang, tags) for target in _fitting(trg_lang, tags))
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


def _fitting(language: str, tags: tuple[str, ...]) -> list[str]:
    wanted = _tag(language)
    return [tag for tag in variants_of(wanted, tags) if not are_other_variants(tag, wanted)]


def _segments_by_language(unit: ElementTree.Element) -> dict[str, ElementTree.Element]:
    segments = {}
    for variant in unit:
        language = _tag(variant.get(XML_LANG) or variant.get("lang") or "")
        for segment in variant:
            if local_name(segment) == "seg" and language:
                segments[language] = segment
    return segments


def _pair(source: ElementTree.Element, target: ElementTree.Element) -> tuple[str, str]:
    """Where the source has no placeholder, the translation's is its own layout, such as a line break."""
    if source.find(".//{*}ph") is None:
        for placeholder in target.findall(".//{*}ph"):
            placeholder[:] = []
            placeholder.text = " "
    return _line(source), _line(target)


def _line(segment: ElementTree.Element) -> str:
    return composed(_XML_SPACES.sub(" ", _text(segment)).strip(" "))


def _text(element: ElementTree.Element) -> str:
    """Formatting is dropped. A placeholder keeps its native text, such as `%d`, and is `{x}` if it has none."""
    if local_name(element) in _FORMATTING_CODES:
        return ""
    text = (element.text or "") + "".join(_text(inner) + (inner.tail or "") for inner in element)
    return text or (UNNAMED_PLACEHOLDER if local_name(element) == "ph" else "")


def local_name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


@lru_cache(1 << 10)
def _tag(language: str) -> str:
    return tag_of(language) or language.lower().replace("_", "-")
