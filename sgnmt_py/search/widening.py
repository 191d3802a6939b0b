"""Beam search prunes on the combined score over the whole vocabulary, although predictors list only a few tokens."""

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, compiled
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.candidates import WIDENING, Candidates
from sgnmt_py.search.groups import best_of_groups, max_of_groups
from sgnmt_py.search.tree import Hypotheses

_FIRST_WIDTH_AT_MOST = 16


def enough_candidates(batch: Batch, live: Hypotheses, groups: Ints, row_quotas: Ints, margin: float) -> Candidates:
    """They include the best `beam` extensions of each group of rows, and each row's best `row_quotas[sentence]`.

    Of the former, those may be missing that are more than `margin` behind their group's best.
    """
    beam = batch.settings.beam
    width = min(beam + 1, _FIRST_WIDTH_AT_MOST)
    candidates = batch.candidates(live, width)
    while candidates.unlisted_bounds.max() > -np.inf:
        unsure = _could_enter_beam(candidates, groups, beam)
        if margin < np.inf and unsure.any():
            best = max_of_groups(candidates.totals, groups[candidates.rows], groups.max() + 1)
            unsure &= candidates.unlisted_bounds >= best[groups] - margin
        if row_quotas.any():
            quotas = row_quotas[live.sentences]
            unsure |= _could_enter_quota(candidates.totals, candidates.rows, candidates.unlisted_bounds, quotas)
        if not unsure.any():
            break
        rows = unsure.nonzero()[0]
        width *= WIDENING
        candidates = candidates.widened(rows, batch.candidates(live.take(rows), width))
    return candidates


def _could_enter_beam(candidates: Candidates, row_groups: Ints, beam: int) -> Bools:
    """For each row, whether a token that it has not listed could be among its group's best."""
    beams = np.full(row_groups.max() + 1, beam)
    groups = row_groups[candidates.rows]
    # Counting settles nearly every group, and is cheaper than ranking.
    group_bounds = max_of_groups(candidates.unlisted_bounds, row_groups, len(beams))
    in_doubt = _could_enter_quota(candidates.totals, groups, group_bounds, beams)
    if not in_doubt.any():
        return np.zeros(len(row_groups), np.bool_)

    doubtful = in_doubt[groups]
    best = best_of_groups(candidates.totals[doubtful], groups[doubtful], beams)
    to_beat = np.where(in_doubt, -np.inf, np.inf)  # [groups]
    is_full = np.diff(best.offsets) == beams
    to_beat[is_full] = best.values[best.offsets[1:][is_full] - 1]
    return candidates.unlisted_bounds > to_beat[row_groups]


@compiled
def _could_enter_quota(totals: Floats, groups: Ints, unlisted_bounds: Floats, quotas: Ints) -> Bools:
    """For each group of candidates, whether fewer than its quota are sure to be as good as all unlisted tokens."""
    sure = np.zeros(len(quotas), np.int64)
    for candidate, group in enumerate(groups):
        sure[group] += totals[candidate] >= unlisted_bounds[group]
    return (sure < quotas) & (unlisted_bounds > -np.inf)
