"""Scores one line of a decoder-only model's answer, which could otherwise go on, and hold any bytes.

The line ends at any end token or line break, and the end scores as the likeliest of them. A piece such as `.\\n` is a
last token and the end at once. So a token scores as the best of the pieces that mean it, and if that was one which
ends the line, then the end is free, and going on first pays back the difference.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgnmt_py.arrays import Floats, Ints, compiled, grown, offsets_of, ranges
from sgnmt_py.neural.prompt_pieces import PromptVocabulary
from sgnmt_py.neural.session import Session
from sgnmt_py.predictors.contract import FORBIDDEN, Proposal
from sgnmt_py.predictors.nmt_scorer import NmtScorer, Scoring
from sgnmt_py.predictors.utf8 import ILL_FORMED, states_after


class LineRules(NamedTuple):
    meanings: Ints  # [pieces]
    closers: Ints  # the pieces that end the line, grouped by the token that they mean
    closer_offsets: Ints  # [pieces + 1]
    utf8_after: NDArray[np.int8]  # [UTF-8 states, pieces + 1]: the last stands for extra symbols

    @staticmethod
    def of(pieces: PromptVocabulary) -> "LineRules":
        closers = np.setdiff1d(pieces.banned, pieces.unranked)
        closers = closers[np.argsort(pieces.meanings[closers], kind="stable")]
        offsets = offsets_of(np.bincount(pieces.meanings[closers], minlength=pieces.size))
        utf8_after = states_after([*map(pieces.surface, range(pieces.size)), b"?"])
        return LineRules(pieces.meanings, closers, offsets, utf8_after)


class LineScorer(NmtScorer):
    usual_step = -2.0

    def __init__(self, model: Scoring, session: Session, rules: LineRules) -> None:
        super().__init__(model, session)
        self._rules = rules
        self._utf8 = np.zeros(1, np.int8)  # [nodes]
        self._debts = np.zeros(1)  # [nodes]: added to whatever the model goes on with
        self._closed = np.zeros(1)  # [nodes]: the end's score if the last token's piece had the line break

    def start(self) -> Ints:
        nodes = super().start()
        self._note(nodes, 0, 0.0, FORBIDDEN)
        return nodes

    def advance(self, states: Ints, tokens: Ints) -> Ints:
        nodes = super().advance(states, tokens)
        self._note(nodes, self._utf8_after(states, tokens), *self._balances(states, tokens))
        return nodes

    def advance_along(self, states: Ints, tokens: Ints, offsets: Ints) -> Ints:
        nodes = super().advance_along(states, tokens, offsets)
        lengths = np.diff(offsets)
        parents = np.roll(nodes, 1)
        parents[offsets[:-1][lengths > 0]] = states[lengths > 0]
        self._note(nodes, 0, *self._balances(parents, tokens))
        for place in range(lengths.max(initial=0)):
            places = offsets[:-1][lengths > place] + place
            self._utf8[nodes[places]] = self._utf8_after(parents[places], tokens[places])
        return nodes

    def score(self, states: Ints, tokens: Ints) -> Floats:
        scores = super().score(states, tokens) + self._debts[states]
        ends = tokens == self._model.pieces.eos
        scores[ends] = np.maximum(scores[ends], self._closed[states[ends]])
        return np.where(self._utf8_after(states, tokens) == ILL_FORMED, FORBIDDEN, scores)

    def propose(self, states: Ints, width: int) -> Proposal:
        own = super().propose(states, width)
        rows, tokens, scores = own.rows, own.tokens, own.scores + self._debts[states][own.rows]
        _take_as_meant(rows, tokens, scores, self._rules.meanings)
        scores[self._utf8_after(states[rows], tokens) == ILL_FORMED] = FORBIDDEN
        rest = own.rest_high + self._debts[states]

        closing = np.flatnonzero(self._closed[states] > FORBIDDEN)
        if len(closing):  # their end can score above the bound on the rest, so it is listed
            ends = np.full(len(closing), self._model.pieces.eos)
            kept = (tokens != ends[0]) | ~np.isin(rows, closing)
            order = np.argsort(np.append(rows[kept], closing), kind="stable")
            columns = zip((rows, tokens, scores), (closing, ends, self.score(states[closing], ends)), strict=True)
            rows, tokens, scores = (np.append(listed[kept], added)[order] for listed, added in columns)
        return Proposal(rows, tokens, scores, FORBIDDEN, rest)

    def total_probability(self, states: Ints) -> Floats | float:
        return super().total_probability(states) + np.exp(self._closed[states])

    def _logits(self, states: Ints, pieces: Ints) -> Floats:
        return np.maximum(super()._logits(states, pieces), self._closing_logits(states, pieces))

    def _closing_logits(self, states: Ints, pieces: Ints) -> Floats:
        """For each piece, the best logit of those that mean it and end the line."""
        first = self._rules.closer_offsets[pieces]
        pairs, places = ranges(first, self._rules.closer_offsets[pieces + 1] - first)
        best = np.full(len(pieces), FORBIDDEN)
        if len(pairs):
            np.maximum.at(best, pairs, self._session.logits(states[pairs], self._rules.closers[places]))
        return best

    def _balances(self, parents: Ints, tokens: Ints) -> tuple[Floats, Floats]:
        """The debt, and the score of a closed line, after each token."""
        pieces = self._model.pieces.as_pieces(tokens)
        closed = self._closing_logits(parents, pieces)
        debts = np.zeros(len(tokens))
        rows = np.flatnonzero(closed > FORBIDDEN)
        if len(rows):
            own = self._session.logits(parents[rows], pieces[rows])
            paid = np.maximum(own, closed[rows])
            debts[rows] = own - paid
            closed[rows] -= paid
        return debts, closed

    def _utf8_after(self, states: Ints, tokens: Ints) -> NDArray[np.int8]:
        after: NDArray[np.int8] = self._rules.utf8_after[
            self._utf8[states], np.minimum(tokens, self._model.pieces.size)
        ]
        return after

    def _note(self, nodes: Ints, utf8: NDArray[np.int8] | int, debts: Floats | float, closed: Floats | float) -> None:
        size = int(nodes.max(initial=0)) + 1
        self._utf8, self._debts, self._closed = (grown(each, size) for each in (self._utf8, self._debts, self._closed))
        self._utf8[nodes] = utf8
        self._debts[nodes] = debts
        self._closed[nodes] = closed


@compiled
def _take_as_meant(rows: Ints, tokens: Ints, scores: Floats, meanings: Ints) -> None:
    """Each token gets the best score of its row's pieces that mean it, and the other pieces are forbidden.

    Those stay in the list, since a short list would tell search that there is nothing more to ask for.
    """
    end = 0
    while end < len(rows):
        start = end
        while end < len(rows) and rows[end] == rows[start]:
            end += 1
        for place in range(start, end):
            piece = tokens[place]
            if meanings[piece] == piece:
                continue
            own_place = start
            while own_place < end and tokens[own_place] != meanings[piece]:
                own_place += 1
            if own_place == end:
                tokens[place] = meanings[piece]
            else:
                scores[own_place] = max(scores[own_place], scores[place])
                scores[place] = FORBIDDEN
