"""The experiment of Stahlberg et al. (2016): the same models on n-best lists, in the lattice, and outside it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sacrebleu.metrics import BLEU

from sgnmt_py.errors import SetupError
from sgnmt_py.experiments.bootstrap import RESAMPLES, SEED, estimate
from sgnmt_py.experiments.corpus import Corpus, Lattices, System
from sgnmt_py.experiments.coverage import TextCoverage
from sgnmt_py.experiments.rows import Plan, PlannedRows, Row
from sgnmt_py.tuning.metric import Metric

_SCORE_ROUNDING = 1e-6


@dataclass(frozen=True)
class Comparison:
    corpus: Corpus
    rows: list[Row]
    main: Row
    """The system as it was given, which the p-values compare with."""
    lattices: Lattices
    """As its first `fst` scores them."""
    coverage: list[TextCoverage]
    signature: str

    @property
    def systems(self) -> list[Row]:
        """All that was decoded: the rows, and then their ensembles."""
        return _with_ensembles(self.rows)


def compare(system: System, corpus: Corpus, plan: Plan, on_row: Callable[[Row], None] = lambda _: None) -> Comparison:
    """`system` needs a neural model and an `fst`. `on_row` gets each row once it is decoded and has its BLEU."""
    bleu = corpus.metric("bleu")
    chrf = corpus.metric("chrf")
    metrics = [bleu, *map(corpus.metric, plan.metrics)]
    if len({each.name for each in [*metrics, chrf]}) <= len(metrics):
        raise SetupError("each metric's column needs a name of its own, and BLEU and chrF are always there: drop one")
    planned = PlannedRows(system, corpus, plan)
    rows = planned.all()
    systems = _with_ensembles(rows)
    for row in systems:
        corpus.warm_up(row.system)
    oracles = _Oracles(corpus, bleu)
    for row in systems:
        row.run = corpus.decode(row.system)
        row.estimates = {metric.name: estimate(metric, row.run.texts) for metric in metrics}
        row.chrf = chrf.corpus_score(row.run.texts)
        row.oracle_bleu = oracles.bleu(row.space) if row.space else None
        on_row(row)
    for row in systems:
        if row is not planned.main:
            row.p_values = {name: own.p_against(planned.main.estimates[name]) for name, own in row.estimates.items()}
    _compare_searches(rows)
    coverage = planned.coverage.table(corpus, planned.lattices)
    return Comparison(corpus, rows, planned.main, planned.lattices, coverage, _signature(corpus))


def _with_ensembles(rows: list[Row]) -> list[Row]:
    return rows + [row.ensemble for row in rows if row.ensemble]


def _signature(corpus: Corpus) -> str:
    signature = BLEU(tokenize=corpus.tokenize, references=[each[:1] for each in corpus.references]).get_signature()
    signature.update("bs", RESAMPLES)
    signature.update("seed", SEED)
    return str(signature)


class _Oracles:
    def __init__(self, corpus: Corpus, metric: Metric) -> None:
        self._corpus, self._metric = corpus, metric
        self._known: dict[int, float] = {}

    def bleu(self, space: Lattices) -> float:
        """Of the strings with the fewest word errors against the first reference."""
        if id(space) not in self._known:
            self._known[id(space)] = self._metric.corpus_score(self._corpus.oracles(space))
        return self._known[id(space)]


def _compare_searches(rows: list[Row]) -> None:
    """Means run over the sentences that all these rows translate. Exact search that gives up can itself be beaten."""
    rows = [row for row in rows if row.comparable]
    scores = np.full((len(rows), len(rows[0].run.results)), -np.inf)
    for row, own in zip(rows, scores, strict=True):
        own[:] = [result.hypotheses[0].score if result.hypotheses else -np.inf for result in row.run.results]
    shared, winners = np.flatnonzero((scores > -np.inf).all(axis=0)), scores.argmax(axis=0)
    for row, own in zip(rows, scores, strict=True):
        row.model_score = float(own[shared].mean()) if len(shared) else None
        if any(each.kind == "exact" for each in rows):
            # A GPU's rounding depends on the batch, so one string can have two scores.
            behind = np.flatnonzero(own < scores.max(axis=0) - _SCORE_ROUNDING)
            row.search_errors = sum(row.run.results[at].text != rows[winners[at]].run.results[at].text for at in behind)
