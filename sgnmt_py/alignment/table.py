"""The sentence pairs in a table: TSV, CSV or a workbook."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from sgnmt_py.errors import InputError
from sgnmt_py.files import composed
from sgnmt_py.languages import Languages
from sgnmt_py.tables.choice import check_sheets_share_languages, choose
from sgnmt_py.tables.headings import HEADER_ROWS, SOURCE, TARGET, are_headings, is_numbering, language_of_text, readings
from sgnmt_py.tables.rows import Row, Sheet, decode, has_several, is_workbook, sheet_of_text, sheets_of_workbook

_TABLE_ENDINGS = (".csv", ".tsv")
_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", "": "column border"}


class _Layout(NamedTuple):
    source: int
    target: int
    columns: set[int]  # that may have text
    rows: list[Row]  # below the titles and headings
    names_languages: bool = False


def pairs_of_table(content: bytes, name: str, languages: Languages) -> Iterator[tuple[str, str]]:
    """A line that has no pair, such as a title, gives an empty one, so that pair `n` is line `n`."""
    if is_workbook(content):
        sheets = sheets_of_workbook(content, name)
    else:
        sheets = [sheet_of_text(decode(content, languages, name), name, is_prose=True)]
    for sheet, layout in _tables([sheet for sheet in sheets if sheet.rows], name, languages):
        line = 0
        for row in layout.rows:
            filled = {number for number, cell in enumerate(row.cells) if cell}
            if len(row.cells) == 1 or not filled <= layout.columns:
                raise _no_pair(name, sheet, row)
            yield from [("", "")] * (row.line - line - 1)
            yield _one_line(row.cell(layout.source)), _one_line(row.cell(layout.target))
            line = row.line


def _tables(sheets: list[Sheet], name: str, languages: Languages) -> list[tuple[Sheet, _Layout]]:
    """Beside a sheet with headings, one without them is a cover or notes."""
    layouts = [_by_headings(sheet, name, languages) for sheet in sheets]
    tables = []
    for sheet, layout in zip(sheets, layouts, strict=True):
        if layout or not any(layouts):
            tables.append((sheet, layout or _without_headings(sheet, name)))
        else:
            logging.getLogger(__name__).warning(
                f"warning: {name}: the sheet {sheet.name!r} has no languages as headings, and is passed over"
            )
    check_sheets_share_languages([sheet.name for sheet, layout in tables if not layout.names_languages], name)
    return tables


def _by_headings(sheet: Sheet, name: str, languages: Languages) -> _Layout | None:
    for index, row in enumerate(sheet.rows[:HEADER_ROWS]):
        first_row = sheet.rows[min(index + 1, len(sheet.rows) - 1)]
        named = [_language(heading, first_row.cell(number)) for number, heading in enumerate(row.cells)]
        tags = list(dict.fromkeys(filter(None, named)))
        if are_headings(row, set(tags), is_first=index == 0):
            try:
                sources, target = choose(tags, languages, name)
            except InputError as error:
                advice = f"If {sheet.place(row)} is a pair and not headings, head the columns 'source' and 'target'"
                raise InputError(f"{error}. {advice}") from None
            below = [each for each in sheet.rows[index + 1 :] if each.cells != row.cells]
            columns = set(range(len(named)))
            names_languages = not {SOURCE, TARGET}.issuperset(tags)
            return _Layout(named.index(sources[0]), named.index(target), columns, below, names_languages)
    return None


def _language(heading: str, first_cell: str) -> str | None:
    if is_numbering(heading, first_cell):
        return None
    return next(filter(None, (language_of_text(*reading) for reading in readings(heading))), None)


def _without_headings(sheet: Sheet, name: str) -> _Layout:
    """The first row with several cells shows the two columns. Commas alone do not make a table of a text file."""
    first = next((index for index, row in enumerate(sheet.rows) if has_several(row.cells)), 0)
    is_table = sheet.separator in ("\t", "") or name.lower().removesuffix(".gz").endswith(_TABLE_ENDINGS)
    titles = sum(len(row.cells) == 1 for row in sheet.rows[:first])
    if not is_table or titles > min(HEADER_ROWS, len(sheet.rows) - first):
        raise _no_pair(name, sheet._replace(separator="\t"), sheet.rows[0])
    filled = [number for number, cell in enumerate(sheet.rows[first].cells) if cell]
    if len(filled) != 2:
        raise _no_pair(name, sheet, sheet.rows[first])
    return _Layout(filled[0], filled[1], set(filled), sheet.rows[first:])


def _no_pair(name: str, sheet: Sheet, row: Row) -> InputError:
    return InputError(
        f"{name}, {sheet.place(row)}: expected a sentence, one {_SEPARATORS[sheet.separator]} and its translation; "
        "if there are more columns, head them with their languages, and if there is a second file, name that too"
    )


def _one_line(cell: str) -> str:
    return composed(cell.replace("\n", " "))
