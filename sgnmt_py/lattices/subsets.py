"""Weighted subset construction, which removes epsilons and determinises in one pass, over words or over tokens."""

import math
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, inlined, int64
from sgnmt_py.errors import InputError
from sgnmt_py.hashing import EMPTY, intern_run, new_table
from sgnmt_py.lattices.lattice import EPSILON, ArcArrays, Automaton
from sgnmt_py.lattices.sorting import sorted_arrays

MAX_STEPS = 10_000_000
MAX_STEPS_PER_ARC = 8
_RESIDUAL_GRID = 2.0**30
"""Residuals that round to the same multiple of its inverse are equal. Rounding error would split subsets otherwise."""


class _Subsets(NamedTuple):
    """The states of the new automaton. Each is a set of old states, with the score that each is still owed."""

    offsets: Ints  # [subsets + 1], into `keys`, which has two cells for each member
    keys: Ints  # a member's state, then the bits of its rounded residual
    rounded: Floats  # the same memory as `keys`
    residuals: Floats  # [members]
    singletons: Ints  # [old states]: the subset of that state alone, with nothing owed
    grid: float


class _Closure(NamedTuple):
    """Scratch space for the subset in hand."""

    states: Ints  # its members, and all that epsilons lead to
    state_scores: Floats  # [old states]
    visitor: Ints  # [old states]: the last subset whose closure had it
    arcs: Ints  # those that leave `states` with a label
    arc_scores: Floats  # [old arcs], with the score of the state that each leaves


def construct_subsets(
    automaton: Automaton,
    sums: bool,
    share_mass: bool = False,
    max_steps: int | None = None,
    grid: float = _RESIDUAL_GRID,
) -> Automaton:
    """An automaton without epsilons that has one path for each string, and each state's arcs sorted by label.

    A string scores the sum over its paths if `sums`, or else its best path. That total is spread so that an arc scores
    the best of the arcs that it merges or, with `share_mass`, their summed probability up to 1. A coarser `grid` gives
    fewer states, and scores that are slightly off.
    """
    size = automaton.num_arcs + automaton.num_states
    limit = (max_steps or MAX_STEPS) + MAX_STEPS_PER_ARC * size
    steps = 4 * size
    while True:
        complete, arrays = _construct(*automaton.arrays, sums, share_mass, steps, grid)
        if complete:
            return Automaton(*arrays)
        if steps == limit:
            raise InputError(f"determinising the lattice takes more than the limit of {limit:,} steps; prune it first")
        steps = min(8 * steps, limit)


@inlined
def plus(first: float, second: float, sums: bool) -> float:
    """Addition in the log semiring if `sums`, and in the tropical one if not."""
    high, low = max(first, second), min(first, second)
    return high + math.log1p(math.exp(low - high)) if sums and low > -np.inf else high


@compiled
def _construct(
    offsets: Ints,
    labels: Ints,
    targets: Ints,
    scores: Floats,
    finals: Floats,
    sums: bool,
    share_mass: bool,
    steps: int,
    grid: float,
) -> tuple[bool, tuple[Ints, Ints, Ints, Floats, Floats]]:
    """Whether `steps` sufficed, and if so the new arrays. A step is an arc or a state that is looked at."""
    old = ArcArrays(offsets, labels, targets, scores, finals)
    subsets = _first_subset(len(finals), steps, grid)
    table = new_table(2 * len(finals))
    closure = _Closure(
        np.empty(len(finals), np.int64),
        np.empty(len(finals)),
        np.empty(len(finals), np.int64),
        np.empty(len(labels), np.int64),
        np.empty(len(labels)),
    )
    for state in range(len(finals)):
        closure.visitor[state] = EMPTY
    new_sources = np.empty(steps, np.int64)
    new_labels = np.empty(steps, np.int64)
    new_targets = np.empty(steps, np.int64)
    new_scores = np.empty(steps)
    new_finals = np.empty(steps)

    subset, num_subsets, made = int64(0), 1, 0
    while subset < num_subsets:
        num_states, looked_at = _close(old, subsets, subset, closure)
        steps -= looked_at
        if steps <= 0:
            return False, (offsets, labels, targets, scores, finals)
        num_arcs, new_finals[subset] = _leave(old, closure, num_states, sums)
        if 2 * (num_subsets + num_arcs) > len(table):
            table = _larger_table(subsets, num_subsets, 2 * (num_subsets + num_arcs))

        # The arcs of each label become one arc to the subset of their targets.
        index = int64(0)
        while index < num_arcs:
            new_sources[made] = subset
            new_labels[made] = labels[closure.arcs[index]]
            index = _gather_targets(old, closure, index, num_arcs, subsets, num_subsets, sums)
            new_scores[made] = _take_out_score(subsets, num_subsets, share_mass)
            new_targets[made] = _number_of(subsets, num_subsets, table)
            num_subsets += new_targets[made] == num_subsets
            made += 1
        subset += 1
    arcs = new_sources[:made], new_labels[:made], new_targets[:made], new_scores[:made]
    return True, sorted_arrays(*arcs, new_finals[:subset])


@compiled
def _first_subset(num_states: int, room: int, grid: float) -> _Subsets:
    """The start state alone, and room for more members."""
    keys = np.empty(2 * room, np.int64)
    subsets = _Subsets(
        np.empty(room + 1, np.int64),
        keys,
        keys.view(np.float64),
        np.empty(room),
        np.empty(num_states, np.int64),
        grid,
    )
    for state in range(num_states):
        subsets.singletons[state] = EMPTY
    subsets.offsets[0], subsets.offsets[1] = 0, 2
    subsets.keys[0] = 0
    subsets.residuals[0] = 0.0
    return subsets


@compiled
def _larger_table(subsets: _Subsets, num_subsets: int, room: int) -> Ints:
    table = new_table(room)
    for subset in range(1, num_subsets):  # no arc leads back to the first
        _number_of(subsets, subset, table)
    return table


@inlined
def _members(subsets: _Subsets, subset: int) -> range:
    return range(subsets.offsets[subset] >> 1, subsets.offsets[subset + 1] >> 1)


@inlined
def _close(old: ArcArrays, subsets: _Subsets, subset: int, closure: _Closure) -> tuple[int, int]:
    """List a subset's states and all that epsilons lead to. Returns how many, and the steps that this took."""
    size = 0
    for member in _members(subsets, subset):
        state = subsets.keys[2 * member]
        closure.states[size] = state
        closure.state_scores[state] = subsets.residuals[member]
        closure.visitor[state] = subset
        size += 1
    index = steps = 0
    while index < size:
        state = closure.states[index]
        steps += 1 + old.offsets[state + 1] - old.offsets[state]
        for arc in range(old.offsets[state], old.offsets[state + 1]):
            target = old.targets[arc]
            if old.labels[arc] == EPSILON and closure.visitor[target] != subset:
                closure.states[size] = target
                closure.state_scores[target] = -np.inf
                closure.visitor[target] = subset
                size += 1
        index += 1
    return size, steps


@inlined
def _leave(old: ArcArrays, closure: _Closure, num_states: int, sums: bool) -> tuple[int, float]:
    """List the closure's labelled arcs by label and target. Returns how many, and the score of ending here."""
    _sort(closure.states, num_states, None)  # in topological order, a score is complete before it is passed on
    count = 0
    final = -np.inf
    for index in range(num_states):
        state = closure.states[index]
        final = plus(final, closure.state_scores[state] + old.finals[state], sums)
        for arc in range(old.offsets[state], old.offsets[state + 1]):
            score = closure.state_scores[state] + old.scores[arc]
            if old.labels[arc] == EPSILON:
                target = old.targets[arc]
                closure.state_scores[target] = plus(closure.state_scores[target], score, sums)
            else:
                closure.arcs[count] = arc
                closure.arc_scores[arc] = score
                count += 1
    _sort(closure.arcs, count, old)
    return count, final


@inlined
def _gather_targets(
    old: ArcArrays, closure: _Closure, index: int, num_arcs: int, subsets: _Subsets, new: int, sums: bool
) -> int:
    """Fill subset `new` from the arc at `index` and the next ones with its label. Returns the index after them."""
    label = old.labels[closure.arcs[index]]
    end = subsets.offsets[new] >> 1
    previous = EMPTY
    while index < num_arcs and old.labels[closure.arcs[index]] == label:
        arc = closure.arcs[index]
        if old.targets[arc] == previous:
            subsets.residuals[end - 1] = plus(subsets.residuals[end - 1], closure.arc_scores[arc], sums)
        else:
            subsets.keys[2 * end] = previous = old.targets[arc]
            subsets.residuals[end] = closure.arc_scores[arc]
            end += 1
        index += 1
    subsets.offsets[new + 1] = 2 * end
    return index


@inlined
def _take_out_score(subsets: _Subsets, new: int, share_mass: bool) -> float:
    """The score of the arc into a new subset. Its members are owed the rest."""
    score = -np.inf
    for member in _members(subsets, new):
        score = plus(score, subsets.residuals[member], share_mass)
    if share_mass:
        score = min(score, 0.0)
    for member in _members(subsets, new):
        subsets.residuals[member] -= score
        subsets.rounded[2 * member + 1] = np.rint(subsets.residuals[member] * subsets.grid) + 0.0  # never -0.0
    return score


@inlined
def _number_of(subsets: _Subsets, new: int, table: Ints) -> int:
    """An earlier subset that equals `new`, or else `new`. Nearly all are singletons, which need no hashing."""
    first = subsets.offsets[new]
    if subsets.offsets[new + 1] > first + 2 or subsets.rounded[first + 1] != 0:
        return intern_run(table, subsets.keys, subsets.offsets, new)
    state = subsets.keys[first]
    known = subsets.singletons[state]
    subsets.singletons[state] = new if known == EMPTY else known
    return subsets.singletons[state]


@inlined
def _sort(items: Ints, count: int, arcs_of: ArcArrays | None) -> None:
    """Shell sort: most lists here are short, and it compiles in a fraction of the time of NumPy's."""
    gap = 1
    while gap < count // 3:
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, count):
            item, place = items[index], index
            while place >= gap and _precedes(item, items[place - gap], arcs_of):
                items[place] = items[place - gap]
                place -= gap
            items[place] = item
        gap //= 3


@inlined
def _precedes(first: int, second: int, arcs_of: ArcArrays | None) -> bool:
    """States go by their numbers, and the arcs of an automaton by label and then by target."""
    if arcs_of is None:
        return first < second
    if arcs_of.labels[first] != arcs_of.labels[second]:
        return arcs_of.labels[first] < arcs_of.labels[second]
    return arcs_of.targets[first] < arcs_of.targets[second]
