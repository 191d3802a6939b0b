"""The rows of a text file in any usual encoding and with any usual separator, or of a workbook's sheets."""

import csv
import io
import logging
import re
from typing import TYPE_CHECKING, NamedTuple

from sgnmt_py.errors import InputError
from sgnmt_py.languages import Languages, language_of

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

OMEGAT_ENDINGS = (".txt", ".tab", ".utf8")
_SAMPLE_LINES = 100
_OPEN_DOCUMENT = b"opendocument"
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_WESTERN = ["cp1252", "mac_roman"]
_CODE_PAGES = {
    "cp1250": "bs cs hr hu pl ro sk sl sq",
    "cp1251": "be bg mk ru sr uk",
    "cp1253": "el",
    "cp1254": "az tr",
    "cp1255": "he",
    "cp1256": "ar fa ur",
    "cp1257": "et lt lv",
    "cp874": "th",
    "cp932": "ja",
    "cp949": "ko",
    "gb18030": "zh",
    "cp950": "zh",
}
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_XML_START = re.compile(rb"[\xef\xbb\xbf\xff\xfe\s]*<(\?xml|!DOCTYPE|!--|martif|tbx|mtf|tmx)", re.IGNORECASE)
_WORD_BEYOND_ASCII = re.compile(r"[A-Za-z]{0,20}[^\x00-\x7f]\w{0,20}")
_STRAY_RETURN = re.compile(r"\r(?![\r\n])")  # as crawled text has within its lines
_COMMENT = re.compile(r"#(\s|$)")

# OmegaT does not quote, so a cell may begin with a quotation and go on. Excel's text files, which do, end in .txt too.
_STRAY_QUOTES = re.compile(r'(?<![^\t])"[^"\t]*"[^"\t\n][^\t\n]*')
_QUOTED_CELL = re.compile(r'(?<![^\t\r\n])"[^"]*(?:""[^"]*)*"(?![^\t\r\n])')

_Position = tuple[int, int]  # a row and a column


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    rows: list[Row]  # that are not empty
    name: str = ""  # in its workbook
    separator: str = ""  # in a text file

    def place(self, row: Row) -> str:
        return f"sheet {self.name!r}, row {row.line}" if self.name else f"line {row.line}"


def is_workbook(content: bytes) -> bool:
    return content.startswith(_WORKBOOK_MAGIC)


def is_xml(content: bytes) -> bool:
    return bool(_XML_START.match(content[:200].replace(b"\0", b"")))


def decode(content: bytes, languages: Languages, name: str) -> str:
    """UTF-8 is not left to detection, which takes it for a code page if it is damaged or rich in symbols."""
    if b"\0" in content:  # UTF-16 is told by the zero bytes of its separators
        return _detected(content, _UNICODE, languages, name)
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        if not _is_mostly_utf8(content):
            return _detected(content, [], languages, name)
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8 text, as other lines are; correct it there") from None


def _is_mostly_utf8(content: bytes) -> bool:
    """Of the characters beyond ASCII. Those of a code page are seldom valid UTF-8 by chance."""
    text = content.decode(errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return 2 * text.count("\ufffd") < beyond_ascii


def _detected(content: bytes, unicode_forms: list[str], languages: Languages, name: str) -> str:
    """A short file fits dozens of code pages, so only those of the languages are tried."""
    from charset_normalizer import from_bytes

    wanted = {language_of(each) for each in languages if each}
    code_pages = [page for page, users in _CODE_PAGES.items() if wanted.intersection(users.split())]
    matches = from_bytes(content, cp_isolation=unicode_forms + (code_pages or _WESTERN), preemptive_behaviour=False)
    # Between the western pages, the library's guess at the language misleads it: `Gehäuse` becomes `Geh‰use`.
    cleanest = min(matches, key=lambda match: (match.chaos, match.encoding == "mac_roman"), default=None)
    best = matches.best() if code_pages else cleanest
    if best is None:
        raise InputError(f"{name} is not text in an encoding that fits its languages; save it as UTF-8")
    text = str(best)
    if not best.encoding.startswith("utf") and (word := _WORD_BEYOND_ASCII.search(text)):
        logging.getLogger(__name__).warning(
            f"warning: {name}: it is not Unicode, so check that {best.encoding} spells its words rightly: {word[0]!r}"
        )
    return text


def sheet_of_text(text: str, name: str, is_prose: bool = False) -> Sheet:
    """Prose between tabs keeps its quotation marks, unless all of them are a spreadsheet's."""
    text = text.replace("\ufeff", "")
    if is_prose and len(_STRAY_RETURN.findall(text)) < text.count("\n"):  # or else those end its lines
        text = _STRAY_RETURN.sub(" ", text)
    lines = list(io.StringIO(text, newline=None))
    reader = None
    try:
        separator = _separator(lines)
        is_raw = is_prose and separator == "\t" and _has_own_quotes(text)
        if not is_prose and separator == "\t" and name.lower().endswith(OMEGAT_ENDINGS):
            lines = [_STRAY_QUOTES.sub(_quoted, line) for line in lines]
        quote = None if is_raw else '"'
        reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        place = f", line {reader.line_num}" if reader else ""
        raise InputError(f"{name}{place}: {error}; check its quotes, or export it again as CSV") from None
    return Sheet([row for row in rows if any(row.cells) and not _is_comment(row)], separator=separator)


def _has_own_quotes(text: str) -> bool:
    """A quotation that ends in a later row looks like one cell, but has a tab and a line end in it."""
    spans_rows = any("\t" in cell and "\n" in cell for cell in _QUOTED_CELL.findall(text))
    return spans_rows or '"' in _QUOTED_CELL.sub("", text)


def _quoted(cell: re.Match[str]) -> str:
    return '"' + cell[0].replace('"', '""') + '"'


def _is_comment(row: Row) -> bool:
    """`# of pages` with a translation is a term."""
    return not has_several(row.cells) and bool(_COMMENT.match(row.cells[0]))


def sheets_of_workbook(content: bytes, name: str) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        reads_merges = _OPEN_DOCUMENT not in content[:100]  # the library cannot, in that format
        sheets = [workbook.get_sheet_by_name(title, load_merged_cells=reads_merges) for title in workbook.sheet_names]
    except CalamineError as error:
        raise InputError(f"{name} cannot be read as a workbook ({error}); save it again as xlsx or CSV") from None
    return [Sheet(_rows_of(sheet, sheet.merged_cell_ranges if reads_merges else []), sheet.name) for sheet in sheets]


def _rows_of(sheet: "CalamineSheet", merges: list[tuple[_Position, _Position]] | None) -> list[Row]:
    """A cell that is merged down, as a source term may be beside its translations, counts in each of its rows."""
    table = [list(map(_as_text, values)) for values in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in merges or ():
        for cells in table[top + 1 : bottom + 1]:
            cells[left : left + 1] = table[top][left : left + 1]
    return [Row(line, cells) for line, cells in enumerate(table, 1) if any(cells)]


def has_several(cells: list[str]) -> bool:
    return sum(bool(cell.strip()) for cell in cells) > 1


def _as_text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _separator(lines: list[str]) -> str:
    """The one that splits the most of the first lines."""
    sample = [line for line in lines if line.strip() and not _COMMENT.match(line)][:_SAMPLE_LINES]
    return max("\t;,|", key=lambda separator: sum(len(cells) > 1 for cells in csv.reader(sample, delimiter=separator)))
