"""What is done to a row of activations on its way into an 8-bit product: a norm or an activation, and rounding."""

import math
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from sgnmt_py.neural.description import Activation
from sgnmt_py.neural.kernels.simd import (
    LANES,
    Matrix,
    aligned_floats,
    extremes,
    hadamard,
    inlined,
    load,
    splat,
    store,
    vectorised,
)

ACTIVATIONS = {name: code for code, name in enumerate((None, *get_args(Activation)))}
_RELU, _GELU, _GELU_TANH, _SWISH = (ACTIVATIONS[name] for name in ("relu", "gelu", "gelu_tanh", "swish"))
_MIXED_INPUTS = 4 * LANES


@inlined
def mix(values: Matrix) -> None:
    """Turns each whole block by a Hadamard matrix, which keeps products and spreads an outlier over its neighbours."""
    eighth = splat(_MIXED_INPUTS**-0.5)
    for i in range(0, len(values) - _MIXED_INPUTS + 1, _MIXED_INPUTS):
        a, b = hadamard(load(values, i)), hadamard(load(values, i + LANES))
        c, d = hadamard(load(values, i + 2 * LANES)), hadamard(load(values, i + 3 * LANES))
        store(values, i, ((a + b) + (c + d)) * eighth)
        store(values, i + LANES, ((a - b) + (c - d)) * eighth)
        store(values, i + 2 * LANES, ((a + b) - (c + d)) * eighth)
        store(values, i + 3 * LANES, ((a - b) - (c - d)) * eighth)


@inlined
def _normalise(row: Matrix, weight: Matrix, bias: Matrix, epsilon: float, out: Matrix) -> None:
    mean, squares = np.float32(0), np.float32(0)
    if len(bias):
        for i in range(len(row)):
            mean += row[i]
        mean /= np.float32(len(row))
    for i in range(len(row)):
        squares += (row[i] - mean) * (row[i] - mean)
    scale = np.float32(1 / math.sqrt(squares / len(row) + epsilon))
    for i in range(len(row)):
        out[i] = (row[i] - mean) * scale * weight[i]
    for i in range(len(bias)):
        out[i] += bias[i]


@vectorised
def normalise(x: Matrix, weight: Matrix, bias: Matrix, epsilon: float) -> Matrix:
    out = np.empty_like(x)
    for row in range(len(x)):
        _normalise(x[row], weight, bias, epsilon, out[row])
    return out


@vectorised
def _sigmoid(x: Any) -> Any:
    """By squaring a short series, which vectorises where a call of `exp` would not."""
    t = min(max(-x, np.float32(-24)), np.float32(24)) * np.float32(1 / 64)
    one, power = np.float32(1), np.float32(1)
    for term in range(6, 0, -1):
        power = one + power * t * np.float32(1 / term)
    for _ in range(6):
        power *= power
    return one / (one + power)


@vectorised
def sigmoids(x: Matrix) -> Matrix:
    out = np.empty_like(x)
    for row in range(len(x)):
        for i in range(x.shape[1]):
            out[row, i] = _sigmoid(x[row, i])
    return out


@inlined
def _activate(row: Matrix, activation: int, gain: Matrix, out: Matrix) -> None:
    if activation == _RELU:
        for i in range(len(out)):
            out[i] = max(row[i], np.float32(0)) * gain[i]
    else:
        # Each is x * sigmoid(odd polynomial): exactly so, except that erf's GELU is fitted, to within 3e-5.
        linear, cubic, quintic = np.float32(1), np.float32(0), np.float32(0)
        if activation == _GELU:
            linear, cubic, quintic = np.float32(1.5950158), np.float32(0.0740113), np.float32(-0.00070303)
        elif activation == _GELU_TANH:
            linear, cubic = np.float32(1.5957691), np.float32(1.5957691 * 0.044715)
        for i in range(len(out)):
            square = min(row[i] * row[i], np.float32(49))
            out[i] = row[i] * gain[i] * _sigmoid(row[i] * (linear + square * (cubic + square * quintic)))
    gated = row[len(out) :]
    for i in range(len(gated)):
        out[i] *= gated[i]


@inlined
def _prepare(source: Matrix, gain: Matrix, shift: Matrix, epsilon: float, activation: int, values: Matrix) -> None:
    """A row's balanced inputs to the product. A negative `epsilon` stands for no norm."""
    if epsilon >= 0:
        _normalise(source, gain, shift, epsilon, values)
    elif activation:
        _activate(source, activation, gain, values)
    else:
        for i in range(len(values)):
            values[i] = source[i] * gain[i]


@vectorised
def prepared(x: Matrix, gain: Matrix, shift: Matrix, epsilon: float, activation: int) -> Matrix:
    values = np.empty((len(x), len(gain)), np.float32)
    for row in range(len(x)):
        _prepare(x[row], gain, shift, epsilon, activation, values[row])
    return values


@vectorised
def quantise(
    x: Matrix, gain: Matrix, shift: Matrix, epsilon: float, activation: int, centre: Matrix, copies: int
) -> tuple[NDArray[np.uint8], Matrix]:
    inputs = len(gain)
    quantised, ranges = np.empty((len(x), copies * inputs), np.uint8), np.empty((len(x), 2), np.float32)
    values = aligned_floats(1, inputs)[0]
    whole = inputs - inputs % LANES
    for row in range(len(x)):
        _prepare(x[row], gain, shift, epsilon, activation, values)
        if len(centre):
            for i in range(inputs):
                values[i] -= centre[i]
            mix(values)
        low, high = extremes(values)
        step = max(high - low, np.float32(1e-20)) / np.float32(255)
        per_unit = np.float32(1) / step
        for copy in range(copies):
            first = (row * copies + copy) * inputs
            offset = np.float32((copy + 0.5) / copies)
            # Left to itself, the compiler would divide each value by the step.
            for i in range(0, whole, LANES):
                store(quantised, first + i, (load(values, i) - splat(low)) * splat(per_unit) + splat(offset))
            for i in range(whole, inputs):
                quantised[row, copy * inputs + i] = np.int32((values[i] - low) * per_unit + offset)
        ranges[row, 0], ranges[row, 1] = low, step
    return quantised, ranges
