"""The tuned CPU kernels: 8-bit products, float16 keys and values, and all between, in Numba."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sgnmt_py.arrays import Bools, Ints
from sgnmt_py.neural.description import Activation, Linear, Norm, Rotation, StoredLinear, Values
from sgnmt_py.neural.kernels.int8_attention import attention, tiled
from sgnmt_py.neural.kernels.int8_inputs import normalise, sigmoids
from sgnmt_py.neural.kernels.int8_linear import FittedLinear, Int8Linear, as_weights, norm_arrays
from sgnmt_py.neural.kernels.int8_output import Int8OutputLayer
from sgnmt_py.neural.kernels.int8_product import use_cores
from sgnmt_py.neural.kernels.int8_rotation import rotation_of
from sgnmt_py.neural.kernels.interface import Array, Heads, Kernels, Keys, Projection
from sgnmt_py.neural.kernels.simd import (
    FLOAT16_MAX,
    LANES,
    Halves,
    Matrix,
    Weights,
    aligned,
    load,
    maximum,
    minimum,
    prefetch_row,
    splat,
    store,
    vectorised,
    widened,
)
from sgnmt_py.workers import own_cores, share_cores_with_torch

# A decoder-only model's first weights get a ninth bit. Most of a small model's error arises there, where the residual
# stream is still weak, and to a large model this many cost next to nothing.
_FINE_WEIGHTS = 60_000_000


class Int8Kernels(Kernels):
    """These compute on NumPy arrays, which cost less to slice and to hand to Numba than tensors do."""

    encoder_rows = 512
    least_pool_rows = 4096
    head_multiple = LANES

    def __init__(self) -> None:
        super().__init__("int8", "cpu")
        self._stored_weights = 0

    def take_cores(self) -> None:
        cores = own_cores()
        use_cores(cores)
        share_cores_with_torch(cores)  # a constraint memory uses it between the kernels

    def put(self, values: Values) -> Array:
        return as_weights(values)

    def embedded(self, table: Array, tokens: Array) -> Array:
        return _embedded(table, tokens)

    def on_host(self, array: Array) -> Matrix:
        return np.asarray(array.view(np.float16) if array.dtype == np.uint16 else array, np.float32)

    def indices(self, values: Ints | Bools) -> Array:
        return values

    def pool(self, rows: int, width: int, exact: bool = False) -> Array:
        return aligned(rows, width, np.float32 if exact else np.uint16)

    def store(self, pool: Array, rows: Array, values: Array) -> None:
        if pool.dtype == np.uint16:
            _store(pool, rows, values)
        else:
            pool[rows] = values

    def norm(self, norm: Norm) -> Callable[[Array], Array]:
        weight, bias = norm_arrays(norm)
        return lambda x: normalise(x, weight, bias, norm.epsilon)

    def linear(self, linear: Linear, norm: Norm | None = None, activation: Activation | None = None) -> Projection:
        if not (isinstance(linear, StoredLinear) and linear.is_fitted):
            return Int8Linear(linear.loaded(), norm, activation)
        self._stored_weights += linear.weight.size
        is_fine = self._stored_weights <= _FINE_WEIGHTS and linear.weight.shape[1] % 2 == 0  # or pairs would shift
        return FittedLinear(linear, norm, activation, copies=2 if is_fine else 1)

    def rotation(self, rotation: Rotation, turns: Array, heads: Heads) -> Callable[[Array, Array], Array]:
        return rotation_of(rotation, turns, heads)

    def sigmoid(self, x: Array) -> Array:
        return sigmoids(x)

    def layout(self, keys: Keys, relative_bias: Array | None) -> Any:
        return tiled(*keys, relative_bias)

    def attend(self, queries: Array, pool: Array, layout: Any, heads: Heads) -> Array:
        return attention(heads.size_in(pool), heads.group, heads.cap)(queries, pool, *layout)

    def output_layer(self, linear: Linear, banned: Ints, cap: float = 0.0) -> Any:
        return Int8OutputLayer(linear, banned, cap)


@vectorised
def _embedded(table: Weights, tokens: Ints) -> Matrix:
    rows = np.empty((len(tokens), table.shape[1]), np.float32)
    for row, token in enumerate(tokens):
        for i in range(table.shape[1]):
            rows[row, i] = widened(table[token, i])
    return rows


@vectorised
def _store(pool: Halves, rows: Ints, values: Matrix) -> None:
    width = pool.shape[1]
    for index, row in enumerate(rows):
        start = (index + 1) * values.shape[1] - width
        prefetch_row(pool, rows[min(index + 1, len(rows) - 1)])
        for i in range(0, width, LANES):
            store(
                pool,
                row * width + i,
                maximum(minimum(load(values, start + i), splat(FLOAT16_MAX)), splat(-FLOAT16_MAX)),
            )
