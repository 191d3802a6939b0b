"""The bytes that tokens add to the output, also in a form that compiled code can read."""

import re
from bisect import bisect_left
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Bytes, Ints, find_sorted, inlined, int64, offsets_of
from sgnmt_py.constraints.characters import word_character_table, word_tails
from sgnmt_py.constraints.phrases import Phrase
from sgnmt_py.lattices.running_text import variants
from sgnmt_py.vocabulary import Vocabulary

GLUE = 0xFF
"""No UTF-8 has this byte. It ends a word that swallows the space after it, such as an opening bracket."""
_MAX_COMPLETIONS = 12
_CACHED_SYMBOL_SETS = 64
_QUOTES = '"“«»‹›'
_BESIDE_QUOTE = re.compile(rf"(?<=[^\s(\[{{¿¡„‚])(?=[{_QUOTES}])|(?<=[{_QUOTES}])(?=[\w(\[{{¿¡„‚])")


class ByteStrings(NamedTuple):
    """String `i` is `content[offsets[i] : offsets[i + 1]]`."""

    offsets: Ints
    content: Bytes
    word_tails: Ints  # where in `content` the run of word characters that ends each string begins


class Spellings(NamedTuple):
    """The surfaces of all the model's pieces, and of some extra symbols."""

    eos: int
    pieces: ByteStrings  # by token
    symbols: ByteStrings  # by place in `symbol_tokens`
    symbol_tokens: Ints  # sorted


@inlined
def bytes_of(spellings: Spellings, token: int) -> tuple[ByteStrings, int]:
    """The table that has a token's surface, and its index there."""
    if token < len(spellings.pieces.offsets) - 1:
        return spellings.pieces, token
    return spellings.symbols, find_sorted(spellings.symbol_tokens, int64(0), len(spellings.symbol_tokens), token)


class Surfaces:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        # A byte-level model has a piece for GLUE. Any other byte that is no UTF-8 gives the same text.
        self._pieces = [vocabulary.surface(token).replace(bytes([GLUE]), b"\xfe") for token in range(vocabulary.size)]
        self._with_symbols = lru_cache(_CACHED_SYMBOL_SETS)(self._spell_symbols)

    def surface(self, token: int) -> bytes:
        """Whole words are Moses tokens, which the output joins into running text."""
        if self.vocabulary.subwords:
            return self.vocabulary.surface(token)
        word = variants(self.vocabulary.piece(token))[0]
        before = b"" if word.left and word.text not in _QUOTES else b" "
        after = bytes([GLUE]) if word.right else b""
        return before + _quotes_apart(word.text).encode() + after

    def tracked(self, phrase: Phrase) -> Phrase:
        """The phrase as these surfaces would write it."""
        return phrase if self.vocabulary.subwords else replace(phrase, text=_quotes_apart(phrase.text))

    def spell(self, text: str, attached: bool) -> list[int]:
        """The model's tokens for a phrase, attached or after a space. Empty if they would write something else.

        In a vocabulary of whole words, the word itself decides whether it is attached.
        """
        first, *others = text.split(" ")
        tokens = list(self.vocabulary.spell(first, attached))
        for word in others:
            tokens += self.vocabulary.spell(word)
        wanted = text if attached else " " + text
        return tokens if b"".join(map(self.surface, tokens)) == wanted.encode() else []

    def spellings(self, tokens: Ints) -> Spellings:
        """Enough for a kernel to read these tokens."""
        return self._with_symbols(frozenset(tokens[tokens >= self.vocabulary.size].tolist()))

    def completions(self, start: bytes) -> list[int]:
        """The shortest pieces that begin with these bytes: the ways to end a stem and inflect it in one token."""
        surface_of = self._pieces.__getitem__
        first = bisect_left(self._sorted_tokens, start, key=surface_of)
        end = bisect_left(self._sorted_tokens, start + b"\xff", key=surface_of)
        shortest_first = sorted(self._sorted_tokens[first:end], key=lambda token: len(surface_of(token)))
        return shortest_first[:_MAX_COMPLETIONS]

    @cached_property
    def _packed_pieces(self) -> ByteStrings:
        return _packed(self._pieces)

    @cached_property
    def _sorted_tokens(self) -> list[int]:
        return sorted(range(len(self._pieces)), key=self._pieces.__getitem__)

    def _spell_symbols(self, symbols: frozenset[int]) -> Spellings:
        tokens = sorted(symbols)
        packed = _packed([self.surface(token) for token in tokens])
        return Spellings(self.vocabulary.eos, self._packed_pieces, packed, np.array(tokens, np.int64))


def _quotes_apart(text: str) -> str:
    """With no model to choose, a quote's side is known only once the sentence ends."""
    return _BESIDE_QUOTE.sub(" ", text)


def _packed(strings: list[bytes]) -> ByteStrings:
    offsets = offsets_of([len(string) for string in strings])
    content = np.frombuffer(b"".join(strings), np.uint8)
    return ByteStrings(offsets, content, word_tails(offsets, content, word_character_table()))
