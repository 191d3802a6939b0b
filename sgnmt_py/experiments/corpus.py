"""A set of sentences that is decoded again and again, and the systems that decode it."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard, TypeVar

from sgnmt_py.decoder import Decoder
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.experiments.corpus_metric import corpus_metric
from sgnmt_py.lattices.lattice import Lattice, failing_alone
from sgnmt_py.lattices.oracle import oracle
from sgnmt_py.lattices.running_text import running_text
from sgnmt_py.metrics.plugins import MetricChoice
from sgnmt_py.predictors.contract import Job, Predictor
from sgnmt_py.predictors.fst import Fst
from sgnmt_py.predictors.ngramc import NgramRewards
from sgnmt_py.runtime.feed import Feed, Line
from sgnmt_py.sentence import Result, Sentence
from sgnmt_py.tuning.metric import Metric
from sgnmt_py.workers import available_cores

T = TypeVar("T")
Lattices = list[Lattice | None]
"""One for each line from the first of the file. Lines that are blank, failed or before the range have none."""


@dataclass(frozen=True)
class System:
    """What a `Decoder` is built from. `options` are its keywords."""

    predictors: Sequence[Predictor]
    weights: Sequence[float]
    options: dict[str, Any] = field(default_factory=dict)

    def decoder(self) -> Decoder:
        return Decoder(self.predictors, self.weights, **self.options)

    def with_options(self, **options: Any) -> "System":
        return replace(self, options=self.options | options)

    def with_predictor(self, index: int, predictor: Predictor) -> "System":
        return replace(self, predictors=[*self.predictors[:index], predictor, *self.predictors[index + 1 :]])

    def part(self, indices: Sequence[int]) -> "System":
        return System([self.predictors[i] for i in indices], [self.weights[i] for i in indices], self.options)


@dataclass(frozen=True)
class Run:
    decoder: Decoder
    results: list[Result]
    seconds: float

    @property
    def texts(self) -> list[str]:
        return [result.text for result in self.results]

    @property
    def unfinished(self) -> int:
        """The sentences that failed, or that a limit on length or expansions cut short."""
        return sum(result.status != "ok" for result in self.results)


def reads_lattices(predictor: Predictor) -> TypeGuard[Fst | NgramRewards]:
    return isinstance(predictor, Fst) or (isinstance(predictor, NgramRewards) and predictor.reads_lattices)


class Corpus:
    """Sentences with one or more complete translations, or only their lines `span[0]` to `span[1]`, counted from 1.

    A sentence that fails counts as an empty translation. `on_failure` is told its line and the cause, once.
    `tokenize` names sacreBLEU's tokeniser.
    """

    def __init__(
        self,
        sentences: Iterable[str | Sentence],
        references: Sequence[Sequence[str]],
        span: tuple[int, int] | None = None,
        on_failure: Callable[[int, str], None] = lambda line, message: None,
        tokenize: str | None = None,
    ) -> None:
        self.tokenize = tokenize
        self._sentences, self._span, self._on_failure = list(sentences), span, on_failure
        if not (self._sentences and {len(each) for each in references} == {len(self._sentences)}):
            raise SetupError("give some sentences, and a list of references that each have a line for every sentence")
        self.lines = self._lines(None)
        if all(line.is_blank for line in self.lines):
            raise SetupError("the source has only blank lines: give some sentences")
        self.references = [[each[line.id - 1] for line in self.lines] for each in references]
        self.failed: set[int] = set()

    def metric(self, choice: MetricChoice) -> Metric:
        return corpus_metric(choice, self.references, [line.sentence.text for line in self.lines], self.tokenize)

    def decode(self, system: System) -> Run:
        decoder, started = system.decoder(), time.perf_counter()
        results = list(decoder.decode(self._sentences, self._span))
        seconds = time.perf_counter() - started
        self._note({result.id: result.message for result in results if result.status == "failed"})
        return Run(decoder, results, seconds)

    def warm_up(self, system: System) -> None:
        """Show a wrong set-up, and load the inner loops, which would otherwise count towards the system's time."""
        usable = (line for line in self.lines if not (line.is_blank or line.id in self.failed))
        shortest = min(usable, key=lambda line: len(line.sentence.text), default=self.lines[0])
        list(system.decoder().decode(self._sentences, (shortest.id,) * 2))

    def in_memory(self, system: System) -> System:
        """The same system with its lattices read, so that no later run reads or makes them again."""
        for index, predictor in enumerate(system.predictors):
            if reads_lattices(predictor):
                system = system.with_predictor(index, predictor.over(self._read(predictor, system)))
        return system

    def each_lattice(self, lattices: Iterable[Any] | None, change: Callable[[Lattice], T]) -> list[T | None]:
        """Apply `change` to the lattices of a system that is in memory."""
        return self._each_line(lattices, lambda line: line.items[0] and change(line.items[0]), threads=1)

    def oracles(self, lattices: Lattices) -> list[str]:
        """Each line's string with the fewest word errors against its first reference."""
        first = self.lines[0].id

        def closest(line: Line) -> str:
            lattice, reference = line.items[0], self.references[0][line.id - first]
            return running_text(oracle(lattice, reference).words) if lattice else ""

        return [text or "" for text in self._each_line(lattices, closest, threads=1)[first - 1 :]]

    def _read(self, predictor: Fst | NgramRewards, system: System) -> Lattices:
        def read(line: Line) -> Lattice:
            return predictor.lattice(Job(line.id, line.sentence, len(line.sentence.text.split())), line.items[0])

        return self._each_line(predictor.inputs, read, system.options.get("threads") or available_cores())

    def _each_line(self, inputs: Iterable[Any] | None, work: Callable[[Line], T], threads: int) -> list[T | None]:
        failures = {}

        def attempt(line: Line) -> T | None:
            try:
                with failing_alone():
                    return None if line.is_blank else work(line)
            except InputError as error:
                failures[line.id] = str(error)
                return None

        with ThreadPoolExecutor(threads) as pool:
            items = list(pool.map(attempt, self._lines(inputs)))
        self._note(failures)
        return [*[None] * (self.lines[0].id - 1), *items]

    def _lines(self, inputs: Iterable[Any] | None) -> list[Line]:
        return next(Feed(self._sentences, [inputs], self._span).windows(len(self._sentences)))

    def _note(self, failures: dict[int, str]) -> None:
        if failures and len(failures) == sum(not line.is_blank for line in self.lines):
            raise InputError(f"every sentence fails, as line {min(failures)} does: {failures[min(failures)]}")
        for line in sorted(failures.keys() - self.failed):
            self.failed.add(line)
            self._on_failure(line, failures[line])
