"""The n-best lists of all rounds, merged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sgnmt_py.arrays import Floats, Ints, offsets_of
from sgnmt_py.tuning.metric import Metric

Entry = tuple[str, Sequence[float] | Floats]
"""A translation's text and its feature values."""


@dataclass(frozen=True)
class Lists:
    """Sentence `s` has rows `offsets[s]` to `offsets[s + 1]`, and at least one."""

    offsets: Ints
    features: Floats
    statistics: Floats

    def spread(self, values: Floats) -> Floats:
        """Repeat each sentence's value for each of its rows."""
        return np.repeat(values, np.diff(self.offsets), axis=0)


class Pool:
    def __init__(self, metric: Metric, features: int) -> None:
        self._metric, self._features = metric, features
        self._entries: list[dict[tuple[str, bytes], None]] = [{} for _ in range(metric.sentences)]

    def add(self, lists: Sequence[Sequence[Entry]]) -> None:
        for known, entries in zip(self._entries, lists, strict=True):
            # In single precision, the order in which a value was summed does not make a new entry.
            known.update(((text, np.asarray(features, np.float32).tobytes()), None) for text, features in entries)

    def lists(self) -> Lists:
        """A sentence that has always failed counts as an empty translation."""
        entries = [list(known) or [("", bytes(4 * self._features))] for known in self._entries]
        features = np.frombuffer(b"".join(values for each in entries for _, values in each), np.float32)
        statistics = self._metric.rows([(index, text) for index, each in enumerate(entries) for text, _ in each])
        return Lists(
            offsets_of([len(each) for each in entries]),
            features.reshape(-1, self._features).astype(np.float64),
            statistics,
        )
