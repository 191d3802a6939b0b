"""Attention on the CPU, over float16 pools.

Up to four queries of a sentence form a tile, which reads each of their keys once. A query's sums run over its own keys
in order, and the others add nothing, so its result never depends on its tile.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sgnmt_py.arrays import Int32s, Ints, compiled
from sgnmt_py.neural.kernels.simd import (
    CACHE_LINE,
    LANES,
    Halves,
    Matrix,
    aligned_floats,
    exp,
    four_totals,
    inlined,
    load,
    maximum,
    minimum,
    prefetch,
    soft_capped,
    splat,
    spread,
    store,
    vectorised,
)

_TILE = 4
_ABSENT = -1e30
_NO_BIAS = np.zeros((1, 1), np.float32)
_HALVES_IN_A_LINE = CACHE_LINE // 2
_MEMBER_LANES = np.tile(np.eye(_TILE, dtype=np.float32), LANES // _TILE)  # a column is a head of a member of a tile


class Tiles(NamedTuple):
    query_starts: Ints
    key_starts: Ints
    key_rows: Int32s  # the pool rows that any query of the tile attends to
    distances: Int32s  # [keys, _TILE]: rows of `biases`
    biases: Matrix  # for each distance, and last for a key that is not the query's: what is added to each column


def tiled(first: Ints, count: Ints, position: Ints, rows: Ints | None, bias: Matrix | None) -> Tiles:
    rows = np.arange((first + count).max()) if rows is None else rows
    return Tiles(*_tiles(first, count, position, rows, _NO_BIAS if bias is None else bias))


@compiled
def _tiles(
    first: Ints, count: Ints, position: Ints, rows: Ints, bias: Matrix
) -> tuple[Ints, Ints, Int32s, Int32s, Matrix]:
    heads, absent = bias.shape
    biases = np.full((absent + 1, _columns(heads)), _ABSENT, np.float32)
    for distance in range(absent):
        for column in range(biases.shape[1]):
            biases[distance, column] = bias[min(column // _TILE, heads - 1), distance]

    query_starts, key_starts = np.zeros(len(first) + 1, np.int64), np.zeros(len(first) + 1, np.int64)
    key_rows, distances = np.empty(count.sum(), np.int32), np.empty((count.sum(), _TILE), np.int32)
    tiles = start = size = 0
    while start < len(first):
        end, most = start + 1, count[start]
        while end < min(start + _TILE, len(first)) and most and count[end] and rows[first[end]] == rows[first[start]]:
            end, most = end + 1, max(most, count[end])
        for place in range(most):
            same_place = size
            for query in range(start, end):
                if place < count[query]:
                    row, key = rows[first[query] + place], same_place
                    while key < size and key_rows[key] != row:
                        key += 1
                    if key == size:
                        key_rows[size], size = row, size + 1
                        for member in range(_TILE):
                            distances[key, member] = absent
                    distances[key, query - start] = min(max(absent // 2 + place - position[query], 0), absent - 1)
        tiles, start = tiles + 1, end
        query_starts[tiles], key_starts[tiles] = end, size
    return query_starts[: tiles + 1], key_starts[: tiles + 1], key_rows[:size], distances[:size], biases


@inlined
def _columns(heads: int) -> int:
    return heads * _TILE + -heads * _TILE % LANES


@cache
def attention(size: int, group: int, cap: float) -> Any:
    """The kernel for one shape of heads, which as constants unroll the inner loops."""

    @vectorised
    def attend(
        queries: Matrix, pool: Halves,
        query_starts: Ints, key_starts: Ints, key_rows: Int32s, distances: Int32s, biases: Matrix,
    ) -> Matrix:  # fmt: skip
        width, inner = pool.shape[1], pool.shape[1] // 2 * group
        heads, tiles, most = inner // size, len(query_starts) - 1, 0
        for tile in range(tiles):
            most = max(most, key_starts[tile + 1] - key_starts[tile])
        columns = _columns(heads)
        weights, shares = aligned_floats(most + 1, columns), np.empty(columns, np.float32)
        weights[:] = 0
        out = aligned_floats(len(queries) + _TILE, inner)  # a short tile's spare results are overwritten
        for tile in range(tiles):
            start, last, first_key = query_starts[tile], query_starts[tile + 1] - 1, key_starts[tile]
            keys, rows = key_starts[tile + 1] - first_key, key_rows[first_key:]
            # The pools are far larger than the caches, so the next tile's rows are fetched during the arithmetic.
            later_rows = key_rows[min(first_key + keys, len(key_rows) - 1) :]
            last_later = len(later_rows) - 1
            of_a, of_b = start * queries.shape[1], min(start + 1, last) * queries.shape[1]
            of_c, of_d = min(start + 2, last) * queries.shape[1], min(start + 3, last) * queries.shape[1]
            for key in range(keys):
                row, later = rows[key] * width, later_rows[min(key, last_later)] * width
                for head in range(heads):
                    a = b = c = d = splat(0.0)
                    for part in range(size // LANES):
                        i = head * size + part * LANES
                        in_key = head // group * size + part * LANES
                        if part * LANES % _HALVES_IN_A_LINE == 0:
                            prefetch(pool, later + in_key)
                        shared = load(pool, row + in_key)
                        a, b = a + shared * load(queries, of_a + i), b + shared * load(queries, of_b + i)
                        c, d = c + shared * load(queries, of_c + i), d + shared * load(queries, of_d + i)
                    store(weights, key * columns + head * _TILE, four_totals(a, b, c, d))

            for place in range(0, keys * columns if cap else 0, LANES):
                store(weights, place, soft_capped(load(weights, place), cap))
            _exponentiate(weights, keys, distances[first_key:], biases, shares)
            for head in range(heads):
                for part in range(0, size, 2 * LANES):  # eight independent sums hide the latency of each
                    i, both = head * size + part, size % (2 * LANES) == 0 or size - part > LANES
                    in_value = width // 2 + head // group * size + part
                    a = b = c = d = next_a = next_b = next_c = next_d = splat(0.0)
                    for key in range(keys):
                        prefetch(pool, later_rows[min(key, last_later)] * width + in_value)
                        row, column = rows[key] * width + in_value, key * columns + head * _TILE
                        by_a, by_b = spread(weights, column), spread(weights, column + 1)
                        by_c, by_d = spread(weights, column + 2), spread(weights, column + 3)
                        values = load(pool, row)
                        a, b, c, d = a + by_a * values, b + by_b * values, c + by_c * values, d + by_d * values
                        if both:
                            values = load(pool, row + LANES)
                            next_a, next_b = next_a + by_a * values, next_b + by_b * values
                            next_c, next_d = next_c + by_c * values, next_d + by_d * values
                    for member, (mixed, more) in enumerate(((a, next_a), (b, next_b), (c, next_c), (d, next_d))):
                        share = spread(shares, head * _TILE + member)
                        store(out, (start + member) * inner + i, mixed * share)
                        if both:
                            store(out, (start + member) * inner + i + LANES, more * share)
        return out[: len(queries)]

    return attend


@inlined
def _exponentiate(scores: Matrix, keys: int, distances: Int32s, biases: Matrix, shares: Matrix) -> None:
    """Turn each column's scores into the softmax's terms, and give the inverse of their sum."""
    columns = scores.shape[1]
    for column in range(0, columns, LANES):
        top, sums, own = splat(_ABSENT), splat(1e-30), column % biases.shape[1]
        for key in range(keys):
            biased = load(scores, key * columns + column)
            for member in range(_TILE):
                bias = load(biases, distances[key, member] * biases.shape[1] + own)
                biased = biased + bias * load(_MEMBER_LANES, member * LANES)
            store(scores, key * columns + column, biased)
            top = maximum(top, biased)
        for key in range(keys):
            biased = load(scores, key * columns + column)
            # `exp` never gives 0, and however small a term is, it would tip the rounding of a sum that is still 0.
            terms = minimum(exp(biased - top), maximum(biased - splat(_ABSENT / 2), splat(0.0)))
            store(scores, key * columns + column, terms)
            sums = sums + terms
        store(shares, column, splat(1.0) / sums)
