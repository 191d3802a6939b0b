"""Minimum-risk training: maximises the corpus score of the counts expected under a softmax over each list.

The objective is smooth, so unlike a line search on the 1-best score it does not chase the noise of a small dev set.
"""

import numpy as np

from sgnmt_py.arrays import Bools, Floats
from sgnmt_py.tuning.metric import Metric
from sgnmt_py.tuning.pool import Lists

# Weights are measured in units of their feature's spread within a list.
_FIRST_SHARPNESS = 8.0  # the spread of the model score at the start
_PULL = 0.02  # towards the start, in metric points: keeps the softmax soft, and what the lists cannot tell unchanged
_STEPS = 80
_FIRST_STEP_SIZE = 1.5
_RANDOM_STARTS = 1


def optimise(
    lists: Lists, metric: Metric, start: Floats, generator: np.random.Generator, nonnegative: Bools | None = None
) -> Floats:
    """Better weights than `start`, if the lists show any. Their absolute values add up to the same as its own."""
    sizes = np.diff(lists.offsets)[:, None]
    centred = lists.features - lists.spread(np.add.reduceat(lists.features, lists.offsets[:-1]) / sizes)
    spreads = centred.std(axis=0)
    seen = spreads > 1e-6
    if not seen.any():
        return start
    risk = _Risk(lists, metric, centred[:, seen] / spreads[seen])
    sharpening = _FIRST_SHARPNESS / (np.linalg.norm(start[seen] * spreads[seen]) or 1.0)
    anchor = start[seen] * spreads[seen] * sharpening
    floor = np.where(False if nonnegative is None else nonnegative[seen], 0.0, -np.inf)
    starts = [anchor, *generator.normal(size=(_RANDOM_STARTS, len(anchor)))]
    _, best = max((risk.climb(each, anchor, floor) for each in starts), key=lambda found: found[0])
    if not best.any():
        return start
    weights = start.copy()
    weights[seen] = best / spreads[seen]
    weights[seen] *= (np.abs(start[seen]).sum() or 1.0) / np.abs(weights[seen]).sum()
    return weights


class _Risk:
    def __init__(self, lists: Lists, metric: Metric, features: Floats) -> None:
        self._lists, self._metric = lists, metric
        self._features = np.ascontiguousarray(features.T)
        self._statistics = np.ascontiguousarray(lists.statistics.T)

    def climb(self, weights: Floats, anchor: Floats, floor: Floats) -> tuple[float, Floats]:
        """Adam with a shrinking step. Returns the best objective on the way, with its weights."""
        momentum, energy = np.zeros(len(weights)), np.zeros(len(weights))
        best = (-np.inf, weights)
        for step in range(_STEPS):
            weights = np.maximum(weights, floor)
            score, gradient = self._expected(weights)
            away = weights - anchor
            best = max(best, (score - _PULL * float(away @ away), weights), key=lambda found: found[0])
            gradient -= 2 * _PULL * away
            momentum, energy = 0.7 * momentum + 0.3 * gradient, 0.9 * energy + 0.1 * gradient**2
            size = _FIRST_STEP_SIZE * (1 - step / _STEPS) ** 2
            weights = weights + size * momentum / (np.sqrt(energy) + 1e-12)
        return best

    def _expected(self, weights: Floats) -> tuple[float, Floats]:
        lists, starts = self._lists, self._lists.offsets[:-1]
        # einsum stays on this thread, where a matrix product would wake the BLAS's own.
        scores = np.einsum("f,fr->r", weights, self._features)
        shares = np.exp(np.maximum(scores - lists.spread(np.maximum.reduceat(scores, starts)), -50))
        shares /= lists.spread(np.add.reduceat(shares, starts))
        score, slopes = self._metric.slopes(np.einsum("cr,r->c", self._statistics, shares))
        gains = np.einsum("c,cr->r", slopes, self._statistics)
        gains -= lists.spread(np.add.reduceat(shares * gains, starts))
        return score, np.einsum("fr,r->f", self._features, shares * gains)
