"""The systems that a comparison decodes, which are the rows of Table 3 in Stahlberg et al. (2016)."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from sgnmt_py.errors import SetupError
from sgnmt_py.experiments.bootstrap import Estimate
from sgnmt_py.experiments.corpus import Corpus, Lattices, Run, System
from sgnmt_py.experiments.coverage import Coverage, Training
from sgnmt_py.experiments.lists import full_expansions, prefix_tree
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.pruning import prune
from sgnmt_py.metrics.plugins import MetricChoice
from sgnmt_py.predictors.contract import Predictor
from sgnmt_py.predictors.fst import Fst
from sgnmt_py.predictors.ngramc import NgramRewards
from sgnmt_py.predictors.word_count import WordCount
from sgnmt_py.search.exact import EXACT_SEARCHES

Kind = Literal[
    "1-best", "alone", "nmt-list", "list", "cut", "nmt-lattice", "partial", "lattice", "soft", "other",
    "beam", "pruning", "exact",
]  # fmt: skip
_WITHOUT_ENSEMBLE = ("1-best", "beam", "pruning", "exact")
_SOFT_WEIGHTS = (0.2, -0.3)  # of ngramc and wc, beside a neural weight of 1: low enough for a weak lattice
_NO_LIMIT = 1 << 60


@dataclass(frozen=True)
class Plan:
    """What is wanted besides the fixed rows and columns."""

    sizes: Sequence[int] = (10, 100)
    beams: Sequence[int] = ()
    thresholds: Sequence[float] = ()
    exact: bool = False
    max_node_expansions: int | None = None  # of the exact search
    systems: Mapping[str, System] = field(default_factory=dict)  # further rows, by name
    ensemble: Sequence[Predictor] = ()  # neural models that join each row's own, for a second decoding
    metrics: Sequence[MetricChoice] = ()  # further columns
    training: Training | None = None


@dataclass(eq=False)
class Row:
    """Expansions are means for a sentence. What does not apply to a row is None."""

    name: str
    kind: Kind
    system: System
    setting: float | None = None  # the size, beam or threshold
    space: Lattices | None = None  # what is searched
    comparable: bool = False  # whether it maximises the same score as the main row
    flat_expansions: float | None = None
    tree_expansions: float | None = None
    lattices: Lattices | None = None  # as its first `fst` scores them, if the main row's differ
    ensemble: "Row | None" = None
    run: Run = field(init=False)
    estimates: dict[str, Estimate] = field(default_factory=dict)  # by metric: BLEU and the user's own
    p_values: dict[str, float] = field(default_factory=dict)  # the same, against the main row
    chrf: float = 0.0
    oracle_bleu: float | None = None
    model_score: float | None = None
    search_errors: int | None = None

    @property
    def bleu(self) -> float:
        return self.estimates["BLEU"].score

    @property
    def margin(self) -> float:
        return self.estimates["BLEU"].margin

    @property
    def p_value(self) -> float | None:
        return self.p_values.get("BLEU")

    @property
    def expansions(self) -> float:
        return float(np.mean([result.expansions for result in self.run.results]))


class PlannedRows:
    def __init__(self, system: System, corpus: Corpus, plan: Plan) -> None:
        self._decoder = system.decoder()
        self._neural = [index for index, each in enumerate(system.predictors) if each.is_neural]
        if not (self._neural and _fsts(system)):
            raise SetupError("a comparison needs a neural model and lattices: give --predictors nmt,fst at the least")
        if (search := self._decoder.settings.search) in ("sampling", "mbr"):
            raise SetupError(f"the rows compare searches for the best model score: give {search} as a row of --also")
        self._system = corpus.in_memory(system)
        self._corpus = corpus
        self._plan = plan
        self._at, self._fst = _fsts(self._system)[0]
        self._common = {name: system.options.get(name) for name in ("constraints", "threads", "batch_size")}
        self._common["search_rules"] = self._decoder.settings.search_rules
        # A softmax over the tokens that a lattice allows is another model in each part of that lattice.
        self._parts_are_comparable = all(_unnormalised(each) is each for each in system.predictors)
        self.lattices = corpus.each_lattice(self._fst.inputs, self._fst.scored)
        self.coverage = Coverage(self._decoder.vocabulary, plan.training)
        self.main = Row("lattice search", "lattice", self._system, space=self.lattices, comparable=True)

    def all(self) -> list[Row]:
        rows = [*self._baselines(), *self._lists(), *self._in_the_lattice(), *self._others(), *self._sweeps()]
        for row in rows:
            if self._plan.ensemble and row.kind not in _WITHOUT_ENSEMBLE:
                row.ensemble = _with_ensemble(row, self._plan.ensemble)
        return rows

    def _baselines(self) -> Iterator[Row]:
        yield Row("lattice 1-best", "1-best", System([self._fst], [1], self._common))
        yield Row("NMT alone", "alone", self._unguided())

    def _lists(self) -> Iterator[Row]:
        corpus = self._corpus
        exact = {"search": "dfs", "beam": None, "max_node_expansions": _NO_LIMIT}
        for size in self._plan.sizes:
            trees = corpus.each_lattice(self.lattices, partial(prefix_tree, size=size))
            counts = corpus.each_lattice(trees, partial(full_expansions, vocabulary=self._decoder.vocabulary))
            flat, tree = np.sum(list(filter(None, counts)), axis=0) / len(corpus.lines)
            name = f"{size}-best rescoring"
            neural = self._neural_scores_in(trees).with_options(**exact)
            whole = self._inside(trees).with_options(**exact)
            yield Row(f"{name}, NMT scores only", "nmt-list", neural, size, trees, False, flat, tree)
            yield Row(name, "list", whole, size, trees, self._parts_are_comparable, flat, tree)

    def _in_the_lattice(self) -> Iterator[Row]:
        name = "lattice search, NMT scores only"
        cut = self._corpus.each_lattice(self.lattices, self.coverage.cut)
        if cut != self.lattices:
            system = self._neural_scores_in(cut)
            yield Row(f"{name}, NMT vocabulary", "cut", system, space=cut, lattices=self._scored(system))
        yield Row(name, "nmt-lattice", self._neural_scores_in(self.lattices), space=self.lattices)
        yield from self._partial_systems()
        yield self.main

    def _partial_systems(self) -> Iterator[Row]:
        """Further predictors join one at a time, at the weights that they have in the whole."""
        predictors = self._system.predictors
        labels = list(self._decoder.weights)
        word_counts = [index for index, each in enumerate(predictors) if isinstance(each, WordCount)]
        joined = {self._neural[0], self._at, *word_counts}
        for index in sorted(set(range(len(predictors))) - joined):
            names = "+".join(labels[each] for each in sorted(joined))
            yield Row(f"lattice search, {names}", "partial", self._system.part(sorted(joined)), space=self.lattices)
            joined.add(index)

    def _others(self) -> Iterator[Row]:
        if not any(map(_is_soft, self._plan.systems.values())):
            neural = self._unguided()
            rewards = NgramRewards(lattices=self.lattices, indexing_scheme=self._fst.labels.indexing_scheme)
            weights = [*neural.weights, *(weight * sum(neural.weights) for weight in _SOFT_WEIGHTS)]
            soft = System([*neural.predictors, rewards, WordCount()], weights, self._common)
            yield Row("soft lattice, untuned", "soft", soft)
        for name, other in self._plan.systems.items():
            system = self._corpus.in_memory(other)
            yield Row(name, "other", system, lattices=self._scored(system) if _fsts(system) else None)

    def _sweeps(self) -> Iterator[Row]:
        system = self._system
        plan = self._plan
        search = self._decoder.settings.search
        beam_search = None if search in (*EXACT_SEARCHES, "greedy") else search
        for beam in plan.beams:
            wider = system.with_options(search=beam_search, beam=beam, max_node_expansions=None)
            yield Row(f"beam {beam}", "beam", wider, beam, self.lattices, True)
        for threshold in plan.thresholds:
            pruned = self._corpus.each_lattice(self.lattices, partial(prune, threshold=threshold))
            name = f"pruned at {threshold:g}"
            yield Row(name, "pruning", self._inside(pruned), threshold, pruned, self._parts_are_comparable)
        if plan.exact:
            exact = system.with_options(search="dfs", beam=None, max_node_expansions=plan.max_node_expansions)
            yield Row("exact search", "exact", exact, None, self.lattices, True)

    def _unguided(self) -> System:
        neural = self._system.part(self._neural)
        return System(list(map(_unnormalised, neural.predictors)), neural.weights, self._common)

    def _inside(self, scored: Lattices) -> System:
        """The system on a part of each lattice, in which every string keeps its score."""
        part = Fst(scored, push="none", indexing_scheme=self._fst.labels.indexing_scheme)
        return self._system.with_predictor(self._at, part)

    def _neural_scores_in(self, scored: Lattices) -> System:
        system = self._inside(scored).part([*self._neural, self._at])
        return System(system.predictors, [*system.weights[:-1], 0], system.options)

    def _scored(self, system: System) -> Lattices:
        """Those that equal the main system's are not kept twice."""
        _, fst = _fsts(system)[0]
        pairs = zip(self._corpus.each_lattice(fst.inputs, fst.scored), self.lattices, strict=True)
        return [main if own and main and _are_equal(own, main) else own for own, main in pairs]


def _are_equal(one: Lattice, other: Lattice) -> bool:
    return one.words == other.words and all(map(np.array_equal, one.arrays, other.arrays))


def _fsts(system: System) -> list[tuple[int, Fst]]:
    return [(index, each) for index, each in enumerate(system.predictors) if isinstance(each, Fst)]


def _with_ensemble(row: Row, members: Sequence[Predictor]) -> Row | None:
    """Each new member gets the mean neural weight, and all are scaled to the old sum, so other weights still fit."""
    pairs = list(zip(row.system.predictors, row.system.weights, strict=True))
    neural = [weight for predictor, weight in pairs if predictor.is_neural]
    if not neural:
        return None
    share = len(neural) / (len(neural) + len(members))
    weights = [weight * share if predictor.is_neural else weight for predictor, weight in pairs]
    weights += [share * sum(neural) / len(neural)] * len(members)
    if not _fsts(row.system):
        members = list(map(_unnormalised, members))
    system = System([*row.system.predictors, *members], weights, row.system.options)
    return Row(f"{row.name}, ensemble", row.kind, system, row.setting, lattices=row.lattices)


def _unnormalised(predictor: Predictor) -> Predictor:
    """For use outside the lattice, where there are no allowed tokens to normalise among."""
    if getattr(predictor, "normalization", "none") != "none":
        predictor = copy.copy(predictor)
        vars(predictor)["normalization"] = "none"
    return predictor


def _is_soft(system: System) -> bool:
    has_rewards = any(isinstance(each, NgramRewards) for each in system.predictors)
    return has_rewards and not any(each.restricts for each in system.predictors)
