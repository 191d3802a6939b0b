"""The concepts in a TBX file, of the 2008 or the 2019 standard and in any of their dialects."""

import io
from collections.abc import Iterator
from xml.etree import ElementTree

from sgnmt_py.constraints.termbases.entries import Cell, Concept, Status, status_of
from sgnmt_py.constraints.termbases.languages import tag_of
from sgnmt_py.errors import InputError

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_CONCEPTS = ("termEntry", "conceptEntry")
_LANGUAGE_SECTIONS = ("langSet", "langSec")
_TERM_SECTIONS = ("tig", "ntig", "termSec")
_STATUS_FIELDS = ("administrativestatus", "usagestatus", "normativeauthorization", "termstatus", "status")


def concepts_of_tbx(content: bytes, name: str) -> Iterator[Concept]:
    """The parser reads no file or address that the document names."""
    number = 0
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(content)):
            if _name(element) in _CONCEPTS:
                number += 1
                yield Concept(f"entry {number}", list(_cells(element)))
                element.clear()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not well-formed XML ({error}); export it again") from None
    if not number:
        raise InputError(f"{name} is XML, but has no termEntry or conceptEntry; export the termbase as TBX")


def _cells(concept: ElementTree.Element) -> Iterator[Cell]:
    for language_section in _children(concept, _LANGUAGE_SECTIONS):
        code = language_section.get(_XML_LANG) or language_section.get("lang") or ""
        for section in _children(language_section, _TERM_SECTIONS):
            terms = ("".join(each.itertext()) for each in section.iter() if _name(each) == "term")
            yield Cell(tag_of(code) or code.lower(), next(terms, ""), max(map(_status, section.iter())))


def _status(element: ElementTree.Element) -> Status:
    """A field is an element's type or its name. Some tools write `<termNote type="forbidden">true</termNote>`."""
    field = element.get("type") or _name(element)
    value = (element.text or "").strip()
    if field.lower() in _STATUS_FIELDS:
        return status_of(value) or Status.ADMITTED
    return (value.lower() in ("true", "yes") and status_of(field)) or Status.ADMITTED


def _children(element: ElementTree.Element, names: tuple[str, ...]) -> list[ElementTree.Element]:
    return [child for child in element if _name(child) in names]


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
