"""Sampling with hard constraints over an open vocabulary, where a free sample would seldom meet them.

Each sample is a small particle filter, with one particle in each bank. A particle splits: each token that the
constraints need is forced, with its probability's share of the weight, and one token drawn from the others gets the
rest. Of those that reach one bank, one is drawn by weight and stands for all, and so it is with those that end. A
phrase thus lands in each place about as often as the models would write it there.
"""

from dataclasses import replace

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, ranges
from sgnmt_py.predictors.contract import FORBIDDEN
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.contest import Contest
from sgnmt_py.search.drawing import FIRST_WIDTH, Drawer
from sgnmt_py.search.groups import any_of_groups, best_of_groups
from sgnmt_py.search.noise import gumbels
from sgnmt_py.search.odds import Odds
from sgnmt_py.search.sampling import Offspring, Sampler
from sgnmt_py.search.tree import Hypotheses

_NEGLIGIBLE = 7.0  # a particle stops once its log weight is this far below that of one which has come as far
_NO_TOKEN = -1  # its noise is for drawing among particles


class _FreeDrawer(Drawer):
    """Draws among the tokens that are not forced, and that the constraints allow."""

    def __init__(self, batch: Batch, tracker: int) -> None:
        super().__init__(batch)
        self._index = tracker
        self._tracker = batch.combination.scorers[tracker]
        self._nodes = np.empty(0, np.int64)  # [rows] of this step, like the next two
        self._banks = np.empty(0, np.int64)
        self._holding = np.empty(0, np.int64)  # a token that is forced to hold the row's bank, or _NO_TOKEN

    def odds(self, live: Hypotheses, width: int = FIRST_WIDTH) -> Odds:
        """An end that comes before the top bank keeps its probability, so that little is left for rambling on."""
        combination = self._batch.combination
        listed = self._batch.candidates(live, width)
        scores = listed.scores.copy()
        ends = np.flatnonzero(listed.tokens == combination.eos)
        top_banks = self._batch.banks[live.sentences[listed.rows[ends]]] - 1
        are_early = self.banks_after(live, listed.rows[ends], listed.tokens[ends]) < top_banks
        scores[self._index, ends[are_early]] = 0
        return Odds.of(self._batch, live, replace(listed, totals=combination.totals(live, listed.rows, scores)), width)

    def begin_step(self, live: Hypotheses, odds: Odds, banks: Ints) -> Bools:
        """Marks the candidates that are forced: those that lead to a higher bank, and the best that holds a row's bank
        if a draw could lose it. Without that one, a model that always inflects a term would never be done with it."""
        listed = odds.candidates
        is_allowed = (odds.logits > -np.inf) & (listed.scores[self._index] > FORBIDDEN)
        gains = self.banks_after(live, listed.rows, listed.tokens) - banks[listed.rows]
        may_fall = any_of_groups((gains < 0) & odds.are_kept(), listed.rows, len(live))
        holding_logits = np.where(is_allowed & (gains >= 0), odds.logits, -np.inf)
        holders = best_of_groups(holding_logits, listed.rows, may_fall.astype(np.int64)).items

        self._nodes = live.nodes
        self._banks = banks
        self._holding = np.full(len(live), _NO_TOKEN)
        self._holding[listed.rows[holders]] = listed.tokens[holders]
        return is_allowed & self.barred(live, listed.rows, listed.tokens)

    def barred(self, live: Hypotheses, rows: Ints, tokens: Ints) -> Bools:
        step_rows = np.searchsorted(self._nodes, live.nodes)[rows]
        is_forbidden = self._tracker.score(live.states[self._index][rows], tokens) == FORBIDDEN
        advances = self.banks_after(live, rows, tokens) > self._banks[step_rows]
        barred: Bools = is_forbidden | advances | (tokens == self._holding[step_rows])
        return barred

    def banks_after(self, live: Hypotheses, rows: Ints, tokens: Ints) -> Ints:
        progress = self._tracker.progress(live.states[self._index][rows], tokens)
        assert progress is not None
        return progress


class ConstrainedSampler(Sampler):
    _drawer: _FreeDrawer

    def __init__(self, batch: Batch, tracker: int) -> None:
        """`tracker` is the index of the scorer that reports progress."""
        super().__init__(batch)
        self._drawer = _FreeDrawer(batch, tracker)
        self._shape = (len(self._outputs), int(batch.banks.max()) + 1)  # [samples, banks]: the last is for the ended
        self._ended_weights = np.full(len(self._outputs), -np.inf)  # [samples]: of all particles that have ended
        self._output_bids = np.full(len(self._outputs), -np.inf)  # [samples]: the best of their weights plus noise

    def _offspring(self, live: Hypotheses, odds: Odds, rows: Ints) -> Offspring:
        listed = odds.candidates
        weights = self._particles.weights
        banks = np.empty(len(live), np.int64)
        banks[rows] = self._particles.banks
        is_forced = self._drawer.begin_step(live, odds, banks)
        is_free = odds.are_kept() & ~self._drawer.barred(live, listed.rows, listed.tokens)
        counted = odds.are_kept() | is_forced
        sums = np.nan_to_num(_log_sums(odds.logits[counted], listed.rows[counted], len(live)), neginf=0)

        free_shares = _log_sums(odds.logits[is_free], listed.rows[is_free], len(live)) - sums
        free_shares[free_shares < -_NEGLIGIBLE] = -np.inf
        free_shares[self._batch.banks[live.sentences] == 1] = 0  # as in a batch without any constraints
        free = self._drawn(live, odds, rows, weights + free_shares[rows])

        offsets = np.searchsorted(np.flatnonzero(is_forced), odds.offsets)
        parents, places = ranges(offsets[rows], np.diff(offsets)[rows])
        forced = np.flatnonzero(is_forced)[places]
        return Offspring(
            parents=np.append(free.parents, parents),
            tokens=np.append(free.tokens, listed.tokens[forced]),
            scores=np.hstack([free.scores, listed.scores[:, forced]]),
            weights=np.append(free.weights, weights[parents] + odds.logits[forced] - sums[rows[parents]]),
        )

    def _survivors(self, contest: Contest) -> Ints:
        particles = self._particles
        ends = contest.ends
        banks = self._drawer.banks_after(contest.live, contest.candidates.rows, contest.candidates.tokens)
        banks[ends] = self._shape[1] - 1
        cells = particles.samples * self._shape[1] + banks
        count = self._shape[0] * self._shape[1]
        bids = particles.weights + gumbels(particles.keys, np.full(len(cells), _NO_TOKEN))
        drawn = best_of_groups(bids, cells, np.ones(count, np.int64)).items
        is_outbid = ends & (bids <= self._output_bids[particles.samples])
        np.maximum.at(self._output_bids, particles.samples[ends], bids[ends])

        weights = _log_sums(particles.weights, cells, count).reshape(self._shape)
        weights[:, -1] = self._ended_weights = np.logaddexp(self._ended_weights, weights[:, -1])
        best_from_here_up = np.maximum.accumulate(weights[:, ::-1], axis=1)[:, ::-1]
        matters = (weights > best_from_here_up - _NEGLIGIBLE).ravel()[cells]
        self._particles = replace(particles, weights=weights.ravel()[cells], banks=banks)
        return drawn[matters[drawn] & ~is_outbid[drawn]]


def _log_sums(logs: Floats, groups: Ints, count: int) -> Floats:
    """Minus infinity for a group without items."""
    sums = np.full(count, -np.inf)
    np.logaddexp.at(sums, groups, logs)
    return sums
