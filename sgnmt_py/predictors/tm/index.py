"""An inverted index of sentences by their keys, which are their words and their pairs of adjacent words.

It is one sorted array. An entry has a key in its upper bits and a sentence's number in the lower ones, so the sentences
that have a key are adjacent, and new ones are merged in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, compiled, find_sorted
from sgnmt_py.hashing import intern, mix, new_table
from sgnmt_py.predictors.tm.words import Words

_NUMBER_BITS = 26
MAX_SENTENCES = 1 << _NUMBER_BITS
_NUMBER_MASK = MAX_SENTENCES - 1
_ENTRIES_READ = 6000  # for one query, those of its rarest keys. So its time does not grow with the index.
_SENTENCES_AT_ONCE = 1 << 14


class Found(NamedTuple):
    numbers: Ints  # [found]: the best first
    has_key: Bools  # [the query's keys, found]
    coverage: float  # the share of the query's keys that any of them has, each weighted by its rarity


def _nothing() -> Ints:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Index:
    entries: Ints = field(default_factory=_nothing)
    lengths: Ints = field(default_factory=_nothing)  # [sentences], in words

    def extended(self, sentences: Sequence[str]) -> "Index":
        """A new index, so that this one can go on serving other threads."""
        entries = [_nothing()]
        lengths = [self.lengths]
        for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
            words = Words.of(sentences[first : first + _SENTENCES_AT_ONCE])
            entries.append(_entries(words.codes, words.offsets, len(self.lengths) + first))
            lengths.append(np.diff(words.offsets))
        new = np.concatenate(entries)
        new.sort()
        merged = np.insert(self.entries, self.entries.searchsorted(new), new) if len(self.entries) else new
        return Index(merged, np.concatenate(lengths))

    def similar(self, query: Words, count: int) -> Found:
        """The sentences that share most with it for their length. A rare key counts for more."""
        keys = _entries(query.codes, query.offsets, 0)
        return Found(*_similar(self.entries, self.lengths, keys, len(query.codes), count))


@compiled
def _entries(codes: Ints, offsets: Ints, first_number: int) -> Ints:
    """One for each distinct key of each sentence."""
    entries = np.empty(2 * len(codes), np.int64)
    table = new_table(len(entries))
    count = 0
    for sentence in range(len(offsets) - 1):
        for last in range(offsets[sentence], offsets[sentence + 1]):
            code = 0
            for word in range(last, max(last - 2, offsets[sentence] - 1), -1):
                code = mix(code, codes[word])
                entries[count] = code & ~_NUMBER_MASK | first_number + sentence
                count += intern(table, entries, count) == count
    return entries[:count]


@compiled
def _similar(entries: Ints, lengths: Ints, keys: Ints, length: int, count: int) -> tuple[Ints, Bools, float]:
    starts = np.searchsorted(entries, keys)
    sizes = np.searchsorted(entries, keys | _NUMBER_MASK, "right") - starts
    rarities = np.log((len(lengths) + 2) / (sizes + 1))
    numbers, shared = _sharing_rare_keys(entries, starts, sizes, rarities)

    # The keys that were left unread are looked up for the likeliest sentences.
    numbers = numbers[_best(shared / (lengths[numbers] + length), 3 * count)]
    has_key = np.empty((len(keys), len(numbers)), np.bool_)
    shared = np.zeros(len(numbers))
    for key in range(len(keys)):
        for place, number in enumerate(numbers):
            has_key[key, place] = find_sorted(entries, starts[key], starts[key] + sizes[key], keys[key] | number) >= 0
            shared[place] += rarities[key] * has_key[key, place]
    best = _best(shared / (lengths[numbers] + length), count)

    has_key = has_key[:, best]
    covered = rarities[has_key.sum(1) > 0].sum()
    return numbers[best], has_key, covered / rarities.sum() if covered else 0.0


@compiled
def _sharing_rare_keys(entries: Ints, starts: Ints, sizes: Ints, rarities: Floats) -> tuple[Ints, Floats]:
    """The sentences that have any of the rarest keys, and the summed rarity of those that each has."""
    room = min(sizes.sum(), _ENTRIES_READ)
    table = new_table(room)
    numbers = np.empty(room, np.int64)
    shared = np.zeros(room)
    count = 0
    for key in np.argsort(sizes, kind="mergesort"):
        size = min(sizes[key], room)
        room -= size
        for entry in entries[starts[key] : starts[key] + size]:
            numbers[count] = entry & _NUMBER_MASK
            place = intern(table, numbers, count)
            shared[place] += rarities[key]
            count += place == count
    return numbers[:count], shared[:count]


@compiled
def _best(scores: Floats, count: int) -> Ints:
    """The places of the highest scores, by insertion, as few of many get in."""
    best = np.empty(count + 1, np.int64)
    size = 0
    for new, score in enumerate(scores):
        place = size
        while place and scores[best[place - 1]] < score:
            best[place] = best[place - 1]
            place -= 1
        best[place] = new
        size = min(size + 1, count)
    return best[:size]
