"""One sentence's translations: a lattice, the best string, and n-best lists with features."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints
from sgnmt_py.errors import InputError
from sgnmt_py.hiero.expansion import WordGraph
from sgnmt_py.hiero.forest import LM
from sgnmt_py.lattices.lattice import EPSILON, Automaton, Lattice, build_lattice
from sgnmt_py.lattices.minimising import minimise
from sgnmt_py.lattices.operations import backward, best_path, best_strings, determinise, forward
from sgnmt_py.lattices.running_text import running_text
from sgnmt_py.lm.trie import NONE
from sgnmt_py.lm.words import END

_STEPS_FOR_AN_ARC = 300
_SLACK = 4  # Determinising merges derivations and removes epsilons, so it is given this many times the arcs.
_ROUNDING = 1e-9


class Candidate(NamedTuple):
    """A string with the score and the unweighted features of its best derivation."""

    words: list[str]
    score: float
    features: Floats


class Translation:
    """`lattice` is deterministic and minimal, with about `size` arcs at most, and without `<s>` and `</s>`.

    `rule_features` has a row for each rule, `word` spells an id, and `constant` is added to all scores.
    """

    def __init__(
        self, graph: WordGraph, rule_features: Floats, word: Callable[[int], str], size: int, constant: float
    ) -> None:
        self._graph, self._rule_features, self._word = graph, rule_features, word
        count = _SLACK * size
        while True:
            self._derivations = self._graph_part(_best_arcs(graph.automaton, count), constant)
            try:
                unique = determinise(self._derivations, _STEPS_FOR_AN_ARC * size)
                break
            except InputError:  # Growth is exponential in the ambiguity, so a little more pruning ends it.
                count = count // 2
                if not count:
                    raise InputError(
                        "too many translations tie for the best score; check the model's weights"
                    ) from None
        self.lattice = minimise(_part(unique, _best_arcs(unique, size)))

    def _graph_part(self, arcs: Ints, constant: float) -> Lattice:
        graph = self._graph
        whole, rules = graph.automaton, graph.rules[arcs]
        features = self._rule_features[rules] * (rules != NONE)[:, None]
        features = np.hstack((features, graph.lm_scores[arcs, 1:]))
        features[:, LM] = graph.lm_scores[arcs, 0]
        used, labels = np.unique(whole.labels[arcs], return_inverse=True)
        words = ["" if label in (EPSILON, END) else self._word(label) for label in used.tolist()]
        ends = np.flatnonzero(whole.finals > -np.inf)
        return build_lattice(
            whole.sources[arcs],
            whole.targets[arcs],
            labels,
            whole.scores[arcs],
            ends,
            np.full(len(ends), constant),
            words=words,
            features=features,
        )

    @cached_property
    def words(self) -> list[str]:
        return best_strings(self.lattice, 1)[0][0]

    @property
    def text(self) -> str:
        return running_text(self.words)

    def nbest(self, count: int) -> list[Candidate]:
        """The best distinct strings of the lattice."""
        derivations = self._derivations
        assert derivations.features is not None
        labels = {word: label for label, word in enumerate(derivations.words or ())}
        candidates = []
        for words, score in best_strings(self.lattice, count):
            arcs = best_path(derivations, [labels[word] for word in words])
            candidates.append(Candidate(words, score, derivations.features[arcs].sum(axis=0)))
        return candidates


def _best_arcs(automaton: Automaton, count: int) -> Ints:
    """The arcs of the best paths: as many as `count`, and any that tie with the last."""
    so_far, to_go = forward(automaton, False), backward(automaton, False)
    through = so_far[automaton.sources] + automaton.scores + to_go[automaton.targets]
    floor = np.partition(through, -count)[-count] if count < len(through) else -np.inf
    return np.flatnonzero(through > floor - _ROUNDING * (1 + abs(to_go[0])))


def _part(lattice: Lattice, arcs: Ints) -> Lattice:
    a = lattice
    return build_lattice(
        a.sources[arcs], a.targets[arcs], a.labels[arcs], a.scores[arcs], range(a.num_states), a.finals, words=a.words
    )
