"""Splits the scores of a lattice into the grammar's and the language models', as HiFST's lattices have them."""

from dataclasses import replace

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, int64
from sgnmt_py.hiero import classes
from sgnmt_py.hiero.forest import LM
from sgnmt_py.hiero.language_model import ROOT, known_words
from sgnmt_py.hiero.model import Model
from sgnmt_py.lattices.lattice import Lattice, build_lattice
from sgnmt_py.lm.ngrams import find_arc
from sgnmt_py.lm.trie import Table
from sgnmt_py.lm.words import END, START, UNKNOWN


class CostSplitter:
    """A language model's score depends on the string alone, so it is applied afresh. The rest is the grammar's."""

    def __init__(self, model: Model) -> None:
        self._ids = {word: number for number, word in enumerate(model.target_words[: known_words(model.lm)])}
        weights = list(model.weights.values())
        self._lms = [(model.lm, np.arange(len(self._ids)), weights[LM])]  # each with its id of each word
        if model.classes:
            class_ids = model.classes.classes.copy()
            class_ids[START] = START
            self._lms.append((model.classes.class_lm, class_ids, model.weights[classes.FEATURE]))

    def split(self, lattice: Lattice) -> Lattice:
        """For a lattice from `<s>` to `</s>`: its strings and scores, with two features that add up to those."""
        lattice = replace(lattice, features=np.column_stack((lattice.scores, np.zeros(lattice.num_arcs))))
        for lm, own_ids, weight in self._lms:
            lattice = self._moved(lattice, lm, own_ids, weight)
        return lattice

    def _moved(self, lattice: Lattice, lm: Table, own_ids: Ints, weight: float) -> Lattice:
        """Move this model's weighted scores from the first feature to the second."""
        assert lattice.words is not None and lattice.features is not None
        tokens = own_ids[[self._ids.get(word, UNKNOWN) for word in lattice.words]][lattice.labels]
        rows, scores = _product(lattice.offsets, tokens, lattice.targets, lm)
        sources, targets, arcs = rows.T
        ends = targets[tokens[arcs] == END]
        return build_lattice(
            sources,
            targets,
            lattice.labels[arcs],
            lattice.scores[arcs],
            ends,
            np.zeros(len(ends)),
            words=lattice.words,
            features=lattice.features[arcs] + np.outer(scores, [-weight, weight]),
        )


@compiled
def _product(offsets: Ints, tokens: Ints, targets: Ints, lm: Table) -> tuple[Ints, Floats]:
    """Split each state by the model's contexts. Returns each arc's source, target and old arc; and its score."""
    states = [(int64(0), int64(ROOT))]
    numbers = {states[0]: 0}
    rows, scores = [], []
    source = 0
    while source < len(states):
        state, context = states[source]
        for arc in range(offsets[state], offsets[state + 1]):
            score, ngram = find_arc(lm, context, tokens[arc])
            target = (targets[arc], int64(lm[ngram].context))
            if target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            rows.append((source, numbers[target], arc))
            scores.append(0.0 if tokens[arc] == START else score)
        source += 1
    return np.array(rows), np.array(scores)
