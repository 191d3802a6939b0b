"""Array types, the compiler settings for inner loops, and helpers for ragged arrays."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Int32s = NDArray[np.int32]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Records = NDArray[Any]
Record = Any
"""A row of a structured array. A kernel reads and writes its fields as attributes, in place."""

int64 = cast(Callable[[Any], int], np.int64)
"""For kernels: a constant or a narrower field as a plain integer, so that what it is passed to compiles once."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and release the GIL so that batches decode side by side."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """As `compiled`, for a small function in an inner loop, where passing its arrays would cost more than its work.

    It borrows them without counting references, so it cannot make or return an array, and calls only its own kind.
    """
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", forceinline=True, _nrt=False)
    return cast(_Function, jit(function))


def offsets_of(counts: Ints | list[int]) -> Ints:
    """Where each of several consecutive runs starts, followed by where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Concatenate the ranges `start .. start + count`. Returns each element's range number and its value."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - offsets_of(counts)[:-1])[owners]


def grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """`array` itself if it has `rows` rows, else a copy at least twice as long whose new rows are zero."""
    if rows <= len(array):
        return array
    larger = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


@compiled
def extremes(values: Ints, initial: int) -> tuple[int, int]:
    """The least and the greatest of the values and `initial`. On a short array, NumPy's reductions cost more."""
    least = greatest = initial
    for index in range(len(values)):
        least = min(least, values[index])
        greatest = max(greatest, values[index])
    return least, greatest


@compiled
def find_in_rows(offsets: Ints, values: Ints, rows: Ints, wanted: Ints) -> Ints:
    """Where `wanted[i]` is among the sorted values of row `rows[i]`, or -1."""
    places = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        places[index] = find_sorted(values, offsets[rows[index]], offsets[rows[index] + 1], wanted[index])
    return places


@inlined
def find_sorted(values: Ints, low: int, end: int, wanted: int) -> int:
    """Where `wanted` is among the sorted `values[low:end]`, or -1."""
    high = end
    while low < high:
        middle = (low + high) // 2
        if values[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if low < end and values[low] == wanted else -1
