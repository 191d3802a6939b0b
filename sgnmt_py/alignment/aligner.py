"""Word alignment by two HMMs, one for each direction, that are trained to agree (Liang et al. 2006).

A link counts by the product of its two posteriors, so both directions share one table of counts. Nothing is sampled,
and sums have a fixed order, so a corpus always gets the same links.
"""

import math
from typing import NamedTuple

import numpy as np

from sgnmt_py.alignment.hmm import JUMPS, jump_of, posteriors
from sgnmt_py.alignment.shards import cells_of, places_by_word
from sgnmt_py.alignment.text import Text
from sgnmt_py.arrays import Floats, Int32s, Ints, compiled, offsets_of

UNALIGNED = -1
# For each pass of EM, whether it has jumps.
_LONG_SCHEDULE = [False] * 4 + [True] * 5
_SHORT_SCHEDULE = [True] * 3
_UNFAMILIAR = 0.1  # the share of new tokens from which a shard gets the long one, as the first does
_NULL_ODDS = 0.05  # of coming from the null word; chosen on the dev sets of captions and of software text
_SMOOTHING = 1.0  # added to each word's count, and spread over all its possible translations
_REMEMBERED = 1 << 21
_LEAST_REMEMBERED_COUNT = 0.1


class _Counts(NamedTuple):
    """What a pass expects of one side: how often each form is linked and unlinked, and the jumps between links."""

    linked: Floats
    unlinked: Floats
    jumps: Floats

    @staticmethod
    def zeros(forms: int) -> "_Counts":
        return _Counts(np.zeros(forms), np.zeros(forms), np.zeros(JUMPS))

    def plus(self, other: "_Counts") -> "_Counts":
        return _Counts(*map(np.add, self, other))


class _Side(NamedTuple):
    """One side of a shard during a pass. `found` and `best`, which has each token's link, are filled in."""

    forms: Int32s
    offsets: Ints
    norms: Floats  # [forms]: from a count to a probability given this form
    nulls: Floats  # [forms]
    jumps: Floats
    found: _Counts
    best: Ints


class Aligner:
    """Aligns a corpus a shard at a time. Each starts from the counts of those before it, and so needs few passes."""

    def __init__(self, source: Text, target: Text) -> None:
        self._texts = source, target
        self._forms = [_forms(text.words) for text in self._texts]
        self._sides = [_Counts.zeros(forms.max(initial=0) + 1) for forms in self._forms]
        self._keys = np.zeros(0, np.int64)  # sorted pairs of forms
        self._counts = np.zeros(0)

    def align(self, pairs: slice) -> tuple[Ints, Ints]:
        """For each source token of these pairs the place of its likeliest link, or UNALIGNED; then for the targets."""
        parts = [text.part(pairs) for text in self._texts]
        forms = [own[part.ids] for own, part in zip(self._forms, parts, strict=True)]
        bounds = offsets_of(cells_of(*parts))
        owners = np.repeat(np.arange(len(parts[0])), parts[0].lengths)
        cells, keys = _number_cells(
            *places_by_word(forms[0]), owners, parts[0].offsets, forms[1], parts[1].offsets, bounds
        )
        earlier = self._recall(keys)

        schedule = _LONG_SCHEDULE if self._is_unfamiliar(forms[0]) else _SHORT_SCHEDULE
        counts, totals = np.zeros(len(keys)), self._sides
        for with_jumps in schedule:
            sides = [_side(forms[n], parts[n].offsets, totals[n], with_jumps) for n in range(2)]
            table = np.zeros((len(keys), 2))
            table[:, 0] = earlier + counts + _SMOOTHING / len(totals[1].linked)
            _expect(cells, bounds, table, sides[0], sides[1])
            counts = table[:, 1]
            totals = [before.plus(side.found) for before, side in zip(self._sides, sides, strict=True)]
        self._sides = totals
        self._remember(keys, counts)
        return sides[0].best, sides[1].best

    def _is_unfamiliar(self, sources: Int32s) -> bool:
        known = self._sides[0]
        is_new = known.linked + known.unlinked == 0
        return int(is_new[sources].sum()) > _UNFAMILIAR * len(sources)

    def _recall(self, keys: Ints) -> Floats:
        places = np.searchsorted(self._keys, keys)
        return np.append(self._counts, 0)[places] * (np.append(self._keys, -1)[places] == keys)

    def _remember(self, keys: Ints, counts: Floats) -> None:
        likely = counts > _LEAST_REMEMBERED_COUNT
        keys, places = np.unique(np.append(self._keys, keys[likely]), return_inverse=True)
        counts = np.bincount(places, np.append(self._counts, counts[likely])).astype(np.float64)
        kept = counts > (np.sort(counts)[-_REMEMBERED] if len(counts) > _REMEMBERED else 0)
        self._keys, self._counts = keys[kept], counts[kept]


def _forms(words: list[str]) -> Int32s:
    """A form is a word in lower case. Returns each word's, by number."""
    return Text.of([[word.lower() for word in words]]).ids


def _side(forms: Int32s, offsets: Ints, counts: _Counts, with_jumps: bool) -> _Side:
    size = len(counts.linked)
    nulls = counts.unlinked + _SMOOTHING / size
    jumps = counts.jumps + 1 if with_jumps else np.zeros(0)
    return _Side(
        forms,
        offsets,
        1 / (counts.linked + _SMOOTHING),
        _NULL_ODDS * nulls / math.fsum(nulls),
        jumps,
        _Counts.zeros(size),
        np.full(len(forms), UNALIGNED),
    )


@compiled
def _number_cells(
    places: Int32s, runs: Ints, owners: Ints, source_offsets: Ints, targets: Int32s, target_offsets: Ints, bounds: Ints
) -> tuple[Int32s, Ints]:
    """Numbers the pairs of forms that meet. Returns each cell's number, and each number's key.

    Sentence pair `n` has the cells `bounds[n]:bounds[n + 1]`, in a row for each source token.
    """
    cells = np.empty(bounds[-1], np.int32)
    keys = np.empty(bounds[-1], np.int64)
    numbers = np.full(targets.max() + 1 if len(targets) else 0, -1)  # of each target's latest pair
    size = 0
    for form in range(len(runs) - 1):
        first_number = size
        for place in places[runs[form] : runs[form + 1]]:
            pair = owners[place]
            if bounds[pair] == bounds[pair + 1]:
                continue
            sentence = targets[target_offsets[pair] : target_offsets[pair + 1]]
            row = bounds[pair] + (place - source_offsets[pair]) * len(sentence)
            for column, target in enumerate(sentence):
                if numbers[target] < first_number:
                    numbers[target] = size
                    keys[size] = form << 32 | target
                    size += 1
                cells[row + column] = numbers[target]
    return cells, keys[:size].copy()


@compiled
def _expect(cells: Int32s, bounds: Ints, table: Floats, source: _Side, target: _Side) -> None:
    """One pass of EM. `table` has a row for each pair of forms: its count so far, and the count that is expected."""
    for pair in range(len(bounds) - 1):
        if bounds[pair] == bounds[pair + 1]:
            continue
        rows = source.offsets[pair + 1] - source.offsets[pair]
        own = cells[bounds[pair] : bounds[pair + 1]].reshape(rows, -1)
        counts = np.empty(own.shape)
        for row in range(rows):
            for column in range(own.shape[1]):
                counts[row, column] = table[own[row, column], 0]
        of_sources = _direction(counts, pair, source, target)
        of_targets = _direction(counts.T.copy(), pair, target, source)
        for row in range(rows):
            for column in range(own.shape[1]):
                counts[row, column] = of_sources[row, column] * of_targets[column, row]
                table[own[row, column], 1] += counts[row, column]
        _note(of_sources, counts.sum(axis=1), pair, source, target)
        _note(of_targets, counts.sum(axis=0), pair, target, source)


@compiled
def _direction(counts: Floats, pair: int, side: _Side, other: _Side) -> Floats:
    """The posteriors of the model that emits this side's words. Without jumps it is IBM Model 1."""
    nulls = side.nulls[side.forms[side.offsets[pair] : side.offsets[pair + 1]]]
    norms = other.norms[other.forms[other.offsets[pair] : other.offsets[pair + 1]]]
    emissions = np.empty(counts.shape)
    for word in range(len(nulls)):
        for state in range(len(norms)):
            emissions[word, state] = counts[word, state] * norms[state]
    if len(side.jumps):
        return posteriors(emissions, nulls, side.jumps)
    for word in range(len(nulls)):
        scale = 1 / (emissions[word].sum() + nulls[word] * len(norms))
        for state in range(len(norms)):
            emissions[word, state] *= scale
    return emissions


@compiled
def _note(own: Floats, agreed: Floats, pair: int, side: _Side, other: _Side) -> None:
    """Count each word as linked as far as both directions agree, and the jumps between its direction's best links."""
    previous = -1
    for word in range(len(own)):
        token = side.offsets[pair] + word
        side.found.linked[side.forms[token]] += agreed[word]
        side.found.unlinked[side.forms[token]] += max(1 - agreed[word], 0)
        best, highest, null = 0, 0.0, 1.0
        for state in range(own.shape[1]):
            null -= own[word, state]
            if own[word, state] > highest:
                best, highest = state, own[word, state]
        if highest > null:
            side.best[token] = other.offsets[pair] + best
            side.found.jumps[jump_of(best - previous)] += 1
            previous = best
