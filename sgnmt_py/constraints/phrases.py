"""Phrases, and what it means for a text to contain one. Search and evaluation both follow this definition."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from reprlib import repr as brief
from typing import Any

from sgnmt_py.constraints.compounds import is_part_of
from sgnmt_py.errors import InputError
from sgnmt_py.files import composed, is_text

# Scripts that put no spaces between words: Thai and Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = ((0xE00, 0xF00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3000, 0x3100), (0x3400, 0xA000), (0xF900, 0xFB00))
_CLAUSE_END = r"(?: *(?:[^\w -]|$)| (?:und|oder|-) )"
WORD_CHARACTERS_END = 0x20000
MAX_PHRASES = 20_000  # in one list: checked before any is read, and above what search or a memory takes


@cache
def is_word_character(character: str) -> bool:
    """Letters, digits and accents, except in scripts where a word may begin or end at any character."""
    code = ord(character)
    if code >= WORD_CHARACTERS_END or unicodedata.category(character)[0] not in "LMN":
        return False
    return not any(first <= code < end for first, end in _UNSPACED)


def whole_word(text: str, start: int, end: int) -> tuple[int, int]:
    """The stretch, with the rest of any word that it begins or ends in."""
    while start and is_word_character(text[start - 1]) and is_word_character(text[start]):
        start -= 1
    while end < len(text) and is_word_character(text[end - 1]) and is_word_character(text[end]):
        end += 1
    return start, end


def tidy(text: str) -> str:
    return " ".join(composed(text).split())


@dataclass(frozen=True)
class Phrase:
    """Literal text that counts only as whole words. A stem's last word may go on, so the model can inflect it."""

    text: str
    stem: bool = False
    joins: bool = False
    """Whether it also counts inside a word, as the later part of a compound."""
    particle: str = ""
    """A word that must end its clause, as `frei` does in `geben Sie ihn frei`. Search skips such phrases."""
    part_in: str = ""
    """A language whose dictionary must show it to be a part of a compound, as `Öl` is in `Ölpumpe`. Search skips it."""
    is_derived: bool = False
    """Whether it is one of the forms that we add to a glossary's term."""

    @property
    def is_searchable(self) -> bool:
        return not (self.particle or self.part_in)

    @property
    def starts_a_word(self) -> bool:
        """Whether it needs a boundary before it. Punctuation and Chinese may touch a word, as `%` does in `10%`."""
        return not self.joins and is_word_character(self.text[0])

    @property
    def ends_a_word(self) -> bool:
        """Whether it needs a boundary after it, as `U.S.` does and `Rabatt von $` does not."""
        last_word = self.text.rpartition(" ")[2]
        return not self.stem and any(map(is_word_character, last_word))

    def ends_in(self, text: str) -> list[int]:
        """Where each occurrence ends in a composed text. Occurrences may overlap."""
        ends = []
        start = text.find(self.text)
        while start >= 0:
            end = start + len(self.text)
            joined_before = self.starts_a_word and start > 0 and is_word_character(text[start - 1])
            joined_after = self.ends_a_word and end < len(text) and is_word_character(text[end])
            if not (joined_before or joined_after) and self._has_particle(text, end) and self._is_part(text, start):
                ends.append(end)
            start = text.find(self.text, start + 1)
        return ends

    def _is_part(self, text: str, start: int) -> bool:
        if not self.part_in:
            return True
        first, last = whole_word(text, start, start + len(self.text))
        return is_part_of(text[first:last], start - first, start - first + len(self.text), self.part_in)

    def _has_particle(self, text: str, start: int) -> bool:
        if not self.particle:
            return True
        return bool(re.compile(rf"[^.!?;]*? {self.particle}{_CLAUSE_END}").match(text, start))


Constraint = tuple[Phrase, ...]
"""Alternatives, any one of which meets the constraint."""


def as_listed(constraint: Constraint) -> Constraint:
    return tuple(phrase for phrase in constraint if not phrase.is_derived)


def describe(constraint: Constraint) -> str:
    listed = as_listed(constraint)
    if listed and listed != constraint:
        return "any form of " + " or ".join(repr(phrase.text) for phrase in listed)
    return " or ".join(("the stem " if phrase.stem else "") + repr(phrase.text) for phrase in constraint)


def occurrences(constraint: Constraint, text: str) -> int:
    text = composed(text)
    return len({end for phrase in constraint for end in phrase.ends_in(text)})


def spans_of(constraints: Iterable[Constraint], text: str) -> list[tuple[int, int]]:
    """Where each occurrence of any of their phrases starts and ends."""
    phrases = [phrase for constraint in constraints for phrase in constraint]
    return [(end - len(phrase.text), end) for phrase in phrases for end in phrase.ends_in(text)]


def count_met(constraints: Iterable[Constraint], text: str) -> int:
    """How many of the constraints the text meets. One that is listed twice needs two occurrences to count twice."""
    return sum(min(times, occurrences(constraint, text)) for constraint, times in Counter(constraints).items())


def parse_constraints(values: Any, field: str = "constraints") -> list[Constraint]:
    """Read a list as JSON or Python gives it: `["Rat", ["tagt", "tritt zusammen"], {"stem": "europäisch"}]`."""
    if not _is_list(values):
        raise InputError(f'"{field}" must be a list such as ["a phrase", "another"], not {brief(values)}')
    if is_over_limit(values):
        raise InputError(f'"{field}" is over the limit of {MAX_PHRASES:,} phrases for a sentence; give fewer')
    constraints = []
    for value in values:
        alternatives = value if _is_list(value) else [value]
        phrases = {_parse_phrase(alternative, field) for alternative in alternatives}
        if not phrases:
            raise InputError(f'"{field}" holds an empty list of alternatives; give it a phrase or remove it')
        constraints.append(tuple(sorted(phrases, key=lambda phrase: (phrase.text, phrase.stem))))
    return constraints


def is_over_limit(values: Any) -> bool:
    if not _is_list(values):
        return False
    if len(values) > MAX_PHRASES:
        return True
    return sum(len(value) if _is_list(value) else 1 for value in values) > MAX_PHRASES


def _is_list(value: Any) -> bool:
    return not isinstance(value, (str, bytes)) and isinstance(value, Sequence)


def _parse_phrase(value: Any, field: str) -> Phrase:
    if isinstance(value, Phrase):
        text, stem = value.text, value.stem
    elif isinstance(value, Mapping) and set(value) == {"stem"}:
        text, stem = value["stem"], True
    else:
        text, stem = value, False
    if not isinstance(text, str):
        raise InputError(
            f'"{field}" holds {brief(value)}; write "a phrase", ["one", "or another"] or {{"stem": "..."}}'
        )
    if not text.strip():
        raise InputError(f'"{field}" holds an empty phrase; remove it')
    if not is_text(text):
        raise InputError(f'"{field}" holds {brief(text)}, which has half of a surrogate pair; remove that')
    return replace(value, text=tidy(text)) if isinstance(value, Phrase) else Phrase(tidy(text), stem)
