"""Rewards for n-grams of integer labels, each with a budget, so that repeating one cannot earn without end.

An occurrence earns its n-gram's value, or what is left of its budget if that is less. A hypothesis's context is
therefore its whole history: a chain of entries, each with the longest n-gram that one of its labels completed.
"""

from collections.abc import Sequence

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, inlined, int64, offsets_of
from sgnmt_py.hashing import RowPool
from sgnmt_py.lm.model import Contexts
from sgnmt_py.lm.trie import NONE, Table, build_trie, child, join_tries, lower_bound, node_type

# `most` is what the n-gram and its suffixes earn together, while their budgets last.
_NODE = node_type("suffix", "value budget most")
_PREVIOUS, _NGRAM = range(2)  # the columns of a history's entry


def reward_trie(labels: Ints, lengths: Ints, values: Floats, budgets: Floats) -> Table:
    """The n-grams' labels are laid end to end. Of one that is listed twice, the higher value and budget count.

    A negative value is a penalty, which is charged every time.
    """
    nodes, parents, ends = build_trie(labels, lengths, _NODE)
    _fill(nodes, parents, ends, values, budgets)
    return nodes


class RewardContexts(Contexts):
    """One trie for each sentence. Each output begins with the label `start`, which earns nothing."""

    def __init__(self, tries: Sequence[Table], start: int) -> None:
        self._nodes, roots = join_tries(tries, "suffix")
        self._histories = RowPool(2)
        empty = self._histories.numbers(np.column_stack((np.full(len(roots), NONE), roots)))
        self.starts = self._step(empty, np.full(len(roots), start))[1]

    def score(self, contexts: Ints, words: Ints, counts: Ints | None = None) -> tuple[Floats, Ints]:
        if counts is None:
            return self._step(contexts, words)
        totals = np.zeros(len(contexts))
        contexts = contexts.copy()
        firsts = offsets_of(counts)
        for place in range(counts.max(initial=0)):
            rows = np.flatnonzero(counts > place)
            gains, contexts[rows] = self._step(contexts[rows], words[firsts[rows] + place])
            totals[rows] += gains
        return totals, contexts

    def gains(self, contexts: Ints, labels: Ints) -> Floats:
        """As `score`, with no new contexts."""
        return _follow(self._nodes, self._histories.rows, contexts, labels)[0]

    def gaining(self, contexts: Ints, least: float) -> tuple[Ints, Ints, Floats, Floats]:
        """The row, label and gain of each label that gains more than `least`, and each row's bound on the rest."""
        return _gaining(self._nodes, self._histories.rows, contexts, least)

    def look_ahead(self, contexts: Ints, lows: Ints, highs: Ints) -> Floats:
        return _best_gains(self._nodes, self._histories.rows, contexts, lows, highs)

    def _step(self, contexts: Ints, labels: Ints) -> tuple[Floats, Ints]:
        gains, entries = _follow(self._nodes, self._histories.rows, contexts, labels)
        return gains, self._histories.numbers(entries)


@inlined
def _completed(nodes: Table, ngram: int, label: int) -> int:
    """The longest n-gram that the label completes after this one, or else the root."""
    while True:
        longer = child(nodes, ngram, label)
        if longer != NONE:
            return longer
        if nodes[ngram].suffix == NONE:
            return ngram
        ngram = nodes[ngram].suffix


@compiled
def _fill(nodes: Table, parents: Ints, ends: Ints, values: Floats, budgets: Floats) -> None:
    for end in ends:
        nodes[end].value = -np.inf
    for row, end in enumerate(ends):
        nodes[end].value = max(nodes[end].value, values[row])
        nodes[end].budget = max(nodes[end].budget, budgets[row])
    nodes[0].suffix = NONE
    for index in range(1, len(nodes)):  # shorter n-grams come first
        node = nodes[index]
        node.suffix = _completed(nodes, nodes[parents[index]].suffix, node.label) if parents[index] else 0
        node.most = max(node.value, 0.0) + nodes[node.suffix].most


@inlined
def _occurrences(nodes: Table, histories: Ints, entry: int, ngram: int) -> int:
    count = 0
    while entry != NONE:
        earlier = histories[entry, _NGRAM]
        while earlier > ngram and nodes[earlier].label == nodes[ngram].label:  # a suffix comes before its n-gram
            earlier = nodes[earlier].suffix
        count += earlier == ngram
        entry = histories[entry, _PREVIOUS]
    return count


@inlined
def _gain(nodes: Table, histories: Ints, entry: int, ngram: int) -> float:
    """What this n-gram and its suffixes earn after the history that ends in this entry."""
    gain = 0.0
    while nodes[ngram].suffix != NONE:
        value = nodes[ngram].value
        if value > 0:
            left = nodes[ngram].budget - value * _occurrences(nodes, histories, entry, ngram)
            value = min(value, max(left, 0.0))
        gain += value
        ngram = nodes[ngram].suffix
    return gain


@compiled
def _follow(nodes: Table, histories: Ints, contexts: Ints, labels: Ints) -> tuple[Floats, Ints]:
    """Each label's gain, and the entry that it adds to its history."""
    gains = np.empty(len(contexts))
    entries = np.empty((len(contexts), 2), np.int64)
    for row, entry in enumerate(contexts):
        ngram = _completed(nodes, histories[entry, _NGRAM], labels[row])
        gains[row] = _gain(nodes, histories, entry, ngram)
        entries[row, _PREVIOUS] = entry
        entries[row, _NGRAM] = ngram
    return gains, entries


@compiled
def _best_gains(nodes: Table, histories: Ints, contexts: Ints, lows: Ints, highs: Ints) -> Floats:
    """At least 0, and at least the gain of each of the labels `low:high`."""
    best = np.zeros(len(contexts))
    for row, entry in enumerate(contexts):
        prefix = histories[entry, _NGRAM]
        while prefix != NONE:
            end = int64(nodes[prefix].end)
            ngram = lower_bound(nodes, int64(nodes[prefix].first), end, lows[row])
            while ngram < end and nodes[ngram].label < highs[row]:
                if nodes[ngram].most > best[row]:
                    best[row] = max(best[row], _gain(nodes, histories, entry, ngram))
                ngram += 1
            prefix = nodes[prefix].suffix
    return best


@compiled
def _gaining(nodes: Table, histories: Ints, contexts: Ints, least: float) -> tuple[Ints, Ints, Floats, Floats]:
    rows = [int64(each) for each in range(0)]
    labels = rows.copy()
    gains = [0.0 for _ in rows]
    rest = np.zeros(len(contexts))
    for row, entry in enumerate(contexts):
        prefix = longest = histories[entry, _NGRAM]
        while prefix != NONE:
            for ngram in range(nodes[prefix].first, nodes[prefix].end):
                gain = nodes[ngram].most
                if gain > least:
                    is_longest = _completed(nodes, longest, nodes[ngram].label) == ngram
                    gain = _gain(nodes, histories, entry, ngram) if is_longest else 0.0
                if gain > least:
                    rows.append(row)
                    labels.append(nodes[ngram].label)
                    gains.append(gain)
                else:
                    rest[row] = max(rest[row], gain)
            prefix = nodes[prefix].suffix
    return np.array(rows), np.array(labels), np.array(gains), rest
