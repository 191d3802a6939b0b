"""The terms in a cell, without the notes that people write beside them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sgnmt_py.constraints.phrases import tidy
from sgnmt_py.constraints.termbases.entries import Status, status_of

_PLAIN = re.compile(r"\w+(?:[ '’-]\w+)*")
_SPREADSHEET_ERROR = r"#n/[av]|#nv|#[a-z/0]+[!?]"
_NO_TERM = re.compile(rf"n/a|n\.a\.|k\. ?a\.|tb[dc]|t\.b\.d\.|(?-i:TODO)|[-–—?]+|{_SPREADSHEET_ERROR}", re.IGNORECASE)
_GRAMMAR = r"(?:[mfn]|nt|pl|sg|adj|adv|v|vb|masc|fem|neut)"
_NOTES = (
    r"(?<!\S)(?:\([^()]*\)|\[[^\[\]]*\])(?![^\s,;|/]|\s\w)",  # brackets after a term
    r"(?<!\S)[(\[][a-zà-ÿ][^()\[\]]*[)\]](?=\s)",  # `(sich) anmelden`, but not `[Enter] key` or `iron (III) oxide`
    r"(?<=\S)（[^（）]*）(?!\w)",
    r"(?<=[^\W\d]{3})\(-?(?:e?[ns]?|er|in|innen|[mf]\.)\)(?<!\(\))(?!\w)",  # `Datei(en)`, but not `print()`
    rf"\s[{{<]{_GRAMMAR}\.?[}}>]",
    rf"(?:(?<![.\d]),?\s{_GRAMMAR}\.|,\s(?:{_GRAMMAR}|der|die|das))(?=\s*(?:$|[;|/]))",
)
_NOTE = re.compile("|".join(_NOTES))
_NOTE_OR_ENTITY = re.compile("|".join([*_NOTES, r"&#?\w+;"]))
_INVISIBLE = re.compile("[\\0\\xad\\u200b\\u200e\\u200f]")
_BETWEEN_SYNONYMS = re.compile(r"[|;｜；؛]|\s/\s")
_WORD = r"[^\W\d][\w-]+\w"
_LISTED_WORDS = re.compile(rf"{_WORD}(?:(?:, |/){_WORD})+")
_BETWEEN_WORDS = re.compile(r", |/")
_LONGEST_SHORT_WORD = 3
_DOUBTFUL_MARKS = (", ", "/", "(", "\n", "、", "，", "／", "（", "،")


class Term(NamedTuple):
    text: str
    status: Status | None = None  # from a note beside it
    notes: Sequence[str] = ()


def is_plain(cell: str) -> bool:
    """Whether it is one term as it stands."""
    return bool(_PLAIN.fullmatch(cell)) and not _NO_TERM.fullmatch(cell)


def terms_in(cell: str, counterpart: str, is_source: bool) -> list[Term]:
    """`counterpart` is the cell of the other language. What both have, as `TCP/IP` has its slash, separates nothing."""
    cell = tidy(_INVISIBLE.sub("", cell))
    if not cell or (_NO_TERM.fullmatch(cell) and cell != counterpart):
        return []
    terms = []
    for synonym in _synonyms(cell):
        notes = _NOTE.findall(synonym)
        status = next(filter(None, map(status_of, notes)), None)
        text = tidy(_NOTE.sub("", synonym)).replace(" ,", ",")
        words = _BETWEEN_WORDS.split(text) if _is_list_of_words(text, counterpart, is_source) else [text]
        terms += [Term(word, status, notes if len(words) == 1 else ()) for word in words if word]
    return terms or [Term(cell)]


def is_doubtful(cell: str, counterpart: str) -> bool:
    """Whether what is left may still be a list, or hold a note."""
    if ", " in cell and cell != counterpart and _LISTED_WORDS.fullmatch(cell):
        return True
    return any(mark in cell and mark not in counterpart for mark in _DOUBTFUL_MARKS)


def _synonyms(cell: str) -> list[str]:
    """A separator inside a note or an entity such as `&amp;` separates nothing."""
    masked = _NOTE_OR_ENTITY.sub(lambda match: "x" * len(match[0]), cell)
    separators = list(_BETWEEN_SYNONYMS.finditer(masked))
    starts = [0, *(each.end() for each in separators)]
    ends = [*(each.start() for each in separators), len(cell)]
    return [cell[start:end] for start, end in zip(starts, ends, strict=True)]


def _is_list_of_words(text: str, counterpart: str, is_source: bool) -> bool:
    """`Sprühdüse, Düse` is one. `Schraube, selbstschneidend`, `TCP/IP` and `Ein/Aus` are not."""
    if not _LISTED_WORDS.fullmatch(text) or _BETWEEN_WORDS.search(tidy(counterpart)) or text.isupper():
        return False
    if is_source and "/" in text:  # or else each `read` would be forced to the translation of `read/write`
        return False
    words = _BETWEEN_WORDS.split(text)
    are_in_one_case = len({word[0].isupper() for word in words}) == 1
    return are_in_one_case and max(map(len, words)) > _LONGEST_SHORT_WORD
