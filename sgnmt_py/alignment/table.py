"""The sentence pairs in a table: TSV, CSV or a workbook."""

from collections.abc import Iterator
from typing import NamedTuple

from sgnmt_py.errors import InputError
from sgnmt_py.files import composed
from sgnmt_py.languages import Languages
from sgnmt_py.tables.choice import choose
from sgnmt_py.tables.headings import HEADER_ROWS, are_headings, language_of_text, readings
from sgnmt_py.tables.rows import Row, Sheet, decode, has_several, is_workbook, sheet_of_text, sheets_of_workbook

_TABLE_ENDINGS = (".csv", ".tsv")
_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", "": "column border"}


class _Layout(NamedTuple):
    source: int
    target: int
    columns: set[int]  # that may have text
    rows: list[Row]  # below the titles and headings


def pairs_of_table(content: bytes, name: str, languages: Languages) -> Iterator[tuple[str, str]]:
    """A line that has no pair, such as a title, gives an empty one, so that pair `n` is line `n`."""
    if is_workbook(content):
        sheets = sheets_of_workbook(content, name)
    else:
        sheets = [sheet_of_text(decode(content, languages, name), name, is_prose=True)]
    for sheet in filter(lambda sheet: sheet.rows, sheets):
        layout = _by_headings(sheet, name, languages) or _without_headings(sheet, name)
        line = 0
        for row in layout.rows:
            filled = {number for number, cell in enumerate(row.cells) if cell}
            if len(row.cells) == 1 or not filled <= layout.columns:
                raise _no_pair(name, sheet, row)
            yield from [("", "")] * (row.line - line - 1)
            yield _one_line(row.cell(layout.source)), _one_line(row.cell(layout.target))
            line = row.line


def _by_headings(sheet: Sheet, name: str, languages: Languages) -> _Layout | None:
    for index, row in enumerate(sheet.rows[:HEADER_ROWS]):
        named = list(map(_language, row.cells))
        tags = list(dict.fromkeys(filter(None, named)))
        if are_headings(row, set(tags), is_first=index == 0):
            sources, target = choose(tags, languages, name)
            below = [each for each in sheet.rows[index + 1 :] if each.cells != row.cells]
            return _Layout(named.index(sources[0]), named.index(target), set(range(len(named))), below)
    return None


def _language(heading: str) -> str | None:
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
