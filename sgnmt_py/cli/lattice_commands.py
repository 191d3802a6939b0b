"""What each command of `sgnmt lattice` makes of one lattice, and the loop that takes it over a set."""

import math
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import STANDARD_STREAM, has_line_number, read_lines
from sgnmt_py.lattices import operations
from sgnmt_py.lattices.drawing import dot_text, picture
from sgnmt_py.lattices.framing import with_boundaries
from sgnmt_py.lattices.labels import LatticeTest
from sgnmt_py.lattices.lattice import EPSILON, Lattice, failing_alone
from sgnmt_py.lattices.minimising import minimise
from sgnmt_py.lattices.nbest import NbestFile, NbestList
from sgnmt_py.lattices.oracle import MAX_REFERENCE_WORDS, oracle
from sgnmt_py.lattices.posteriors import check_orders, ngram_posteriors
from sgnmt_py.lattices.pruning import prune
from sgnmt_py.lattices.reference_words import reference_words
from sgnmt_py.lattices.running_text import running_text
from sgnmt_py.lattices.sets import file_set, lattice_set, numbered_files
from sgnmt_py.lattices.sources import LatticeSource
from sgnmt_py.lattices.union import union
from sgnmt_py.lattices.writers import binary, text
from sgnmt_py.lattices.writers.numbering import Numbering
from sgnmt_py.read_ahead import in_bursts
from sgnmt_py.saving import FileDraft, NumberedDraft, refuse_overwriting

MAX_NBEST = 1_000_000
_BURST_ARCS = 20_000  # read before any is rendered: about 30 sentences
_BURST_BYTES = 1 << 19  # rendered before any is written
_LATTICE_SUFFIXES = {"fst": "fst", "att": "att", "txt": "att", "far": "far", "plf": "plf"}
_DRAWING_SUFFIXES = {"dot": "dot", "gv": "dot", "svg": "svg", "pdf": "pdf", "png": "png"}
_INFO_COLUMNS = ("id", "status", "states", "arcs", "epsilons", "words", "paths", "longest", "best_cost", "best_path")


@dataclass(frozen=True)
class Task:
    render: Callable[[int, Lattice], bytes]
    """Given a lattice's number and the lattice."""
    placeholder: Callable[[int], bytes] = lambda number: b""
    """Keeps the place of a lattice that failed."""
    join: Callable[[Iterable[bytes]], Iterable[bytes]] | None = None
    """Makes a file of what was rendered, if the format can hold many lattices."""
    stays_bare: LatticeTest | None = None
    """Tells the lattices that come out the same without their words, which then need not be looked up."""


class _Input(NamedTuple):
    """A lattice, or why it could not be read. That is reported in its turn, so that errors stay in order."""

    number: int
    lattice: Lattice | None = None
    name: str = ""
    fault: str = ""


class Run:
    """A command's inputs, and a method for each command that gives its task."""

    def __init__(self, options: Namespace) -> None:
        self.options, self.failures = options, 0
        self.feature_weights = getattr(options, "feature_weights", None)
        self.source = LatticeSource(None, options.trg_wmap, options.indexing_scheme, self.feature_weights)
        self.strip = self.source.labels.without_boundaries
        self.numbering = Numbering(self.source.labels, getattr(options, "embed_symbols", False))
        if options.command == "from-nbest":
            self.set = file_set(NbestFile(options.input), options.range)
        else:
            self.set = lattice_set(options.input, options.range)
        self.others = [lattice_set(path, options.range) for path in getattr(options, "others", ())]

    def info(self) -> Task:
        def row(*cells: object) -> bytes:
            return ("\t".join(map(str, cells)) + "\t" * (len(_INFO_COLUMNS) - len(cells)) + "\n").encode()

        def describe(number: int, lattice: Lattice) -> bytes:
            inner = self.strip(lattice)
            digits = operations.backward(operations.rescored(inner, 0.0), True)[0] / math.log(10)
            paths = round(10**digits) if digits < 9 else f"{10 ** (digits % 1):.2f}e{int(digits)}"
            best = " ".join(inner.words_of(inner.labels[operations.best_arcs(inner)])).split()
            sizes = lattice.num_states, lattice.num_arcs, np.sum(lattice.labels == EPSILON)
            words, cost = len(np.setdiff1d(inner.labels, EPSILON)), 0 - operations.backward(inner, False)[0]
            return row(number, "ok", *sizes, words, paths, operations.longest(inner), f"{cost:.4f}", " ".join(best))

        return Task(describe, lambda number: row(number, "failed"), lambda rows: chain([row(*_INFO_COLUMNS)], rows))

    def convert(self, change: Callable[[Lattice], Lattice] = lambda lattice: lattice) -> Task:
        options, name = self.options, self._format(_LATTICE_SUFFIXES, "att")
        is_binary = name in ("fst", "far")
        if not is_binary and (options.arc_type or options.embed_symbols):
            raise SetupError(f"--arc_type and --embed_symbols have no effect on the format {name}; leave them out")
        arc_type = options.arc_type or ("standard" if name == "far" else None)  # An archive has one arc type.

        def write(lattice: Lattice | None) -> bytes:
            if is_binary:
                return binary.fst_bytes(lattice, arc_type, self.numbering)
            return (text.att_text if name == "att" else text.plf_line)(lattice).encode()

        join = binary.archive_chunks if name == "far" else iter if name == "plf" else None
        stays_bare = self.numbering.keeps_ids if is_binary else None
        return Task(lambda _, lattice: write(change(lattice)), lambda _: write(None), join, stays_bare)

    from_nbest = convert

    def push(self) -> Task:
        scale, sums, keep_total = self.options.scale, self.options.semiring == "log", self.options.keep_total
        operations.check_scale(scale)
        return self.convert(
            lambda lattice: operations.push(operations.scaled(operations.determinise(lattice), scale), sums, keep_total)
        )

    def prune(self) -> Task:
        return self.convert(lambda lattice: prune(lattice, self.options.threshold))

    def union(self) -> Task:
        options, numbers = self.options, self.set.numbers
        operations.check_scale(options.scale)
        weights = options.weights or [1.0] * (1 + len(self.others))
        if len(weights) != 1 + len(self.others) or not all(0 < weight < 1e15 for weight in weights):
            raise SetupError(f"--weights needs a number above 0 for each of the {1 + len(self.others)} inputs")
        for path, other in zip(options.others, self.others, strict=True):
            if other.numbers != numbers:
                raise SetupError(f"{path} has {len(other.numbers)} lattices but {options.input} has {len(numbers)}")
        rows = zip(numbers, *(other.items for other in self.others), strict=False)
        writing = self.convert()

        def render(number: int, lattice: Lattice) -> bytes:
            _, *items = next(row for row in rows if row[0] == number)  # past those of any lattice that failed
            parts = [self.strip(each) for each in (lattice, *map(self.source.read, items))]
            joined = union(parts, weights, options.scale)
            return writing.render(number, self.numbering.as_bare_ids(joined) if lattice.words is None else joined)

        return Task(render, writing.placeholder, writing.join)

    def nbest(self) -> Task:
        count, width = self.options.nbest, len(self.feature_weights or ())
        if not 1 <= count <= MAX_NBEST:
            raise SetupError(f"--nbest must be between 1 and {MAX_NBEST:,}, not {count}")
        return Task(
            lambda number, each: text.nbest_text(self.strip(each), number - 1, count, width).encode(), join=iter
        )

    def posteriors(self) -> Task:
        options = self.options
        check_orders(options.min_ngram_order, options.max_ngram_order)

        def render(_: int, lattice: Lattice) -> bytes:
            found = ngram_posteriors(self.strip(lattice), options.max_ngram_order, options.scale)
            ids = self.numbering.boundary_ids if lattice.words is None else {}
            return text.posteriors_text(found, options.min_ngram_order, ids).encode()

        return Task(render)

    def oracle(self) -> Task:
        path, numbers = self.options.reference, self.set.numbers
        references, last = list(read_lines(path)), numbers[-1]
        if len(references) < last or (not self.options.range and any(map(str.strip, references[last:]))):
            raise SetupError(f"{path} has {len(references)} lines but the lattices end at {last}; give one for each")
        outputs, errors, lengths = [], [], []

        def render(number: int, lattice: Lattice) -> bytes:
            found = oracle(self.strip(lattice), references[number - 1])
            outputs.append(running_text(found.words))
            errors.append(found.errors)
            lengths.append(found.reference_length)
            return f"{outputs[-1]}\n".encode()

        def placeholder(number: int) -> bytes:
            length = sum(1 for _ in islice(reference_words(references[number - 1], ()), MAX_REFERENCE_WORDS))
            outputs.append("")
            errors.append(length)
            lengths.append(length)
            return b"\n"

        def reported(lines: Iterable[bytes]) -> Iterator[bytes]:
            from sacrebleu.metrics import BLEU

            yield from lines
            bleu = BLEU(force=True)
            score = bleu.corpus_score(outputs, [references[numbers[0] - 1 : last]]).score
            rate = 100 * sum(errors) / max(sum(lengths), 1)
            print(f"oracle by word errors: WER {rate:.2f}%, BLEU {score:.2f} ({bleu.get_signature()})", file=sys.stderr)

        if has_line_number(self.options.output):
            raise SetupError("the oracle strings go into one file, a line each; leave `%d` out of OUTPUT")
        return Task(render, placeholder, reported)

    def draw(self) -> Task:
        kind = self._format(_DRAWING_SUFFIXES, "dot")
        return Task(lambda _, lattice: dot_text(lattice).encode() if kind == "dot" else picture(lattice, kind))

    def rendered(self, task: Task) -> Iterator[bytes]:
        numbered = zip(self.set.numbers, self.set.items, strict=False)
        inputs = (self._read(number, item, task) for number, item in numbered)
        for each in in_bursts(inputs, lambda each: each.lattice.num_arcs if each.lattice else 0, _BURST_ARCS):
            yield self._render(each, task)

    def _read(self, number: int, item: Any, task: Task) -> _Input:
        try:
            if self.options.command == "from-nbest":
                lattice = self._from_list(number, item)
            else:
                lattice = self.source.read(item, task.stays_bare)
        except InputError as error:
            return _Input(number, fault=str(error))  # Reading names the file itself.
        return _Input(number, lattice, name=str(getattr(item, "name", item)))

    def _render(self, given: _Input, task: Task) -> bytes:
        fault = given.fault
        if given.lattice:
            try:
                with failing_alone():
                    return task.render(given.number, given.lattice)
            except InputError as error:
                fault = f"{given.name}: {error}"
        print(f"error: {fault}", file=sys.stderr)
        self.failures += 1
        return task.placeholder(given.number)

    @failing_alone()
    def _from_list(self, number: int, entries: NbestList | None) -> Lattice:
        if entries is None:
            raise InputError(f"{self.options.input} has no entry with id {number - 1}, so lattice {number} is empty")
        tree = self.strip(self.source.read(entries.lattice(self.options.feature)))
        lattice = minimise(operations.determinise(with_boundaries(tree)))
        return self.numbering.as_bare_ids(lattice) if tree.words is None else lattice

    def _format(self, suffixes: dict[str, str], for_stream: str) -> str:
        path = self.options.output
        if self.options.format or path == STANDARD_STREAM:
            return self.options.format or for_stream
        suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1][1:]
        if suffix not in suffixes:
            raise SetupError(
                f"cannot tell which format {path} should have; give --format, or end it in .{', .'.join(suffixes)}"
            )
        return suffixes[suffix]


def run_command(options: Namespace) -> int:
    run, path = Run(options), options.output
    task: Task = getattr(run, options.command.replace("-", "_"))()
    numbers, file_each = run.set.numbers, has_line_number(path)
    if len(numbers) > 1 and not file_each and not task.join:
        raise SetupError(
            f"there are {len(numbers)} lattices but the format holds one; put `%d` in OUTPUT, or give a --range"
        )
    sets_files = [file for each in (run.set, *run.others) for file in each.files]
    inputs = list(filter(None, [*sets_files, options.trg_wmap, getattr(options, "reference", None)]))
    join = task.join or iter
    if file_each:
        if earlier := numbered_files(path):  # in any subfolder, where the draft would not look for them
            refuse_overwriting(earlier.values(), inputs)
        with NumberedDraft.of_pattern(path, "OUTPUT", (), options.range) as files:
            for number, content in zip(numbers, in_bursts(run.rendered(task), len, _BURST_BYTES), strict=True):
                files.write(files.name(number), join([content]))
            files.swap_in()
    else:
        with FileDraft(path, "OUTPUT", inputs) as file:
            contents = run.rendered(task)
            file.write(join(chain([next(contents)], contents)))  # A wrong option shows before anything is printed.
            file.swap_in()
    return 1 if run.failures else 0
