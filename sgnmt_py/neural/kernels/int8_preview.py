"""A preview of all logits at low rank, after which only the tokens within reach of the top are redone.

What the preview leaves out of a logit counts as normal noise, whose deviation is the token's times the row's. That
gives each token an optimistic logit, by which it is chosen, and an expected term of the softmax's sum if it is not.
All of it depends on a row's hidden state alone.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from sgnmt_py.arrays import Floats, Ints
from sgnmt_py.neural.kernels.int8_dot import byte_dot
from sgnmt_py.neural.kernels.int8_linear import dot
from sgnmt_py.neural.kernels.int8_output import REDONE_SHARE, Exact, capped, exact_logit
from sgnmt_py.neural.kernels.simd import (
    LANES,
    Halves,
    Matrix,
    exp,
    extremes,
    lanes_above,
    load,
    maximum,
    minimum,
    prefetch,
    prefetch_row,
    rough_exp,
    soft_capped,
    splat,
    store,
    total,
    vectorised,
    where_above,
)

BLOCK = 4 * LANES  # tokens that share a word of marks. The vocabulary is padded to a multiple.
OUT_OF_REACH = -1e30  # the preview of padding, and of what has been redone
LEADERS = 2 * LANES
INPUT_ZERO = 128  # the byte that stands for 0 among the preview's inputs
# The lengths of a token's and of a row's integers. Their product fits in 16 bits, with room for what rounding adds.
INTEGER_LENGTH = 168.0
_OPTIMISM = 6.0  # in deviations. A state points towards its likely tokens, so theirs are far from normal.
_LEADERS_OPTIMISM = 3.0  # which most often puts the best token among them
_REACH = 6.5  # in nats below the log-sum
_TAIL_FACTOR = 1.08  # for what heavy tails, and rounding, add to the expected terms
_SURE_PLACES = 6  # the reach extends to so many of the leaders, so that the usual beam need not widen
_ROWS_AHEAD = 16


class Compact(NamedTuple):
    """The whole layer's 8-bit weights, a token to a row."""

    weights: NDArray[np.int8]  # [tokens, inputs]
    terms: Matrix  # [tokens, 3]: each one's scale, scaled sum of weights and bias


class States(NamedTuple):
    """Some hidden states, in each form that is needed."""

    hidden: Matrix  # [rows, inputs]
    quantised: NDArray[np.uint8]  # [rows, inputs]
    ranges: Matrix  # [rows, 2]: the lowest value and the step of those bytes
    rounded_shifts: Matrix  # [rows]: what is added to each product with them
    preview_shifts: Matrix  # [rows]: and to each of the preview's
    deviations: Matrix  # [rows]


class Redone(NamedTuple):
    """The tokens that were redone for some rows, one row after another."""

    counts: Ints  # [rows]; 0 where the preview is unsure
    tokens: NDArray[np.int32]
    logits: Matrix
    thresholds: Floats  # [rows]: no other token's optimistic logit is higher
    log_sums: Floats  # [rows]


@vectorised
def preview_inputs(projected: Matrix, rank: int) -> tuple[NDArray[np.uint8], Matrix, Matrix]:
    """Bytes of each row's first `rank` columns, with their ranges, and the length of the others: its deviation."""
    inputs = np.empty((len(projected), rank), np.uint8)
    ranges = np.empty((len(projected), 2), np.float32)
    deviations = np.empty(len(projected), np.float32)
    for row in range(len(projected)):
        kept, left_out = projected[row, :rank], projected[row, rank:]
        low, high = extremes(kept)
        step = max(math.sqrt(dot(kept, kept)) / INTEGER_LENGTH, max(-low, high) / (INPUT_ZERO - 1), 1e-20)
        for i in range(rank):
            inputs[row, i] = np.int32(np.rint(kept[i] / step)) + INPUT_ZERO
        ranges[row, 0] = -INPUT_ZERO * step
        ranges[row, 1] = step
        deviations[row] = math.sqrt(dot(left_out, left_out))
    return inputs, ranges, deviations


@vectorised
def redo_within_reach(
    previews: Matrix, states: States, first_row: int, deviations: Halves, compact: Compact, exact: Exact, most: int
) -> Redone:
    """`previews` is [rows, padded tokens], and is overwritten. A row with `most` tokens in reach is unsure."""
    counts = np.zeros(len(previews), np.int64)
    all_tokens = np.empty(len(previews) * (most + LEADERS), np.int32)
    all_logits = np.empty(len(all_tokens), np.float32)
    thresholds = np.empty(len(previews))
    log_sums = np.empty(len(previews))
    marks = np.empty(previews.shape[1] // BLOCK, np.int64)
    end = 0
    for index in range(len(previews)):
        row = first_row + index
        preview, tokens, logits = previews[index], all_tokens[end:], all_logits[end:]
        noise = deviations, states.deviations[row]

        _find_leaders(preview, *noise, tokens)
        _redo(tokens[:LEADERS], states, row, compact, exact.cap, logits)
        for token in tokens[:LEADERS]:
            preview[token] = OUT_OF_REACH
        least_log_sum = _log_sum(logits[:LEADERS], -np.inf)
        thresholds[index] = min(least_log_sum - _REACH, _last_sure_logit(logits[:LEADERS]))

        log_tail = _mark(preview, *noise, states.preview_shifts[row], exact.cap, thresholds[index], marks)
        count = LEADERS + _list_marked(marks, tokens[LEADERS : LEADERS + most])
        if count < LEADERS + most:
            _redo(tokens[LEADERS:count], states, row, compact, exact.cap, logits[LEADERS:])
            log_sums[index] = _corrected_log_sum(tokens[:count], logits[:count], log_tail, states.hidden[row], exact)
            counts[index] = count
            end += count
    return Redone(counts, all_tokens[:end].copy(), all_logits[:end].copy(), thresholds, log_sums)


@vectorised
def _find_leaders(preview: Matrix, deviations: Halves, row_deviation: float, out: NDArray[np.int32]) -> None:
    """For each remainder by `LEADERS`, the token with the best optimistic logit. These hold most of the best few."""
    optimism = splat(_LEADERS_OPTIMISM * row_deviation)
    even_tops = odd_tops = splat(-np.inf)
    even_places = odd_places = place = splat(0.0)
    for first in range(0, len(preview), LEADERS):
        even = load(preview, first) + optimism * load(deviations, first)
        odd = load(preview, first + LANES) + optimism * load(deviations, first + LANES)
        even_places = where_above(even, even_tops, place, even_places)
        odd_places = where_above(odd, odd_tops, place, odd_places)
        even_tops = maximum(even, even_tops)
        odd_tops = maximum(odd, odd_tops)
        place = place + splat(LEADERS)
    places = np.empty(LEADERS, np.float32)
    store(places, 0, even_places)
    store(places, LANES, odd_places)
    for lane in range(LEADERS):
        out[lane] = int(places[lane]) + lane


@vectorised
def _last_sure_logit(leaders: Matrix) -> float:
    """The lowest of the best `_SURE_PLACES`. Counting is several times as fast as sorting."""
    lowest = np.inf
    for logit in leaders:
        higher = 0
        for other in range(LEADERS):
            higher += leaders[other] > logit
        lowest = min(lowest, logit if higher < _SURE_PLACES else np.inf)
    return lowest


@vectorised
def _mark(
    preview: Matrix, deviations: Halves, row_deviation: float, shift: float, cap: float, threshold: float, marks: Ints
) -> float:
    """Sets a bit for each token whose optimistic logit is over the threshold. Returns the others' expected log-sum."""
    # Without a cap, the shift is as well taken from the threshold.
    limit = splat(threshold if cap else threshold - shift)
    optimism = splat(_OPTIMISM * row_deviation)
    half_variance = splat(row_deviation * row_deviation / 2)
    terms = splat(0.0)
    for block in range(len(marks)):
        word = 0
        block_terms = splat(0.0)
        for part in range(BLOCK // LANES):
            logit = load(preview, block * BLOCK + part * LANES)
            deviation = load(deviations, block * BLOCK + part * LANES)
            optimistic = logit + deviation * optimism
            expected = logit + deviation * minimum(deviation * half_variance, optimism)
            if cap:
                optimistic = soft_capped(optimistic + splat(shift), cap)
                expected = soft_capped(expected + splat(shift), cap)
            word |= lanes_above(optimistic, limit) << part * LANES
            block_terms = block_terms + where_above(optimistic, limit, splat(0.0), rough_exp(expected - limit))
        marks[block] = word
        terms = terms + block_terms
    return threshold + math.log(_TAIL_FACTOR * total(terms))


@vectorised
def _list_marked(marks: Ints, out: NDArray[np.int32]) -> int:
    """As many as fit. Returns their number."""
    count = 0
    for block, word in enumerate(marks):
        while word and count < len(out):
            out[count] = block * BLOCK + trailing_zeros(word)
            word &= word - 1
            count += 1
    return count


@vectorised
def _redo(tokens: NDArray[np.int32], states: States, row: int, compact: Compact, cap: float, out: Matrix) -> None:
    weights, terms = compact
    inputs = states.quantised[row]
    low, step = states.ranges[row]
    shift = states.rounded_shifts[row]
    for token in tokens[:_ROWS_AHEAD]:
        prefetch_row(weights, token)
    for place in range(len(tokens)):
        later = np.int64(tokens[min(place + _ROWS_AHEAD, len(tokens) - 1)])
        prefetch(terms, later * terms.shape[1])
        prefetch_row(weights, later)
        token = np.uint32(tokens[place])  # unsigned, as Numba checks other indices for being negative
        product = np.float32(byte_dot(inputs, weights, token))
        out[place] = product * terms[token, 0] * step + low * terms[token, 1] + terms[token, 2] + shift
    for place in range(len(tokens) if cap else 0):
        out[place] = capped(out[place], cap)


@vectorised
def _log_sum(logits: Matrix, log_tail: float) -> float:
    top = np.float32(max(extremes(logits)[1], log_tail))
    whole = len(logits) - len(logits) % LANES
    terms = splat(0.0)
    for first in range(0, whole, LANES):
        terms = terms + exp(load(logits, first) - splat(top))
    others = math.exp(log_tail - top)
    for logit in logits[whole:]:
        others += math.exp(logit - top)
    return top + math.log(total(terms) + others)  # type: ignore[return-value]


@vectorised
def _corrected_log_sum(
    tokens: NDArray[np.int32], logits: Matrix, log_tail: float, hidden: Matrix, exact: Exact
) -> float:
    """The large terms are redone once more, in float32."""
    worth_redoing = _log_sum(logits, log_tail) + math.log(REDONE_SHARE)
    places = np.flatnonzero(logits > worth_redoing)
    for place in places:
        prefetch_row(exact.weight, tokens[place])
    for place in places:
        logits[place] = exact_logit(hidden, exact, tokens[place])
    return _log_sum(logits, log_tail)
