"""Says where a reference leaves a lattice, and what the lattice has there."""

from collections.abc import Sequence

import numpy as np

from sgnmt_py.errors import InputError
from sgnmt_py.lattices.lattice import Automaton
from sgnmt_py.lattices.operations import backward
from sgnmt_py.vocabulary import END, Vocabulary

_SHOWN_CHOICES = 4
_SHOWN_LETTERS = 60


def check_inside(lattice: Automaton, tokens: Sequence[int], vocabulary: Vocabulary) -> None:
    """Raises InputError unless a path begins with `tokens`. The lattice is a `SpelledLattice.tokens`."""
    state = 0
    for place, token in enumerate(tokens):
        first, end = lattice.offsets[state : state + 2]
        arc = first + lattice.labels[first:end].searchsorted(token)
        if arc == end or lattice.labels[arc] != token:
            raise InputError(_Departure(lattice, vocabulary).message(tokens[:place], tokens[place:], state))
        state = lattice.targets[arc]


class _Departure:
    def __init__(self, lattice: Automaton, vocabulary: Vocabulary) -> None:
        self._lattice = lattice
        self._vocabulary = vocabulary
        self._to_go = backward(lattice, False)

    def message(self, inside: Sequence[int], outside: Sequence[int], state: int) -> str:
        """Both sides are quoted from the last word that they begin alike, since they may part in the middle of it."""
        starts = [place for place, token in enumerate(inside) if self._starts_word(token)]
        shared = inside[starts[-1] :] if starts else inside
        word_length = next((n for n in range(1, len(outside)) if self._starts_word(outside[n])), len(outside))
        number = len(self._vocabulary.text([*inside, outside[0]]).split()) + (outside[0] == self._vocabulary.eos)
        arcs = self._best_first(state)
        choices = [self._quoted([*shared, *self._rest_of_word(arc)]) for arc in arcs[:_SHOWN_CHOICES]]
        others = f" or {len(arcs) - len(choices)} more" if len(arcs) > len(choices) else ""
        return (
            f"the reference leaves the lattice or list at word {max(number, 1)}: "
            f"it has {self._quoted([*shared, *outside[:word_length]])}, "
            f"where the choices are {', '.join(choices)}{others}"
        )

    def _starts_word(self, token: int) -> bool:
        return token == self._vocabulary.eos or self._vocabulary.surface(token).startswith(b" ")

    def _best_first(self, state: int) -> list[int]:
        lattice = self._lattice
        arcs = np.arange(lattice.offsets[state], lattice.offsets[state + 1])
        completions = lattice.scores[arcs] + self._to_go[lattice.targets[arcs]]
        return list(map(int, arcs[np.argsort(-completions, kind="stable")]))

    def _rest_of_word(self, arc: int) -> list[int]:
        """This arc's token, and those of the best way to finish its word."""
        tokens = [int(self._lattice.labels[arc])]
        while tokens[-1] != self._vocabulary.eos:
            arc = self._best_first(self._lattice.targets[arc])[0]
            token = int(self._lattice.labels[arc])
            if self._starts_word(token):
                break
            tokens.append(token)
        return tokens

    def _quoted(self, tokens: list[int]) -> str:
        ending = f" {END}" if tokens[-1] == self._vocabulary.eos else ""
        return repr((self._vocabulary.text(tokens)[-_SHOWN_LETTERS:] + ending).strip())
