"""What one step's candidates show of each row's distribution over the next token.

A token's logit is its combined score divided by the temperature. `epsilon` and `top_p` drop the tokens below a cutoff.
That depends on the sum over the whole vocabulary, so a short list gives only bounds on it.
"""

from dataclasses import dataclass

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, compiled
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.candidates import Candidates
from sgnmt_py.search.tree import Hypotheses


@dataclass(frozen=True)
class Odds:
    candidates: Candidates
    width: int  # that the predictors were asked for
    offsets: Ints  # [rows + 1]: where each row's candidates start
    logits: Floats  # [candidates]
    unlisted: Floats  # [rows]: the highest logit that any other token could have
    low_cutoffs: Floats  # [rows]: a token below this is surely dropped,
    high_cutoffs: Floats  # [rows]: and one that reaches this is surely kept

    @staticmethod
    def of(batch: Batch, live: Hypotheses, candidates: Candidates, width: int) -> "Odds":
        settings = batch.settings
        offsets = np.searchsorted(candidates.rows, np.arange(len(live) + 1))
        logits = (candidates.totals - live.totals[candidates.rows]) / settings.temperature
        unlisted = (candidates.unlisted_bounds - live.totals) / settings.temperature
        if not batch.combination.pieces:  # words cannot be gone through unless they are listed
            unlisted[unlisted > -np.inf] = np.inf
        low = high = np.full(len(live), -np.inf)
        if settings.epsilon or settings.top_p < 1:
            tails = unlisted + _log_tail_sizes(batch, live, candidates)
            low, high = _cutoffs(offsets, logits, unlisted, tails, settings.epsilon, settings.top_p)
        return Odds(candidates, width, offsets, logits, unlisted, low, high)

    def are_kept(self) -> Bools:
        """[candidates]: as far as this list can tell."""
        return (self.logits >= self.low_cutoffs[self.candidates.rows]) & (self.logits > -np.inf)


def _log_tail_sizes(batch: Batch, live: Hypotheses, candidates: Candidates) -> Floats:
    """[rows]: how many tokens at the bound would weigh as much as all unlisted ones can.

    At worst it is the whole vocabulary. A model with little probability left allows fewer, and Hölder's inequality
    combines what several allow.
    """
    combination = batch.combination
    pieces = max(combination.pieces, 1)
    exponents = np.zeros(live.states.shape)  # [predictors, rows]
    sizes = np.full(live.states.shape, float(pieces))  # [predictors, rows]
    for index in np.flatnonzero(combination.weights > 0).tolist():
        total = combination.scorers[index].total_probability(live.states[index])
        known = np.isfinite(total) & np.isfinite(candidates.rest_high[index])
        if known.any():
            left = total - np.bincount(candidates.rows, np.exp(candidates.scores[index]), len(live))
            bounds = np.exp(candidates.rest_high[index, known])
            sizes[index, known] = np.clip(left[known] / np.maximum(bounds, 1e-300), 1, pieces)
            exponents[index, known] = combination.weights[index] / batch.settings.temperature
    shares = exponents / np.maximum(exponents.sum(axis=0), 1)
    log_sizes: Floats = np.log(pieces) + (shares * np.log(sizes / pieces)).sum(axis=0)
    return log_sizes


@compiled
def _cutoffs(
    offsets: Ints, logits: Floats, unlisted: Floats, tails: Floats, epsilon: float, top_p: float
) -> tuple[Floats, Floats]:
    """`tails` bound the log of the sum over each row's unlisted tokens. A row's best token is never dropped."""
    low = np.full(len(unlisted), -np.inf)
    high = np.full(len(unlisted), -np.inf)
    for row in range(len(unlisted)):
        listed = logits[offsets[row] : offsets[row + 1]]
        best = listed.max() if len(listed) else -np.inf
        if best == -np.inf:
            high[row] = np.inf
            continue
        least_sum = best + np.log(np.exp(listed - best).sum())
        most_sum = np.logaddexp(least_sum, tails[row])
        if epsilon:
            low[row] = min(least_sum + np.log(epsilon), best)
            high[row] = min(most_sum + np.log(epsilon), max(best, unlisted[row]))
        if top_p < 1:
            descending = np.sort(listed)[::-1]
            low[row] = max(low[row], _last_of_nucleus(descending, most_sum, top_p))
            high[row] = max(high[row], _last_of_nucleus(descending, least_sum, top_p), unlisted[row])
    return low, high


@compiled
def _last_of_nucleus(descending: Floats, log_sum: float, top_p: float) -> float:
    """The logit with which these reach `top_p` of the sum, or minus infinity if they do not."""
    share = 0.0
    for logit in descending:
        share += np.exp(logit - log_sum)
        if share >= top_p:
            return float(logit)
    return -np.inf
