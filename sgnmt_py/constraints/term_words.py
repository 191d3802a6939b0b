"""The words by which a term and a text are compared, whatever their hyphens and apostrophes."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from sgnmt_py.constraints.phrases import is_word_character
from sgnmt_py.files import composed

_SOFT_HYPHEN = "\xad"
_PLAIN = str.maketrans(dict.fromkeys("‐‑‒–−", "-") | dict.fromkeys("’‘ʼ`´′", "'") | {_SOFT_HYPHEN: None})
# This reads a text's shape, in which each letter is `a` and each digit `0`. `1,5`, `C++` and `C#` are single words.
_WORD = re.compile(r"(?:(?<=[a0])-)?(?P<word>(?:[a0]|(?<=0)[.,](?=0))+(?:(?:\+\+|#)(?![a0]))?)|\S")


class Word(NamedTuple):
    """A word, or one character of any other kind. A hyphen between words is no word."""

    text: str
    start: int
    end: int
    follows_hyphen: bool


def words_of(text: str) -> Iterator[Word]:
    for match in _WORD.finditer("".join(map(_shape, text))):
        start, end = match.span("word" if match["word"] else 0)
        if spelling := composed(text[start:end]).translate(_PLAIN):
            yield Word(spelling, start, end, follows_hyphen=start > match.start())


def spellings(term: str) -> list[str]:
    if term.isascii() and term.replace(" ", "").isalnum():  # most terms, of which there may be very many
        return term.split()
    return [word.text for word in words_of(term)]


def joined(first: Word, second: Word) -> str | None:
    """`e-mail` can be read as `email`, but `1-5` not as `15`."""
    both = first.text + second.text
    return both if second.follows_hyphen and not first.text[-1].isdigit() else None


@cache
def _shape(character: str) -> str:
    plain = character.translate(_PLAIN)  # first, since Unicode counts one of the apostrophes as a letter
    if plain.isdecimal():
        return "0"
    return "a" if character == _SOFT_HYPHEN or is_word_character(plain) else plain
