"""Minimum Bayes risk: each candidate is scored against all of them, as if those were references."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats
from sgnmt_py.errors import SetupError
from sgnmt_py.metrics.overlap import expected_bleu, expected_chrf
from sgnmt_py.metrics.plugins import BUILT_IN, MetricChoice, MetricFunction

MAX_PAIRS = 1 << 22  # that a user's metric is asked to score for one sentence


class Evidence(NamedTuple):
    """One system's translations of a sentence. A text may be there several times, as samples are."""

    texts: Sequence[str]
    logits: Floats | None = None
    """They count by the softmax of these, or else equally."""


class Expected(NamedTuple):
    texts: list[str]  # each once, in the order of first appearance
    scores: Floats  # [texts, systems]: against each system's translations


class Mbr:
    def __init__(self, metric: MetricChoice = "chrf") -> None:
        self._metric = metric
        self._function = None if metric in BUILT_IN else MetricFunction(metric)
        self.needs_sources = bool(self._function and self._function.needs_sources)

    def expected(self, systems: Sequence[Evidence], source: str = "") -> Expected:
        """Against a system without translations, all score 0."""
        numbers: dict[str, int] = {}
        places = [[numbers.setdefault(text, len(numbers)) for text in system.texts] for system in systems]
        texts = list(numbers)
        weights = np.zeros((len(texts), len(systems)))
        for column, system in enumerate(systems):
            if system.texts:
                logits = np.zeros(len(system.texts)) if system.logits is None else system.logits
                odds = np.exp(logits - logits.max())
                weights[:, column] = np.bincount(places[column], odds / odds.sum(), len(texts))
        if not texts:
            return Expected(texts, weights)
        if self._function:
            return Expected(texts, _pairwise(self._function, texts, source) @ weights)
        return Expected(texts, (expected_chrf if self._metric == "chrf" else expected_bleu)(texts, weights))


def _pairwise(function: MetricFunction, texts: list[str], source: str) -> Floats:
    """[hypotheses, references]"""
    pairs = len(texts) ** 2
    if pairs > MAX_PAIRS:
        raise SetupError(f"{len(texts):,} candidates make over {MAX_PAIRS:,} pairs for {function.name}: give fewer")
    hypotheses = [text for text in texts for _ in texts]
    return function(hypotheses, texts * len(texts), [source] * pairs).reshape(len(texts), -1)
