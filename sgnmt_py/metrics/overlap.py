"""chrF and BLEU of many texts against weighted sets of those same texts, in time linear in their number.

The references are aggregated (DeNero et al. 2009). Each occurrence of an n-gram in a text is a feature of its own, so
that clipped matches are sums, and their expectation is exact. The score is that of the expected counts.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, int64, offsets_of
from sgnmt_py.hashing import intern, new_table

_CHARACTER_ORDER = 6
_WORD_ORDER = 4
_BETA = 2


def expected_chrf(texts: Sequence[str], weights: Floats) -> Floats:
    """[texts, sets], from 0 to 100. Each column of `weights` [texts, sets] is a distribution over the texts."""
    letters = ["".join(text.split()) for text in texts]
    symbols = np.frombuffer("".join(letters).encode("utf-32-le"), np.uint32).astype(np.int64)
    matches, own, wanted = _counts(symbols, list(map(len, letters)), weights, _CHARACTER_ORDER)
    orders = np.maximum(((own > 0) & (wanted > 0)).sum(axis=2), 1)
    precision = _ratios(matches, own).sum(axis=2) / orders
    recall = _ratios(matches, wanted).sum(axis=2) / orders
    return 100 * _ratios((1 + _BETA**2) * precision * recall, _BETA**2 * precision + recall)


def expected_bleu(texts: Sequence[str], weights: Floats) -> Floats:
    """As `expected_chrf`. One is added to the counts of all orders but the first."""
    words = [_tokeniser()(text).split() for text in texts]
    numbers: dict[str, int] = {}
    symbols = np.array([numbers.setdefault(word, len(numbers)) for word in chain.from_iterable(words)], np.int64)
    matches, own, wanted = _counts(symbols, list(map(len, words)), weights, _WORD_ORDER)
    added = np.arange(_WORD_ORDER) > 0
    precision = _ratios(matches + added, own + added).prod(axis=2) ** (1 / _WORD_ORDER)
    brevity = np.exp(np.minimum(1 - _ratios(wanted[..., 0], own[..., 0]), 0))
    scores: Floats = 100 * precision * brevity
    return scores


@cache
def _tokeniser() -> Any:
    from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

    return Tokenizer13a()


def _ratios(above: Floats, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def _counts(symbols: Ints, lengths: list[int], weights: Floats, order: int) -> tuple[Floats, Floats, Floats]:
    """Expected matches [texts, sets, orders], and the n-grams of each text and of each set, in shapes to go with it."""
    ngrams = np.maximum(np.array(lengths, np.float64)[:, None] - np.arange(order), 0)  # [texts, orders]
    matches = _expected_matches(symbols, offsets_of(lengths), np.ascontiguousarray(weights), order)
    return matches, ngrams[:, None], np.einsum("ts,to->so", weights, ngrams)[None]


@compiled
def _expected_matches(symbols: Ints, offsets: Ints, weights: Floats, order: int) -> Floats:
    texts, sets = weights.shape
    matches = np.zeros((texts, sets, order))
    ngrams = np.zeros(len(symbols), np.int64)  # [places]: the number of the n-gram that starts there
    for extra in range(order):
        _lengthen(ngrams, symbols, offsets, extra)
        features, count = _occurrences(ngrams, offsets, extra)
        shares = np.zeros((count, sets))  # of each set's references, those that have the feature
        for text in range(texts):
            for place in range(offsets[text], offsets[text + 1] - extra):
                for column in range(sets):
                    shares[features[place], column] += weights[text, column]
        for text in range(texts):
            for place in range(offsets[text], offsets[text + 1] - extra):
                for column in range(sets):
                    matches[text, column, extra] += shares[features[place], column]
    return matches


@compiled
def _lengthen(ngrams: Ints, symbols: Ints, offsets: Ints, extra: int) -> None:
    """Number the n-grams that have `extra` symbols after their first, from those that are one shorter."""
    table = new_table(len(symbols))
    keys = np.empty(len(symbols) + 1, np.int64)
    count = int64(0)
    for text in range(len(offsets) - 1):
        for place in range(offsets[text], offsets[text + 1] - extra):
            keys[count] = ngrams[place] << 32 | symbols[place + extra]
            ngrams[place] = intern(table, keys, count)
            count += ngrams[place] == count


@compiled
def _occurrences(ngrams: Ints, offsets: Ints, extra: int) -> tuple[Ints, int]:
    """Number each pair of an n-gram and how often its text has had it before. Returns those numbers and their count."""
    features = np.empty(len(ngrams), np.int64)
    table = new_table(len(ngrams))
    keys = np.empty(len(ngrams) + 1, np.int64)
    seen = np.zeros(len(ngrams), np.int64)  # [n-grams]: in this text so far
    count = int64(0)
    for text in range(len(offsets) - 1):
        places = range(offsets[text], offsets[text + 1] - extra)
        for place in places:
            keys[count] = ngrams[place] << 32 | seen[ngrams[place]]
            seen[ngrams[place]] += 1
            features[place] = intern(table, keys, count)
            count += features[place] == count
        for place in places:
            seen[ngrams[place]] = 0
    return features, count
