"""Moses tokenisation, and tokenised sentences as arrays of word ids."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count

import numpy as np

from sgnmt_py.arrays import Int32s, Ints
from sgnmt_py.errors import InputError
from sgnmt_py.languages import base_language

Tokeniser = Callable[[str], list[str]]
MAX_TOKENS = 2_000_000_000  # with two more for each line. Places in a text have 32 bits.
# No rule of Moses looks across such a space, as some do after a full stop or an apostrophe.
_NEUTRAL_SPACE = re.compile(r" (?<=[\w,] )(?=\S)")
_REMEMBERED_PIECES = 1 << 18


def tokeniser(language: str | None) -> Tokeniser:
    """Moses tokens, with no escapes and hyphens left in place. With no language, text is split at spaces alone."""
    if language is None:
        return str.split
    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(base_language(language))
    return lambda line: moses.tokenize(line, escape=False)


def corpus_tokeniser(language: str | None) -> Tokeniser:
    """Gives the tokens of `tokeniser`, several times sooner on a long text, as it remembers how each word was split."""
    if language is None:
        return str.split
    tokenise = tokeniser(language)
    # Moses treats the ends of a line specially, so an `x` stands for the words beside a piece.
    first = lru_cache(_REMEMBERED_PIECES)(lambda piece: tokenise(f"{piece} x")[:-1])
    inner = lru_cache(_REMEMBERED_PIECES)(lambda piece: tokenise(f"x {piece} x")[1:-1])
    last = lru_cache(_REMEMBERED_PIECES)(lambda piece: tokenise(f"x {piece}")[1:])

    def tokens_of(line: str) -> list[str]:
        pieces = _NEUTRAL_SPACE.split(line)
        if len(pieces) == 1:
            return tokenise(line)
        return [*first(pieces[0]), *chain.from_iterable(map(inner, pieces[1:-1])), *last(pieces[-1])]

    return tokens_of


@dataclass(frozen=True, eq=False)
class Text:
    """Sentence `n` is `ids[offsets[n]:offsets[n + 1]]`, and an id indexes the distinct `words`."""

    words: list[str]
    ids: Int32s
    offsets: Ints

    @staticmethod
    def of(sentences: Iterable[Sequence[str]]) -> "Text":
        builder = _TextBuilder()
        for sentence in sentences:
            builder.add(sentence)
        return builder.text()

    def part(self, sentences: slice) -> "Text":
        offsets = self.offsets[sentences.start : sentences.stop + 1]
        return Text(self.words, self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, number: int) -> list[str]:
        return [self.words[word] for word in self.ids[self.offsets[number] : self.offsets[number + 1]].tolist()]

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.__getitem__, range(len(self)))


class _TextBuilder:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._ids = array("i")
        self._offsets = array("q", [0])

    def add(self, sentence: Sequence[str]) -> None:
        self._ids.extend(map(self._numbers.__getitem__, sentence))
        self._offsets.append(len(self._ids))
        if len(self._ids) + 2 * len(self._offsets) > MAX_TOKENS:
            raise InputError(
                f"the text passes the limit of {MAX_TOKENS:,} tokens at line {len(self._offsets) - 1:,}; shorten it"
            )

    def text(self) -> Text:
        return Text(list(self._numbers), np.asarray(self._ids), np.asarray(self._offsets))


def tokenise_pairs(pairs: Iterable[tuple[str, str]], src_lang: str | None, trg_lang: str | None) -> tuple[Text, Text]:
    split_source, split_target = corpus_tokeniser(src_lang), corpus_tokeniser(trg_lang)
    sources, targets = _TextBuilder(), _TextBuilder()
    for source, target in pairs:
        sources.add(split_source(source))
        targets.add(split_target(target))
    return sources.text(), targets.text()
