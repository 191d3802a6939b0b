"""Each sentence's best finished hypotheses."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, compiled, offsets_of, ranges
from sgnmt_py.search.tree import Tree

Identity = Callable[[list[int]], Hashable]
"""Gives equal values for token strings that spell the same output."""

_UNLIMITED = 1 << 62


class BestLists:
    """The best `width` nodes of each sentence, best first. Of equal scores the earlier comes first."""

    def __init__(self, sentences: int, width: int) -> None:
        self.counts = np.zeros(sentences, np.int64)
        self.scores = np.full((sentences, width), -np.inf)  # minus infinity past a list's end
        self.nodes = np.zeros((sentences, width), np.int64)

    def add(self, sentences: Ints, scores: Floats, nodes: Ints) -> None:
        offsets = np.arange(0, self.scores.size + 1, self.scores.shape[1])
        _insert(offsets, self.counts, self.scores.ravel(), self.nodes.ravel(), sentences, scores, nodes)


@compiled
def _insert(
    offsets: Ints, counts: Ints, scores: Floats, nodes: Ints, sentences: Ints, new_scores: Floats, new_nodes: Ints
) -> None:
    """Sentence `s` has room from `offsets[s]` to `offsets[s + 1]`. In a full list, the last entry gives way."""
    for new, sentence in enumerate(sentences):
        first = offsets[sentence]
        place = min(first + counts[sentence], offsets[sentence + 1] - 1)
        if new_scores[new] <= scores[place]:
            continue
        counts[sentence] = place - first + 1
        while place > first and scores[place - 1] < new_scores[new]:
            scores[place] = scores[place - 1]
            nodes[place] = nodes[place - 1]
            place -= 1
        scores[place] = new_scores[new]
        nodes[place] = new_nodes[new]


class Entries(NamedTuple):
    """All n-best lists, one after another."""

    sentences: Ints
    scores: Floats
    nodes: Ints


class NBestLists:
    """What the user gets. An output that several token strings spell is listed once, in its best spelling.

    Each list has room of its own, so one long list costs the others nothing.
    """

    def __init__(self, tree: Tree, nbest: int, identities: Sequence[Identity | None]) -> None:
        """`nbest` is 0 for all. A sentence's identity is None if all its token strings spell different outputs."""
        self.capacity = nbest or _UNLIMITED
        self.counts = np.zeros(len(identities), np.int64)
        self._offsets = np.arange(len(identities) + 1)  # [sentences + 1]: where each list's room starts
        self._scores = np.full(len(identities), -np.inf)  # [room]: minus infinity past a list's end
        self._nodes = np.zeros(len(identities), np.int64)  # [room]
        self._tree = tree
        self._identities = identities
        self._may_repeat = nbest != 1 and any(identities)
        self._spellings: dict[tuple[int, Hashable], tuple[float, int]] = {}  # the best score and node of each output

    def add(self, sentences: Ints, scores: Floats, nodes: Ints) -> None:
        best = self._best_spellings(sentences, scores, nodes) if self._may_repeat else slice(None)
        if self.capacity > 1:
            self._make_room(self.counts + np.bincount(sentences, minlength=len(self.counts)))
        _insert(self._offsets, self.counts, self._scores, self._nodes, sentences[best], scores[best], nodes[best])

    def entries(self) -> Entries:
        sentences, places = ranges(self._offsets[:-1], self.counts)
        return Entries(sentences, self._scores[places], self._nodes[places])

    def replace(self, entries: Entries) -> None:
        """Make these the lists, in this order and with any repeats. Nothing can be added afterwards."""
        self.counts = np.bincount(entries.sentences, minlength=len(self.counts))
        self._lay_out(entries, np.maximum(self.counts, 1))

    def best_scores(self) -> Floats:
        return np.maximum.reduceat(self._scores, self._offsets[:-1])

    def _make_room(self, counts: Ints) -> None:
        room = np.diff(self._offsets)
        if (np.minimum(counts, self.capacity) <= room).all():
            return
        self._lay_out(self.entries(), np.clip(2 * counts, room, self.capacity))

    def _lay_out(self, entries: Entries, room: Ints) -> None:
        self._offsets = offsets_of(room)
        self._scores = np.full(self._offsets[-1], -np.inf)
        self._nodes = np.zeros(self._offsets[-1], np.int64)
        _, places = ranges(self._offsets[:-1], self.counts)
        self._scores[places] = entries.scores
        self._nodes[places] = entries.nodes

    def _discard(self, sentence: int, node: int) -> None:
        first = self._offsets[sentence]
        end = first + self.counts[sentence]
        for place in first + np.flatnonzero(self._nodes[first:end] == node):
            for column in (self._scores, self._nodes):
                column[place : end - 1] = column[place + 1 : end]
            self._scores[end - 1] = -np.inf
            self.counts[sentence] -= 1

    def _best_spellings(self, sentences: Ints, scores: Floats, nodes: Ints) -> Bools:
        """Which of these are the best spelling yet of their output. Those that they displace leave the lists."""
        displaced = set()
        columns = zip(sentences.tolist(), scores.tolist(), nodes.tolist(), self._tree.outputs(nodes), strict=True)
        for sentence, score, node, tokens in columns:
            identity = self._identities[sentence]
            if identity is None:
                continue
            output = (sentence, identity(tokens))
            if output in self._spellings:
                old_score, old_node = self._spellings[output]
                if score <= old_score:
                    displaced.add(node)
                    continue
                displaced.add(old_node)
                self._discard(sentence, old_node)
            self._spellings[output] = (score, node)
        return np.array([node not in displaced for node in nodes.tolist()], np.bool_)

    def scores_to_beat(self) -> Floats:
        """For each sentence, the score that it takes to enter its list."""
        return np.where(self.counts == self.capacity, self._scores[self._offsets[1:] - 1], -np.inf)

    def renumber(self, numbers: Ints, ended: Bools) -> None:
        """Follow the tree to its new node numbers. The sentences that have `ended` get no further hypotheses."""
        self._nodes = numbers[np.where(self._scores > -np.inf, self._nodes, 0)]
        self._spellings = {
            (sentence, output): (score, int(numbers[node]))
            for (sentence, output), (score, node) in self._spellings.items()
            if not ended[sentence]
        }
