"""Cuts a corpus into shards, so that the memory for a step of training does not grow with the corpus."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sgnmt_py.alignment.text import Text
from sgnmt_py.arrays import Int32s, Ints, compiled, offsets_of

MAX_ALIGNED_TOKENS = 1023
_CELLS = 1 << 25  # A cell is a source token with a target token of the same pair.
_PLACES = 1 << 21


def cells_of(source: Text, target: Text) -> Ints:
    """How many each pair has. One that is too long to align has none."""
    is_aligned = np.maximum(source.lengths, target.lengths) <= MAX_ALIGNED_TOKENS
    return source.lengths * target.lengths * is_aligned


def pair_shards(source: Text, target: Text) -> list[slice]:
    """Runs of sentence pairs."""
    return _runs(cells_of(source, target) + source.lengths + target.lengths, _CELLS)


def word_shards(ids: Int32s) -> Iterator[Ints]:
    """All places in `ids`, sorted by their words. No word's places are split between two shards."""
    places, offsets = places_by_word(ids)
    for words in _runs(np.diff(offsets), _PLACES):
        yield places[offsets[words.start] : offsets[words.stop]].astype(np.int64)


def places_by_word(ids: Int32s) -> tuple[Int32s, Ints]:
    """Word `w` is at `places[offsets[w]:offsets[w + 1]]`, from left to right."""
    offsets = offsets_of(word_counts(ids, int(ids.max(initial=0)) + 1))
    return _counting_sort(ids, offsets[:-1].copy()), offsets


def sorted_distinct(keys: Ints) -> Ints:
    """`np.unique` of keys that are not negative. That hashes them first, which is many times slower."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


@compiled
def word_counts(ids: Int32s, words: int) -> Ints:
    """`np.bincount`, which would first copy the ids to 64 bits."""
    counts = np.zeros(words, np.int64)
    for word in ids:
        counts[word] += 1
    return counts


@compiled
def _counting_sort(ids: Int32s, next_slots: Ints) -> Int32s:
    places = np.empty(len(ids), np.int32)
    for place, word in enumerate(ids):
        places[next_slots[word]] = place
        next_slots[word] += 1
    return places


def _runs(sizes: Ints, most: int) -> list[slice]:
    """Each run's sizes add up to less than `most` and its last item's size."""
    shards = offsets_of(sizes)[:-1] // most
    starts = np.flatnonzero(np.diff(shards, prepend=-1)).tolist()
    return [slice(start, end) for start, end in pairwise([*starts, len(sizes)])]
