"""The Transformer with a memory: what the two encoders share, and a class for each integrator.

Where ours differs from the paper's, a subclass has the published form.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sgnmt_py.arrays import Ints, offsets_of, ranges
from sgnmt_py.neural.description import Copy, Description, Gate, Norm, SelfAttention
from sgnmt_py.neural.kernels.interface import Array, Heads, Kernels, Keys, Projection, Step
from sgnmt_py.neural.kernels.plain import rows_of
from sgnmt_py.neural.memory.slots import FIRST_ROW, NULL_SLOT, Masking, Slots
from sgnmt_py.neural.memory.weights import GATE_HEADS, POINTER_SIZE, PublishedMemory
from sgnmt_py.neural.nodes import whole
from sgnmt_py.neural.transformer import PlacedStack, Transformer

_COPY_BIAS = -5.0  # a new memory hardly ever copies
_NEVER = -1e4  # finite, so that a prefix which sees no slot still has gradients


class MemoryTransformer(Transformer, ABC):
    def __init__(self, description: Description, kernels: Kernels, banned: Ints) -> None:
        super().__init__(description, kernels, banned)
        memory = description.memory
        assert memory
        # Families differ a thousandfold in the size of their embeddings and states.
        self._unit = Norm(torch.ones(self.model_size), None, 1e-12)
        self.is_published = isinstance(memory, PublishedMemory)
        if not self.is_published:
            self._piece, self._previous, self._context = (
                kernels.linear(linear, self._unit) for linear in (memory.piece, memory.previous, memory.context)
            )
        self._deep = memory.encoder and PlacedStack(memory.encoder, description, kernels, self._put)
        is_shallow = not self._deep
        self.masking = Masking(produced=is_shallow, out_of_turn=is_shallow and not self.is_published)

    def _slot_vectors(self, slots: Slots) -> Array:
        indices, embedding = self.kernels.indices, self.decoder.embedding
        pieces = indices(slots.pieces)
        if self._deep:
            context = self._encoded(self._deep, pieces, Keys(*indices(np.stack(whole(slots.sentence_lengths)))))
        elif self.is_published:
            context = embedding[pieces]
        else:
            context = sum(embedding[each] for each in indices(slots.ahead).T)
        if self.is_published:
            return self.kernels.norm(self._unit)(context)
        return (
            self._piece(embedding[pieces]) + self._previous(embedding[indices(slots.previous)]) + self._context(context)
        )

    def _rows(self, slots: Slots) -> Array:
        return self.kernels.indices(FIRST_ROW + np.arange(len(slots)))

    @abstractmethod
    def remember(self, slots: Slots, pools: list[Array]) -> Array | None:
        """Encode the slots, into their rows of the decoder's pools or into keys that are returned."""

    def reading(self, step: Step, table: Ints, slots: Slots) -> Step:
        """The step, with the rows of the memory that each prefix attends to."""
        return step


class GateTransformer(MemoryTransformer):
    def __init__(self, description: Description, kernels: Kernels, banned: Ints, gate: Gate) -> None:
        super().__init__(description, kernels, banned)
        self._keys_values, self._read_gate, self._leave = map(
            kernels.linear, (gate.keys_values, gate.read_gate, gate.leave)
        )
        self._queries, self._own_gate = (kernels.linear(each, self._unit) for each in (gate.queries, gate.own_gate))
        self._scale, self._query_scale = kernels.put(gate.scale), (len(gate.queries.weight) / GATE_HEADS) ** -0.5
        self.pool_widths.append(len(gate.keys_values.weight))

    def remember(self, slots: Slots, pools: list[Array]) -> None:
        keys_values = self._keys_values(self._slot_vectors(slots))
        keys_values[NULL_SLOT] = 0
        self.kernels.store(pools[-1], self._rows(slots), keys_values)

    def reading(self, step: Step, table: Ints, slots: Slots) -> Step:
        counts, seen = self._seen(step, table, slots)
        first, paths = len(step.paths) + offsets_of(counts)[:-1], np.concatenate([step.paths, FIRST_ROW + seen])
        return step._replace(memory_first=first, memory_count=counts, paths=paths)

    def _seen(self, step: Step, table: Ints, slots: Slots) -> tuple[Ints, Ints]:
        return slots.seen(step, table, self.masking)

    def _finish(self, x: Array, step: Step, pools: list[Array]) -> Array:
        kernels, state = self.kernels, super()._finish(x, step, pools)
        layout = kernels.layout(Keys(step.memory_first, step.memory_count, step.positions, step.paths), None)
        read = kernels.attend(self._queries(state) * self._query_scale, pools[-1], layout, Heads(GATE_HEADS))
        gate = kernels.sigmoid(self._own_gate(state) + self._read_gate(read))
        return self._gated(state, gate, self._leave(read))

    def _gated(self, state: Array, gate: Array, read: Array) -> Array:
        return state + gate * read * self._scale


class PublishedGateTransformer(GateTransformer):
    """Equation 5: the gate chooses between the state and what was read."""

    def _seen(self, step: Step, table: Ints, slots: Slots) -> tuple[Ints, Ints]:
        """The null slot is only for a prefix that sees no other."""
        counts, seen = super()._seen(step, table, slots)
        is_kept = (seen != NULL_SLOT) | np.repeat(counts == 1, counts)
        return np.maximum(counts - 1, 1), seen[is_kept]

    def _gated(self, state: Array, gate: Array, read: Array) -> Array:
        return gate * state + (1 - gate) * read * self._scale


class SelfAttentionTransformer(MemoryTransformer):
    """Slots follow the prefix among the keys. No token is ever there, so the bias for those distances is theirs."""

    def __init__(self, description: Description, kernels: Kernels, banned: Ints, attention: SelfAttention) -> None:
        table: Tensor | None = description.decoder.relative_bias
        no_bias = description.output.weight.new_zeros(description.decoder.heads, 1)
        past = no_bias.expand(-1, 2) if table is None else table[:, : table.shape[1] // 2 + 1]
        bias = no_bias if attention.bias is None else attention.bias
        table = torch.cat([past, bias.expand(-1, past.shape[1] - 1)], 1)
        super().__init__(
            replace(description, decoder=replace(description.decoder, relative_bias=table)), kernels, banned
        )
        self._keys_values = self._projections(attention)

    def _projections(self, attention: SelfAttention) -> Sequence[Projection]:
        """What makes a slot's keys and values in each layer."""
        return [
            self.kernels.linear(layer.padded_outputs(linear))
            for layer, linear in zip(self.decoder.layers, attention.keys_values, strict=True)
        ]

    def remember(self, slots: Slots, pools: list[Array]) -> None:
        vectors, rows = self._slot_vectors(slots), self._rows(slots)
        for pool, keys_values in zip(pools, self._keys_values, strict=True):
            self.kernels.store(pool, rows, keys_values(vectors))

    def reading(self, step: Step, table: Ints, slots: Slots) -> Step:
        counts, seen = slots.seen(step, table, self.masking)
        added = counts - 1  # the prefix can stand in for the null slot
        first = offsets_of(step.path_count + added)
        paths = np.empty(first[-1], np.int64)
        paths[ranges(first[:-1], step.path_count)[1]] = step.paths
        paths[ranges(first[:-1] + step.path_count, added)[1]] = FIRST_ROW + seen[seen != NULL_SLOT]
        return step._replace(path_first=first[:-1], path_count=step.path_count + added, paths=paths)


class PublishedSelfAttentionTransformer(SelfAttentionTransformer):
    """Equation 8: each layer projects the slots just as it does the prefix."""

    def _projections(self, attention: SelfAttention) -> Sequence[Projection]:
        return [layer.attention.enter for layer in self.decoder.layers]


class CopyTransformer(MemoryTransformer):
    """One softmax over the slots gives both the gate, as the null slot's share, and the distribution to copy from."""

    def __init__(self, description: Description, kernels: Kernels, banned: Ints, copy: Copy) -> None:
        super().__init__(description, kernels, banned)
        self._keys, self._queries = kernels.linear(copy.keys), kernels.linear(copy.queries, self._unit)

    def remember(self, slots: Slots, pools: list[Array]) -> Tensor:
        return torch.as_tensor(self._keys(self._slot_vectors(slots))).float()

    def log_shares(self, hidden: Array, keys: Tensor, seen: Tensor, own_scores: Tensor) -> Tensor:
        """The share of each slot in `seen`, whose pieces get `own_scores` from the model without a memory.

        A slot's score is a match, plus as much of the model's own score as a second match says to trust.
        """
        match, trust = self._matches(hidden, keys, seen)
        scores = (match + trust.sigmoid() * own_scores + _COPY_BIAS).masked_fill(seen == NULL_SLOT, -torch.inf)
        scores[:, 0] = 0
        return scores.log_softmax(1)

    def _matches(self, hidden: Array, keys: Tensor, seen: Tensor) -> tuple[Tensor, ...]:
        """Two products of each state with each slot that it sees, both [states, slots]."""
        queries = torch.as_tensor(self._queries(hidden)).float()
        products = (rows_of(keys, seen) * queries[:, None]).unflatten(2, (2, POINTER_SIZE)).sum(3) * POINTER_SIZE**-0.5
        return products.unbind(2)


class PublishedCopyTransformer(CopyTransformer):
    """Equation 7: a softmax over the slots, and a scalar gate that attends to them. The model's scores have no part."""

    def log_shares(self, hidden: Array, keys: Tensor, seen: Tensor, own_scores: Tensor) -> Tensor:
        match, votes = self._matches(hidden, keys, seen)
        is_null = seen == NULL_SLOT
        log_copying = match.masked_fill(is_null, _NEVER).log_softmax(1)
        gate = (log_copying.exp() * votes).sum(1) + _COPY_BIAS
        gate = gate.masked_fill(is_null.all(1), _NEVER)[:, None]
        copied = (functional.logsigmoid(gate) + log_copying).masked_fill(is_null, -torch.inf)
        return torch.cat([functional.logsigmoid(-gate), copied[:, 1:]], 1)


def mixed(own_scores: Tensor, log_shares: Tensor, holds_piece: Tensor) -> Tensor:
    """The log probability of a piece: the model's own within the null slot's share, and all slots that hold it."""
    copied = log_shares.masked_fill(~holds_piece, -torch.inf)[:, 1:]
    return torch.cat([(own_scores + log_shares[:, 0])[:, None], copied], 1).logsumexp(1)


def network_for(description: Description, kernels: Kernels, banned: Ints) -> Transformer:
    is_published = isinstance(description.memory, PublishedMemory)
    match description.memory and description.memory.integrator:
        case Gate() as gate:
            return (PublishedGateTransformer if is_published else GateTransformer)(description, kernels, banned, gate)
        case Copy() as copy:
            return (PublishedCopyTransformer if is_published else CopyTransformer)(description, kernels, banned, copy)
        case SelfAttention() as attention if is_published:
            return PublishedSelfAttentionTransformer(description, kernels, banned, attention)
        case SelfAttention() as attention:
            return SelfAttentionTransformer(description, kernels, banned, attention)
    return Transformer(description, kernels, banned)
