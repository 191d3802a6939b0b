"""Tries as tables of records, whose children `first:end` are adjacent and sorted by `label`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgnmt_py.arrays import Ints, compiled, inlined, int64, offsets_of

Table = NDArray[Any]
NONE = -1


class Trie(NamedTuple):
    """Node 0 is the root, and no node comes before a shallower one. `ends` holds the node of each sequence."""

    nodes: Table
    parents: Ints
    ends: Ints


def node_type(integers: str, floats: str = "", size: int = 8) -> np.dtype[Any]:
    fields = [(name, f"i{size}") for name in f"label first end {integers}".split()]
    return np.dtype(fields + [(name, f"f{size}") for name in floats.split()], align=True)


def build_trie(labels: Ints, lengths: Ints, dtype: np.dtype[Any]) -> Trie:
    """The trie of sequences whose labels, none negative, are laid end to end."""
    starts, span = offsets_of(lengths)[:-1], int(labels.max(initial=0)) + 1
    ends, going_on = np.zeros(len(lengths), np.int64), np.arange(len(lengths))
    levels, size = [np.array([NONE * span])], 1
    for depth in range(lengths.max(initial=0)):
        going_on = going_on[lengths[going_on] > depth]
        arcs, places = np.unique(ends[going_on] * span + labels[starts[going_on] + depth], return_inverse=True)
        ends[going_on] = size + places
        levels.append(arcs)
        size += len(arcs)
    parents = np.concatenate(levels)
    levels.clear()  # The peak of memory comes next, so nothing is kept or copied that need not be.
    nodes = np.zeros(size, dtype)
    np.divmod(parents, span, out=(parents, nodes["label"]))
    find_children(nodes, parents)
    return Trie(nodes, parents, ends)


@compiled
def find_children(nodes: Table, parents: Ints) -> None:
    place = 1
    for index in range(len(nodes)):
        nodes[index].first = place
        while place < len(nodes) and parents[place] == index:
            place += 1
        nodes[index].end = place


def join_tries(tables: Sequence[Table], links: str) -> tuple[Table, Ints]:
    """One table for the sentences of a batch, and each one's root in it. `links` are the fields that name nodes."""
    if all(table is tables[0] for table in tables):
        return tables[0], np.zeros(len(tables), np.int64)
    sizes = [len(table) for table in tables]
    joined, roots = np.concatenate(tables, dtype=tables[0].dtype), offsets_of(sizes)[:-1]
    shifts = np.repeat(roots, sizes)
    for field in f"first end {links}".split():
        joined[field] += np.where(joined[field] == NONE, 0, shifts)
    return joined, roots


@inlined
def lower_bound(nodes: Table, first: int, end: int, label: int) -> int:
    """The first of the siblings `first:end` whose label is at least this one."""
    if first + label < end and nodes[first + label].label == label:  # a model's root has every word
        return first + label
    while first < end:
        middle = (first + end) >> 1
        if nodes[middle].label < label:
            first = middle + 1
        else:
            end = middle
    return first


@inlined
def child(nodes: Table, node: int, label: int) -> int:
    place = lower_bound(nodes, int64(nodes[node].first), int64(nodes[node].end), label)
    return place if place < nodes[node].end and nodes[place].label == label else NONE


@compiled
def children(nodes: Table, parents: Ints, labels: Ints) -> Ints:
    """`child` for many pairs, and NONE where the parent is NONE.

    The binary searches take turns, a step each and with no branch, so that their waits for memory overlap.
    """
    lows = np.empty(len(parents), np.int64)
    sizes = np.empty(len(parents), np.int64)
    for row, parent in enumerate(parents):
        size = (nodes[parent].end - nodes[parent].first) & -int64(parent != NONE)
        lows[row] = nodes[parent].first & -int64(size > 0)
        sizes[row] = size
    searching = np.empty(len(parents), np.uint64)
    count = 0
    has_every_word = nodes[nodes[0].end - 1].label == nodes[0].end - 2  # as a model's root does
    for row, parent in enumerate(parents):
        is_direct = has_every_word & (parent == 0) & (labels[row] < sizes[row])
        lows[row] += labels[row] * is_direct
        searching[count] = row
        count += (sizes[row] > 1) & ~is_direct
    while count:
        rows = searching[:count]
        count = 0
        for each in rows:
            half = sizes[each] >> 1
            lows[each] += (
                half & (nodes[np.uint64(lows[each] + half)].label - labels[each] - 1) >> 63
            )  # if it is not higher
            sizes[each] -= half
            searching[np.uint64(count)] = each
            count += sizes[each] > 1
    for row in range(len(parents)):
        lows[row] |= -int64((nodes[lows[row]].label != labels[row]) | (sizes[row] == 0))  # NONE has all bits set
    return lows
