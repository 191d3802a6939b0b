"""Starting weights with which an `attn` memory learns in a short run.

From zero it does not: while the values are zero the keys get no sign of which slot to choose, and while the keys are
zero the values are averaged over all slots.
"""

import torch
from torch import Tensor

from sgnmt_py.neural.description import Description, Norm, SelfAttention

# Beside the size of the layer's own keys and values. Chosen on Multi30k's dev set.
_KEY_GAIN = 1.5
_VALUE_GAIN = 1.7
_BIAS = 2.0


def prime_attention(description: Description) -> None:
    """Set the last layer to attend to the slot whose piece its state resembles, and to add that piece to the state."""
    assert description.memory and isinstance(description.memory.integrator, SelfAttention)
    integrator = description.memory.integrator
    decoder = description.decoder
    attention = decoder.layers[-1].attention
    enter = attention.enter.weight * _weight_of(attention.norm if description.norm_first else None)
    queries, keys, values = enter.chunk(3)  # each [heads * head size, model size]
    to_output = _weight_of(decoder.final_norm)
    slot_keys = _inverse_in_each_head(queries, decoder.heads) * to_output
    slot_values = _inverse_in_each_head(attention.leave.weight.T, decoder.heads) * to_output
    slot_keys *= _KEY_GAIN * _row_size(keys) / _row_size(slot_keys)
    slot_values *= _VALUE_GAIN * _row_size(values) / _row_size(slot_values)
    integrator.keys_values[-1].weight.copy_(torch.cat([slot_keys, slot_values]))
    integrator.bias.fill_(_BIAS)


def _weight_of(norm: Norm | None) -> Tensor | float:
    return norm.weight if norm else 1.0


def _inverse_in_each_head(weight: Tensor, heads: int) -> Tensor:
    """Of the same shape: `(weight @ x) @ (inverse @ y)` is `x @ y`, as far as a head's few dimensions can tell."""
    inverses: Tensor = torch.linalg.pinv(weight.unflatten(0, (heads, -1)))
    return inverses.mT.flatten(0, 1)


def _row_size(weight: Tensor) -> Tensor:
    size: Tensor = weight.norm(dim=1).mean()
    return size
