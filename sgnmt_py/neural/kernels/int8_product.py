"""The product of unsigned bytes and signed 8-bit weights.

Its integer sums are exact and each is scaled by the same operations, so a result does not depend on the other rows,
on the number of cores or on the instruction set.
"""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from sgnmt_py.arrays import Ints
from sgnmt_py.neural.kernels import helpers
from sgnmt_py.neural.kernels.int8_instructions import INSTRUCTION_SETS, NARROW, setting, supported
from sgnmt_py.neural.kernels.int8_sparse import (
    MOST_SPARSE_INPUTS,
    Nonzero,
    list_nonzero,
    prefetch_lines,
    repack_panel,
    sparse_tile,
)
from sgnmt_py.neural.kernels.int8_tile import GROUP, PANEL, STRIP, Product, dense_tile
from sgnmt_py.neural.kernels.simd import CACHE_LINE, Matrix, aligned, aligned_floats

NO_RESIDUAL = np.empty((0, 0), np.float32)
_DENSEST = 0.2  # the share of nonzero inputs at which the dense product is about as fast
_LEAST_TO_SHARE = 2**17  # products of bytes; fewer take less time than handing them over
_helpers = helpers.Helpers()

# Without fast math, which would round differently from one tile or processor to the next.
_exact: Any = functools.partial(numba.njit, nogil=True, error_model="numpy", fastmath=False)


def narrow_instructions() -> str:
    """The best for a product whose integer sums all fit in 16 bits."""
    return NARROW.get(_best_instructions(), _best_instructions())


def use_cores(cores: int) -> None:
    """From now on, spread the calling thread's products over this many."""
    _helpers.use_cores(cores)


class PackedMatrix:
    """Signed weights, [outputs, inputs], within `PAIR_LIMIT`, with a scale and a bias for each output.

    `is_sparse` says that most inputs are likely to be zero. `instructions` names an instruction set.
    """

    def __init__(
        self, weights: NDArray[np.int8], scales: Matrix, bias: Matrix, is_sparse: bool = False, instructions: str = ""
    ) -> None:
        instructions = instructions or _best_instructions()
        self._outputs, self._inputs = weights.shape
        self._is_sparse = is_sparse and self._inputs <= MOST_SPARSE_INPUTS
        self._routines = _routines(instructions)
        # A helper stays for later products, whose sums may not be narrow. The general form suits all.
        general = next((name for name, narrow in NARROW.items() if narrow == instructions), instructions)
        self._assist = _routines(general).assist
        self._output_padding = -self._outputs % PANEL
        self._input_padding = -self._inputs % (CACHE_LINE if self._is_sparse else GROUP)
        padded = _padded(weights, self._output_padding, self._input_padding)
        self._weights = _packed(padded, self._is_sparse, INSTRUCTION_SETS[instructions].weight_offset)
        terms = np.stack([scales, scales * row_sums(padded)[: self._outputs], bias])
        self._terms = aligned(len(terms), len(padded), np.float32)
        self._terms[:] = _padded(terms, 0, self._output_padding)

    def times(self, x: NDArray[np.uint8], ranges: Matrix, residual: Matrix = NO_RESIDUAL) -> Matrix:
        """`(low + step * x) @ (scales * weights).T + bias + residual`, where `ranges` has each row's low and step."""
        rows = len(x)
        # The compiled code reads by address, and checks nothing.
        if x.shape[1] != self._inputs or ranges.shape != (rows, 2):
            raise ValueError(f"bytes {x.shape} and ranges {ranges.shape} do not suit {self._inputs} inputs")
        if len(residual) and residual.shape != (rows, self._outputs):
            raise ValueError(f"a residual {residual.shape} does not suit {rows} rows and {self._outputs} outputs")
        parts = _helpers.muster(self._assist) if rows * self._weights.size >= _LEAST_TO_SHARE else 1
        x = _padded(x, 0, self._input_padding)
        residual = _padded(residual, 0, self._output_padding)
        y: Matrix = self._routines.multiply(
            x, ranges, self._weights, self._terms, residual, self._is_sparse, _helpers.board, parts
        )
        return np.ascontiguousarray(y[:, : self._outputs]) if self._output_padding else y


class _Routines(NamedTuple):
    multiply: Any
    assist: Any


@functools.cache
def _best_instructions() -> str:
    return supported()[0]


def _padded(matrix: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    return np.ascontiguousarray(np.pad(matrix, ((0, rows), (0, columns))) if rows or columns else matrix)


def _packed(weights: NDArray[np.int8], is_sparse: bool, offset: int) -> NDArray[np.uint8]:
    """The same bytes, in the order in which tiles read them."""
    outputs, inputs = weights.shape
    packed = aligned(outputs, inputs, np.uint8)
    width, unit = (PANEL, np.uint8) if is_sparse else (STRIP, np.uint32)
    blocks = weights.view(unit).reshape(outputs // width, width, -1)
    packed.view(unit).reshape(outputs // width, -1, width)[:] = blocks.mT
    if offset:
        packed += np.uint8(offset)
    return packed


@_exact(cache=True)
def row_sums(weights: NDArray[np.int8]) -> Matrix:
    sums = np.empty(len(weights), np.float32)
    for output in range(len(weights)):
        row = weights[output]
        total = np.int32(0)
        for i in range(len(row)):
            total = np.int32(total + row[i])
        sums[output] = total
    return sums


@functools.cache
def _routines(instructions: str) -> _Routines:
    """The name is a constant in these, so that they hold only its code, and are cached apart.

    Their signatures have them compiled at once: a helper that held the compiler's lock would hang a forked child.
    """

    @_exact("f4[:, ::1](u1[:, ::1], f4[:, ::1], u1[:, ::1], f4[:, ::1], f4[:, ::1], b1, i8[::1], i8)", cache=True)
    def multiply(
        x: NDArray[np.uint8], ranges: Matrix, weights: NDArray[np.uint8], terms: Matrix, residual: Matrix,
        is_sparse: bool, board: Ints, parts: int,
    ) -> Matrix:  # fmt: skip
        y: Matrix = aligned_floats(len(x), len(weights))
        product = Product(
            rows=len(x),
            inputs=x.shape[1],
            outputs=len(weights),
            x=_address(x),
            ranges=_address(ranges),
            weights=_address(weights),
            terms=_address(terms),
            residual=_address(residual) if len(residual) else 0,
            y=_address(y),
            is_sparse=int(is_sparse),
        )
        helpers.post(board, product, parts)
        _take_parts(instructions, board)
        helpers.wait_until_finished(board)
        return y

    @_exact("void(i8[::1], i8)", cache=True)
    def assist(board: Ints, number: int) -> None:
        while helpers.wait_for_job(board, number):
            _take_parts(instructions, board)

    return _Routines(multiply, assist)


@_exact
def _address(array: NDArray[Any]) -> Any:
    """Numba frees an array after its last mention, so one that it made must be mentioned while its address is used."""
    return np.int64(array.ctypes.data)


@_exact
def _take_parts(instructions: str, board: Ints) -> None:
    part = helpers.take_part(board)
    while part >= 0:
        try:
            _multiply_part(instructions, helpers.posted(board, Product), part, board[helpers.PARTS])
        except Exception:  # only an allocation can fail, and a part that is not finished would be awaited for ever
            board[helpers.OUT_OF_MEMORY] = 1
        helpers.finish_part(board)
        part = helpers.take_part(board)


@_exact
def _multiply_part(instructions: str, product: Product, part: int, parts: int) -> None:
    panels = product.outputs // PANEL
    start = panels * part // parts * PANEL
    end = panels * (part + 1) // parts * PANEL
    if product.is_sparse:
        _sparse_product(instructions, product, start, end)
    else:
        _dense_product(instructions, product, start, end, product.weights + start * product.inputs)


@_exact
def _dense_product(instructions: str, product: Product, start: int, end: int, strips: int) -> None:
    """The outputs from `start` to `end`, whose weights are at the address `strips`.

    Each tile's weights serve all rows while they are in the cache. Meanwhile the next ones are fetched, evenly.
    """
    most_rows = setting(instructions, "tile_rows")
    width = setting(instructions, "tile_strips") * STRIP
    tiles = -(-product.rows // most_rows)
    pace = -(-CACHE_LINE // max(tiles, 1))
    for column in range(start, end, width):
        weights = strips + (column - start) * product.inputs
        for tile in range(tiles):
            row = tile * most_rows
            height = min(most_rows, product.rows - row)
            ahead = product.weights + (column + width) * product.inputs + tile * STRIP * product.inputs // tiles
            dense_tile(instructions, product, row, height, column, weights, ahead, pace)


@_exact
def _sparse_product(instructions: str, product: Product, start: int, end: int) -> None:
    # Repacking the weights for the dense product costs about as much as one row without zeros.
    most = int((_DENSEST * product.rows + 1) * product.inputs)
    nonzero, is_complete = list_nonzero(product, most, bool(setting(instructions, "adds_pairs")))
    if is_complete:
        for column in range(start, end, PANEL):
            _sparse_panel(instructions, product, column, nonzero)
        return
    strips = aligned_floats(PANEL, product.inputs // GROUP)
    for column in range(start, end, PANEL):
        repack_panel(instructions, product.weights + column * product.inputs, product.inputs, _address(strips))
        _dense_product(instructions, product, column, column + PANEL, _address(strips))


@_exact
def _sparse_panel(instructions: str, product: Product, column: int, nonzero: Nonzero) -> None:
    places, values, starts = nonzero
    # If the rows need most of the next panel's lines, these are better read in order.
    lines = -(-product.inputs // product.rows) if starts[-1] * GROUP > product.inputs else 0
    next_panel = product.weights + (column + PANEL) * product.inputs
    for row in range(product.rows):
        prefetch_lines(next_panel + row * lines * CACHE_LINE, lines)
        sparse_tile(
            instructions, product, row, column, _address(places), _address(values), starts[row], starts[row + 1]
        )
