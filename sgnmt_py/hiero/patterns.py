"""The source patterns of a sentence, and a sample of where each occurs in the corpus.

A pattern is one to three runs of words with gaps between them. Gaps at its edges are added during extraction.
"""

import math
from itertools import combinations

import numpy as np

from sgnmt_py.arrays import Int32s, Ints, compiled, int64
from sgnmt_py.hiero.grammar import GAP
from sgnmt_py.lm.trie import Table
from sgnmt_py.neural.kernels.simd import prefetch

MAX_SPAN = 12
MAX_SYMBOLS = 5
MAX_GAPS = 2
SAMPLE = 300
PADDING = -1
_MAX_TRIES = 2000
_GOLDEN_SECTION = 0.618
_TRIES_AT_ONCE = 32  # In a large corpus each is a wait for memory, and these waits overlap.


def _templates() -> Ints:
    """Each shape of pattern, as offsets from its first word. A gap is MAX_SPAN, and padding is one more."""
    rows = []
    for count in range(MAX_SYMBOLS):
        for offsets in combinations(range(1, MAX_SPAN), count):
            row = [0]
            for offset in offsets:
                row += [offset] if offset == row[-1] + 1 else [MAX_SPAN, offset]
            if len(row) <= MAX_SYMBOLS:
                rows.append(row + [MAX_SPAN + 1] * (MAX_SYMBOLS - len(row)))
    return np.array(rows)


_TEMPLATES = _templates()


def patterns_of(sentence: Ints) -> Ints:
    """A row for each distinct pattern, filled up with PADDING."""
    beyond = PADDING - 1
    windows = np.lib.stride_tricks.sliding_window_view(np.append(sentence, [beyond] * MAX_SPAN), MAX_SPAN)
    rows = np.hstack((windows, np.tile([GAP, PADDING], (len(windows), 1))))[:, _TEMPLATES].reshape(-1, MAX_SYMBOLS)
    rows = rows[rows.min(axis=1) > beyond]
    rows = rows[np.lexsort(rows.T)]
    return rows[np.diff(rows, axis=0, prepend=beyond).any(axis=1)]


@compiled
def _bound(words: Int32s, suffixes: Int32s, pattern: Ints, start: int, length: int, past: int) -> int:
    """The first suffix that begins with this run of the pattern, or with `past` the first after those."""
    low, high = 0, len(suffixes)
    while low < high:
        middle, index = (low + high) >> 1, 0
        while index < length - 1 and words[suffixes[middle] + index] == pattern[start + index]:
            index += 1
        if words[suffixes[middle] + index] < pattern[start + index] + (past if index == length - 1 else 0):
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def sample(pattern: Ints, words: Int32s, suffixes: Int32s, source: Table, lengths: Ints, matches: Ints) -> int:
    """Fill in the `lengths` of the three runs, of which the last two may be 0, and rows of where they start.

    Returns how many rows. The pattern is sought around a bounded number of its rarest run's occurrences, so the work
    does not grow with the corpus. They are visited in golden-section steps: wherever that stops, it was spread evenly.
    """
    start, anchor, low, size = 0, 0, 0, len(suffixes) + 1
    starts = np.zeros(MAX_GAPS + 1, np.int64)
    for run in range(MAX_GAPS + 1):
        starts[run], lengths[run] = start, 0
        while start + lengths[run] < MAX_SYMBOLS and pattern[start + lengths[run]] > GAP:
            lengths[run] += 1
        if lengths[run]:
            first = _bound(words, suffixes, pattern, start, lengths[run], int64(0))
            count = _bound(words, suffixes, pattern, start, lengths[run], int64(1)) - first
            if count < size:
                anchor, low, size = run, first, count
        start += lengths[run] + 1
    step = int(size * _GOLDEN_SECTION) + 1
    while size and math.gcd(step, size) > 1:
        step += 1

    def occurs(run: int, place: int) -> bool:
        index = 0
        while index < lengths[run] and words[place + index] == pattern[starts[run] + index]:
            index += 1
        return index == lengths[run]

    def is_in_one_sentence(start: int, end: int) -> bool:
        while start < end and words[start] != GAP:
            start += 1
        return start == end

    def places(run: int, after: int, limit: int, anchored: int) -> range:
        if not lengths[run]:
            return range(after, after + 1)
        if run == anchor:
            return range(max(after + 1, anchored), min(limit - lengths[run], anchored) + 1)
        return range(after + 1, min(limit - lengths[run] + 1, anchored - 1 if run < anchor else limit))

    found, index, tries = 0, 0, min(size, _MAX_TRIES)
    anchors = np.empty(_TRIES_AT_ONCE, np.int64)
    for done in range(0, tries, _TRIES_AT_ONCE):
        count = min(_TRIES_AT_ONCE, tries - done)
        for each in range(count):
            anchors[each] = suffixes[low + index]
            index += step if index + step < size else step - size
            prefetch(words, anchors[each] - (MAX_SPAN if anchor else 0))
            prefetch(words, anchors[each] + MAX_SPAN // 2)
        for anchored in anchors[:count]:
            for first in places(0, anchored - MAX_SPAN, anchored + MAX_SPAN, anchored):
                if occurs(0, first):
                    for second in places(1, first + lengths[0], first + MAX_SPAN, anchored):
                        if occurs(1, second):
                            for third in places(2, second + lengths[1], first + MAX_SPAN, anchored):
                                if occurs(2, third) and is_in_one_sentence(first, third + lengths[2]):
                                    prefetch(source, first)
                                    matches[found, 0], matches[found, 1], matches[found, 2] = first, second, third
                                    found += 1
                                    if found == SAMPLE:
                                        return found
    return found
