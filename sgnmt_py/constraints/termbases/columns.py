"""What each column of a table holds, going by its heading."""

import re
from enum import Enum, auto
from typing import NamedTuple

from sgnmt_py.constraints.termbases.entries import Status, status_of
from sgnmt_py.tables.headings import is_numbering, language_of_text, readings
from sgnmt_py.tables.rows import Row


class Kind(Enum):
    TERMS = auto()
    STATUS = auto()
    NOTE = auto()
    """Free text, which may happen to state a status."""
    MARKS = auto()
    """Headed by a status, as in `Forbidden`. It has ticks for the row's term, or other terms of that status."""
    LANGUAGE = auto()
    """The language of the row's term."""
    GENDER = auto()
    CONCEPT = auto()
    """Where each term has its own row, what synonyms and translations share."""


class Column(NamedTuple):
    number: int
    kind: Kind
    language: str = ""  # or SOURCE or TARGET, if the heading has either
    status: Status = Status.ADMITTED  # of MARKS

    @property
    def allows_terms(self) -> bool:
        return self.kind is Kind.MARKS and self.status < Status.FORBIDDEN


_KINDS = {
    Kind.STATUS: re.compile(r"((term|usage|administrative|approval) ?)?(status|statut)|usage|t evaluation|verwendung"),
    Kind.NOTE: re.compile(r"(usage )?(note|comment|remark|instruction)s?|term info|kommentar|hinweis|(an|be)merkung"),
    Kind.LANGUAGE: re.compile(r"(language|lang|locale)( code)?|l code|sprache"),
    Kind.GENDER: re.compile(r"(grammatical )?gender|genus|geschlecht"),
    Kind.CONCEPT: re.compile(r"(e|entry|concept) ?id|id|concept|entry"),
}


def columns_headed(headings: Row, first_row: Row) -> list[Column]:
    """Those that we know. `EN` over `EN` is no heading."""
    columns = []
    for number, heading in enumerate(headings.cells):
        if heading == first_row.cell(number) and headings is not first_row:
            continue
        if is_numbering(heading, first_row.cell(number)):
            if heading.lower() in ("id", "no"):  # a `Term ID` does not join rows
                columns.append(Column(number, Kind.CONCEPT))
        elif column := _column(number, heading):
            columns.append(column)
    return columns


def _column(number: int, heading: str) -> Column | None:
    for language, words in readings(heading):
        if of_terms := language_of_text(language, words):
            return Column(number, Kind.TERMS, of_terms)
        if column := _beside_terms(number, words):
            return column._replace(language=language)
    return None


def _beside_terms(number: int, words: str) -> Column | None:
    for kind, pattern in _KINDS.items():
        if pattern.fullmatch(words):
            return Column(number, kind)
    if words in ("synonym", "synonyms", "alternative", "alternatives"):
        return Column(number, Kind.MARKS)
    status = status_of(words.removesuffix("s").removesuffix(" translation"))
    return Column(number, Kind.MARKS, status=status) if status else None
