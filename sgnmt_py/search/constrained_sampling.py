"""Sampling with hard constraints over an open vocabulary, where a free sample would seldom meet them.

Each sample is a small particle filter, with one particle in each bank. A particle splits: each token that takes it to
a higher bank gets its probability's share of the weight, and one token drawn from the others gets the rest. Of those
that reach one bank, one is drawn by weight and stands for all, and so it is with those that end. A phrase thus lands
in each place about as often as the models would write it there.
"""

from dataclasses import replace

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, ranges
from sgnmt_py.predictors.contract import FORBIDDEN
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.contest import Contest
from sgnmt_py.search.drawing import FIRST_WIDTH, Drawer
from sgnmt_py.search.groups import best_of_groups
from sgnmt_py.search.noise import gumbels
from sgnmt_py.search.odds import Odds
from sgnmt_py.search.sampling import Offspring, Sampler
from sgnmt_py.search.tree import Hypotheses

_NEGLIGIBLE = 7.0  # a particle stops once its log weight is this far below that of one which has come further
_NO_TOKEN = -1  # its noise is for drawing among particles


class _FreeDrawer(Drawer):
    """Draws among the tokens that neither lead to a higher bank nor end too soon."""

    def __init__(self, batch: Batch, tracker: int) -> None:
        super().__init__(batch)
        self._index = tracker
        self._tracker = batch.combination.scorers[tracker]

    def odds(self, live: Hypotheses, width: int = FIRST_WIDTH) -> Odds:
        """An end that comes too soon keeps its probability, so that little is left for rambling on."""
        combination = self._batch.combination
        listed = self._batch.candidates(live, width)
        scores = listed.scores.copy()
        scores[self._index, (listed.tokens == combination.eos) & (scores[self._index] == FORBIDDEN)] = 0
        return Odds.of(self._batch, live, replace(listed, totals=combination.totals(live, listed.rows, scores)), width)

    def barred(self, live: Hypotheses, rows: Ints, tokens: Ints) -> Bools:
        is_forbidden = self._tracker.score(live.states[self._index][rows], tokens) == FORBIDDEN
        return is_forbidden | self.advances(live, rows, tokens)

    def advances(self, live: Hypotheses, rows: Ints, tokens: Ints) -> Bools:
        tree = self._batch.tree
        before = np.zeros(len(live), np.int64)
        if live.lengths[0]:
            before = self._progress(tree.states_of(tree.parents[live.nodes]), tree.tokens[live.nodes])
        return (self.banks(live, rows, tokens) > before[rows]) & (tokens != self._batch.combination.eos)

    def banks(self, live: Hypotheses, rows: Ints, tokens: Ints) -> Ints:
        return self._progress(live.states[:, rows], tokens)

    def _progress(self, states: Ints, tokens: Ints) -> Ints:
        progress = self._tracker.progress(np.ascontiguousarray(states[self._index]), tokens)
        assert progress is not None
        return progress


class ConstrainedSampler(Sampler):
    _drawer: _FreeDrawer

    def __init__(self, batch: Batch, tracker: int) -> None:
        """`tracker` is the index of the scorer that reports progress."""
        super().__init__(batch)
        self._drawer = _FreeDrawer(batch, tracker)
        self._ended_bank = int(batch.banks.max())  # above all others
        self._output_bids = np.full(len(self._outputs), -np.inf)  # [samples]: weight plus noise
        self._ended_weights = np.full(len(self._outputs), -np.inf)  # [samples]: of all particles that have ended

    def _offspring(self, live: Hypotheses, odds: Odds, rows: Ints) -> Offspring:
        listed = odds.candidates
        is_forced = self._drawer.advances(live, listed.rows, listed.tokens) & (odds.logits > -np.inf)
        is_kept = odds.logits >= odds.low_cutoffs[listed.rows]
        is_free = is_kept & ~self._drawer.barred(live, listed.rows, listed.tokens)
        sums = _log_sums(odds.logits, listed.rows, is_kept | is_forced, len(live))
        free_shares = _log_sums(odds.logits, listed.rows, is_free, len(live)) - np.nan_to_num(sums, neginf=0)
        free_shares[self._batch.banks[live.sentences] == 1] = 0
        weights = self._particles.weights
        free = self._drawn(live, odds, rows, weights + free_shares[rows])

        forced = np.flatnonzero(is_forced)
        offsets = np.searchsorted(forced, odds.offsets)
        parents, places = ranges(offsets[rows], np.diff(offsets)[rows])
        forced = forced[places]
        return Offspring(
            parents=np.append(free.parents, parents),
            tokens=np.append(free.tokens, listed.tokens[forced]),
            scores=np.hstack([free.scores, listed.scores[:, forced]]),
            weights=np.append(free.weights, weights[parents] + odds.logits[forced] - sums[rows[parents]]),
        )

    def _survivors(self, contest: Contest) -> Ints:
        particles = self._particles
        banks = self._drawer.banks(contest.live, contest.candidates.rows, contest.candidates.tokens)
        banks[contest.ends] = self._ended_bank
        shape = (len(self._outputs), self._ended_bank + 1)  # [samples, banks]
        cells = np.ravel_multi_index((particles.samples, banks), shape)
        bids = particles.weights + gumbels(particles.keys, np.full(len(cells), _NO_TOKEN))
        drawn = best_of_groups(bids, cells, np.ones(np.prod(shape), np.int64)).items

        weights = _log_sums(particles.weights, cells, np.ones(len(cells), np.bool_), int(np.prod(shape))).reshape(shape)
        weights[:, -1] = self._ended_weights = np.logaddexp(self._ended_weights, weights[:, -1])
        best_from_here_up = np.maximum.accumulate(weights[:, ::-1], axis=1)[:, ::-1]
        matters = (weights > best_from_here_up - _NEGLIGIBLE).ravel()[cells]
        is_outbid = contest.ends & (bids <= self._output_bids[particles.samples])
        np.maximum.at(self._output_bids, particles.samples[contest.ends], bids[contest.ends])
        self._particles = replace(particles, weights=weights.ravel()[cells])
        return drawn[matters[drawn] & ~is_outbid[drawn]]


def _log_sums(logs: Floats, groups: Ints, counted: Bools, count: int) -> Floats:
    """Minus infinity for a group in which nothing is counted."""
    sums = np.full(count, -np.inf)
    np.logaddexp.at(sums, groups[counted], logs[counted])
    return sums
