"""gettext's PO files and templates, through translate-toolkit."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import regex
from translate.lang.data import get_language

from sgnmt_py.errors import InputError
from sgnmt_py.languages import base_language
from sgnmt_py.localisation.message import Format, Message
from sgnmt_py.localisation.plurals import PluralRule
from sgnmt_py.localisation.po_text import PoText

_PRINTF_LANGUAGES = "c objc python php perl java-printf javascript ruby awk lua tcl go elisp"
# These ask a translator for something other than a translation.
_NOT_TEXT = regex.compile(r"translator[-_]credits|Your (names|emails)|default:(LTR|mm)|calendar:\S+")
_UNREAD_ESCAPE = regex.compile(r'\\[^ntr"\\]')  # which the toolkit would read as a letter


class Po(Format):
    def __init__(self, content: bytes) -> None:
        self._text = PoText(content)
        self._store = self._text.store
        self._units = [unit for unit in self._store.unit_iter() if unit.source.strip()]
        if not (self._units or self._store.header()):
            raise InputError("it has no messages: give a PO or XLIFF file")
        self._header = self._store.parseheader()
        self.shortcut_mark = self._header.get("X-Accelerator-Marker")

    def languages(self) -> list[tuple[str | None, str | None]]:
        target = self._header.get("Language") or self._store.gettargetlanguage()
        source = self._header.get("X-Source-Language")
        return [(None if source in ("", "C") else source, target or None)]  # `C` is the locale without a language

    def sources(self) -> list[str]:
        return [str(unit.source) for unit in self._units]

    def human_translations(self) -> set[str]:
        units = (unit for unit in self._units if not unit.isfuzzy())
        return {target for unit in units for target in _targets(unit, 0) if target}

    def untranslated(self, src_lang: str | None, trg_lang: str | None) -> list[Message]:
        self._complete_header(self.languages()[0][1] or trg_lang)
        forms, expression = self._store.getheaderplural()
        rule = None
        if any(unit.hasplural() for unit in self._units):
            if not (forms and expression):
                raise InputError("it has plurals, but their forms are not known: check its Plural-Forms")
            rule = PluralRule(forms, expression)
        units = (unit for unit in self._units if not _NOT_TEXT.fullmatch(unit.source))
        return [message for unit in units for message in _messages(unit, rule)]

    def content(self) -> bytes:
        return self._text.content()

    def _complete_header(self, language: str | None) -> None:
        """Adds what gettext needs to compile the file, where it is missing or still a template's."""
        first = self._store.units[0]
        if first.isblank():  # an empty header, beside which the toolkit would put a second
            first.target = "MIME-Version: 1.0\n"
        fields = {}
        if language and not self._header.get("Language"):
            fields["Language"] = language.replace("-", "_")
        known = language and (get_language(language) or get_language(base_language(language)))
        plural_forms = self._header.get("Plural-Forms")
        if known and (not plural_forms or "EXPRESSION" in plural_forms):
            fields["Plural_Forms"] = f"nplurals={known[1]}; plural={known[2]};"
        if fields or "Content-Type" not in self._header:
            self._store.updateheader(add=True, **fields)
            self._store.updateheader()  # fills in the charset of a header that is new


def _messages(unit: Any, rule: PluralRule | None) -> Iterator[Message]:
    """One for each form that is empty."""
    name = f"msgid {str(unit.source)!r:.60}"
    is_printf = any(unit.hastypecomment(f"{language}-format") for language in _PRINTF_LANGUAGES.split())
    sources = rule.sources(*unit.source.strings) if rule and unit.hasplural() else [(unit.source, None)]
    targets = _targets(unit, len(sources))
    for form, (text, count) in enumerate(sources):
        if not targets[form]:
            form_name = f"{name}, form {form}" if unit.hasplural() else name
            serves_several_forms = sum(other == text for other, _ in sources) > 1
            fill = partial(_fill, unit, form, len(sources))
            yield Message(form_name, str(text), fill, count, is_printf, serves_several_forms)


def _targets(unit: Any, forms: int) -> list[str]:
    """A template has two empty forms, however many the language has."""
    targets = list(map(str, getattr(unit.target, "strings", [unit.target])))
    while targets and not targets[-1]:
        targets.pop()
    return targets + [""] * (forms - len(targets))


def _fill(unit: Any, form: int, forms: int, translation: str) -> None:
    if escape := _UNREAD_ESCAPE.search("".join(unit.msgid + unit.msgid_plural).replace("\\\\", "")):
        raise InputError(f"it has the escape {escape[0]}, which cannot be copied")
    targets = _targets(unit, forms)
    # The other forms keep their lines, which may have such escapes too.
    kept = {other: unit.msgstr[other] for other, target in enumerate(targets) if target}
    targets[form] = translation
    unit.target = targets
    for other, lines in kept.items():
        unit.msgstr[other] = lines
    unit.markfuzzy()
