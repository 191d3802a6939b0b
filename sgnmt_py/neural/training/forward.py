"""The training forward pass: the decoder's own network, reading every token of a batch in one step."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from sgnmt_py.arrays import Bools, Ints, offsets_of
from sgnmt_py.neural.description import Activation, Linear, Norm
from sgnmt_py.neural.kernels.interface import Array, Heads, Keys, Projection, Step
from sgnmt_py.neural.kernels.plain import PlainKernels
from sgnmt_py.neural.memory.networks import CopyTransformer, MemoryTransformer, mixed, network_for
from sgnmt_py.neural.memory.slots import FIRST_ROW, Slots
from sgnmt_py.neural.nodes import step_for, whole
from sgnmt_py.neural.reading import Checkpoint
from sgnmt_py.neural.training.corpus import Example
from sgnmt_py.neural.training.softmax import log_softmax_at


class TrainingKernels(PlainKernels):
    """The plain kernels, with dropout. Their casts of the float32 weights to `dtype` are the mixed precision."""

    def __init__(self, device: torch.device, dtype: torch.dtype, dropout: float = 0.0) -> None:
        super().__init__(device, dtype)
        self._dropout = dropout

    def indices(self, values: Ints | Bools) -> Array:
        return torch.from_numpy(values).to(self.device, non_blocking=True)

    def linear(self, linear: Linear, norm: Norm | None = None, activation: Activation | None = None) -> Projection:
        project = super().linear(linear, norm, activation)

        def with_dropout(x: Tensor, residual: Tensor | None = None) -> Tensor:
            y: Tensor = project(x)
            return y if residual is None else residual + functional.dropout(y, self._dropout)

        return with_dropout

    def attend(self, queries: Array, pool: Array, layout: Any, heads: Heads) -> Array:
        """On a CPU, the gradient of fused attention takes several times as long as that of plain products."""
        with sdpa_kernel(SDPBackend.MATH) if self.device.type == "cpu" else nullcontext():
            return super().attend(queries, pool, layout, heads)

    def output_layer(self, linear: Linear, banned: Ints, cap: float = 0.0) -> Projection:
        return self.linear(linear)


def token_scores(model: Checkpoint, kernels: TrainingKernels, examples: Sequence[Example]) -> Tensor:
    """The log probability of each target token, laid end to end."""
    network = network_for(model.description, kernels, model.vocabulary.banned)
    slots = Slots([example.constraints for example in examples], model.vocabulary)
    source_count = np.array([len(example.source) for example in examples])
    source = _joined([example.source for example in examples])
    tokens, rows, *keys = kernels.indices(np.stack([source, np.arange(len(source)), *whole(source_count)]))
    source_pools = [kernels.pool(len(source), network.decoder.pool_width) for _ in network.decoder.layers]
    network.encode(tokens, Keys(*keys), rows, source_pools)

    inputs = [[*model.decoder_start, *example.target[:-1]] for example in examples]
    lengths = np.array([len(each) for each in inputs])
    positions, sentences = whole(lengths)[2], np.repeat(np.arange(len(examples)), lengths)
    nodes = FIRST_ROW + len(slots) + np.arange(len(positions))
    table = np.zeros((nodes[-1] + 1, 4), np.int64)
    table[nodes] = np.array([nodes - 1, sentences, positions, _joined(inputs)]).T
    step = plain_step = step_for(table, nodes, offsets_of(source_count), source_count)

    pools = [kernels.pool(len(table), width) for width in network.pool_widths]
    hidden, slot_keys = torch.zeros(len(table), network.model_size, device=kernels.device), None
    if isinstance(network, MemoryTransformer):
        slot_keys, step = network.remember(slots, pools), network.reading(step, table, slots)
    network.decode(Step(*map(kernels.indices, step)), pools, source_pools, hidden)

    scored = positions >= len(model.decoder_start) - 1
    states = hidden.index_select(0, kernels.indices(nodes[scored]))
    logits = network.output(states)
    targets = kernels.indices(_joined([example.target for example in examples]))[:, None]
    if not isinstance(network, CopyTransformer):
        return log_softmax_at(logits, targets)[:, 0]
    seen = slots.seen_padded(plain_step, table, network.masking)[scored]
    pieces = kernels.indices(slots.pieces[seen])
    own_scores = log_softmax_at(logits, torch.cat([targets, pieces], 1))
    fixed = own_scores.detach()
    assert slot_keys is not None
    log_shares = network.log_shares(states, slot_keys, kernels.indices(seen), fixed[:, 1:])
    if network.is_published:
        return mixed(own_scores[:, 0], log_shares, pieces == targets)
    # The model's own distribution learns as if there were no memory, or it would unlearn the words that get copied.
    return mixed(fixed[:, 0], log_shares, pieces == targets) + (own_scores - fixed)[:, 0]


def _joined(sequences: Sequence[Sequence[int]]) -> Ints:
    return np.fromiter(chain.from_iterable(sequences), np.int64)
