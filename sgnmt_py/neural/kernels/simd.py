"""Sixteen floats at a time, for Numba. LLVM maps these to whatever vectors the processor has.

Numba has no float16 and does not reliably vectorise short loops or `exp`. An array of uint16 here holds float16,
and one of int16 holds bfloat16.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Halves = NDArray[np.uint16]
Weights = NDArray[np.float32 | np.uint16 | np.int16]

# Sums may be reordered, which vectorises them, and no value may be NaN.
_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "nnan"}}
vectorised: Any = numba.njit(**_OPTIONS)
inlined: Any = numba.njit(**_OPTIONS, forceinline=True)

LANES = 16
CACHE_LINE = 64
FLOAT16_MAX = 65504.0
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the lowest bits
_FLOATS, _HALVES, _INTS = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), ir.HalfType(), ir.IntType(32)))
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_STORED_AS = {types.float32: _FLOATS, types.uint16: _HALVES, types.uint8: _BYTES, types.int8: _BYTES}


def aligned(rows: int, width: int, dtype: type[np.generic]) -> NDArray[Any]:
    """NumPy asks for huge pages, which scattered reads need, but does not align its memory to cache lines."""
    memory = np.empty(rows * width * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray((rows, width), dtype, memory, -memory.ctypes.data % CACHE_LINE)


def aligned_copy(vector: Matrix) -> Matrix:
    copy: Matrix = aligned(1, len(vector), np.float32)[0]
    copy[:] = vector
    return copy


@vectorised
def aligned_floats(rows: int, width: int) -> Matrix:
    """For compiled code. A vector that straddles two cache lines takes twice as long to load, and longer to store."""
    memory = np.empty(rows * width + LANES, np.float32)
    first = -np.int64(memory.ctypes.data) % CACHE_LINE // memory.itemsize
    return memory[first : first + rows * width].reshape(rows, width)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


_vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def call(builder: Any, name: str, result: Any, *arguments: Any, flags: tuple[str, ...] = ()) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments, fastmath=flags)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, *, pointee: Any = None) -> Any:
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    return builder.bitcast(element, (pointee or _STORED_AS[kind.dtype]).as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """`offset` counts elements from the start of a contiguous array of any shape."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = builder.load(address(context, builder, array, *arguments), align=2)
        return builder.fpext(loaded, _FLOATS) if array.dtype == types.uint16 else loaded

    return _vector(array, types.int64), generate


@intrinsic
def spread(typing: Any, array: Any, offset: Any) -> Any:
    """One float of an array, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return repeated(builder, builder.load(address(context, builder, array, *arguments, pointee=ir.FloatType())))

    return _vector(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """For an array of bytes, each value is rounded towards zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = arguments[2]
        if _STORED_AS[array.dtype] is _HALVES:
            stored = builder.fptrunc(stored, _HALVES)
        elif _STORED_AS[array.dtype] is _BYTES:
            stored = builder.trunc(builder.fptosi(stored, _INTS), _BYTES)
        builder.store(stored, address(context, builder, array, *arguments[:2]), align=1)

    return types.void(array, types.int64, _vector), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, array, *arguments, pointee=cgutils.int8_t)
        for_reading, into_level_two, data = (cgutils.int32_t(flag) for flag in (0, 2, 1))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, into_level_two, data)

    return types.void(array, types.int64), generate


@intrinsic
def where_above(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _vector(_vector, _vector, _vector, _vector), generate


def _operation(signature: Any, build: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return build(builder, *arguments)

    if len(signature.args) == 1:
        return intrinsic(lambda typing, a: (signature, generate))
    return intrinsic(lambda typing, a, b: (signature, generate))


def repeated(builder: Any, value: Any, vector: Any = _FLOATS) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, vector.count)(None))


def _total(builder: Any, value: Any) -> Any:
    zero = ir.FloatType()(-0.0)
    return call(builder, "llvm.vector.reduce.fadd.v16f32", zero.type, zero, value, flags=("reassoc",))


def _extreme(which: str, builder: Any, value: Any) -> Any:
    return call(builder, f"llvm.vector.reduce.{which}.v16f32", ir.FloatType(), value, flags=("nnan",))


def _lanes_above(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES)), ir.IntType(64))


def _shift_exponent(builder: Any, value: Any, low_bits: Any) -> Any:
    shifted = builder.shl(builder.bitcast(low_bits, _INTS), _INTS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), shifted), _FLOATS)


def _swap(builder: Any, a: Any, run: int) -> Any:
    return builder.shuffle_vector(a, a, _INTS([lane ^ run for lane in range(LANES)]))


def _fold(builder: Any, a: Any, b: Any, run: int) -> Any:
    """Add each pair of neighbouring runs of lanes, and take the sums from `a` and `b` in turn."""
    firsts = [lane - lane // run % 2 * run + lane // run % 2 * LANES for lane in range(LANES)]
    halves = (builder.shuffle_vector(a, b, _INTS([lane + offset for lane in firsts])) for offset in (0, run))
    return builder.fadd(*halves, flags=("contract",))


def _hadamard(builder: Any, a: Any) -> Any:
    """The Walsh-Hadamard transform of the lanes, which lengthens a vector fourfold."""
    for run in (1, 2, 4, 8):
        signed = builder.fmul(a, _FLOATS([-1.0 if lane & run else 1.0 for lane in range(LANES)]), flags=("contract",))
        a = builder.fadd(signed, _swap(builder, a, run), flags=("contract",))
    return a


@intrinsic
def widened(typing: Any, value: Any) -> Any:
    """An element of `Weights` as a float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if value == types.uint16:
            return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), ir.FloatType())
        if value == types.int16:
            bits = builder.shl(builder.zext(arguments[0], cgutils.int32_t), cgutils.int32_t(16))
            return builder.bitcast(bits, ir.FloatType())
        return arguments[0]

    return types.float32(value), generate


_unary, _binary = _vector(_vector), _vector(_vector, _vector)
splat = _operation(_vector(types.float32), repeated)
total = _operation(types.float32(_vector), _total)
largest = _operation(types.float32(_vector), partial(_extreme, "fmax"))
maximum = _operation(_binary, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _operation(_binary, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
lanes_above = _operation(types.int64(_vector, _vector), _lanes_above)
_smallest = _operation(types.float32(_vector), partial(_extreme, "fmin"))
_times_two_to_the = _operation(_binary, _shift_exponent)
_with_bits = _operation(_unary, lambda builder, a: builder.bitcast(builder.fptosi(a, _INTS), _FLOATS))
_fold_ones, _fold_twos = (_operation(_binary, partial(_fold, run=run)) for run in (1, 2))
_swap_fours, _swap_eights = (_operation(_unary, partial(_swap, run=run)) for run in (4, 8))
hadamard = _operation(_unary, _hadamard)


def _define(symbol: Any, instruction: str) -> None:
    apply = _operation(_binary, lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _vector else None)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define(getattr(operator, _name), _instruction)


@intrinsic
def _in_a_line(typing: Any, array: Any) -> Any:
    """How many elements a cache line holds. `itemsize` is no constant, and a loop that steps by it takes a division."""
    return types.int64(array), lambda *_: ir.IntType(64)(8 * CACHE_LINE // array.dtype.bitwidth)


@inlined
def prefetch_row(table: NDArray[Any], row: int) -> None:
    for i in range(0, table.shape[1], _in_a_line(table)):
        prefetch(table, row * table.shape[1] + i)


@inlined
def exp(x: Any) -> Any:
    """For x <= 0, to a relative error of 4e-6. It never underflows into slow denormal numbers."""
    twos = maximum(x, splat(-60.0)) * splat(1.4426950408889634)
    rounded = twos + splat(_ROUNDER)
    rest = twos - (rounded - splat(_ROUNDER))
    series = (splat(0.00956051) * rest + splat(0.05591704)) * rest + splat(0.24024981)
    return _times_two_to_the((series * rest + splat(0.69312197)) * rest + splat(0.99999919), rounded)


@inlined
def rough_exp(x: Any) -> Any:
    """For x <= 0, to within 4% and right on average. A float's bits are nearly linear in its logarithm."""
    return _with_bits(maximum(x, splat(-60.0)) * splat(2**23 / math.log(2)) + splat(2**23 * (127 - 0.0575)))


@inlined
def soft_capped(x: Any, cap: float) -> Any:
    """`cap * tanh(x / cap)`, as a ratio of two exponentials of which neither can overflow."""
    twice = x * splat(2 / cap)
    rising, falling = exp(minimum(twice, splat(0.0))), exp(minimum(splat(0.0) - twice, splat(0.0)))
    return splat(cap) * (rising - falling) / (rising + falling)


@inlined
def four_totals(a: Any, b: Any, c: Any, d: Any) -> Any:
    """The total of each, in the first four lanes, for less than half the work of four `total`s."""
    sums = _fold_twos(_fold_ones(a, b), _fold_ones(c, d))
    sums = sums + _swap_fours(sums)
    return sums + _swap_eights(sums)


@inlined
def extremes(values: Any) -> Any:
    """The lowest and the highest of a contiguous array."""
    lows = highs = splat(values[0])
    whole = len(values) - len(values) % (2 * LANES)
    for i in range(0, whole, 2 * LANES):
        a, b = load(values, i), load(values, i + LANES)
        lows, highs = minimum(lows, minimum(a, b)), maximum(highs, maximum(a, b))
    low, high = _smallest(lows), largest(highs)
    for i in range(whole, len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high
