"""Tuning a decoder: its weights on n-best lists, and the scale of its lattices by decoding."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sgnmt_py.arrays import Floats
from sgnmt_py.errors import SetupError
from sgnmt_py.experiments.corpus import Corpus, Run, System, reads_lattices
from sgnmt_py.metrics.plugins import MetricChoice
from sgnmt_py.predictors.contract import Predictor
from sgnmt_py.predictors.fst import Fst
from sgnmt_py.predictors.kenlm import KenLm
from sgnmt_py.predictors.ngramc import NgramRewards
from sgnmt_py.predictors.word_count import WordCount
from sgnmt_py.search.exact import EXACT_SEARCHES
from sgnmt_py.tuning.loop import tune
from sgnmt_py.tuning.metric import Metric
from sgnmt_py.tuning.pool import Entry

_LIST_SIZE = 100
_EXACT_LIST_SIZE = 10  # beam search finds its list on the way, where exact search pays for each entry
_SCALE_STEP, _MOST_SCALE_STEPS = 2.0, 4
_DIGITS = 3


@dataclass(frozen=True)
class Trial:
    """One decoding of the dev set. `sharpenings` multiply the scale of each predictor, if it reads lattices."""

    weights: tuple[float, ...]
    sharpenings: tuple[float, ...]
    score: float = -np.inf


def tune_system(
    system: System,
    corpus: Corpus,
    metric: MetricChoice = "bleu",
    *,
    rounds: int = 4,
    seed: int = 0,
    on_trial: Callable[[Trial], None] = lambda _: None,
) -> Trial:
    """The trial that scored best, which is the system as it stands unless another beat it."""
    if (search := system.decoder().settings.search) in ("sampling", "mbr"):
        raise SetupError(f"{search} does not rank by the weighted scores: tune with beam search, and use those weights")
    system = corpus.in_memory(system)
    tuner = _Tuner(system, corpus, corpus.metric(metric), seed, on_trial)
    best = tuner.fit_weights(Trial(tuple(system.weights), (1.0,) * len(system.weights)), rounds)
    swept = best
    for kind in dict.fromkeys(type(each) for each in system.predictors if _scale_matters(each)):
        swept = tuner.sweep_scale(swept, kind)
    return best if swept is best else tuner.fit_weights(swept, (rounds + 1) // 2)


def _scale_matters(predictor: Predictor) -> bool:
    """Where `fst` gives a string the score of its best path, the scale only does what the weight does."""
    if isinstance(predictor, Fst):
        return any(lattice and lattice.sums for lattice in predictor.inputs or ())
    return reads_lattices(predictor)


class _Tuner:
    def __init__(
        self, system: System, corpus: Corpus, metric: Metric, seed: int, on_trial: Callable[[Trial], None]
    ) -> None:
        self._system, self._corpus, self._metric, self._seed, self._on_trial = system, corpus, metric, seed, on_trial
        size = _EXACT_LIST_SIZE if system.decoder().settings.search in EXACT_SEARCHES else _LIST_SIZE
        self._options = system.options | {"nbest": size}
        self._decoded: dict[tuple[tuple[float, ...], ...], tuple[Trial, list[list[Entry]]]] = {}

    def fit_weights(self, start: Trial, rounds: int) -> Trial:
        def trial(weights: Floats) -> Trial:
            """Only ratios matter, so the first weight stays. What is decoded is rounded as it will be written."""
            if tuple(weights) == start.weights:
                return start
            factor = abs(start.weights[0] / weights[0]) if start.weights[0] and weights[0] else 1.0
            return replace(start, weights=tuple(float(f"{each * factor:.{_DIGITS}g}") for each in weights))

        # A negative weight rewards what a model finds unlikely, which open search would seek out. In a lattice, it
        # lets an n-gram model take back its share of the lattice's own scores.
        predictors = self._system.predictors
        signed = (WordCount, KenLm, NgramRewards) if any(each.restricts for each in predictors) else WordCount
        best = tune(
            lambda weights: self._decode(trial(weights))[1],
            start.weights,
            self._metric,
            rounds=rounds,
            seed=self._seed,
            nonnegative=[
                not isinstance(each, signed) and weight >= 0
                for each, weight in zip(predictors, start.weights, strict=True)
            ],
        )
        return self._decode(trial(best.weights))[0]

    def sweep_scale(self, start: Trial, kind: type) -> Trial:
        """Halve the scale of the predictors of this kind for as long as that helps, or else double it."""
        predictors, best = self._system.predictors, start
        for step in (1 / _SCALE_STEP, _SCALE_STEP):
            steps = np.array([step if type(each) is kind and reads_lattices(each) else 1 for each in predictors])
            for _ in range(_MOST_SCALE_STEPS):
                # A path's score grows with the scale, where an n-gram's posterior stays a probability.
                weights = np.array(best.weights) / (steps if issubclass(kind, Fst) else 1)
                found, _ = self._decode(Trial(tuple(weights.tolist()), tuple((steps * best.sharpenings).tolist())))
                if found.score <= best.score:
                    break
                best = found
            if best is not start:
                break
        return best

    def _decode(self, trial: Trial) -> tuple[Trial, list[list[Entry]]]:
        key = (trial.weights, trial.sharpenings)
        if key not in self._decoded:
            predictors = [
                each.over(each.inputs, sharpening) if reads_lattices(each) else each
                for each, sharpening in zip(self._system.predictors, trial.sharpenings, strict=True)
            ]
            run = self._corpus.decode(System(predictors, trial.weights, self._options))
            trial = replace(trial, score=self._metric.corpus_score(run.texts))
            self._decoded[key] = trial, _lists(run, len(predictors))
            self._on_trial(trial)
        return self._decoded[key]


def _lists(run: Run, predictors: int) -> list[list[Entry]]:
    normalised = run.decoder.settings.length_norm
    return [
        [
            (each.text, np.array([*each.scores.values()][:predictors]) / (len(each.tokens) + 1 if normalised else 1))
            for each in result.hypotheses
        ]
        for result in run.results
    ]
