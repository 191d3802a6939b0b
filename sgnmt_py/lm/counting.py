"""Counts n-grams for Kneser-Ney in shards, by their first word, and drops the rare ones as it goes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sgnmt_py.alignment.shards import sorted_distinct, word_shards
from sgnmt_py.arrays import Int32s, Ints, offsets_of
from sgnmt_py.lm.words import END, START


class Level(NamedTuple):
    """The n-grams of one order, sorted by `prefixes`, which index the order below, and then by their last words.

    `adjusted` counts the distinct words before an n-gram. In the highest order, and after `<s>`, it is the plain count.
    `totals` sums the adjusted counts of the n-grams that go on from it, pruned or not.
    """

    prefixes: Int32s
    words: Int32s
    counts: Int32s
    adjusted: Int32s
    totals: Int32s


class NgramCounts(NamedTuple):
    """`having` is [orders, 4]: how many n-grams, pruned or not, have an adjusted count of 1, 2, 3 and 4."""

    levels: list[Level]
    having: Ints
    threshold: int

    def suffixes(self) -> Iterator[Ints]:
        """For each level, its n-grams without their first words, as indices into the order below."""
        size = len(self.levels[0].words)
        suffixes = np.zeros(size, np.int64)
        yield suffixes
        for shorter, level in pairwise(self.levels):
            keys = shorter.prefixes * np.int64(size) + shorter.words
            suffixes = np.searchsorted(keys, suffixes[level.prefixes] * size + level.words)
            yield suffixes


def count_ngrams(stream: Int32s, size: int, order: int, max_ngrams: int | None) -> NgramCounts:
    """`stream` has sentences from `<s>` to `</s>`, in `size` words.

    The threshold is the lowest that leaves at most `max_ngrams` besides the unigrams. An n-gram is kept if its count
    is above the threshold, and a bigram also if it is equal.
    """
    unigrams = Level(*np.zeros((len(Level._fields), size), np.int32))
    unigrams.words[:] = np.arange(size)
    having = np.zeros((order, 4), np.int64)
    shards: list[list[Level]] = []
    threshold = 0
    for places in word_shards(stream):
        levels = _count_shard(stream, places, size, order)
        own = levels[0]
        unigrams.adjusted[own.words] = own.adjusted * (own.words != START)
        unigrams.totals[own.words] = own.totals
        having[1:] += [_having(level) for level in levels[1:]]
        shards.append(_pruned(levels, threshold))
        if max_ngrams is not None:
            ranks = np.concatenate([rank for each in shards for rank in _ranks(each)])
            if len(ranks) > max_ngrams:
                threshold = int(np.partition(ranks, -max_ngrams - 1)[-max_ngrams - 1])
                shards = [_pruned(each, threshold) for each in shards]
    having[0] = _having(unigrams)
    longer = [_joined(shards, index) for index in range(1, order)]
    return NgramCounts([unigrams, *(level for level in longer if len(level.words))], having, threshold)


def _count_shard(stream: Int32s, starts: Ints, size: int, order: int) -> list[Level]:
    """The n-grams that begin at these places."""
    levels: list[Level] = []
    ngrams = np.zeros(len(starts), np.int64)  # which n-gram of the last order begins at each
    before = stream[starts - 1]  # `</s>` where a sentence begins
    for index in range(order):
        words = stream[starts + index]
        keys, ngrams, counts = np.unique(ngrams * size + words, return_inverse=True, return_counts=True)
        adjusted = counts
        if index < order - 1:
            continued = sorted_distinct((ngrams * size + before)[before != END])
            kinds = np.bincount(continued // size, minlength=len(keys))
            adjusted = np.where(kinds > 0, kinds, counts)
        level = Level(*np.array([keys // size, keys % size, counts, adjusted, np.zeros_like(keys)], np.int32))
        if levels:
            levels[-1].totals[:] = np.bincount(level.prefixes, adjusted, len(levels[-1].totals))
        levels.append(level)
        going_on = words != END
        starts, ngrams, before = starts[going_on], ngrams[going_on], before[going_on]
    return levels


def _having(level: Level) -> Ints:
    return np.bincount(np.minimum(level.adjusted, 5), minlength=6)[1:5]


def _ranks(levels: list[Level]) -> list[Int32s]:
    """What the threshold is compared with, from the bigrams up."""
    return [levels[1].counts + 1, *(level.counts for level in levels[2:])]


def _pruned(levels: list[Level], threshold: int) -> list[Level]:
    """No n-gram is more frequent than its prefix or its suffix, so those of a kept one are kept too."""
    pruned = [levels[0]]
    renumbered = np.arange(len(levels[0].words), dtype=np.int32)
    for level, ranks in zip(levels[1:], _ranks(levels), strict=True):
        kept = ranks > threshold
        own = Level(*(field[kept] for field in level))
        pruned.append(own._replace(prefixes=renumbered[own.prefixes]))
        renumbered = np.cumsum(kept, dtype=np.int32) - 1
    return pruned


def _joined(shards: list[list[Level]], index: int) -> Level:
    """One level of all shards. A bigram's prefix is its first word."""
    starts = offsets_of([len(levels[index - 1].words) for levels in shards]).tolist()
    parts = []
    for levels, start in zip(shards, starts, strict=False):
        prefixes = levels[index].prefixes
        parts.append(levels[index]._replace(prefixes=levels[0].words[prefixes] if index == 1 else prefixes + start))
    return Level(*map(np.concatenate, zip(*parts, strict=True)))
