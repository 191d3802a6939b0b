"""SGNMT's outputs that take a file for each sentence: `sfst`, `fst`, `ngram` and `timecsv`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from typing import NamedTuple

from sgnmt_py.lattices.framing import minimal_lattice
from sgnmt_py.lattices.labels import BOUNDARY_WORDS, Labels, WordMap
from sgnmt_py.lattices.posteriors import check_orders
from sgnmt_py.lattices.writers.binary import SPARSE_TUPLE, fst_bytes
from sgnmt_py.lattices.writers.numbering import Numbering
from sgnmt_py.lattices.writers.text import ngram_text
from sgnmt_py.sentence import Hypothesis, Result


@dataclass(frozen=True)
class OutputSettings:
    """`weights` go by the names in `Hypothesis.scores`. Making the settings checks them and reads the word map."""

    weights: Mapping[str, float]
    word_map: WordMap | None = None
    indexing_scheme: str | None = None
    min_ngram_order: int = 1
    max_ngram_order: int = 4
    numbering: Numbering = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_orders(self.min_ngram_order, self.max_ngram_order)
        object.__setattr__(self, "numbering", Numbering(Labels(self.word_map, self.indexing_scheme)))


class PerSentenceFormat(NamedTuple):
    suffix: str
    render: Callable[[Result, OutputSettings], bytes]
    """A result without hypotheses gives an empty lattice, list or table."""


def _words(hypothesis: Hypothesis) -> list[str]:
    return hypothesis.text.split() if hypothesis.words is None else hypothesis.words


def _has_bare_ids(result: Result, settings: OutputSettings) -> bool:
    """Ids are searched as they are, whereas a number that a model wrote is a word with pieces of its own."""
    return settings.word_map is None and all(
        _words(hypothesis) == hypothesis.tokens and all(map(str.isdecimal, hypothesis.tokens))
        for hypothesis in result.hypotheses
    )


def _lattice(result: Result, settings: OutputSettings, arc_type: str) -> bytes:
    hypotheses = result.hypotheses
    if not hypotheses:
        return fst_bytes(None, arc_type)
    features = [list(each.scores.values()) for each in hypotheses] if arc_type == SPARSE_TUPLE else None
    lattice = minimal_lattice(list(map(_words, hypotheses)), [each.score for each in hypotheses], features)
    if _has_bare_ids(result, settings):
        lattice = settings.numbering.as_bare_ids(lattice)
    return fst_bytes(lattice, arc_type, settings.numbering)


def _ngrams(result: Result, settings: OutputSettings) -> bytes:
    best = max((hypothesis.score for hypothesis in result.hypotheses), default=0)
    masses = [math.exp(hypothesis.score - best) for hypothesis in result.hypotheses]
    total, orders = sum(masses), range(settings.min_ngram_order, settings.max_ngram_order + 1)
    values: dict[tuple[str, ...], float] = {}
    for hypothesis, mass in zip(result.hypotheses, masses, strict=True):
        words = (BOUNDARY_WORDS[0], *_words(hypothesis), BOUNDARY_WORDS[1])
        ngrams = (words[end - order : end] for end in range(len(words) + 1) for order in orders if order <= end)
        for ngram in dict.fromkeys(ngrams):
            values[ngram] = values.get(ngram, 0) + mass / total
    return ngram_text(values.items(), _ngram_ids(result, settings)).encode()


def _ngram_ids(result: Result, settings: OutputSettings) -> dict[str, int]:
    """A file holds ids if every word has one, and else words throughout."""
    words = {*BOUNDARY_WORDS, *(word for hypothesis in result.hypotheses for word in _words(hypothesis))}
    if _has_bare_ids(result, settings):
        return settings.numbering.bare_ids_of(words) or {}
    ids = settings.numbering.known_ids
    return ids if words <= ids.keys() else {}


def _time_table(result: Result, settings: OutputSettings) -> bytes:
    length = max((len(hypothesis.tokens) + 1 for hypothesis in result.hypotheses), default=0)
    columns = [["Time", *map(str, range(length))]]
    for rank, hypothesis in enumerate(result.hypotheses, 1):
        steps = hypothesis.token_scores
        for name, scores in steps.items():
            columns.append([f"{name}-{rank}", *(f"{total + 0:f}" for total in accumulate(scores))])
        for name, scores in steps.items():
            columns.append([f"{name}-{rank}_weight", *[f"{settings.weights[name]:f}"] * len(scores)])
    return "".join("\t".join(row) + "\n" for row in zip_longest(*columns, fillvalue="-")).encode()


FORMATS = {
    "sfst": PerSentenceFormat(".fst", lambda result, settings: _lattice(result, settings, "standard")),
    "fst": PerSentenceFormat(".fst", lambda result, settings: _lattice(result, settings, SPARSE_TUPLE)),
    "ngram": PerSentenceFormat(".txt", _ngrams),
    "timecsv": PerSentenceFormat(".csv", _time_table),
}
