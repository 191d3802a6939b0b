"""Our rule for pruning a beam over an open vocabulary."""

import numpy as np

from sgnmt_py.search.batch import Batch
from sgnmt_py.search.contest import Contest
from sgnmt_py.search.groups import max_of_groups

# Chosen on newstest2013 in German and French, and on software text. Distances are in usual steps.
_MARGIN = 1.5  # how far behind the best total a candidate may fall,
_MARGIN_PER_SLOT = 0.1  # and how much further for each slot of the beam


class OpenThreshold:
    def __init__(self, batch: Batch, unit: float) -> None:
        self._batch = batch
        self.margin = unit * (_MARGIN + _MARGIN_PER_SLOT * batch.settings.beam)

    @staticmethod
    def of(batch: Batch) -> "OpenThreshold | None":
        settings = batch.settings
        if "open_threshold" not in settings.search_rules or settings.beam == 1:
            return None
        if settings.hypo_recombination:  # a spare could be neither merged with a leader nor kept apart
            return None
        unit = batch.combination.unit_of_distance()
        return OpenThreshold(batch, unit) if unit else None

    def prune(self, contest: Contest) -> None:
        """`open_threshold`: prune what is far behind the sentence's best, finished or not. An ending costs no work."""
        best = max_of_groups(contest.priorities, contest.sentences, self._batch.size)
        best = np.maximum(best, contest.finished.scores[:, 0])
        thresholds = best - self._batch.model_scores(np.array(self.margin), contest.length)
        contest.prune((contest.priorities < thresholds[contest.sentences]) & ~contest.ends)
