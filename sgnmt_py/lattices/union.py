"""Several systems' lattices for one sentence as one lattice."""

from collections.abc import Sequence

import numpy as np

from sgnmt_py.errors import InputError
from sgnmt_py.lattices.framing import with_boundaries
from sgnmt_py.lattices.lattice import EPSILON, Lattice, ascending_labels, build_lattice, stack
from sgnmt_py.lattices.minimising import minimise
from sgnmt_py.lattices.operations import determinise, push, scaled
from sgnmt_py.lattices.subsets import construct_subsets

_MOST_EXACT_STEPS = 200_000
_SHARES_PER_NAT = 16.0


def union(lattices: Sequence[Lattice], weights: Sequence[float], scale: float = 1.0) -> Lattice:
    """A string's probability is the weighted mean of its posteriors in these lattices, which have no `<s>` or `</s>`.

    Posteriors are comparable, where different systems' costs are not. The result is deterministic, so it means the
    same in a file of either semiring.
    """
    if len({lattice.words is None for lattice in lattices}) > 1:
        raise InputError("some lattices have words and others bare ids; give the word map of those as --trg_wmap")
    words: list[str] = []
    parts = []
    for lattice in lattices:
        posteriors = push(scaled(determinise(lattice), scale))
        used, places = ascending_labels(posteriors.labels)
        parts.append(posteriors.relabelled(places + len(words), None))
        words += posteriors.words_of(used)
    joined, starts = stack(parts)
    start = joined.num_states
    endings = np.flatnonzero(joined.finals > -np.inf)
    mixture = build_lattice(
        np.append(joined.sources, np.full(len(parts), start)),
        np.append(joined.targets, starts),
        np.append(joined.labels, np.full(len(parts), EPSILON)),
        np.append(joined.scores, np.log(np.array(weights) / sum(weights))),
        endings,
        joined.finals[endings],
        start=start,
        words=words,
        sums=True,
    )
    return minimise(_determinised(with_boundaries(mixture)))


def _determinised(mixture: Lattice) -> Lattice:
    """A state must know each system's share of its prefix, and where systems overlap widely, all shares differ."""
    try:
        return determinise(mixture, _MOST_EXACT_STEPS)
    except InputError:
        rounded = construct_subsets(mixture, sums=True, share_mass=True, grid=_SHARES_PER_NAT)
        return Lattice(*rounded.arrays, words=mixture.words, sums=True)
