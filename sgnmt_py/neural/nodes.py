"""The host's table of a batch's prefixes. A node is one token of a prefix, and one row of each pool."""

import numpy as np

from sgnmt_py.arrays import Bools, Ints, compiled, grown, offsets_of, ranges
from sgnmt_py.neural.kernels.interface import Step

NO_NODE = 0  # the parent of roots, and the row that padding writes to
PARENT, SENTENCE, POSITION, TOKEN = range(4)  # the columns of a table of nodes


class Nodes:
    def __init__(self, source_first: Ints, source_count: Ints) -> None:
        self.source_first = source_first  # [sentences]: where each is in the source pools
        self.source_count = source_count  # [sentences]
        self.table = np.zeros((1, 4), np.int64)  # [nodes, columns]
        self.table[NO_NODE, POSITION] = -1
        self.free = np.empty(0, np.int64)

    def grow(self, rows: int) -> None:
        self.free = np.concatenate([self.free, np.arange(len(self.table), rows)])
        self.table = grown(self.table, rows)[:rows]

    def take_free(self, count: int) -> Ints:
        nodes = self.free[:count]
        self.free = self.free[count:]
        return nodes

    def link(self, nodes: Ints, parents: Ints, tokens: Ints) -> None:
        _link(self.table, nodes, parents, tokens)

    def retain(self, nodes: Ints) -> None:
        """Frees all that is not on the way to these nodes, but only when free nodes run short."""
        if len(self.free) < 2 * len(nodes) + len(self.table) // 8:
            self.free = np.flatnonzero(_unreachable(self.table, nodes))

    def step(self, nodes: Ints) -> Step:
        return step_for(self.table, nodes, self.source_first, self.source_count)


def whole(lengths: Ints) -> tuple[Ints, Ints, Ints]:
    """The columns of `Keys` for sentences laid end to end, in which each token attends to all of its sentence."""
    sentences, positions = ranges(np.zeros_like(lengths), lengths)
    return offsets_of(lengths)[sentences], lengths[sentences], positions


def step_for(table: Ints, nodes: Ints, source_first: Ints, source_count: Ints) -> Step:
    """The decoder's input for some nodes of a table, given where each sentence's source is."""
    _, sentences, positions, tokens = np.ascontiguousarray(table[nodes].T)
    path_first, paths = _paths(table, nodes)
    source = source_first[sentences], source_count[sentences]
    no_memory = np.zeros_like(nodes)
    return Step(tokens, nodes, positions, *source, path_first, positions + 1, no_memory, no_memory, paths)


@compiled
def _link(table: Ints, nodes: Ints, parents: Ints, tokens: Ints) -> None:
    for row, node in enumerate(nodes):
        parent = parents[row]
        table[node, PARENT] = parent
        table[node, SENTENCE] = table[parent, SENTENCE]
        table[node, POSITION] = table[parent, POSITION] + 1
        table[node, TOKEN] = tokens[row]


@compiled
def _paths(table: Ints, nodes: Ints) -> tuple[Ints, Ints]:
    first = np.empty(len(nodes), np.int64)
    size = 0
    for row, node in enumerate(nodes):
        first[row] = size
        size += table[node, POSITION] + 1
    paths = np.empty(size, np.int64)
    for row, node in enumerate(nodes):
        for position in range(table[node, POSITION], -1, -1):
            paths[first[row] + position] = node
            node = table[node, PARENT]
    return first, paths


@compiled
def _unreachable(table: Ints, nodes: Ints) -> Bools:
    unreachable = np.ones(len(table), np.bool_)
    unreachable[NO_NODE] = False
    # All walks go up together, since one alone would wait for memory at every node.
    front = nodes.copy()
    size = len(front)
    while size:
        walking = size
        size = 0
        for index in range(walking):
            node = front[index]
            front[size] = table[node, PARENT]
            size += unreachable[node]
            unreachable[node] = False
    return unreachable
