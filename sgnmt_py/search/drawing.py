"""Draws next tokens from the combined score over the whole vocabulary, although predictors list only a few.

The token with the highest logit plus noise wins. An unlisted token can win only if its noise makes up for the bound on
its logit. Few have that much, and just those *rivals* are scored. So no draw depends on what was listed.
"""

from dataclasses import dataclass

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, compiled
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.candidates import WIDENING
from sgnmt_py.search.noise import gumbel, noisier_than
from sgnmt_py.search.odds import Odds
from sgnmt_py.search.tree import Hypotheses

FIRST_WIDTH = 16
_RIVALS_PER_LISTED_TOKEN = 64  # beyond this, a wider list with its tighter bound costs less than scoring the rivals


@dataclass(frozen=True)
class Draws:
    """The token that leads in each draw, and in the end has won it."""

    tokens: Ints  # [draws]
    scores: Floats  # [predictors, draws]: unweighted
    logits: Floats  # [draws]: minus infinity where no token is allowed

    @staticmethod
    def empty(predictors: int, draws: int) -> "Draws":
        return Draws(np.zeros(draws, np.int64), np.zeros((predictors, draws)), np.full(draws, -np.inf))

    def put(self, draws: Ints, tokens: Ints, scores: Floats, logits: Floats) -> None:
        self.tokens[draws] = tokens
        self.scores[:, draws] = scores
        self.logits[draws] = logits


class Drawer:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def odds(self, live: Hypotheses, width: int = FIRST_WIDTH) -> Odds:
        return Odds.of(self._batch, live, self._batch.candidates(live, width), width)

    def barred(self, live: Hypotheses, rows: Ints, tokens: Ints) -> Bools:
        """The tokens that count towards the cutoffs, but are never drawn."""
        return np.zeros(len(rows), np.bool_)

    def draw(self, live: Hypotheses, odds: Odds, rows: Ints, keys: Ints) -> Draws:
        """A token for each key, after its row. The rows ascend."""
        listed = odds.candidates
        logits = self._drawable(live, odds, listed.rows, listed.tokens, odds.logits)
        leaders, leads = _best_with_noise(odds.offsets[rows], odds.offsets[rows + 1], listed.tokens, logits, keys)
        draws = Draws.empty(len(listed.scores), len(rows))
        led = np.flatnonzero(leads > -np.inf)
        draws.put(led, listed.tokens[leaders[led]], listed.scores[:, leaders[led]], logits[leaders[led]])

        unlisted = odds.unlisted[rows]
        has_tail = (unlisted > -np.inf) & (unlisted >= odds.low_cutoffs[rows])
        most_rivals = odds.width * _RIVALS_PER_LISTED_TOKEN
        has_few_rivals = unlisted < leads + np.log(most_rivals / max(self._batch.combination.pieces, 1))
        if len(contested := np.flatnonzero(has_tail & has_few_rivals)):
            self._admit_rivals(live, odds, draws, contested, rows[contested], keys[contested], leads[contested])

        may_be_dropped = (draws.logits > -np.inf) & (draws.logits < odds.high_cutoffs[rows])
        if len(unsure := np.flatnonzero((has_tail & ~has_few_rivals) | may_be_dropped)):
            wide_rows, places = np.unique(rows[unsure], return_inverse=True)
            wide = live.take(wide_rows)
            again = self.draw(wide, self.odds(wide, odds.width * WIDENING), places, keys[unsure])
            draws.put(unsure, again.tokens, again.scores, again.logits)
        return draws

    def _admit_rivals(
        self, live: Hypotheses, odds: Odds, draws: Draws, contested: Ints, rows: Ints, keys: Ints, leads: Floats
    ) -> None:
        """The last three have an entry for each contested draw. A lead is its leader's logit plus noise."""
        combination = self._batch.combination
        owners, tokens = noisier_than(keys, leads - odds.unlisted[rows], combination.pieces)
        if not len(tokens):
            return
        scores = combination.scores(live, rows[owners], tokens)
        steps = combination.totals(live, rows[owners], scores) - live.totals[rows[owners]]
        logits = self._drawable(live, odds, rows[owners], tokens, steps / self._batch.settings.temperature)
        offsets = np.searchsorted(owners, np.arange(len(keys) + 1))
        rivals, bids = _best_with_noise(offsets[:-1], offsets[1:], tokens, logits, keys)
        winners = rivals[bids > leads]
        draws.put(contested[bids > leads], tokens[winners], scores[:, winners], logits[winners])

    def _drawable(self, live: Hypotheses, odds: Odds, rows: Ints, tokens: Ints, logits: Floats) -> Floats:
        is_out = (logits < odds.low_cutoffs[rows]) | self.barred(live, rows, tokens)
        return np.where(is_out, -np.inf, logits)


@compiled
def _best_with_noise(starts: Ints, ends: Ints, tokens: Ints, logits: Floats, keys: Ints) -> tuple[Ints, Floats]:
    """For each key, the place in its range that has the highest logit plus noise, and that sum."""
    places = np.zeros(len(keys), np.int64)
    sums = np.full(len(keys), -np.inf)
    for draw, key in enumerate(keys):
        for place in range(starts[draw], ends[draw]):
            noisy = logits[place] + gumbel(key, tokens[place]) if logits[place] > -np.inf else -np.inf
            if noisy > sums[draw]:
                places[draw] = place
                sums[draw] = noisy
    return places, sums
