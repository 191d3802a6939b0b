"""The metric that an experiment is scored or tuned by: BLEU, chrF, or the mean of a user's own."""

from collections.abc import Sequence

import numpy as np

from sgnmt_py.arrays import Floats
from sgnmt_py.errors import SetupError
from sgnmt_py.metrics.plugins import BUILT_IN, MetricChoice, MetricFunction
from sgnmt_py.tuning.metric import Metric

_USUAL_SPREAD = 20.0  # the standard deviation of sentences' BLEU or chrF, for which the optimiser is set


def corpus_metric(
    choice: MetricChoice,
    references: Sequence[Sequence[str]],
    sources: Sequence[str] | None = None,
    tokenize: str | None = None,
) -> Metric:
    if choice in BUILT_IN:
        return Metric(references, str(choice), tokenize)
    return MeanMetric(MetricFunction(choice), references, sources)


class MeanMetric(Metric):
    """A sentence's statistics are its score and 1. Against several references, its best score counts."""

    def __init__(
        self, function: MetricFunction, references: Sequence[Sequence[str]], sources: Sequence[str] | None
    ) -> None:
        if function.needs_sources and sources is None:
            raise SetupError(f"the metric {function.name} reads the source: give --src_test")
        self.name = function.name
        self.sentences = len(references[0])
        self._function = function
        self._references = references
        self._sources = sources or [""] * self.sentences
        self._scores: dict[tuple[int, str], float] = {}
        self._spread = 0.0  # of those scores

    def rows(self, translations: Sequence[tuple[int, str]]) -> Floats:
        """A learned metric is far quicker on many texts at once, so all that are new go to it together."""
        if new := [each for each in dict.fromkeys(translations) if each not in self._scores]:
            texts = [text for _, text in new]
            sources = [self._sources[sentence] for sentence, _ in new]
            references = [[each[sentence] for sentence, _ in new] for each in self._references]
            scores = np.max([self._function(texts, each, sources) for each in references], axis=0)
            self._scores.update(zip(new, scores.tolist(), strict=True))
            self._spread = float(np.std(list(self._scores.values())))
        return np.array([(self._scores[each], 1.0) for each in translations])

    def score(self, totals: Floats) -> float:
        return float(totals[0] / totals[1])

    def slopes(self, totals: Floats) -> tuple[float, Floats]:
        """On the scale of BLEU, whatever the metric's own."""
        scale = _USUAL_SPREAD / (self._spread or 1.0)
        return scale * self.score(totals), np.array([scale / totals[1], 0.0])
