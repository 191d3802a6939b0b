"""Searches sentences in batches, on the calling thread."""

import gc
import math
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from sgnmt_py.arrays import Bools, Floats
from sgnmt_py.errors import InputError, SetupError, is_out_of_memory
from sgnmt_py.predictors.contract import Job, Predictor, Space
from sgnmt_py.runtime.feed import Line
from sgnmt_py.runtime.respelling import Respeller
from sgnmt_py.runtime.results import ResultBuilder
from sgnmt_py.runtime.samples import Chooser, with_sample_status
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.beam import beam_search
from sgnmt_py.search.candidates import Combination
from sgnmt_py.search.exact import EXACT_SEARCHES, exact_search
from sgnmt_py.search.settings import Settings
from sgnmt_py.sentence import Result

LENGTH_FACTOR = 2.0
LENGTH_ALLOWANCE = 10  # tokens that any output may have beyond its multiple of the source's length
_BEAM_FOR_EACH_BANK = ("grid", "sampling")


class _Task(NamedTuple):
    job: Job
    prepared: list[Any]  # by each predictor


@dataclass(frozen=True)
class _Outcome:
    results: list[Result]
    were_cramped: Bools  # [sentences]: whether the length limit got in the way


class Searcher:
    """`names` label the totals of the predictors that results list. These come first."""

    def __init__(
        self,
        predictors: Sequence[Predictor],
        weights: Floats,
        names: list[str],
        settings: Settings,
    ) -> None:
        self.predictors = predictors
        self.settings = settings
        self.if_abstained: Searcher | None = None
        """Searches the sentences on which every predictor that may abstain does. Those have no weight there."""
        self.if_unconstrained: Searcher | None = None
        """Searches the sentences that neither require nor avoid anything. It lacks the last predictor."""
        self.vocabulary = predictors[0].vocabulary
        self.reader = next(filter(None, (predictor.reader for predictor in predictors)), None)
        self.readers_weight = sum(weight for each, weight in zip(predictors, weights, strict=True) if each.reader)
        neural = [predictor for predictor in predictors if predictor.is_neural]
        self.batch_rows = min(predictor.batch_rows for predictor in neural or predictors)
        in_lattice = any(each.space is Space.LATTICE for each in predictors)
        if in_lattice and settings.search == "beam" and "lattice_threshold" in settings.search_rules:
            self.batch_rows *= 2  # the threshold leaves about half of the slots empty
        if settings.search == "dba" and neural:
            self.batch_rows *= 2  # forecasts and drafts take far fewer rows than the beam has
        self._weights = weights
        self._names = names
        self._applies_constraints = any(each.applies_constraints for each in predictors)
        self._reads_hints = any(each.reads_hints for each in predictors)
        # Lattices come first, then others that restrict, then constraints: each notes in the job what later ones need.
        turns = [(not each.restricts, each.space is Space.OPEN, not each.applies_constraints) for each in predictors]
        memories_first = sorted(range(len(predictors)), key=lambda index: not predictors[index].is_memory)
        self._preparing_order = sorted(memories_first, key=turns.__getitem__)
        self._results = ResultBuilder(self.vocabulary, names)
        self._search_settings = settings.for_candidates or settings
        self._chooser = Chooser(settings, self.vocabulary) if settings.for_candidates else None
        score_weights = np.zeros_like(weights) if self._chooser else weights  # MBR's scores are not the predictors'
        self._respeller = Respeller(predictors, score_weights, names, settings.length_norm, self.reader)

    def varied(self, *restrictions: Predictor, **settings: Any) -> "Searcher":
        """With other settings, and with more predictors, whose items come last and whose scores do not count."""
        for predictor in restrictions:
            predictor.bind(self.vocabulary)
        weights = np.pad(self._weights, (0, len(restrictions)))
        other = Searcher([*self.predictors, *restrictions], weights, self._names, replace(self.settings, **settings))
        other.if_abstained = self.if_abstained and self.if_abstained.varied(*restrictions, **settings)
        return other

    def search(self, lines: Sequence[Line], cancelled: threading.Event) -> list[Result]:
        """A result for each line, in order."""
        results: dict[int, Result] = {}
        waiting: dict[Searcher, dict[int, _Task]] = defaultdict(dict)
        rows: Counter[Searcher] = Counter()

        def search_waiting(searcher: Searcher) -> None:
            tasks = waiting.pop(searcher)
            del rows[searcher]
            results.update(zip(tasks, searcher._search_within_memory(list(tasks.values()), cancelled), strict=True))

        for number in sorted(range(len(lines)), key=lambda number: -len(lines[number].sentence.text)):
            try:
                searcher, task = self._routed(self._prepare(lines[number]))
            except InputError as error:
                results[number] = Result(lines[number].id, "failed", message=str(error))
                continue
            waiting[searcher][number] = task
            rows[searcher] += searcher._rows_for(task)
            if rows[searcher] >= searcher.batch_rows:
                search_waiting(searcher)
        for searcher in list(waiting):
            search_waiting(searcher)
        return [results[number] for number in range(len(lines))]

    def for_line(self, line: Line) -> "Searcher":
        """The one that `search` hands this line to."""
        return self._routed(self._prepare(line))[0]

    def _routed(self, task: _Task) -> tuple["Searcher", _Task]:
        """A sentence is searched as it would be without the predictors that have nothing to say about it."""
        if self.if_unconstrained and not task.job.is_constrained:
            free = self.if_unconstrained
            return free._routed(task._replace(prepared=task.prepared[: len(free.predictors)]))
        opinions = (prepared for each, prepared in zip(self.predictors, task.prepared, strict=True) if each.may_abstain)
        if self.if_abstained and all(opinion is None for opinion in opinions):
            return self.if_abstained, task
        return self, task

    def _rows_for(self, task: _Task) -> int:
        return self.settings.beam * (task.job.banks if self._search_settings.search in _BEAM_FOR_EACH_BANK else 1)

    def can_prepare(self, line: Line) -> bool:
        """False if, for one, no string of its lattice meets its constraints."""
        try:
            self._prepare(line)
        except InputError:
            return False
        return True

    def _prepare(self, line: Line) -> _Task:
        sentence = line.sentence
        needs_constraints = sentence.avoid or (sentence.constraints and not self._reads_hints)
        if needs_constraints and not self._applies_constraints:
            raise SetupError(f"sentence {line.id} has constraints: build the decoder with constraints=Constraints()")
        if sentence.lattice is not None and not any(each.reads_sentence_lattice for each in self.predictors):
            raise SetupError(f"sentence {line.id} has a lattice that no predictor reads: add Fst(), with no argument")
        job = Job(line.id, sentence, len(sentence.text.split()))
        prepared: list[Any] = [None] * len(self.predictors)
        for index in self._preparing_order:
            prepared[index] = self.predictors[index].prepare(job, line.items[index])
        return _Task(job, prepared)

    def _search_within_memory(self, tasks: list[_Task], cancelled: threading.Event) -> list[Result]:
        """When memory runs out, this batch and all later ones are halved."""
        try:
            results = self._search_to_the_end(tasks, cancelled)
            jobs, prepared = zip(*tasks, strict=True)
            return self._respeller.respelled(results, jobs, prepared, ranks=self.settings.search != "sampling")
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        gc.collect()
        for predictor in self.predictors:
            predictor.free_memory()
        if len(tasks) == 1:
            return [Result(tasks[0].job.id, "failed", message="out of memory: use a smaller beam, or fewer threads")]
        half = len(tasks) // 2
        self.batch_rows = min(self.batch_rows, half * self.settings.beam)
        return self._search_within_memory(tasks[:half], cancelled) + self._search_within_memory(tasks[half:], cancelled)

    def _search_to_the_end(self, tasks: list[_Task], cancelled: threading.Event) -> list[Result]:
        """A model can need many more pieces for its target language than for its source, which only an output shows.

        So where the default limit got in the way, the source is measured again in that output's pieces.
        """
        limits = [self._length_limit(task.job, task.job.source_length) for task in tasks]
        outcome = self._search(tasks, limits, cancelled)
        results = outcome.results
        if self.settings.max_len_factor is not None:
            return results
        cramped = np.flatnonzero(outcome.were_cramped).tolist()
        measured = {number: self._limit_in_pieces_of(results[number], tasks[number].job) for number in cramped}
        wider = {number: limit for number, limit in measured.items() if limit > limits[number]}
        if wider:
            retried = self._search([tasks[number] for number in wider], list(wider.values()), cancelled)
            for number, result in zip(wider, retried.results, strict=True):
                kept = result if result.status == "ok" else results[number]  # one that loops gains nothing
                results[number] = replace(kept, expansions=results[number].expansions + result.expansions)
        return results

    def _limit_in_pieces_of(self, result: Result, job: Job) -> int:
        """The length limit if the source took as many pieces for a byte, or for a character, as this output does."""
        if not result.text:
            return 0
        source, output = job.sentence.text, result.text
        source_per_output = max(len(source.encode()) / len(output.encode()), len(source) / len(output))
        return self._length_limit(job, math.ceil(len(result.hypotheses[0].tokens) * source_per_output))

    def _search(self, tasks: list[_Task], limits: list[int], cancelled: threading.Event) -> _Outcome:
        jobs, prepared = zip(*tasks, strict=True)
        columns = zip(self.predictors, zip(*prepared, strict=True), strict=True)
        scorers = [predictor.scorer(column) for predictor, column in columns]
        restricts = [predictor.restricts for predictor in self.predictors]
        batch = Batch(
            Combination(scorers, self._weights, restricts, self.vocabulary),
            self._search_settings,
            [job.sentence.text for job in jobs],
            np.array(limits),
            np.array([job.banks for job in jobs]),
            [self._results.identity(job) for job in jobs],
            cancelled,
        )
        search = exact_search if batch.settings.search in EXACT_SEARCHES else beam_search
        search(batch)
        were_cramped = batch.were_cramped()
        if self._chooser:
            self._chooser.rerank(jobs, batch)
        results = self._results.build(jobs, batch)
        if self.settings.search == "sampling":
            results = list(map(with_sample_status, results, jobs, limits, repeat(self.settings.nbest)))
        return _Outcome(results, were_cramped)

    def _length_limit(self, job: Job, source_length: int) -> int:
        factor = self.settings.max_len_factor or LENGTH_FACTOR
        relative = factor * source_length + LENGTH_ALLOWANCE + job.extra_length
        return int(min(job.max_length or relative, job.length_cap))
