"""Incremental decoding with a decoder-only model. Prompts are the trunks of the tree of prefixes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sgnmt_py.arrays import Ints
from sgnmt_py.neural.description import Values
from sgnmt_py.neural.execution import Executor
from sgnmt_py.neural.nodes import NO_NODE
from sgnmt_py.neural.session import Session

_ROWS_FOR_A_SENTENCE = 64  # beyond its prompt, to begin with


@dataclass(frozen=True)
class Opening:
    """The tokens that a run's prompts begin with, already read."""

    tokens: Sequence[int] = ()
    rows: list[Values] = field(default_factory=list)  # of each pool


class PromptSession(Session):
    def __init__(self, executor: Executor, prompts: Sequence[Sequence[int]], opening: Opening) -> None:
        super().__init__(executor, [[]])  # all nodes belong to one empty source
        self._prompts = prompts
        self._opening = opening

    def _encode(self, sources: list[tuple[int, ...]]) -> None:
        self._executor.pools.sources = dict.fromkeys(sources, 0)

    def start(self, first_tokens: Sequence[int]) -> Ints:
        """Each sentence's node at the end of its prompt. What prompts have in common is read once."""
        prompts = [[*prompt, *first_tokens] for prompt in self._prompts]
        opening = self._opening.tokens
        shared = [common_length(prompt, opening) for prompt in prompts]
        own_tokens = sum(map(len, prompts)) - sum(shared)
        self._executor.reserve(len(opening) + own_tokens + _ROWS_FOR_A_SENTENCE * len(prompts), 0)

        trunk, _ = self._prefix_tree([(NO_NODE, opening)])
        if len(trunk):
            self._executor.restore(self._nodes, trunk, self._opening.rows)
        forks = np.append(NO_NODE, trunk)[shared].tolist()
        paths = self.read(
            [(fork, prompt[length:]) for fork, prompt, length in zip(forks, prompts, shared, strict=True)]
        )
        return np.array([path[-1] if len(path) else fork for fork, path in zip(forks, paths, strict=True)])

    def _source_rows(self, sentence: int, start: int) -> Ints:
        rows: Ints = self._nodes.step(np.array([start])).paths
        return rows


def read_opening(executor: Executor, sample: Sequence[int], length: int) -> Opening:
    """The network's first work: it reads a typical text, of which `length` tokens open every prompt."""
    session = PromptSession(executor, [], Opening())
    [nodes] = session.read([(NO_NODE, sample)])
    executor.network.output.fit(executor.pools.hidden, nodes[1:])
    return Opening(sample[:length], executor.export(nodes[:length]))


def common_length(one: Sequence[int], other: Sequence[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
