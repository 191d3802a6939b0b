"""Texts as hash codes of their words, without regard to case. It needs no knowledge of the language."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from sgnmt_py.arrays import Ints, compiled, int64, offsets_of
from sgnmt_py.hashing import mix

Characters = NDArray[np.uint32]

_SPACE, _ALONE = 0, -1  # in the table of letters
_TABLE_SIZE = 1 << 16
_LETTERS = r"(?V1)[\w--\p{Han}--\p{Hiragana}--\p{Katakana}--\p{Thai}--\p{Lao}--\p{Khmer}--\p{Myanmar}]+"


class Words(NamedTuple):
    """A word is a run of letters and digits, or any other character. So is each one of a script without spaces."""

    characters: Characters  # of all texts, end to end
    text_offsets: Ints  # [texts + 1], into the characters
    offsets: Ints  # [texts + 1], into the words
    codes: Ints  # [words]
    starts: Ints  # [words], into the characters
    ends: Ints  # [words]

    @staticmethod
    def of(texts: Sequence[str]) -> "Words":
        characters = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        text_offsets = offsets_of(list(map(len, texts)))
        return Words(characters, text_offsets, *_split(characters, text_offsets, _letters()))

    def lists(self) -> list[list[int]]:
        codes = self.codes.tolist()
        return [codes[start:end] for start, end in pairwise(self.offsets.tolist())]


@cache
def _letters() -> Ints:
    """Each letter's lower case, and for other characters `_SPACE` or `_ALONE`."""
    everything = "".join(map(chr, range(_TABLE_SIZE)))
    table = np.full(_TABLE_SIZE, _ALONE)
    for run in regex.finditer(_LETTERS, everything):
        table[run.start() : run.end()] = [ord(letter.lower()[0]) for letter in run[0]]
    table[[space.start() for space in regex.finditer(r"\s", everything)]] = _SPACE
    return table


@compiled
def _split(characters: Characters, text_offsets: Ints, letters: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    offsets = np.zeros(len(text_offsets), np.int64)
    codes = np.empty(len(characters), np.int64)
    starts = np.empty(len(characters), np.int64)
    ends = np.empty(len(characters), np.int64)
    count = 0
    for text in range(len(text_offsets) - 1):
        is_in_word = False
        for place in range(text_offsets[text], text_offsets[text + 1]):
            character = int64(characters[place])
            letter = letters[character] if character < len(letters) else _ALONE
            is_letter = letter > 0
            if letter != _SPACE:
                if not (is_letter and is_in_word):
                    codes[count] = 0
                    starts[count] = place
                    count += 1
                codes[count - 1] = mix(codes[count - 1], letter if is_letter else character)
                ends[count - 1] = place + 1
            is_in_word = is_letter
        offsets[text + 1] = count
    return offsets, codes[:count], starts[:count], ends[:count]
