"""N-gram posteriors: the probability that a string drawn from a lattice holds an n-gram at least once."""

from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, ranges
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.lattices.framing import with_boundaries
from sgnmt_py.lattices.labels import Labels
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.operations import check_scale, determinise, forward, push, scaled

MAX_ORDER = 20
MAX_OCCURRENCES = 6_000_000  # of all orders, and fewer in rows of more than four words
MAX_PASS_ARCS = 2_000_000_000  # in the passes that the repeatable n-grams need
NO_WORD = -1
_ROUNDING = 1e-12


class NgramPosteriors(NamedTuple):
    """Row `i` of `ngrams` indexes `words`, is padded on the right with NO_WORD, and has `posteriors[i]`.

    Shorter n-grams come first. `words` ends with `<s>` and `</s>`, and spells bare ids in decimal.
    """

    ngrams: Ints
    posteriors: Floats
    words: tuple[str, ...]


def check_orders(min_order: int, max_order: int) -> None:
    if not 1 <= min_order <= max_order <= MAX_ORDER:
        raise SetupError(
            f"n-gram orders must run upwards between 1 and {MAX_ORDER}, not from {min_order} to {max_order}"
        )


def ngram_posteriors(lattice: Lattice, max_order: int = 4, scale: float = 1.0) -> NgramPosteriors:
    """Every n-gram of the lattice, once each string is put between `<s>` and `</s>` and its score times `scale`.

    A lattice of bare ids must have lost its own boundaries first (`Labels.without_boundaries`).
    """
    return posteriors_and_counts(lattice, max_order, scale)[0]


def posteriors_and_counts(lattice: Lattice, max_order: int, scale: float) -> tuple[NgramPosteriors, Floats]:
    """Also how often a string is expected to hold each n-gram.

    An n-gram's expected count is its posterior unless one string can hold it twice. That takes a prefix that can
    repeat too, so only a few n-grams need a pass of their own over the lattice.
    """
    check_orders(1, max_order)
    check_scale(scale)
    inner = lattice if lattice.words is None else Labels().without_boundaries(lattice)
    chain = with_boundaries(push(scaled(determinise(inner), scale)))  # one path for each string, as a Markov chain
    words = chain.words or ()
    fan_out, chances = np.diff(chain.offsets), np.exp(chain.scores)
    # An occurrence is an n-gram, a state where it ends, and the probability of that. The empty n-gram ends anywhere.
    owners, states, masses = (
        np.zeros(chain.num_states, np.int64),
        np.arange(chain.num_states),
        np.exp(forward(chain, True)),
    )
    ngrams, repeats = np.full((1, max_order), NO_WORD), np.ones(1, bool)
    rows, values, expected = [], [], []
    most = MAX_OCCURRENCES * 4 // max(max_order, 4)
    occurrences = 0
    pass_arcs = 0
    for order in range(1, max_order + 1):
        occurrences += int(fan_out[states].sum())
        if occurrences > most:
            raise InputError(
                f"the lattice has more n-grams up to order {order} than the limit of {most:,}; "
                "prune it or lower the order"
            )
        extended, arcs = ranges(chain.offsets[states], fan_out[states])
        keys, owners = np.unique(owners[extended] * len(words) + chain.labels[arcs], return_inverse=True)
        prefixes, last_words = np.divmod(keys, len(words))
        ngrams = ngrams[prefixes]
        ngrams[:, order - 1] = last_words
        keys, merged = np.unique(owners * chain.num_states + chain.targets[arcs], return_inverse=True)
        owners, states = np.divmod(keys, chain.num_states)
        masses = np.bincount(merged, masses[extended] * chances[arcs])

        counts, ends = np.bincount(owners, masses), np.bincount(owners)
        doubtful = np.flatnonzero(repeats[prefixes] & (ends > 1))
        last_ends = states[np.cumsum(ends)[doubtful] - 1]
        pass_arcs += int(chain.offsets[last_ends].sum())
        if pass_arcs > MAX_PASS_ARCS:
            raise InputError(
                f"repeatable n-grams times arcs exceed the limit of {MAX_PASS_ARCS:,}; prune the lattice first"
            )
        posteriors = counts.astype(np.float64)
        posteriors[doubtful] = _chances_of_meeting(
            ngrams[doubtful], order, last_ends, chain.offsets, chain.labels, chain.targets, chances
        )
        repeats = counts - posteriors > _ROUNDING
        rows.append(ngrams)
        values.append(np.minimum(posteriors, 1))
        expected.append(counts)
    return NgramPosteriors(np.concatenate(rows), np.concatenate(values), words), np.concatenate(expected)


@compiled
def _chances_of_meeting(
    ngrams: Ints, order: int, last_ends: Ints, offsets: Ints, labels: Ints, targets: Ints, chances: Floats
) -> Floats:
    """Run each n-gram's Knuth-Morris-Pratt matcher over all paths at once. A path stops at its first match."""
    met, fallback = np.zeros(len(ngrams)), np.zeros(order + 1, np.int64)
    waiting = np.empty((len(offsets) - 1, order))  # The mass at each state, by the number of words matched so far.
    for row in range(len(ngrams)):
        fallback[0] = -1
        for length in range(order):
            matched = fallback[length]
            while matched >= 0 and ngrams[row, matched] != ngrams[row, length]:
                matched = fallback[matched]
            fallback[length + 1] = matched + 1
        for state in range(last_ends[row]):
            for length in range(order):
                waiting[state, length] = 0.0
        waiting[0, 0] = 1.0
        for state in range(last_ends[row]):
            for length in range(order):
                mass = waiting[state, length]
                for arc in range(offsets[state], offsets[state + 1] if mass else 0):
                    matched = length
                    while matched >= 0 and ngrams[row, matched] != labels[arc]:
                        matched = fallback[matched]
                    if matched + 1 == order:
                        met[row] += mass * chances[arc]
                    elif targets[arc] < last_ends[row]:
                        waiting[targets[arc], matched + 1] += mass * chances[arc]
    return met
