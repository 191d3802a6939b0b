"""A back-off language model as an automaton, in one flat table.

Each node is an n-gram, and so both the arc that scores its last word and a context. A word with no arc is tried again
from the context's longest suffix, at the price of its back-off.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, inlined, int64
from sgnmt_py.lm.masses import STRIDE, highest_score, is_context, running_masses, summed
from sgnmt_py.lm.model import Contexts, WordModel
from sgnmt_py.lm.trie import NONE, Table, build_trie, child, children, join_tries, node_type
from sgnmt_py.lm.words import START, WordList

NODE = node_type("suffix", "score backoff")
COMPACT_NODE = node_type("suffix", "score backoff", size=4)
"""24 bytes, for a model whose file has no more digits than that."""
_ROWS_AT_ONCE = 2048  # enough to overlap their waits for memory, and few enough to stay in the cache


class NgramList(NamedTuple):
    """N-grams whose words are laid end to end."""

    words: Ints
    lengths: Ints
    scores: Floats
    backoffs: Floats

    @staticmethod
    def of_one_order(words: Ints, scores: Floats, backoffs: Floats) -> "NgramList":
        """`words` is [n-grams, order]."""
        return NgramList(words.ravel(), np.full(len(words), words.shape[1]), scores, backoffs)

    @staticmethod
    def joined(lists: Iterable["NgramList"]) -> "NgramList":
        return NgramList(*map(np.concatenate, zip(*lists, strict=True)))


def trie_of(ngrams: NgramList, dtype: np.dtype[Any] = NODE) -> Table:
    """Of an n-gram that is listed twice the better score counts. A context that is not listed scores minus infinity."""
    nodes, parents, ends = build_trie(ngrams.words, ngrams.lengths, dtype)
    best = np.full(len(parents), -np.inf)
    np.maximum.at(best, ends, ngrams.scores)
    nodes["score"] = best
    nodes["suffix"] = parents
    counts = ngrams.scores == best[ends]
    nodes["backoff"][ends[counts]] = ngrams.backoffs[counts]
    return nodes


class Ngrams(WordModel):
    """Links a trie whose `suffix` still holds each node's parent.

    A language model must have a unigram for `<unk>`, and no back-offs in its highest order.
    """

    def __init__(self, words: WordList, nodes: Table) -> None:
        self.words = words
        self.nodes = nodes
        _link(nodes)
        if nodes["backoff"].max() > 0:  # Nothing else can lift a score above 0.
            self.highest = highest_score(nodes)

    @staticmethod
    def of(names: Sequence[str], ngrams: NgramList) -> "Ngrams":
        """The n-grams' words are indices into `names`."""
        words = WordList(names)
        nodes = trie_of(ngrams._replace(words=words.ids(names)[ngrams.words]))
        return Ngrams(words, nodes)

    @property
    def masses(self) -> Floats:
        """[nodes]: the running mass of every arc."""
        return running_masses(self.nodes, 1)

    @cached_property
    def kept_masses(self) -> Floats:
        """Only the look-ahead of open search needs them."""
        return running_masses(self.nodes, STRIDE)

    @classmethod
    def batch(cls, models: Sequence[Self]) -> Contexts:
        nodes, roots = join_tries([model.nodes for model in models], "suffix")
        ones = np.ones(len(roots), np.int64)
        return _NgramContexts(models, nodes, _score(nodes, roots, ones * START, ones)[1])


@dataclass
class _NgramContexts(Contexts):
    models: Sequence[Ngrams]
    nodes: Table
    starts: Ints

    def score(self, contexts: Ints, words: Ints, counts: Ints | None = None) -> tuple[Floats, Ints]:
        return _score(self.nodes, contexts, words, np.ones(len(contexts), np.int64) if counts is None else counts)

    def look_ahead(self, contexts: Ints, lows: Ints, highs: Ints) -> Floats:
        return summed(self.nodes, self._masses, contexts, lows, highs)

    @cached_property
    def _masses(self) -> Floats:
        model = self.models[0]
        return model.kept_masses if self.nodes is model.nodes else running_masses(self.nodes, STRIDE)


@inlined
def find_arc(nodes: Table, context: int, word: int) -> tuple[float, int]:
    """A word's score and the longest n-gram that it completes. With none, these are 0 and the root."""
    backoffs = 0.0
    while True:
        arc = child(nodes, context, word)
        if arc != NONE:
            return backoffs + nodes[arc].score, arc
        if nodes[context].suffix == NONE:
            return backoffs, context
        backoffs += nodes[context].backoff
        context = nodes[context].suffix


@inlined
def context_after(nodes: Table, ngram: int) -> int:
    """The shortest suffix that has the same future."""
    while not is_context(nodes, ngram) and nodes[ngram].suffix != NONE:
        ngram = nodes[ngram].suffix
    return ngram


@compiled
def _find_arcs(nodes: Table, contexts: Ints, words: Ints) -> tuple[Floats, Ints]:
    """`find_arc` for many pairs, whose arrays it uses up. Each round asks again for those that had to back off."""
    scores = np.zeros(len(contexts))
    arcs = np.empty(len(contexts), np.int64)
    rows = np.arange(len(contexts))
    count = len(rows)
    while count:
        found = children(nodes, contexts[:count], words[:count])
        count = 0
        for index, arc in enumerate(found):
            context = nodes[contexts[index]]
            row = rows[index]
            is_missing = arc == NONE
            arc = max(arc, contexts[index])  # a child comes after its parent
            arcs[row] = arc
            scores[row] += nodes[arc].score * (1.0 - is_missing) + context.backoff * is_missing  # with no branch
            rows[count] = row
            words[count] = words[index]
            contexts[count] = context.suffix
            count += is_missing & (context.suffix != NONE)
    return scores, arcs


@compiled
def _link(nodes: Table) -> None:
    """Shorter n-grams come first, as the longer ones back off through them."""
    nodes[0].suffix = NONE
    nodes[0].score = 0.0
    for index in range(1, nodes[0].end):  # A unigram's parent is its suffix already.
        if nodes[index].score == -np.inf:
            nodes[index].score = 0.0
    level = int64(nodes[0].end)
    while level < len(nodes):
        next_level = int64(nodes[level].first)
        for start in range(level, next_level, _ROWS_AT_ONCE):
            _link_part(nodes, start, min(start + _ROWS_AT_ONCE, next_level))
        level = next_level


@compiled
def _link_part(nodes: Table, start: int, end: int) -> None:
    """Also scores the contexts that a pruned model leaves out, as backing off would."""
    contexts = np.empty(end - start, np.int64)
    words = np.empty(end - start, np.int64)
    for row in range(end - start):
        contexts[row] = nodes[nodes[start + row].suffix].suffix
        words[row] = nodes[start + row].label
    scores, suffixes = _find_arcs(nodes, contexts, words)
    for row in range(end - start):
        node = nodes[start + row]
        if node.score == -np.inf:
            node.score = nodes[node.suffix].backoff + scores[row]
        node.suffix = suffixes[row]


@compiled
def _score(nodes: Table, contexts: Ints, words: Ints, counts: Ints) -> tuple[Floats, Ints]:
    totals = np.zeros(len(contexts))
    contexts = contexts.copy()
    ends = np.cumsum(counts)
    places = ends - counts  # [rows]: where each one's next word is
    for first in range(0, len(contexts), _ROWS_AT_ONCE):
        rows = first + np.flatnonzero(counts[first : first + _ROWS_AT_ONCE])
        while len(rows):
            asked = np.empty((2, len(rows)), np.int64)
            for index, row in enumerate(rows):
                asked[0, index] = contexts[row]
                asked[1, index] = words[places[row]]
            scores, arcs = _find_arcs(nodes, asked[0], asked[1])
            for index, arc in enumerate(arcs):  # the usual step of `context_after`, taken with no branch
                is_spent = (not is_context(nodes, arc)) & (nodes[arc].suffix != NONE)
                arcs[index] += (nodes[arc].suffix - arc) * is_spent
            count = 0
            for index, row in enumerate(rows):
                totals[row] += scores[index]
                contexts[row] = context_after(nodes, arcs[index])
                places[row] += 1
                rows[count] = row
                count += places[row] < ends[row]
            rows = rows[:count]
    return totals, contexts
