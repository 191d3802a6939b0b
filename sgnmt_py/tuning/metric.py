"""BLEU and chrF as statistics that add up over sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from sgnmt_py.arrays import Floats
from sgnmt_py.errors import SetupError

_MAGNIFICATION = 1e6  # sacreBLEU rounds lengths down, and both metrics depend on ratios alone
_NUDGE = 1e-3
# The references' length, for a source of given length, varies by about 2.5% from one set of a corpus to the next. This
# is the scale of a logistic distribution with that spread.
_LENGTH_DOUBT = 0.014


class Metric:
    """Scores texts against `references`, which holds one or more complete translations, as sacreBLEU takes them."""

    def __init__(self, references: Sequence[Sequence[str]], name: str = "bleu", tokenize: str | None = None) -> None:
        if name not in ("bleu", "chrf"):
            raise SetupError(f"there is no metric {name!r}; choose bleu or chrf")
        self.name, self.sentences = {"bleu": "BLEU", "chrf": "chrF"}[name], len(references[0])
        self._scorer = BLEU(tokenize=tokenize, references=references) if name == "bleu" else CHRF(references=references)
        self._references: Any = self._scorer._ref_cache
        self._known: list[dict[str, list[int]]] = [{} for _ in range(self.sentences)]

    def statistics(self, sentence: int, text: str) -> list[int]:
        """The counts of one translation of the sentence with this index."""
        known, scorer = self._known[sentence], self._scorer
        if text not in known:
            tokenised = scorer._preprocess_segment(text)
            known[text] = scorer._compute_segment_statistics(tokenised, self._references[sentence])
        return known[text]

    def rows(self, translations: Sequence[tuple[int, str]]) -> Floats:
        """The counts of each pair of a sentence's index and a translation."""
        return np.array([self.statistics(*each) for each in translations], np.float64)

    def table(self, texts: Sequence[str]) -> Floats:
        """The counts of one translation of each sentence, a row for each."""
        return self.rows(list(enumerate(texts)))

    def score(self, totals: Floats) -> float:
        """The corpus score, from 0 to 100, of counts that have been added up."""
        return self._scorer._compute_score_from_stats(totals.tolist()).score

    def corpus_score(self, texts: Sequence[str]) -> float:
        return self.score(self.table(texts).sum(axis=0))

    def slopes(self, totals: Floats) -> tuple[float, Floats]:
        """The score to expect of fractional counts on another set, and its derivative by each of them."""
        totals = (totals + _NUDGE) * _MAGNIFICATION  # no count is zero, where the score would be flat
        score, steps = self._expected(totals), totals * _NUDGE
        rises = np.array([self._expected(totals + step) - self._expected(totals - step) for step in np.diag(steps)])
        return score, rises / (2 * steps) * _MAGNIFICATION

    def _expected(self, totals: Floats) -> float:
        """BLEU's brevity penalty, with its corner rounded off.

        At the corner, tuning would match the dev set's length exactly, and be too long for half of all others. That
        costs more than being as much too short, where precision rises.
        """
        if isinstance(self._scorer, CHRF):
            return self.score(totals)
        length, wanted, *counts = totals
        shortfall = _LENGTH_DOUBT * np.logaddexp(0, (wanted / length - 1) / _LENGTH_DOUBT)
        return self.score(np.array([length, length * (1 + shortfall), *counts]))
