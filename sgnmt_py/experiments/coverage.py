"""How much of each text the models' vocabularies cover: Table 1 of Stahlberg et al. (2016)."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from sgnmt_py.experiments.corpus import Corpus, Lattices
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.reference_words import reference_words, unescaped
from sgnmt_py.vocabulary import Vocabulary

_UNKNOWN = "<unk>"


class WordCounts(NamedTuple):
    sentences: int
    words: Counter[str]

    @staticmethod
    def of(lines: Iterable[str]) -> "WordCounts":
        """Punctuation is split off, once for each distinct stretch between spaces."""
        stretches: Counter[str] = Counter()
        sentences = 0
        for line in filter(str.strip, lines):
            sentences += 1
            stretches.update(line.split())
        words: Counter[str] = Counter()
        for stretch, count in stretches.items():
            for word in reference_words(stretch, ()):
                words[word] += count
        return WordCounts(sentences, words)

    def percent_outside(self, is_known: Callable[[str], bool]) -> float:
        return 100 * sum(count for word, count in self.words.items() if not is_known(word)) / (self.words.total() or 1)


@dataclass(frozen=True)
class Training:
    """What the system that made the lattices was trained on."""

    source: WordCounts
    target: WordCounts
    vocabulary_size: int | None = None
    """Treats the neural model as one of words, which knows only so many of the most frequent on each side."""


class TextCoverage(NamedTuple):
    """The shares are percentages of running words."""

    name: str
    counts: WordCounts
    outside_training: float | None
    outside_neural: float


class Coverage:
    def __init__(self, vocabulary: Vocabulary, training: Training | None) -> None:
        self._training = training
        self._vocabulary = vocabulary
        self._reads = cache(self._can_read)
        self._writes = cache(self._can_write)
        self._frequent_source: Collection[str] | None = None
        self._frequent_target: Collection[str] | None = None
        if training and training.vocabulary_size:
            self._frequent_source = dict(training.source.words.most_common(training.vocabulary_size))
            self._frequent_target = dict(training.target.words.most_common(training.vocabulary_size))

    def _can_read(self, word: str) -> bool:
        is_frequent = self._frequent_source is None or word in self._frequent_source
        return is_frequent and all(map(self._vocabulary.can_read, self._vocabulary.normalised(word)))

    def _can_write(self, word: str) -> bool:
        is_frequent = self._frequent_target is None or word in self._frequent_target
        return is_frequent and max(self._vocabulary.spell(word), default=0) < self._vocabulary.size

    def cut(self, lattice: Lattice) -> Lattice:
        """With `<unk>` for each word outside the neural vocabulary. A lattice that has none is returned itself."""
        words = [word if self._writes(unescaped(word)) else _UNKNOWN for word in lattice.words or ()]
        return lattice if words == list(lattice.words or ()) else lattice.with_words(dict(enumerate(words)))

    def table(self, corpus: Corpus, lattices: Lattices) -> list[TextCoverage]:
        training = self._training
        sources = {"source": WordCounts.of(line.sentence.text for line in corpus.lines)}
        targets = {"reference": WordCounts.of(corpus.references[0]), "lattices": _arc_words(lattices)}
        if not training:
            return _measured(sources, None, self._reads) + _measured(targets, None, self._writes)
        return [
            *_measured({"training source": training.source} | sources, training.source, self._reads),
            *_measured({"training target": training.target} | targets, training.target, self._writes),
        ]


def _measured(
    texts: dict[str, WordCounts], training: WordCounts | None, is_neural: Callable[[str], bool]
) -> list[TextCoverage]:
    return [
        TextCoverage(
            name,
            counts,
            counts.percent_outside(training.words.__contains__) if training else None,
            counts.percent_outside(is_neural),
        )
        for name, counts in texts.items()
        if counts.words
    ]


def _arc_words(lattices: Lattices) -> WordCounts:
    """Of deterministic lattices. Bare ids are no words."""
    present = list(filter(None, lattices))
    words: Counter[str] = Counter()
    for lattice in present:
        for word, count in zip(lattice.words or (), np.bincount(lattice.labels).tolist(), strict=False):
            words[unescaped(word)] += count
    return WordCounts(len(present), +words)
