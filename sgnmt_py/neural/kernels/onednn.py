"""Products of bytes through oneDNN. PyTorch does not promise these operators, so they are checked before use."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

# Without VNNI, oneDNN adds each two neighbouring products in 16 bits, and silently saturates. They fit as long as
# the two weights, and their sum, are within this.
PAIR_LIMIT = 128
_INPUT_MULTIPLE = 4  # with other widths it can split a sum at an odd place, and then pairs other neighbours


class PackedMatrix:
    """Signed weights, [outputs, inputs], with a scale for each output."""

    def __init__(self, weights: torch.Tensor, scales: torch.Tensor) -> None:
        self._padding = -weights.shape[1] % _INPUT_MULTIPLE
        if self._padding:
            weights = torch.nn.functional.pad(weights, (0, self._padding))
        packed = torch.ops.onednn.qlinear_prepack(weights, None)
        zero_points = torch.zeros(len(scales), dtype=torch.int64)
        self._multiply = torch.ops.onednn.qlinear_pointwise.default
        self._arguments: tuple[Any, ...] = (
            *(1.0, 0, packed, scales, zero_points, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )

    def times(self, rows: NDArray[np.uint8]) -> NDArray[np.float32]:
        if self._padding:
            rows = np.pad(rows, ((0, 0), (0, self._padding)))
        product: NDArray[np.float32] = self._multiply(torch.from_numpy(rows), *self._arguments).numpy()
        return product


def padded_rows(rows: int) -> int:
    """oneDNN compiles code for each new shape, so shapes are kept few."""
    multiple = 1 if rows <= 4 else 4 if rows <= 32 else 8 if rows <= 256 else 64
    return -(-rows // multiple) * multiple


@functools.cache
def is_exact() -> bool:
    """Whether the operators exist, and get the most extreme operands that we use right."""
    pairs = torch.tensor([[64, 64], [-64, -64], [127, 1], [-127, 127]], dtype=torch.int8)
    weights = pairs.repeat(16, 32)
    try:
        matrix = PackedMatrix(weights, torch.ones(len(weights)))
        products = [matrix.times(np.full((rows, 64), 255, np.uint8)) for rows in (1, 40)]
    except (AttributeError, RuntimeError, TypeError):
        return False
    return all((product == 255 * weights.sum(1).numpy()).all() for product in products)
