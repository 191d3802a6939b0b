"""The language, or the side of the translation, that a column's heading names."""

import re
from collections.abc import Iterator

from sgnmt_py.languages import tag_of
from sgnmt_py.tables.rows import Row

# These stand in for the languages of a table that does not name them.
SOURCE = "source"
TARGET = "target"
HEADER_ROWS = 10  # within which the headings stand, below any titles

_SOURCE = r"(source|src|quell|ausgangs|original)"
_TARGET = r"(target|tgt|trg|ziel)"
_TEXT = r"(term|text|word|phrase|segment|sentence|terme|terminus|begriff|benennung)s?"
_ROLES = {
    SOURCE: re.compile(rf"{_SOURCE}( ?{_TEXT}|sprache)?|(t )?{_TEXT}"),
    TARGET: re.compile(rf"{_TARGET}( ?{_TEXT}|sprache)?|(preferred |approved )?(translations?|übersetzung|traduction)"),
}
_SIDES = {SOURCE: re.compile(_SOURCE), TARGET: re.compile(_TARGET)}
_NUMBERING = re.compile(rf"({_TEXT}[ _-]?)?(id|no|#)|segment|sentence", re.IGNORECASE)
_WORD = re.compile(r"(?<!\S)[^\W\d_]+[.,:!?]?(?!\S)")
_LONGEST_HEADING = 60
_PART = re.compile(r"[(\[][^)\]]*[)\]]|[^\s:]+")


def readings(heading: str) -> Iterator[tuple[str, str]]:
    """Each way to read it as a language or side, which may be empty, and the other words. The likeliest is first."""
    heading = heading.lower()
    if not heading or len(heading) > _LONGEST_HEADING:
        return
    yield "", _words(heading)
    # As in `Term (en_US)`, `term_en-US` and `EN-Term`.
    for parts in (_PART.findall(heading), heading.replace("_", " ").split(), heading.split("-")):
        for end, rest in ((parts[-1:], parts[:-1]), (parts[:1], parts[1:])):
            if language := _language_or_side("".join(end).strip("()[]")):
                yield language, _words(" ".join(rest))
    if tag := tag_of(heading):
        yield tag, ""
    before_brackets, bracket, _ = heading.partition("(")
    if bracket:
        yield from readings(before_brackets)


def language_of_text(language: str, words: str) -> str | None:
    """The language or side of a column, if this reading of its heading says that it holds the text itself."""
    if not words:
        return language or None
    side = next((side for side, pattern in _ROLES.items() if pattern.fullmatch(words)), None)
    return side and (language or side)


def is_numbering(heading: str, first_cell: str) -> bool:
    """Over numbers or keys, `ID` and `No` are no languages, and `Segment #` is not the source."""
    return bool(_NUMBERING.fullmatch(heading)) and first_cell.isascii() and not _WORD.search(first_cell)


def are_headings(row: Row, languages: set[str], is_first: bool) -> bool:
    """Whether a row whose cells name these languages heads the table. `it;es` further down is a translation."""
    may_be_text = not is_first and "en" not in languages and max(map(len, row.cells)) <= 3
    return len(languages) > 1 and not may_be_text


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text))


def _language_or_side(text: str) -> str | None:
    return next((side for side, pattern in _SIDES.items() if pattern.fullmatch(text)), None) or tag_of(text)
