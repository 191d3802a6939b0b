"""A few values of each row's log-softmax, without the float32 copies of all the logits that autograd would make."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_VALUES_IN_CACHE = 1 << 18


def log_softmax_at(logits: Tensor, columns: Tensor) -> Tensor:
    """`logits.log_softmax(1).gather(1, columns)` in float32. The backward pass overwrites `logits`."""
    scores: Tensor = _LogSoftmaxAt.apply(logits, columns)
    return scores


class _LogSoftmaxAt(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, columns: Tensor) -> Tensor:
        context.save_for_backward(logits, columns)
        return torch.cat([rows.log_softmax(1, torch.float32).gather(1, own) for rows, own in _blocks(logits, columns)])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        logits, columns = context.saved_tensors
        for rows, own, slopes in _blocks(logits, columns, gradient):
            rows.copy_(rows.softmax(1, torch.float32).mul_(-slopes.sum(1, keepdim=True)).scatter_add_(1, own, slopes))
        return logits, None


def _blocks(logits: Tensor, *others: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """A CPU is fastest on rows that stay in its cache, and a GPU with few launches."""
    rows = max(1, _VALUES_IN_CACHE * torch.get_num_threads() // logits.shape[1]) if logits.is_cpu else len(logits)
    return zip(*(tensor.detach().split(rows) for tensor in (logits, *others)), strict=True)
