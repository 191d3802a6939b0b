"""A new memory's weights, which leave the model's output nearly as it was."""

import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from sgnmt_py.neural.description import Copy, Description, Gate, Linear, Memory, SelfAttention

GATE_HEADS = 4
POINTER_SIZE = 64
_HEAD_MULTIPLE = 16  # suits every set of kernels, so these heads need no padding
_GATE_NATS = 4.0  # what a gate adds to a piece's logit by passing on its embedding at unit size
_ATTENTION_BIAS = -2.0
_KEEPING_BIAS = 4.0  # a new published gate keeps 98% of the state
_NO_LAYER = Linear(None)


class Kind(NamedTuple):
    is_published: bool
    is_deep: bool
    integrator: str

    @staticmethod
    def named(name: str) -> "Kind":
        parts = name.split("-")
        return Kind("published" in parts, "deep" in parts, parts[-1])


@dataclass(frozen=True)
class PublishedMemory(Memory):
    """A slot is its piece's embedding, or the deep encoder's output there, so it has none of the three projections."""


def with_new_memory(description: Description, name: str) -> Description:
    """`name` is as `--memory` takes it."""
    kind = Kind.named(name)
    decoder, size = description.decoder, description.output.weight.shape[1]
    encoder = None
    if kind.is_deep:
        assert description.encoder
        source_encoder = replace(description.encoder, embedding=torch.empty(0))
        encoder = replace(copy.deepcopy(source_encoder), embedding=decoder.embedding)
    integrator = _integrator(description, size, kind)
    if kind.is_published:
        return replace(description, memory=PublishedMemory(_NO_LAYER, _NO_LAYER, _NO_LAYER, encoder, integrator))
    memory = Memory(Linear(torch.eye(size)), _zeros(size, size), _zeros(size, size), encoder, integrator)
    return replace(description, memory=memory)


def _integrator(description: Description, size: int, kind: Kind) -> Gate | Copy | SelfAttention:
    if kind.integrator == "gate":
        return _gate(description, size, _KEEPING_BIAS if kind.is_published else 0.0)
    if kind.integrator == "copy":
        return _copy(size)
    if kind.is_published:  # it reads the slots with the decoder's own weights
        return SelfAttention(keys_values=[], bias=None)
    return _self_attention(description, size)


def _zeros(outputs: int, inputs: int) -> Linear:
    return Linear(torch.zeros(outputs, inputs), torch.zeros(outputs))


def _gate(description: Description, size: int, bias: float) -> Gate:
    """Values start as the pieces' embeddings, so what is read at once favours them, if faintly."""
    inner = size + -size % (GATE_HEADS * _HEAD_MULTIPLE)
    same = torch.eye(inner, size)
    logit_per_unit: Tensor = description.output.weight[:1000].std() * size * description.output_scale
    return Gate(
        keys_values=Linear(torch.cat([same, same])),
        queries=_zeros(inner, size),
        own_gate=Linear(torch.zeros(size, size), torch.full((size,), bias)),
        read_gate=_zeros(size, inner),
        leave=Linear(0.1 * same.T.contiguous()),  # no bias, so that reading nothing changes nothing
        scale=(_GATE_NATS / logit_per_unit).reshape(1),
    )


def _copy(size: int) -> Copy:
    keys = Linear(torch.randn(2 * POINTER_SIZE, size) * size**-0.5, torch.zeros(2 * POINTER_SIZE))
    return Copy(keys, _zeros(2 * POINTER_SIZE, size))


def _self_attention(description: Description, size: int) -> SelfAttention:
    decoder = description.decoder
    keys_values = [_zeros(2 * layer.attention.leave.weight.shape[1], size) for layer in decoder.layers]
    return SelfAttention(keys_values, torch.full((decoder.heads, 1), _ATTENTION_BIAS))
