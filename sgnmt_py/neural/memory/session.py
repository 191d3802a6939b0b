"""Incremental decoding with a memory, whose slots are nodes that are never freed."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sgnmt_py.arrays import Ints
from sgnmt_py.neural.execution import Executor
from sgnmt_py.neural.kernels.interface import Ranking, Step
from sgnmt_py.neural.memory.networks import CopyTransformer, MemoryTransformer
from sgnmt_py.neural.memory.slots import FIRST_ROW, Slots
from sgnmt_py.neural.session import Session


class MemorySession(Session):
    _network: MemoryTransformer

    def __init__(self, executor: Executor, sources: Sequence[Sequence[int]], slots: Slots, rereads: bool) -> None:
        super().__init__(executor, sources, rereads)
        self.slots = slots
        self._slot_nodes = self._allocate(len(slots))
        assert self._slot_nodes[0] == FIRST_ROW
        with executor.working():
            self._keys = self._network.remember(slots, executor.pools.keys_values)

    def _step(self, nodes: Ints) -> Step:
        return self._network.reading(super()._step(nodes), self._nodes.table, self.slots)

    def _run(self, nodes: Ints, width: int | None) -> Ranking | None:
        # Which slots a prefix sees depends on its tokens, so here the host lists the paths on every device.
        return self._executor.run(self._step(nodes), width)

    def retain(self, nodes: Ints) -> None:
        super().retain(np.concatenate([nodes, self._slot_nodes]))

    def seen(self, nodes: Ints) -> Ints:
        """The slots that each node sees, in rows that start with the null slot and are filled up with it."""
        return self.slots.seen_padded(self._nodes.step(nodes), self._nodes.table, self._network.masking)

    def log_shares(self, nodes: Ints, seen: Ints) -> Tensor:
        """What a copying memory gives to each of those slots."""
        assert isinstance(self._network, CopyTransformer) and self._keys is not None
        logits = self.logits(np.repeat(nodes, seen.shape[1]), self.slots.pieces[seen.ravel()]).reshape(seen.shape)
        own_scores = torch.from_numpy(logits - self.log_sums(nodes)[:, None])
        with self._executor.working():
            hidden = self._executor.pools.hidden[self._kernels.indices(nodes)]
            hidden = hidden.float() if isinstance(hidden, Tensor) else hidden
            slots = torch.from_numpy(seen).to(self._keys.device)
            return self._network.log_shares(hidden, self._keys, slots, own_scores.to(self._keys)).cpu().double()
