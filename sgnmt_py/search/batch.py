"""The steps that all searches share: expand hypotheses, extend them, and bound what they can still reach."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints
from sgnmt_py.search.candidates import Candidates, Combination
from sgnmt_py.search.finished import Identity, NBestLists
from sgnmt_py.search.settings import Settings
from sgnmt_py.search.tree import Hypotheses, Tree


@dataclass(frozen=True)
class NewNodes:
    unfinished: Ints
    finished: Ints


class Batch:
    """The search of several sentences, of which none ever affects another."""

    def __init__(
        self,
        combination: Combination,
        settings: Settings,
        sources: Sequence[str],
        limits: Ints,
        banks: Ints,
        identities: Sequence[Identity | None],
        cancelled: threading.Event,
    ) -> None:
        self.combination = combination
        self.settings = settings
        self.size = len(limits)
        self.sources = sources  # they seed the samples
        self.limits = limits  # [sentences]: the most tokens, the end included
        self.banks = banks  # [sentences]: how many there are, which is 1 without hard constraints
        self.tree = Tree(self.size, len(combination.scorers))
        self.nbest = NBestLists(self.tree, settings.nbest, identities)
        self.expansions = np.zeros(self.size, np.int64)
        self.gave_up = np.zeros(self.size, np.bool_)  # stopped by the limit on expansions
        self._scores_at_limit = np.full(self.size, -np.inf)  # of the best hypothesis that was made to end
        self._cancelled = cancelled

    def start(self) -> Hypotheses:
        """The empty hypothesis of each sentence."""
        for index, scorer in enumerate(self.combination.scorers):
            self.tree.states[:, index] = scorer.start()
        self.expansions += 1
        return self.tree.hypotheses(np.arange(self.size))

    def expand(self, nodes: Ints) -> Hypotheses:
        """Advance every predictor to these nodes, whose parents have been expanded."""
        if self._cancelled.is_set():
            raise CancelledError
        states = self.states_after(self.tree.parents[nodes], self.tree.tokens[nodes])
        for index, column in enumerate(states):
            self.tree.states[:, index][nodes] = column
        live = self.tree.hypotheses(nodes)
        self.expansions += np.bincount(live.sentences, minlength=self.size)
        return live

    def states_after(self, parents: Ints, tokens: Ints) -> list[Ints]:
        """Each predictor's states after these tokens."""
        pairs = zip(self.combination.scorers, self.tree.states_of(parents), strict=True)
        return [scorer.advance(states, tokens) for scorer, states in pairs]

    def retain(self, nodes: Ints) -> None:
        """Let the predictors free the states that these expanded nodes do not need."""
        for scorer, states in zip(self.combination.scorers, self.tree.states_of(nodes), strict=True):
            scorer.retain(states)

    def candidates(self, live: Hypotheses, width: int) -> Candidates:
        """With the best `width` tokens of each predictor that ranks the vocabulary."""
        must_end = live.lengths + 1 >= self.limits[live.sentences]
        if must_end.any():
            scores = self.model_scores(live.totals[must_end], live.lengths[must_end] + 1)
            np.maximum.at(self._scores_at_limit, live.sentences[must_end], scores)
        return self.combination.candidates(live, width, must_end)

    def extend(self, live: Hypotheses, candidates: Candidates, chosen: Ints) -> NewNodes:
        """Add the chosen candidates to the tree, and those of them that end to the n-best lists."""
        new = self.add_nodes(live, candidates, chosen)
        self.add_to_nbest(new.finished)
        return new

    def add_nodes(self, live: Hypotheses, candidates: Candidates, chosen: Ints) -> NewNodes:
        parents = live.nodes[candidates.rows[chosen]]
        tokens = candidates.tokens[chosen]
        nodes = self.tree.add(parents, tokens, candidates.totals[chosen], candidates.scores.take(chosen, axis=1))
        ends = tokens == self.combination.eos
        return NewNodes(nodes[~ends], nodes[ends])

    def add_to_nbest(self, finished: Ints) -> None:
        if len(finished):
            self.nbest.add(self.tree.sentences[finished], self.scores_of(finished), finished)

    def forget(self, ended: Bools) -> Ints:
        """Keep only the n-best lists of the sentences whose search has ended. Returns new numbers for the old nodes."""
        tree = self.tree
        kept = ~ended[tree.sentences[: tree.size]]
        kept[: self.size] = True
        entries = self.nbest.entries()
        listed = entries.nodes[ended[entries.sentences]]
        kept[tree.paths(listed).nodes] = True
        numbers = tree.keep_only(kept)
        self.nbest.renumber(numbers, ended)
        return numbers

    def were_cramped(self) -> Bools:
        """For each sentence, whether a hypothesis reached the length limit with as good a score as the best output."""
        return (self.nbest.counts > 0) & (self._scores_at_limit >= self.nbest.best_scores())

    def model_scores(self, totals: Floats, lengths: Ints | int) -> Floats:
        """What search maximises: the total, or under length normalisation the total for each token."""
        return totals / lengths if self.settings.length_norm else totals

    def scores_of(self, nodes: Ints) -> Floats:
        return self.model_scores(self.tree.totals[nodes], self.tree.lengths[nodes])

    def scores_to_beat(self) -> Floats:
        """For each sentence, what a hypothesis must be able to reach to be worth expanding."""
        return self.nbest.scores_to_beat() if self.settings.early_stopping else np.full(self.size, -np.inf)

    def upper_bounds(self, totals: Floats, lengths: Ints, sentences: Ints, step_gains: Floats) -> Floats:
        """The best score that unfinished hypotheses could end with, if no token adds more than its sentence's gain."""
        limits = self.limits[sentences]
        best_totals = totals + step_gains[sentences] * (limits - lengths)
        best_lengths = np.where(best_totals < 0, limits, lengths + 1)
        return self.model_scores(best_totals, best_lengths)

    def step_gains(self, among: Bools | None = None) -> Floats:
        """For each sentence, the most that one token can add to the weighted score of all predictors, or of those
        marked. It is at least 0, as a hypothesis may end at once."""
        gains = np.zeros(self.size)
        for index, scorer in enumerate(self.combination.scorers):
            weight = self.combination.weights[index]
            if weight and (among is None or among[index]):
                low, high = scorer.sentence_ranges()
                gains += weight * (high if weight > 0 else low)
        return np.maximum(gains, 0)
