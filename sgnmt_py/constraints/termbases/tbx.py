"""The concepts in a TBX file, of the 2008 or the 2019 standard and in any of their dialects, or in MultiTerm's XML."""

import io
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from sgnmt_py.alignment.tmx import XML_LANG, local_name
from sgnmt_py.constraints.phrases import tidy
from sgnmt_py.constraints.termbases.entries import UNKNOWN_STATUS, Cell, Concept, Status, Warn, status_of
from sgnmt_py.errors import InputError
from sgnmt_py.languages import tag_of

_CONCEPTS = ("termEntry", "conceptEntry", "conceptGrp")
_LANGUAGE_SECTIONS = ("langSet", "langSec", "languageGrp")
_TERM_SECTIONS = ("tig", "ntig", "termSec", "termGrp")
_STATUS_FIELD = re.compile(r"status|statut|usage|verwendung|authorization", re.IGNORECASE)
_GENDER_FIELD = re.compile(r"gender|genus", re.IGNORECASE)
_STRICT_STATUS_FIELD = re.compile(r"(administrative|term|usage)? ?(status|statut)", re.IGNORECASE)  # not free text


def concepts_of_tbx(content: bytes, name: str, warn: Warn) -> Iterator[Concept]:
    """The parser reads no file or address that the document names."""
    number = 0
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(content)):
            if local_name(element) in _CONCEPTS:
                number += 1
                yield Concept(f"entry {number}", list(_cells(element)))
                for value in _unknown_statuses(element):
                    warn(UNKNOWN_STATUS, f"entry {number}, {value!r}")
                element.clear()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not well-formed XML ({error}); export it again") from None
    if not number:
        raise InputError(f"{name} is XML, but has no termEntry or conceptEntry; export the termbase as TBX")


def _cells(concept: ElementTree.Element) -> Iterator[Cell]:
    """A concept that is deprecated as a whole has no term that may be used."""
    of_concept = _own_status(concept, _LANGUAGE_SECTIONS)
    for language_section in _children(concept, _LANGUAGE_SECTIONS):
        language = _language(language_section)
        of_language = max(of_concept, _own_status(language_section, _TERM_SECTIONS))
        for section in _children(language_section, _TERM_SECTIONS):
            terms = ("".join(each.itertext()) for each in section.iter() if local_name(each) == "term")
            genders = (each.text or "" for each in section.iter() if _GENDER_FIELD.search(_field(each)))
            status = max(of_language, _own_status(section, ()))
            yield Cell(language, tidy(next(terms, "")), status, gender=next(genders, ""))


def _language(section: ElementTree.Element) -> str:
    """MultiTerm names it in an element of its own."""
    element = next(iter(_children(section, ("language",))), section)
    code = element.get(XML_LANG) or element.get("lang") or element.get("type") or ""
    return tag_of(code) or code.lower()


def _own_status(section: ElementTree.Element, subsections: tuple[str, ...]) -> Status:
    fields = (field for child in section if local_name(child) not in subsections for field in child.iter())
    return max(map(_status, fields), default=Status.ADMITTED)


def _status(element: ElementTree.Element) -> Status:
    """Some tools write `<termNote type="forbidden">true</termNote>`."""
    field = _field(element)
    value = (element.text or "").strip()
    if _STATUS_FIELD.search(field):
        return status_of(value) or Status.ADMITTED
    return (value.lower() in ("true", "yes") and status_of(field)) or Status.ADMITTED


def _unknown_statuses(concept: ElementTree.Element) -> Iterator[str]:
    for element in concept.iter():
        value = (element.text or "").strip()
        if value and _STRICT_STATUS_FIELD.fullmatch(_field(element)) and status_of(value) is None:
            yield value


def _field(element: ElementTree.Element) -> str:
    return element.get("type") or local_name(element)


def _children(element: ElementTree.Element, names: tuple[str, ...]) -> list[ElementTree.Element]:
    return [child for child in element if local_name(child) in names]
