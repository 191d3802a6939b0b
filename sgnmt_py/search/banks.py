"""Search with hard constraints: which candidates compete, and in which bank.

A hypothesis that skips a phrase outscores one that places it. So hypotheses compete in banks, numbered by how many
pieces of their phrases they have produced. Only those in a sentence's top bank may end.
"""

import numpy as np

from sgnmt_py.arrays import Bools, Ints
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.contest import Contest, Stage
from sgnmt_py.search.groups import best_of_groups
from sgnmt_py.search.phrase_costs import PhraseCosts, forecasting_model
from sgnmt_py.search.settings import Settings
from sgnmt_py.search.tree import Hypotheses

_FORECAST_ROW_QUOTA = 2  # under `phrase_costs`, making sure of more changed no output on the dev set


class Banks:
    def __init__(self, batch: Batch, tracker: int) -> None:
        self._batch = batch
        self.tracker = tracker  # the index of the scorer that reports progress
        model = forecasting_model(batch)
        row_quota = _row_quota(batch.settings) if model is None else _FORECAST_ROW_QUOTA
        self.row_quotas = np.where(batch.banks > 1, row_quota, 0)  # [sentences]
        # By `wide_candidates`, every token that a predictor has listed competes.
        is_wide = "wide_candidates" in batch.settings.search_rules
        self.pruning: list[Stage] = [self._assign] if is_wide else [self._assign, self._keep_published_candidates]
        if model is not None:
            self.pruning.append(PhraseCosts(batch, tracker, model).rank)

    @staticmethod
    def of(batch: Batch) -> "Banks | None":
        """None unless some sentence has a goal to meet."""
        if batch.banks.max() == 1:
            return None
        first_states = batch.tree.states_of(np.arange(batch.size))
        ends = np.full(batch.size, batch.combination.eos)
        for index, scorer in reversed(list(enumerate(batch.combination.scorers))):
            if scorer.progress(first_states[index], ends) is not None:
                return Banks(batch, index)
        return None

    def _assign(self, contest: Contest) -> None:
        asked = np.flatnonzero(contest.remaining())
        if len(asked):
            states = contest.live.states[self.tracker][contest.candidates.rows[asked]]
            contest.banks[asked] = self._progress(states, contest.candidates.tokens[asked])

    def _keep_published_candidates(self, contest: Contest) -> None:
        """Each sentence's best `beam`, each row's best few, and the tokens that start or continue a phrase or end."""
        beams = np.full(self._batch.size, self._batch.settings.beam)
        row_quotas = self.row_quotas[contest.live.sentences]
        kept = self._forced(contest)
        kept[best_of_groups(contest.priorities, contest.sentences, beams).items] = True
        kept[best_of_groups(contest.priorities, contest.candidates.rows, row_quotas).items] = True
        contest.prune(~kept)

    def _forced(self, contest: Contest) -> Bools:
        """The candidates that take their hypothesis to a higher bank, or end it."""
        advances = contest.banks > self._banks_of(contest.live)[contest.candidates.rows]
        return advances | contest.ends

    def _banks_of(self, live: Hypotheses) -> Ints:
        tree = self._batch.tree
        if not live.lengths[0]:
            return np.zeros(len(live), np.int64)
        return self._progress(tree.states_of(tree.parents[live.nodes])[self.tracker], tree.tokens[live.nodes])

    def _progress(self, states: Ints, tokens: Ints) -> Ints:
        progress = self._batch.combination.scorers[self.tracker].progress(states, tokens)
        assert progress is not None
        return progress


def _row_quota(settings: Settings) -> int:
    """How many of its own best tokens each hypothesis is sure to offer, however far behind it is."""
    if "wide_candidates" in settings.search_rules:
        return (settings.beam + 1) // 2
    return settings.beam if settings.search == "grid" else 1
