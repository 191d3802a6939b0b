"""Linear layers in 8 bits. Each row of activations has its own range, so a result never depends on its batch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgnmt_py.neural.description import Activation, Linear, Norm, Values
from sgnmt_py.neural.kernels.int8_inputs import ACTIVATIONS, mix, prepared, quantise
from sgnmt_py.neural.kernels.int8_instructions import PAIR_LIMIT
from sgnmt_py.neural.kernels.int8_product import NO_RESIDUAL, PackedMatrix
from sgnmt_py.neural.kernels.simd import (
    Matrix,
    Weights,
    aligned_copy,
    extremes,
    inlined,
    vectorised,
    widened,
)

NONE = np.empty(0, np.float32)
_BITS_OF = {"float16": np.uint16, "bfloat16": np.int16}
_UNSEEN_VARIANCE = 0.05  # what an input that is quiet in a sample is allowed, as a share of the mean


class Evening(NamedTuple):
    """What is done to the inputs, and undone in the weights, so that both round well.

    Networks have a few huge activations with tiny weights, which would otherwise take up a row's whole range.
    """

    balance: Matrix  # multiplies each input
    centre: Matrix = NONE  # if there is one, it is subtracted first, and neighbouring inputs are mixed afterwards
    copies: int = 1
    """With 2, all is rounded twice, a quarter of a step down and up. The mean product has a ninth bit."""

    @staticmethod
    def by_weights(sizes: Matrix) -> "Evening":
        """`sizes` has the length of each input's column of weights."""
        return Evening(np.maximum(sizes / max(sizes.mean(), np.float32(1e-20)), np.float32(1e-3)))

    @staticmethod
    def by_sample(sizes: Matrix, sample: Matrix, copies: int = 1) -> "Evening":
        """Each input and its weights get the same size."""
        variances = sample.var(0)
        spreads = np.sqrt(variances / max(variances.mean(), np.float32(1e-20)) + np.float32(_UNSEEN_VARIANCE))
        return Evening(np.sqrt(Evening.by_weights(sizes).balance / spreads), sample.mean(0), copies)


class Int8Linear:
    """With activations `low + step * byte`, the product is `step * (bytes @ weights) + low * sum(weights)`."""

    def __init__(
        self,
        linear: Linear,
        norm: Norm | None = None,
        activation: Activation | None = None,
        evening: Evening | None = None,
    ) -> None:
        weight = as_weights(linear.weight)
        if evening is None:
            # After an activation, large weights go with rare and large values, so balancing does harm.
            evening = Evening.by_weights(np.ones(weight.shape[1], np.float32) if activation else column_sizes(weight))
        rounded, self.scales, self.bias = round_linear(Linear(weight, _bias_of(linear)), evening)
        is_sparse = activation == "relu" and not len(evening.centre)
        self.matrix = PackedMatrix(rounded, self.scales, self.bias, is_sparse)
        self._preparation = (
            *_preparation(norm, activation, evening.balance),
            _balanced_centre(evening),
            evening.copies,
        )

    def quantised(self, x: Matrix) -> tuple[NDArray[np.uint8], Matrix]:
        """Bytes, and each row's lowest value and step."""
        return quantise(x, *self._preparation)

    def __call__(self, x: Matrix, residual: Matrix = NO_RESIDUAL) -> Matrix:
        return self.matrix.times(*self.quantised(x), residual)


class FittedLinear:
    """Is read and rounded when it first meets a text, to suit that text's activations.

    A decoder-only model's first token has activations thousands of times the usual, and all later tokens attend to it.
    So that row is left out of the sample, and its product is not rounded.
    """

    def __init__(self, linear: Linear, norm: Norm | None, activation: Activation | None, copies: int) -> None:
        self._stored = linear
        self._copies = copies
        self._norm = norm
        self._activation = activation
        self._rounded: Int8Linear | None = None

    def __call__(self, x: Matrix, residual: Matrix = NO_RESIDUAL) -> Matrix:
        if self._rounded:
            return self._rounded(x, residual)
        linear = self._stored.loaded()
        weight = as_weights(linear.weight)
        inputs = prepared(x, *_preparation(self._norm, self._activation, np.ones(weight.shape[1], np.float32)))
        evening = Evening.by_sample(column_sizes(weight), inputs[1:], self._copies)
        self._rounded = Int8Linear(linear, self._norm, self._activation, evening)
        y = self._rounded(x, residual)
        y[0] = exact_product(weight, inputs[0]) + _bias_of(linear) + (residual[0] if len(residual) else 0)
        return y


def round_linear(linear: Linear, evening: Evening) -> tuple[NDArray[np.int8], Matrix, Matrix]:
    """For inputs that are evened so: the weights, and each output's scale and bias. It takes `Weights`."""
    rounded, scales = _round_weights(linear.weight, *evening)
    bias = _bias_of(linear)
    return rounded, scales, bias + exact_product(linear.weight, evening.centre) if len(evening.centre) else bias


def as_weights(values: Values) -> Weights:
    """Without a copy, where they are contiguous."""
    array = np.ascontiguousarray(values)
    bits = _BITS_OF.get(array.dtype.name)
    return array.view(bits) if bits else array.astype(np.float32, copy=False)


def norm_arrays(norm: Norm) -> tuple[Matrix, Matrix]:
    return np.ascontiguousarray(norm.weight), NONE if norm.bias is None else np.ascontiguousarray(norm.bias)


def _bias_of(linear: Linear) -> Matrix:
    return np.zeros(len(linear.weight), np.float32) if linear.bias is None else np.ascontiguousarray(linear.bias)


def _balanced_centre(evening: Evening) -> Matrix:
    return evening.centre * evening.balance[: len(evening.centre)]


def _preparation(
    norm: Norm | None, activation: Activation | None, balance: Matrix
) -> tuple[Matrix, Matrix, float, int]:
    """The gain, shift, epsilon and activation that `quantise` and `prepared` take."""
    gain, shift = (balance, NONE) if norm is None else (part * balance[: len(part)] for part in norm_arrays(norm))
    return aligned_copy(gain), shift, -1.0 if norm is None else norm.epsilon, ACTIVATIONS[activation]


@vectorised
def column_sizes(weight: Weights) -> Matrix:
    squares = np.zeros(weight.shape[1], np.float32)
    for output in range(len(weight)):
        row = weight[output]
        for i in range(len(squares)):
            squares[i] += widened(row[i]) * widened(row[i])
    return np.sqrt(squares)


@inlined
def dot(weights: Weights, vector: Matrix) -> float:
    product = np.float32(0)
    for i in range(len(vector)):
        product += widened(weights[i]) * vector[i]
    return product  # type: ignore[return-value]


@vectorised
def exact_product(weight: Weights, vector: Matrix) -> Matrix:
    product = np.empty(len(weight), np.float32)
    for output in range(len(weight)):
        product[output] = dot(weight[output], vector)
    return product


@vectorised
def _round_weights(weight: Weights, balance: Matrix, centre: Matrix, copies: int) -> tuple[NDArray[np.int8], Matrix]:
    outputs, inputs = weight.shape
    rounded = np.empty((outputs, copies * inputs), np.int8)
    scales = np.empty(outputs, np.float32)
    row, pair_sums = np.empty(inputs, np.float32), np.zeros(inputs // 2 + 1, np.float32)
    for output in range(outputs):
        original = weight[output]
        for i in range(inputs):
            row[i] = widened(original[i]) / balance[i]
        if len(centre):
            mix(row)
        for pair in range(inputs // 2):
            pair_sums[pair] = row[2 * pair] + row[2 * pair + 1]
        (low, high), (pair_low, pair_high) = extremes(row), extremes(pair_sums)
        reach = max(-low, high, -pair_low, pair_high, np.float32(1e-20))
        per_unit = np.float32(PAIR_LIMIT - 1) / reach  # rounding two weights can add 1 to their sum
        for copy in range(copies):
            out, offset = rounded[output, copy * inputs :], np.float32((copy + 0.5) / copies - 0.5)
            for i in range(inputs):
                out[i] = np.int32(np.rint(row[i] * per_unit + offset))
        scales[output] = 1 / (per_unit * copies)
    return rounded, scales
