"""The first scorer of a batch that allows a finite set of outputs, in which search can therefore see to the end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgnmt_py.arrays import Bools, Floats, Ints, find_in_rows
from sgnmt_py.lattices.lattice import Automaton
from sgnmt_py.lattices.operations import backward, rescored
from sgnmt_py.search.batch import Batch


@dataclass(frozen=True)
class Guide:
    index: int  # among the scorers
    others: Bools  # marks the rest of them
    automaton: Automaton  # with weighted scores
    starts: Ints  # each sentence's first state, then the number of states

    @staticmethod
    def of(batch: Batch) -> "Guide | None":
        weights = batch.combination.weights
        for index, scorer in enumerate(batch.combination.scorers):
            if automaton := scorer.automaton:
                weighted = rescored(automaton, weights[index] * automaton.scores)
                starts = np.append(scorer.start(), automaton.num_states)
                return Guide(index, np.arange(len(weights)) != index, weighted, starts)
        return None

    def arcs(self, states: Ints, tokens: Ints) -> Ints:
        return find_in_rows(self.automaton.offsets, self.automaton.labels, states, tokens)

    def for_each_arc(self, by_sentence: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(by_sentence, np.diff(self.automaton.offsets[self.starts]))

    def ceilings(self, step_gain: Floats) -> Floats:
        """For each state, the most that is still to come if no token adds more than its sentence's gain to its arc."""
        return backward(rescored(self.automaton, self.automaton.scores + self.for_each_arc(step_gain)), False)
