"""The product that follows a ReLU. In a trained network most of its inputs are zero (95% in T5), and cost nothing.

No library multiplies sparse bytes, so this uses AVX-512 itself. The integer sums are those of the dense product,
which takes over on other processors and for dense inputs.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from sgnmt_py.neural.kernels import processor
from sgnmt_py.neural.kernels.onednn import PackedMatrix
from sgnmt_py.neural.kernels.simd import (
    CACHE_LINE,
    LANES,
    Matrix,
    address,
    aligned,
    call,
    prefetch,
    repeated,
    vectorised,
)

_SLAB = 128  # outputs whose sums are in registers together, and whose weights are stored together
_DENSEST = 0.2  # the share of nonzero inputs at which the dense product is about as fast
_ROWS_TO_PREFETCH = 24  # this many need most of the weights, which are then better read in order
_INT8, _INT32, _INT64 = map(ir.IntType, (8, 32, 64))
_BYTES, _INTS = ir.VectorType(_INT8, CACHE_LINE), ir.VectorType(_INT32, LANES)


def suits(outputs: int, inputs: int) -> bool:
    return processor.has("avx512vnni", "avx512vbmi2") and outputs % _SLAB == inputs % CACHE_LINE == 0


class SparseMatrix(PackedMatrix):
    def __init__(self, weights: torch.Tensor, scales: torch.Tensor) -> None:
        super().__init__(weights, scales)
        outputs, inputs = weights.shape
        self._slabs, self._scales = aligned(outputs // _SLAB * inputs, _SLAB, np.int8), scales.numpy()
        torch.from_numpy(self._slabs).view(-1, inputs, _SLAB).copy_(weights.view(-1, _SLAB, inputs).mT)

    def times(self, rows: NDArray[np.uint8]) -> Matrix:
        product: Matrix = _sparse_product(rows, self._slabs, self._scales)
        return product if len(product) else super().times(rows)


@vectorised
def _sparse_product(x: NDArray[np.uint8], slabs: NDArray[np.int8], scales: Matrix) -> Matrix:
    """It has no rows if `x` is too dense."""
    rows, inputs = x.shape
    most = int(_DENSEST * x.size)
    places, values = np.empty(most + inputs + CACHE_LINE, np.int32), np.empty(most + inputs + CACHE_LINE, np.uint8)
    starts, size = np.zeros(rows + 1, np.int64), 0
    share = -(-inputs * _SLAB // CACHE_LINE // rows) if rows >= _ROWS_TO_PREFETCH else 0  # of the next slab's lines
    for row in range(rows):
        for line in range(row * share, (row + 1) * share):
            prefetch(slabs, line * CACHE_LINE)
        for line in range(0, inputs, CACHE_LINE):
            size += _list_nonzero(x[row], line, places, values, size)
        places[size : size + 4], values[size : size + 4] = 0, 0
        starts[row + 1] = size = size + -size % 4
        if size > most:
            return np.empty((0, 0), np.float32)

    y = np.empty((rows, len(scales)), np.float32)
    for column in range(0, len(scales), _SLAB):
        slab = slabs[column // _SLAB * inputs :]
        for row in range(rows):
            for line in range(row * share, (row + 1) * share if column + _SLAB < len(scales) else 0):
                prefetch(slab, inputs * _SLAB + line * CACHE_LINE)
            _slab_product(slab, places, values, starts[row], starts[row + 1], y[row, column:])
    for row in range(rows):
        for column in range(len(scales)):
            y[row, column] *= scales[column]
    return y


@intrinsic
def _list_nonzero(typing: Any, row: Any, first: Any, places: Any, values: Any, size: Any) -> Any:
    """Append the nonzero bytes of one line and their places, and return their number. It overwrites a line's worth."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at = partial(_pointer, context, builder, signature, arguments)
        line = builder.load(at(0, arguments[1], _BYTES), align=1)
        nonzero, wide = builder.icmp_unsigned("!=", line, _BYTES(None)), ir.VectorType(_INT32, CACHE_LINE)
        offsets, kept = (
            call(builder, "llvm.x86.avx512.mask.compress.v64i8", _BYTES, each, each, nonzero)
            for each in (_BYTES(list(range(CACHE_LINE))), line)
        )
        numbers = builder.add(builder.zext(offsets, wide), repeated(builder, builder.trunc(arguments[1], _INT32), wide))
        builder.store(numbers, at(2, arguments[4], wide), align=1)
        builder.store(kept, at(3, arguments[4], _BYTES), align=1)
        return builder.ctpop(builder.bitcast(nonzero, _INT64))

    return types.int64(row, types.int64, places, values, types.int64), generate


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, number: int, offset: Any, kind: Any) -> Any:
    return address(context, builder, signature.args[number], arguments[number], offset, pointee=kind)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(order))(order))


def _zipped(builder: Any, a: Any, b: Any, run: int) -> list[Any]:
    """Runs of bytes from `a` and `b` in turn, within each 16 bytes: first from their lower halves, then their upper."""
    order = [i // 16 * 16 + i % 16 // (2 * run) * run + i % run + i // run % 2 * CACHE_LINE for i in range(CACHE_LINE)]
    return [_shuffle(builder, a, b, [i + half for i in order]) for half in (0, 8)]


@intrinsic
def _slab_product(typing: Any, slab: Any, places: Any, values: Any, start: Any, end: Any, out: Any) -> Any:
    """The sum of `values[i] * slab[places[i]]` from `start` to `end`, four at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at = partial(_pointer, context, builder, signature, arguments)
        lines = range(0, _SLAB, CACHE_LINE)
        sums = {line: [cgutils.alloca_once_value(builder, _INTS(None)) for _ in range(4)] for line in lines}
        with cgutils.for_range_slice(builder, *arguments[3:5], _INT64(4)) as (entry, _):
            four = repeated(builder, builder.load(at(2, entry, _INT32), align=1), _INTS)
            rows = [builder.load(at(1, builder.add(entry, _INT64(i)), _INT32)) for i in range(4)]
            starts = [builder.mul(builder.zext(row, _INT64), _INT64(_SLAB)) for row in rows]
            for line in lines:
                a, b, c, d = (builder.load(at(0, builder.add(each, _INT64(line)), _BYTES), align=1) for each in starts)
                pairs = zip(_zipped(builder, a, b, 1), _zipped(builder, c, d, 1), strict=True)
                fours = [each for pair in pairs for each in _zipped(builder, *pair, 2)]
                for total, weights in zip(sums[line], fours, strict=True):
                    operands = builder.load(total), four, builder.bitcast(weights, _INTS)
                    builder.store(call(builder, "llvm.x86.avx512.vpdpbusd.512", _INTS, *operands), total)
        floats = ir.VectorType(ir.FloatType(), CACHE_LINE)
        for line in lines:
            a, b, c, d = map(builder.load, sums[line])
            both = list(range(2 * LANES))
            in_order = [i % 16 // 4 * LANES + i // 16 * 4 + i % 4 for i in range(CACHE_LINE)]
            joined = _shuffle(builder, _shuffle(builder, a, b, both), _shuffle(builder, c, d, both), in_order)
            builder.store(builder.sitofp(joined, floats), at(5, _INT64(line), floats), align=1)

    return types.void(slab, places, values, types.int64, types.int64, out), generate
