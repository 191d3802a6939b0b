"""What each column of a table holds, going by its heading."""

import re
from enum import Enum, auto
from typing import NamedTuple

from sgnmt_py.constraints.termbases.entries import Status, status_of
from sgnmt_py.constraints.termbases.languages import SOURCE, TARGET, tag_of
from sgnmt_py.constraints.termbases.rows import Row


class Kind(Enum):
    TERMS = auto()
    STATUS = auto()
    NOTE = auto()
    """Free text, which may happen to state a status."""
    MARKS = auto()
    """Headed by a status, as in `Forbidden`. It has ticks for the row's term, or other terms of that status."""
    LANGUAGE = auto()
    """The language of the row's term."""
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


_SOURCE = r"(source|src|quell|ausgangs|original)"
_TARGET = r"(target|tgt|trg|ziel)"
_TERM = r"(term|text|word|phrase|terme|terminus|begriff|benennung)s?"
_ROLES = {
    SOURCE: re.compile(rf"{_SOURCE}( ?{_TERM}|sprache)?|(t )?{_TERM}"),
    TARGET: re.compile(rf"{_TARGET}( ?{_TERM}|sprache)?|(preferred |approved )?(translations?|übersetzung|traduction)"),
}
_KINDS = {
    Kind.STATUS: re.compile(r"((term|usage|administrative|approval) ?)?(status|statut)|usage|t evaluation|verwendung"),
    Kind.NOTE: re.compile(r"(usage )?(note|comment|remark|instruction)s?|term info|kommentar|hinweis|(an|be)merkung"),
    Kind.LANGUAGE: re.compile(r"(language|lang|locale)( code)?|l code|sprache"),
    Kind.CONCEPT: re.compile(r"(e|entry|concept) ?id|id|concept|entry"),
}
_SIDES = {SOURCE: re.compile(_SOURCE), TARGET: re.compile(_TARGET)}
_LONGEST_HEADING = 60
_PART = re.compile(r"[(\[][^)\]]*[)\]]|[^\s:]+")


def columns_headed(headings: Row, first_row: Row) -> list[Column]:
    """Those that we know. `ID` and `No` over numbers are no languages, and `EN` over `EN` is no heading."""
    columns = []
    for number, heading in enumerate(headings.cells):
        is_numbered = heading.lower() in ("id", "no") and not first_row.cell(number).replace(" ", "").isalpha()
        if heading == first_row.cell(number) and headings is not first_row:
            continue
        if is_numbered:
            columns.append(Column(number, Kind.CONCEPT))
        elif len(heading) <= _LONGEST_HEADING and (column := _column(number, heading.lower())):
            columns.append(column)
    return columns


def _column(number: int, heading: str) -> Column | None:
    if column := _without_language(number, heading):
        return column
    for parts in (_PART.findall(heading), heading.replace("_", " ").split()):  # `Term (en_US)`, and `term_en`
        for end, rest in ((parts[-1:], parts[:-1]), (parts[:1], parts[1:])):
            language = _language_or_side("".join(end).strip("()[]"))
            if language and (column := _without_language(number, " ".join(rest))):
                return column._replace(language=language)
    if tag := tag_of(heading):
        return Column(number, Kind.TERMS, tag)
    before_brackets, bracket, _ = heading.partition("(")
    return _column(number, before_brackets) if bracket else None


def _without_language(number: int, heading: str) -> Column | None:
    words = " ".join(re.findall(r"[^\W_]+", heading))
    for role, pattern in _ROLES.items():
        if pattern.fullmatch(words):
            return Column(number, Kind.TERMS, role)
    for kind, pattern in _KINDS.items():
        if pattern.fullmatch(words):
            return Column(number, kind)
    if words in ("synonym", "synonyms", "alternative", "alternatives"):
        return Column(number, Kind.MARKS)
    status = status_of(words.removesuffix("s").removesuffix(" translation"))
    return Column(number, Kind.MARKS, status=status) if status else None


def _language_or_side(text: str) -> str | None:
    return next((side for side, pattern in _SIDES.items() if pattern.fullmatch(text)), None) or tag_of(text)
