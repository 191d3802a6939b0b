"""Log-linear combination: from each predictor's proposals to extensions that all predictors have scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, compiled
from sgnmt_py.hashing import clear, intern, table_size
from sgnmt_py.predictors.contract import FORBIDDEN, Scorer
from sgnmt_py.search.tree import Hypotheses
from sgnmt_py.vocabulary import Vocabulary

WIDENING = 4
"""How many times more tokens the predictors are asked for, when those that they listed were not enough."""


@dataclass(frozen=True)
class Candidates:
    """Extensions of some hypotheses by one token."""

    rows: Ints  # [candidates]: the hypothesis that is extended
    tokens: Ints  # [candidates]
    scores: Floats  # [predictors, candidates]: of the token, unweighted
    totals: Floats  # [candidates]: weighted, with the hypothesis; minus infinity if it is out
    unlisted_bounds: Floats  # [rows]: the best total that a token which is not here could have
    rest_high: Floats  # [predictors, rows]: the unweighted bounds that it comes from

    def widened(self, rows: Ints, wider: "Candidates") -> "Candidates":
        """With `wider`, which is for just these rows, added at the end. Their earlier candidates are out."""
        is_widened = np.zeros(len(self.unlisted_bounds), np.bool_)
        is_widened[rows] = True
        unlisted_bounds = self.unlisted_bounds.copy()
        unlisted_bounds[rows] = wider.unlisted_bounds
        rest_high = self.rest_high.copy()
        rest_high[:, rows] = wider.rest_high
        return Candidates(
            rows=np.concatenate([self.rows, rows[wider.rows]]),
            tokens=np.concatenate([self.tokens, wider.tokens]),
            scores=np.concatenate([self.scores, wider.scores], axis=1),
            totals=np.concatenate([np.where(is_widened[self.rows], -np.inf, self.totals), wider.totals]),
            unlisted_bounds=unlisted_bounds,
            rest_high=rest_high,
        )


class _Proposals(NamedTuple):
    """Those of all predictors, one after another. Within one predictor's, the rows ascend."""

    offsets: Ints  # [predictors + 1]
    rows: Ints  # [entries]
    tokens: Ints  # [entries]
    scores: Floats  # [entries]
    rest_low: Floats  # [predictors, rows]: bounds on the score of a token that is not listed
    rest_high: Floats  # [predictors, rows]


class _Union(NamedTuple):
    """Each pair of a row and a token that was proposed, once."""

    rows: Ints  # [candidates]
    tokens: Ints  # [candidates]
    scores: Floats  # [predictors, candidates]: NaN where the predictor has yet to be asked
    longest_lists: Ints  # [rows]: the most tokens that any one predictor listed


class Combination:
    """The scorers of one batch, with their weights."""

    def __init__(
        self, scorers: Sequence[Scorer], weights: Floats, restricts: Sequence[bool], vocabulary: Vocabulary
    ) -> None:
        self.scorers = scorers
        self.weights = weights
        self.eos = vocabulary.eos
        self.pieces = vocabulary.size if vocabulary.subwords else 0  # the tokens below this can be tried unproposed
        self._restricting = [index for index, flag in enumerate(restricts) if flag]
        self._others = [index for index, flag in enumerate(restricts) if not flag]

    def usual_steps(self) -> Floats:
        """[predictors], weighted."""
        return self.weights * np.array([scorer.usual_step for scorer in self.scorers])

    def unit_of_distance(self, among: Bools | slice = slice(None)) -> float:
        """The weighted usual step of the models, or 0 if what is to come is too unsure to act on distances.

        It is, beside constraints, lattices and most plug-ins, which may yet forbid whatever leads now.
        """
        foreseeable = np.array([scorer.usual_step != 0 and not scorer.may_forbid for scorer in self.scorers])
        is_model = np.array([scorer.step_range[0] == FORBIDDEN for scorer in self.scorers])
        return float(np.abs(self.usual_steps() * is_model)[among].sum()) if foreseeable[among].all() else 0.0

    def candidates(self, live: Hypotheses, width: int, must_end: Bools) -> Candidates:
        """Restricting proposals intersect. Where there are none, the proposals of all predictors unite."""
        proposals = self._proposals(live, width, must_end)
        union = _unite(proposals, must_end, self.eos)
        for scorer, states, scores in zip(self.scorers, live.states, union.scores, strict=True):
            unknown = np.isnan(scores).nonzero()[0]
            if len(unknown):
                scores[unknown] = scorer.score(states[union.rows[unknown]], union.tokens[unknown])
        totals = self.totals(live, union.rows, union.scores)
        has_more = union.longest_lists >= width
        bounds = _unlisted_bounds(live.totals, self.weights, proposals.rest_low, proposals.rest_high, has_more)
        return Candidates(union.rows, union.tokens, union.scores, totals, bounds, proposals.rest_high)

    def only(self, live: Hypotheses, rows: Ints, tokens: Ints, scores: Floats) -> Candidates:
        """As if no other tokens were allowed."""
        nothing = np.full(live.states.shape, FORBIDDEN)
        return Candidates(rows, tokens, scores, self.totals(live, rows, scores), nothing[0], nothing)

    def scores(self, live: Hypotheses, rows: Ints, tokens: Ints) -> Floats:
        """[predictors, pairs], unweighted."""
        pairs = zip(self.scorers, live.states, strict=True)
        return np.array([scorer.score(states[rows], tokens) for scorer, states in pairs], np.float64)

    def totals(self, live: Hypotheses, rows: Ints, scores: Floats) -> Floats:
        return _totals(live.totals, self.weights, rows, np.ascontiguousarray(scores))

    def _proposals(self, live: Hypotheses, width: int, must_end: Bools) -> _Proposals:
        """Those that restrict are asked first. Where one of them does, the others need not be asked."""
        rest_low = np.full(live.states.shape, FORBIDDEN)
        rest_high = np.full(live.states.shape, np.inf)
        rows = [np.empty(0, np.int64)] * len(self.scorers)
        tokens = rows.copy()
        scores = [np.empty(0)] * len(self.scorers)
        is_open = ~must_end
        for group in (self._restricting, self._others):
            if not (group and is_open.any()):
                continue
            asked = slice(None) if is_open.all() else np.flatnonzero(is_open)
            for index in group:
                proposal = self.scorers[index].propose(live.states[index][asked], width)
                rows[index] = proposal.rows if isinstance(asked, slice) else asked[proposal.rows]
                tokens[index] = proposal.tokens
                scores[index] = proposal.scores
                rest_low[index][asked] = proposal.rest_low
                rest_high[index][asked] = proposal.rest_high
                is_open &= rest_high[index] > FORBIDDEN
        return _Proposals(
            offsets=np.array([0, *accumulate(map(len, rows))]),
            rows=np.concatenate(rows, dtype=np.int64),
            tokens=np.concatenate(tokens, dtype=np.int64),
            scores=np.concatenate(scores, dtype=np.float64),
            rest_low=rest_low,
            rest_high=rest_high,
        )


@compiled
def _unite(proposals: _Proposals, must_end: Bools, eos: int) -> _Union:
    """A row that must end has the end token alone. What the proposals already show to be forbidden is left out."""
    offsets, entry_rows, entry_tokens, entry_scores, rest_low, rest_high = proposals
    predictors = len(offsets) - 1
    room = len(entry_rows) + must_end.sum()
    rows = np.empty(room, np.int64)
    tokens = np.empty(room, np.int64)
    numbers = np.empty(len(entry_rows), np.int64)  # [entries]: the candidate that each becomes
    longest_lists = np.zeros(len(must_end), np.int64)
    table_space = np.empty(table_size(room), np.int64)
    starts = offsets[:-1].copy()  # [predictors]: where its entries for the current row start,
    ends = starts.copy()  # and where they end
    size = 0
    for row in range(len(must_end)):
        listed = 0
        for predictor in range(predictors):
            start = end = ends[predictor]
            while end < offsets[predictor + 1] and entry_rows[end] == row:
                end += 1
            starts[predictor] = start
            ends[predictor] = end
            listed += end - start
            longest_lists[row] = max(longest_lists[row], end - start)

        may_repeat = listed > longest_lists[row]
        table = table_space[: table_size(listed) if may_repeat else 0]
        clear(table)
        for predictor in range(predictors):
            for entry in range(starts[predictor], ends[predictor]):
                rows[size] = row
                tokens[size] = entry_tokens[entry]
                number = intern(table, tokens, size) if may_repeat else size
                numbers[entry] = number
                size += number == size
        if must_end[row]:
            rows[size] = row
            tokens[size] = eos
            size += 1

    scores = _implied_scores(rows[:size], rest_low, rest_high)
    for predictor in range(predictors):
        for entry in range(offsets[predictor], offsets[predictor + 1]):
            scores[predictor, numbers[entry]] = entry_scores[entry]
    return _without_forbidden(_Union(rows[:size], tokens[:size], scores, longest_lists))


@compiled
def _implied_scores(rows: Ints, rest_low: Floats, rest_high: Floats) -> Floats:
    """[predictors, candidates]: what an unlisted token scores where its bounds meet, and elsewhere NaN."""
    scores = np.empty((len(rest_low), len(rows)))
    for predictor in range(len(rest_low)):
        for candidate, row in enumerate(rows):
            high = rest_high[predictor, row]
            scores[predictor, candidate] = high if rest_low[predictor, row] >= high else np.nan
    return scores


@compiled
def _without_forbidden(union: _Union) -> _Union:
    allowed = np.ones(len(union.rows), np.bool_)
    for predictor in range(len(union.scores)):
        for candidate in range(len(allowed)):
            allowed[candidate] &= union.scores[predictor, candidate] != FORBIDDEN
    if allowed.all():
        return union
    kept = np.flatnonzero(allowed)
    scores = np.empty((len(union.scores), len(kept)))
    for predictor in range(len(scores)):
        for new, old in enumerate(kept):
            scores[predictor, new] = union.scores[predictor, old]
    return _Union(union.rows[kept], union.tokens[kept], scores, union.longest_lists)


@compiled
def _totals(row_totals: Floats, weights: Floats, rows: Ints, scores: Floats) -> Floats:
    """What any predictor forbids is out, whatever its weight."""
    totals = row_totals[rows]
    for predictor, weight in enumerate(weights):
        for candidate in range(len(rows)):
            score = scores[predictor, candidate]
            totals[candidate] = totals[candidate] + weight * score if score > FORBIDDEN else -np.inf
    return totals


@compiled
def _unlisted_bounds(row_totals: Floats, weights: Floats, low: Floats, high: Floats, has_more: Bools) -> Floats:
    """Minus infinity for a row that is restricted, or where no predictor `has_more` tokens to list."""
    bounds = row_totals.copy()
    for row in range(len(bounds)):
        for predictor, weight in enumerate(weights):
            if high[predictor, row] == FORBIDDEN or not has_more[row]:
                bounds[row] = -np.inf
                break
            if weight != 0:
                bounds[row] += weight * (high[predictor, row] if weight > 0 else low[predictor, row])
    return bounds
