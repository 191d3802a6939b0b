"""A residual model's scores for one batch."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, grown, inlined, offsets_of
from sgnmt_py.neural.pieces import PieceVocabulary
from sgnmt_py.predictors.contract import Proposal, Scorer
from sgnmt_py.predictors.residual.features import STEP, Steps, room_for, score

_HIGHEST, _LOWEST = 3.0, -10.0  # of a token's score. A higher ceiling makes search list more tokens, and gains little
_PARENT, _TOKEN, _SENTENCE, _LENGTH = range(4)


class ResidualScorer(Scorer):
    """A sentence's scores are multiplied by its trust."""

    step_range = (_LOWEST, _HIGHEST)
    usual_step = 0.1
    may_forbid = False

    def __init__(
        self, weights: Steps, sources: Sequence[Sequence[int]], trusts: Sequence[float], pieces: PieceVocabulary
    ) -> None:
        self._weights = weights
        self._sources = np.fromiter(chain.from_iterable(sources), np.int64)
        self._offsets = offsets_of(list(map(len, sources)))
        self._trusts = np.array(trusts)
        self._pieces = pieces
        self._count = len(sources)
        self._nodes = np.zeros((self._count, 4), np.int64)  # [states, 4]
        self._nodes[:, _SENTENCE] = np.arange(self._count)

    def start(self) -> Ints:
        return np.arange(len(self._trusts))

    def advance(self, states: Ints, tokens: Ints) -> Ints:
        following = self._count + np.arange(len(states))
        self._count += len(states)
        self._nodes = grown(self._nodes, self._count)
        parents = self._nodes[states]
        pieces = self._pieces.as_pieces(tokens)
        self._nodes[following] = np.column_stack((states, pieces, parents[:, _SENTENCE], parents[:, _LENGTH] + 1))
        return following

    def score(self, states: Ints, tokens: Ints) -> Floats:
        pieces = self._pieces.as_pieces(tokens)
        scores = _scores(self._weights, self._sources, self._offsets, self._nodes, states, pieces)
        return scores * self._trusts[self._nodes[states, _SENTENCE]]

    def propose(self, states: Ints, width: int) -> Proposal:
        trusts = self._trusts[self._nodes[states, _SENTENCE]]
        return super().propose(states, width)._replace(rest_low=_LOWEST * trusts, rest_high=_HIGHEST * trusts)

    def sentence_ranges(self) -> tuple[Floats, Floats]:
        return _LOWEST * self._trusts, _HIGHEST * self._trusts


@compiled
def _scores(weights: Steps, sources: Ints, offsets: Ints, nodes: Ints, states: Ints, tokens: Ints) -> Floats:
    """A pair of tokens that the output has had already earns nothing, and so nor does a loop."""
    scores = np.empty(len(states))
    source = prefix = slots = sources
    for index, state in enumerate(states):
        if not index or state != states[index - 1]:
            sentence = nodes[state, _SENTENCE]
            source = sources[offsets[sentence] : offsets[sentence + 1]]
            prefix = _prefix_of(nodes, state)
            slots = room_for(source)
        highest = 0.0 if _repeats_a_pair(prefix, tokens[index]) else _HIGHEST
        scores[index] = min(max(STEP * score(weights, source, prefix, tokens[index], slots), _LOWEST), highest)
    return scores


@compiled
def _prefix_of(nodes: Ints, state: int) -> Ints:
    prefix = np.empty(nodes[state, _LENGTH], np.int64)
    for place in range(len(prefix) - 1, -1, -1):
        prefix[place] = nodes[state, _TOKEN]
        state = nodes[state, _PARENT]
    return prefix


@inlined
def _repeats_a_pair(prefix: Ints, token: int) -> bool:
    repeats = False
    for place in range(1, len(prefix)):
        repeats |= (prefix[place - 1] == prefix[-1]) & (prefix[place] == token)
    return repeats
