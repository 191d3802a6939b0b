"""Sentence pairs as tokens, with their constraints, in batches of a budget of tokens."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from sgnmt_py.constraints.inputs import split_phrases
from sgnmt_py.constraints.phrases import Phrase, tidy
from sgnmt_py.constraints.scenarios import CONSTRAINTS, rarest, word_counts
from sgnmt_py.errors import InputError
from sgnmt_py.files import read_lines
from sgnmt_py.neural.memory.slots import MAX_PIECES, Spelled, piece_count, spelled
from sgnmt_py.neural.memory.weights import PublishedMemory
from sgnmt_py.neural.reading import Checkpoint

_SHARE_WITH_NONE, _SHARE_WITH_ALL = 0.25, 0.4  # of the examples; the others keep any number of their constraints


class Example(NamedTuple):
    source: list[int]
    target: list[int]  # with the end token
    constraints: list[Spelled]


def constraint_lists(
    pairs: Sequence[tuple[str, str]], paths: Sequence[str], training: Sequence[tuple[str, str]]
) -> list[list[list[str]]]:
    """Each file's phrases for each pair. With no files, the words of each reference that are rarest in training."""
    if not paths:
        counts = word_counts(target for _, target in training)
        return [[rarest(target, counts, CONSTRAINTS) for _, target in pairs]]
    files = [[split_phrases(line) for line in read_lines(path)] for path in paths]
    for path, lines in zip(paths, files, strict=True):
        if len(lines) < len(pairs) or any(lines[len(pairs) :]):
            raise InputError(f"{path} has {len(lines):,} lines for {len(pairs):,} sentence pairs; they must match")
    return files


class Corpus:
    def __init__(
        self, pairs: Sequence[tuple[str, str]], lists: list[list[list[str]]], model: Checkpoint, max_tokens: int
    ) -> None:
        vocabulary, most = model.vocabulary, min(max_tokens, model.description.max_positions)
        spell = cache(lambda text: spelled((Phrase(tidy(text)),), vocabulary))
        self._shows_all = isinstance(model.description.memory, PublishedMemory)
        self._examples: list[list[Example]] = []
        lengths = []
        for number, (source_text, target_text) in enumerate(pairs):
            if not (source_text.strip() and target_text.strip()):
                continue
            source = vocabulary.encode_source(source_text)
            target = [token if token < vocabulary.size else vocabulary.unk for token in vocabulary.encode(target_text)]
            choices = [list(map(spell, phrases[number])) for phrases in lists] or [[]]
            length = max(len(source), len(model.decoder_start) + len(target))
            if length <= most and max(map(piece_count, choices)) <= min(MAX_PIECES, model.description.max_positions):
                self._examples.append([Example(source, [*target, vocabulary.eos], each) for each in choices])
                lengths.append(length)
        self._lengths = np.array(lengths)
        self.left_out = len(pairs) - len(self)

    def __len__(self) -> int:
        return len(self._examples)

    def epoch(self, budget: int, seed: Sequence[int]) -> list[list[int]]:
        """Batches of similar length, in random order. The seed decides everything, so a resumed run sees the same."""
        random = np.random.default_rng(seed)
        batches: list[list[int]] = [[]]
        for number in np.argsort(self._lengths + random.random(len(self))).tolist():
            if batches[-1] and (len(batches[-1]) + 1) * self._lengths[number] > budget:
                batches.append([])
            batches[-1].append(number)
        return [batches[place] for place in random.permutation(len(batches))]

    def endless(self, budget: int, seed: int) -> Iterator[list[int]]:
        for number in count():
            yield from self.epoch(budget, [seed, number])

    def drawn(self, batch: list[int], seed: Sequence[int]) -> list[Example]:
        """The examples, each with some of one of its lists of constraints, in random order.

        A published memory is shown the whole list as it is.
        """
        random, examples = np.random.default_rng(seed), []
        for number in batch:
            example = self._examples[number][random.integers(len(self._examples[number]))]
            offered = len(example.constraints)
            if offered and not self._shows_all:
                draw, some = random.random(), 1 + int(random.integers(offered))
                kept = 0 if draw < _SHARE_WITH_NONE else offered if draw > 1 - _SHARE_WITH_ALL else some
                chosen = [example.constraints[place] for place in random.permutation(offered)[:kept]]
                example = example._replace(constraints=chosen)
            examples.append(example)
        return examples
