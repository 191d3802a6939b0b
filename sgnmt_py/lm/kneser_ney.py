"""Interpolated modified Kneser-Ney estimation (Chen and Goodman 1998), with the conventions of KenLM's `lmplz`."""

from collections.abc import Iterator

import numpy as np

from sgnmt_py.alignment.shards import sorted_distinct
from sgnmt_py.alignment.text import Text
from sgnmt_py.arrays import Floats, Int32s, Ints, offsets_of
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.lm.counting import NgramCounts, count_ngrams
from sgnmt_py.lm.model import LN_10
from sgnmt_py.lm.ngrams import NODE, Ngrams
from sgnmt_py.lm.trie import NONE, find_children
from sgnmt_py.lm.words import END, RESERVED, START, WordList

MAX_ORDER = 6  # as in KenLM's default build
_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)
_LINES_AT_ONCE = 100_000


class KneserNey:
    """A language model of the text's sentences. Blank ones are left out.

    If there are more than `max_ngrams` of two words or more, the rarest are pruned, as `count_ngrams` says.
    """

    def __init__(self, text: Text, order: int = 4, max_ngrams: int | None = None) -> None:
        check_order(order)
        if not len(text.ids):
            raise InputError("there is no text to train a language model on")
        for boundary in {RESERVED[START], RESERVED[END]}.intersection(text.words):
            line = np.searchsorted(text.offsets, np.argmax(text.ids == text.words.index(boundary)), "right")
            raise InputError(f"line {line} of the text has the word {boundary}; remove it, as training adds its own")
        self._words = WordList(text.words)
        self.names = self._words.names
        counts = count_ngrams(_stream(text, self._words), len(self.names), order, max_ngrams)
        self._threshold = counts.threshold
        self._levels = counts.levels
        self._scores, self._backoffs = _estimate(counts)

    @property
    def summary(self) -> str:
        size = sum(len(level.words) for level in self._levels)
        pruning = f", and pruned longer ones with a count of {self._threshold} or less" if self._threshold else ""
        return f"estimated {size:,} n-grams{pruning}"

    def model(self) -> Ngrams:
        """The levels are in the order of a trie already."""
        starts = offsets_of([1, *(len(level.words) for level in self._levels)])
        nodes = np.zeros(starts[-1], NODE)
        for index, level in enumerate(self._levels):
            own = nodes[starts[index + 1] : starts[index + 2]]
            own["label"] = level.words
            own["suffix"] = starts[index] + level.prefixes
            own["score"] = self._scores[index]
            own["backoff"] = self._backoffs[index]
        nodes["suffix"][0] = NONE
        find_children(nodes, nodes["suffix"].copy())
        return Ngrams(self._words, nodes)

    def arpa(self) -> Iterator[bytes]:
        sizes = "".join(f"ngram {order}={len(level.words)}\n" for order, level in enumerate(self._levels, 1))
        yield f"\\data\\\n{sizes}".encode()
        names = np.array(self.names, object)
        for order, level in enumerate(self._levels, 1):
            yield f"\n\\{order}-grams:\n".encode()
            line = "{:.7g}\t{}\n" if level is self._levels[-1] else "{:.7g}\t{}\t{:.7g}\n"
            for first in range(0, len(level.words), _LINES_AT_ONCE):
                part = np.arange(first, min(first + _LINES_AT_ONCE, len(level.words)))
                texts = map(" ".join, names[self._rows(order, part)].tolist())
                scores = (self._scores[order - 1][part] / LN_10).tolist()
                backoffs = (self._backoffs[order - 1][part] / LN_10).tolist()
                yield "".join(map(line.format, scores, texts, backoffs)).encode()
        yield b"\n\\end\\\n"

    def _rows(self, order: int, ngrams: Ints | Int32s) -> Int32s:
        """[ngrams, order]: their words."""
        columns = []
        for level in reversed(self._levels[:order]):
            columns.append(level.words[ngrams])
            ngrams = level.prefixes[ngrams]
        return np.column_stack(columns[::-1])


def check_order(order: int) -> None:
    if not 2 <= order <= MAX_ORDER:
        raise SetupError(f"a language model's order must be between 2 and {MAX_ORDER}, not {order}")


def _stream(text: Text, words: WordList) -> Int32s:
    """The sentences end to end, each between `<s>` and `</s>`."""
    bounds = sorted_distinct(text.offsets)
    places = np.column_stack((bounds[:-1], bounds[1:])).ravel()
    ids = words.ids(text.words).astype(np.int32)[text.ids]
    return np.insert(ids, places, np.tile([START, END], len(bounds) - 1))


def _estimate(counts: NgramCounts) -> tuple[list[Floats], list[Floats]]:
    """Each level's scores and back-offs, as natural logs. What was pruned goes to its context's back-off."""
    scores, backoffs = [], []
    size = len(counts.levels[0].words)
    shorter = np.array([1 / (size - 1)])  # uniform over all words but `<s>`
    totals = np.array([counts.levels[0].adjusted.sum()])
    for level, suffixes, having in zip(counts.levels, counts.suffixes(), counts.having, strict=False):
        discounts = _discounts(having)[np.minimum(level.adjusted, 3)]
        pruned = totals - np.bincount(level.prefixes, level.adjusted, len(totals))
        freed = np.bincount(level.prefixes, discounts, len(totals)) + pruned
        weights = np.divide(freed, totals, out=np.ones(len(totals)), where=totals > 0)
        shorter = (level.adjusted - discounts) / totals[level.prefixes] + weights[level.prefixes] * shorter[suffixes]
        scores.append(np.minimum(np.log(shorter), 0))
        backoffs.append(np.log(weights))
        totals = level.totals
    scores[0][START] = 0
    return scores, [*backoffs[1:], np.zeros(len(shorter))]


def _discounts(having: Ints) -> Floats:
    """For counts of 0, 1, 2 and more. A text too small or too repetitive to estimate them gets fixed ones."""
    sizes = np.arange(1, 4)
    if having.all():
        estimates = sizes - (sizes + 1) * having[0] / (having[0] + 2 * having[1]) * having[1:] / having[:-1]
        if (estimates > 0).all():
            return np.array([0, *estimates])
    return np.array(_FALLBACK_DISCOUNTS)
