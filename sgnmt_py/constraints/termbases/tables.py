"""The concepts in a table: one for each row, or as in IATE's export one for each group of rows."""

import operator
import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile
from typing import NamedTuple

from sgnmt_py.constraints.termbases.columns import Column, Kind, columns_headed
from sgnmt_py.constraints.termbases.entries import (
    UNKNOWN_STATUS,
    Cell,
    Concept,
    Status,
    Warn,
    mentions_restriction,
    status_of,
)
from sgnmt_py.errors import InputError
from sgnmt_py.languages import language_of, tag_of
from sgnmt_py.tables.headings import HEADER_ROWS, SOURCE, TARGET, are_headings
from sgnmt_py.tables.rows import OMEGAT_ENDINGS, Row, Sheet, has_several

_SAMPLE_ROWS = 1000
# Excel writes its truth values in the language of its user.
_TICK = re.compile(r"[xyj1✓✔]|yes|true|ja|wahr|waar|oui|vrai|s[iíì]|sim|vero|verdadero|verdadeiro", re.IGNORECASE)
_NO_TICK = re.compile(r"[n0–-]?|no|false|nein|nee|falsch|onwaar|non|faux|não|falso|n/a", re.IGNORECASE)
_DEFINITION = re.compile(r"(definition|description|explanation|meaning)s?|beschreibung|erklärung", re.IGNORECASE)
_MEMOQ_HEADING = "Term_Info"
_MEMOQ_WILDCARD = re.compile(r"(?<=\w)[|*]|\*(?=\w)")  # `batter|y` marks a stem


class _Layout(NamedTuple):
    columns: list[Column]
    rows: list[Row]  # below the headings
    width: int


class Table:
    def __init__(self, sheet: Sheet, name: str) -> None:
        self._sheet = sheet
        self._name = name
        self._rows = list(dropwhile(lambda row: not has_several(row.cells), sheet.rows))  # without the title
        self._headed = self._as_from_deepl() or self._by_headings() or self._as_list_to_keep()

    @property
    def has_headings(self) -> bool:
        return self._headed is not None

    @property
    def names_languages(self) -> bool:
        columns = self._headed.columns if self._headed else []
        return any(each.kind is Kind.LANGUAGE or each.language not in ("", SOURCE, TARGET) for each in columns)

    def concepts(self, warn: Warn) -> Iterator[Concept]:
        if not (self._headed or self._rows):
            return
        layout = self._headed or self._without_headings()
        reader = _RowReader(layout.columns, status_of(self._sheet.name) or Status.ADMITTED, warn)
        groups: dict[str, Concept] = {}
        group = ""
        for row in layout.rows:
            place = self._sheet.place(row)
            lacks_separator = len(row.cells) == 1 and layout.width > 1
            if lacks_separator or any(row.cells[layout.width :]):
                raise InputError(
                    f"{self._name}, {place}: expected {layout.width} columns but found {len(row.cells)}; "
                    "separate them as in the other rows, and quote a term that holds the separator"
                )
            if reader.group_column is None:
                yield Concept(place, reader.cells(row, place))
            else:
                group = row.cell(reader.group_column) or group  # it may stand only in its first row
                groups.setdefault(group, Concept(place, [])).cells.extend(reader.cells(row, place))
        yield from groups.values()

    def _as_from_deepl(self) -> _Layout | None:
        """No headings: each row has two terms and their two languages."""
        top = self._rows[:2]
        width = len(top[0].cells) if top else 0
        languages = [number for number in range(width) if all(tag_of(row.cell(number)) for row in top)]
        terms = [number for number in range(width) if top[0].cell(number) and number not in languages]
        if len(languages) != 2 or len(terms) < 2:
            return None
        if len(top) == 1 and not _is_lone_entry(top[0], terms, languages):
            return None
        columns = []
        for side, term, language in zip((SOURCE, TARGET), terms, languages, strict=False):
            columns += [Column(term, Kind.TERMS, side), Column(language, Kind.LANGUAGE, side)]
        return _Layout(columns, self._rows, width)

    def _by_headings(self) -> _Layout | None:
        for index, row in enumerate(self._rows[:HEADER_ROWS]):
            below = self._rows[index + 1 :]
            columns = _without_stray_roles(columns_headed(row, below[0] if below else self._rows[index - 1]))
            languages = {column.language for column in columns if column.kind is Kind.TERMS}
            if are_headings(row, languages, is_first=index == 0) or _group_column(columns) is not None:
                below = [each for each in below if each.cells != row.cells]  # files that were joined repeat them
                columns += _other_status_columns(row, columns, below[:_SAMPLE_ROWS])
                if _MEMOQ_HEADING in row.cells:
                    below = [Row(line, [_MEMOQ_WILDCARD.sub("", cell) for cell in cells]) for line, cells in below]
                return _Layout(columns, below, max(len(self._rows[0].cells), len(row.cells)))
        return None

    def _as_list_to_keep(self) -> _Layout | None:
        """One column, on a sheet with a name such as `Do not translate`."""
        if self._rows or status_of(self._sheet.name) is not Status.DO_NOT_TRANSLATE:
            return None
        rows = [Row(row.line, [max(row.cells)]) for row in self._sheet.rows]
        has_heading = bool(columns_headed(rows[0], rows[0]))
        return _Layout([Column(0, Kind.TERMS, SOURCE)], rows[1:] if has_heading else rows, 1)

    def _without_headings(self) -> _Layout:
        rows = self._rows
        width = len(rows[0].cells)
        has_term_heading = any(column.kind is Kind.TERMS for column in columns_headed(rows[0], rows[0]))
        if has_term_heading and any(map(_DEFINITION.fullmatch, rows[0].cells)):
            raise InputError(
                f"{self._name}, {self._sheet.place(rows[0])}: it seems to have definitions but no translations; "
                "head two columns with their languages, or 'source' and 'target'"
            )
        is_omegat = self._sheet.separator == "\t" and self._name.lower().endswith(OMEGAT_ENDINGS)
        if is_omegat and any(map(str.isalpha, rows[0].cell(0))):
            columns = [Column(0, Kind.TERMS, SOURCE), Column(1, Kind.TERMS, TARGET), Column(2, Kind.NOTE)]
            return _Layout(columns, rows, len(columns))
        filled = sorted({number for row in rows for number, cell in enumerate(row.cells[:width]) if cell})
        if len(filled) > 2:
            raise InputError(
                f"{self._name}, {self._sheet.place(rows[0])}: cannot tell which of {len(filled)} columns hold "
                "the terms; head two of them with their languages, or 'source' and 'target'"
            )
        return _Layout([Column(filled[0], Kind.TERMS, SOURCE), Column(filled[1], Kind.TERMS, TARGET)], rows, width)


def _is_lone_entry(row: Row, terms: list[int], languages: list[int]) -> bool:
    """Whether a table's only row has two terms, each before its language. An empty export has only its headings."""
    has_headings = any(column.number in terms for column in columns_headed(row, row))
    return len(terms) == 2 and all(map(operator.lt, terms, languages)) and not has_headings


def _without_stray_roles(columns: list[Column]) -> list[Column]:
    """Beside two languages, `Source` says where a term was found. Of `Source` and `Term`, the first is the source."""
    first_of = {each.language: each for each in reversed(columns) if each.kind is Kind.TERMS}
    if SOURCE in first_of and TARGET in first_of:
        return [each for each in columns if each.kind is not Kind.TERMS or each in (first_of[SOURCE], first_of[TARGET])]
    if len(first_of.keys() - {SOURCE, TARGET}) > 1:
        return [each for each in columns if each.kind is not Kind.TERMS or each.language not in (SOURCE, TARGET)]
    return columns


def _other_status_columns(headings: Row, known: list[Column], rows: list[Row]) -> list[Column]:
    """Those that hold mostly statuses, under a heading that we do not know."""
    columns = []
    for number in sorted(set(range(len(headings.cells))) - {column.number for column in known}):
        cells = [row.cell(number) for row in rows if row.cell(number)]
        if 2 * sum(status_of(cell) is not None for cell in cells) > len(cells):
            columns.append(Column(number, Kind.STATUS))
    return columns


def _group_column(columns: list[Column]) -> int | None:
    """In a table with a row for each term, the column that numbers the concepts."""
    kinds = Counter(column.kind for column in columns)
    if kinds[Kind.TERMS] != 1 or not kinds[Kind.LANGUAGE]:
        return None
    return next((column.number for column in columns if column.kind is Kind.CONCEPT), None)


class _RowReader:
    def __init__(self, columns: list[Column], usual_status: Status, warn: Warn) -> None:
        self._usual_status = usual_status
        self._warn = warn
        self.group_column = _group_column(columns)
        terms = [column for column in columns if column.kind is Kind.TERMS]
        others = [column for column in columns if column.kind not in (Kind.TERMS, Kind.CONCEPT)]
        self._details = {term: [other for other in others if _describes(other, term, columns)] for term in terms}

    def cells(self, row: Row, place: str) -> list[Cell]:
        cells = []
        for term, details in self._details.items():
            language = term.language
            status = self._usual_status
            gender = ""
            listed = []
            for column in details:
                text = row.cell(column.number)
                if column.kind is Kind.LANGUAGE:
                    language = tag_of(text) or text.lower() or language
                elif column.kind is Kind.GENDER:
                    gender = text or gender
                elif column.kind is not Kind.MARKS:
                    status = max(status, self._status(column, text, place))
                elif self._is_ticked(column, row, place):
                    status = max(status, column.status)
                elif column.status is not Status.DO_NOT_TRANSLATE and not _NO_TICK.fullmatch(text):
                    listed.append((text, column))
            cells.append(Cell(language, row.cell(term.number), status, gender=gender))
            cells += [Cell(language, text, each.status, is_target_only=not each.allows_terms) for text, each in listed]
        return cells

    def _is_ticked(self, column: Column, row: Row, place: str) -> bool:
        """Under `Do not translate`, the term itself may serve as the tick."""
        text = row.cell(column.number)
        if _TICK.fullmatch(text):
            return True
        if _NO_TICK.fullmatch(text) or column.status is not Status.DO_NOT_TRANSLATE:
            return False
        if status_of(text) is column.status or any(text == row.cell(term.number) for term in self._details):
            return True
        self._warn("only a tick such as x keeps a term untranslated, and not", f"{place}, {text!r}")
        return False

    def _status(self, column: Column, text: str, place: str) -> Status:
        status = status_of(text)
        if status is None and text and column.kind is Kind.STATUS:
            self._warn(UNKNOWN_STATUS, f"{place}, {text!r}")
        elif status is None and mentions_restriction(text):
            self._warn("a status counts only where it stands alone, and not in", f"{place}, {text!r:.80}")
        return status or Status.ADMITTED


def _describes(column: Column, term: Column, columns: list[Column]) -> bool:
    """A column is about the language that it names. A single `Language` column is about the translation.

    Synonyms are about the language to their left, and so is a kind of column that each language has for itself.
    """
    terms = [each for each in columns if each.kind is Kind.TERMS]
    if column.language:
        by_role = {SOURCE: terms[0].language, TARGET: terms[-1].language}
        named = {each.language for each in terms}
        language = column.language if column.language in named else by_role.get(column.language, column.language)
        return language_of(language) == language_of(term.language)
    if column.kind is Kind.LANGUAGE and sum(each.kind is Kind.LANGUAGE for each in columns) == 1:
        return term == terms[-1]
    to_the_left = [each for each in terms if each.number < column.number]
    between_terms = {each.kind for each in columns if terms[0].number < each.number < terms[-1].number}
    is_one_of_many_genders = column.kind is Kind.GENDER and len(terms) > 2
    is_about_one = column.kind in between_terms or column.allows_terms or is_one_of_many_genders
    return term == to_the_left[-1] if to_the_left and is_about_one else True
