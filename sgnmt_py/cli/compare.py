"""`sgnmt compare`: n-best rescoring against lattice search, as a table and a report."""

import os
import re
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from sgnmt_py.cli.declared import GROUPS
from sgnmt_py.cli.experiment import Experiment, experiment_parser
from sgnmt_py.cli.fingerprint import plugin_files
from sgnmt_py.cli.options import Options, base_name, read_options
from sgnmt_py.cli.parser import Parser
from sgnmt_py.cli.values import numbers
from sgnmt_py.errors import SetupError
from sgnmt_py.files import read_lines
from sgnmt_py.saving import FolderDraft

if TYPE_CHECKING:
    from sgnmt_py.experiments.comparison import Comparison

MAX_SIZE = 100_000
_FILES = ("table.md", "table.tex", "table.csv", "vocabulary.md", "plot.svg", "index.html")
_TRANSLATIONS = r"row[0-9]{2,}\.[a-z0-9-]*\.txt"
_LONGEST_NAME = 80
_LATTICE_SOURCES = {"fst_path", "hiero_path"}
_OWN_TO_EACH_SYSTEM = {
    *(option.name for option in GROUPS["search"]),
    *("predictors", "weights", "closed_vocabulary_normalization", "allow_unk_in_output"),
    *("fst_scale", "fst_push", "ngramc_order", "use_nbest_weights", "forcedlst_sparse_feat"),
}


def _counts(text: str) -> list[int]:
    values = numbers(text)
    if not all(value.is_integer() and 1 <= value <= MAX_SIZE for value in values):
        raise ArgumentTypeError(f"{text!r} is not a list of whole numbers from 1 to {MAX_SIZE}")
    return sorted(set(map(int, values)))


def _thresholds(text: str) -> list[float]:
    values = numbers(text)
    if not all(0 <= value < float("inf") for value in values):
        raise ArgumentTypeError(f"{text!r} is not a list of distances from the best path, which are 0 or more")
    return sorted(set(values))


class _Further(Options):
    """A config file on top of the main system's inputs and models, of which it need not use all."""

    def __init__(self, main: Options, path: str) -> None:
        self._own = read_options([f"--config_file={path}"])
        own = _OWN_TO_EACH_SYSTEM | (_LATTICE_SOURCES if _LATTICE_SOURCES & self._own.given.keys() else set())
        own |= self._own.given.keys()  # or the main system's --lm_path2 would displace this one's --lm_path
        shared = {name: value for name, value in main.given.items() if base_name(name) not in own}
        super().__init__(shared | self._own.given)
        for name in {"src_test", "range"} & self._own.given.keys():
            raise SetupError(f"{path} sets {name}, but all systems translate the same sentences: take it out")

    def refuse_inert(self, present: Sequence[str]) -> None:
        self._own.refuse_inert(present)


def _parser() -> Parser:
    parser = experiment_parser(
        "compare", "Compare n-best rescoring with search in the lattices that the lists are from."
    )
    add = parser.add_argument
    add("--out", metavar="FOLDER", help=f"gets each row's translations, {', '.join(_FILES)}")
    add("--sizes", type=_counts, default=[10, 100], metavar="N,N", help="of the n-best lists (default: 10,100)")
    add("--beams", type=_counts, default=[], metavar="N,N", help="add a row for each beam")
    add("--prune", type=_thresholds, default=[], metavar="X,X", help="add a row for each pruning threshold")
    add("--search_errors", action="store_true", help="add exact search, which is slow, and count the others' errors")
    repeatable = {
        "--also": ("FILE", "add a row for this config file"),
        "--metric": ("FILE.py:FUNCTION", "add a column for your own metric"),
        "--ensemble": ("MODEL", "add a column for each row decoded with this translation model as well"),
    }
    for name, (metavar, meaning) in repeatable.items():
        add(name, action="append", default=[], metavar=metavar, help=f"{meaning}; may be repeated")
    add("--src_train", metavar="FILE", help="the training text of the system that made the lattices, for OOV rates")
    add("--trg_train", metavar="FILE", help="its translations")
    add("--vocabulary_size", type=int, metavar="N", help="take the neural vocabulary to be its N most frequent words")
    return parser


def run(argv: list[str]) -> int:
    experiment = Experiment(_parser(), argv)
    own, options = experiment.own, experiment.options
    _check(own, options)
    from sgnmt_py.search.exact import EXACT_SEARCHES

    limit = options.max_node_expansions
    if own.search_errors and options.decoder not in EXACT_SEARCHES:
        options.given.pop("max_node_expansions", None)  # it is for the exact row alone
    further = {Path(path).stem: _Further(options, path) for path in own.also}
    if len(further) < len(own.also):
        raise SetupError("a row of --also is named after its file, so give the files different names")
    experiment.refuse_output_options(*further.values())
    inputs = experiment.inputs(*further.values()) + plugin_files(*own.metric)
    inputs = list(filter(None, [*inputs, own.src_train, own.trg_train]))
    names = "|".join([*map(re.escape, _FILES), _TRANSLATIONS])
    with FolderDraft(own.out, "--out", inputs, label="report", names=names) if own.out else nullcontext() as draft:
        with redirect_stdout(sys.stderr):  # what a plug-in prints must not enter the table
            comparison = _compare(experiment, further, limit)
        _report(comparison, draft, experiment)
    return 1 if comparison.corpus.failed else 0


def _check(own: Namespace, options: Options) -> None:
    if "fst" not in options.predictors or {"nmt", "nlm"}.isdisjoint(options.predictors):
        raise SetupError("a comparison needs a neural model and lattices: give --predictors nmt,fst at the least")
    if not options.use_fst_weights:
        raise SetupError("the lists are ranked by the lattices' scores: drop --use_fst_weights, and weigh fst by 0")
    if own.out == "":
        raise SetupError("--out needs the name of a folder")
    if "" in own.ensemble:
        raise SetupError("--ensemble needs the name or folder of a model")
    for name, value in (("max_node_expansions", options.max_node_expansions), ("vocabulary_size", own.vocabulary_size)):
        if value is not None and value < 1:
            raise SetupError(f"--{name} must be 1 or more")
    if (own.src_train or own.trg_train or own.vocabulary_size) and not (own.src_train and own.trg_train):
        raise SetupError(
            "vocabularies are counted on both sides of the training text: give --src_train and --trg_train"
        )


def _compare(experiment: Experiment, further: dict[str, _Further], limit: int | None) -> "Comparison":
    from sgnmt_py.experiments.comparison import compare
    from sgnmt_py.experiments.coverage import Training, WordCounts
    from sgnmt_py.experiments.rows import Plan

    own = experiment.own
    corpus = experiment.corpus()
    training = None
    if own.src_train:
        source, target = (WordCounts.of(read_lines(path)) for path in (own.src_train, own.trg_train))
        if not (source.words and target.words):
            raise SetupError("--src_train or --trg_train has no words: give the training text, a sentence on each line")
        training = Training(source, target, own.vocabulary_size)
    system = experiment.system(experiment.options)
    plan = Plan(
        sizes=own.sizes,
        beams=own.beams,
        thresholds=own.prune,
        exact=own.search_errors,
        max_node_expansions=limit,
        systems={name: experiment.system(each) for name, each in further.items()},
        ensemble=list(map(experiment.translation_model, own.ensemble)),
        metrics=own.metric,
        training=training,
    )
    return compare(
        system, corpus, plan, lambda row: experiment.say(f"{row.name}: {row.bleu:.2f} BLEU, {row.run.seconds:.1f} s")
    )


def _report(comparison: "Comparison", draft: FolderDraft | None, experiment: Experiment) -> None:
    from sgnmt_py.experiments.report import tables
    from sgnmt_py.experiments.report.verdict import verdict

    try:
        if draft:
            _save(comparison, draft)
            experiment.say(f"open {os.path.join(experiment.own.out, _FILES[-1])}")
    finally:  # neither a full disk nor a closed pipe loses the results
        print(tables.as_terminal(tables.cells(comparison.rows)), f"BLEU|{comparison.signature}", sep="\n", flush=True)
        if experiment.own.src_train:
            print("\n" + tables.as_terminal(tables.coverage_cells(comparison.coverage)), end="", flush=True)
    for sentence in verdict(comparison):
        experiment.say(sentence)


def _save(comparison: "Comparison", draft: FolderDraft) -> None:
    from sgnmt_py.experiments.report import page, plots, tables

    table = tables.cells(comparison.rows)
    texts = [write(table) for write in (tables.as_markdown, tables.as_latex, tables.as_csv)]
    texts += [tables.as_markdown(tables.coverage_cells(comparison.coverage))]
    texts += [plots.cost_plot(comparison), page.page(comparison)]
    for name, text in zip(_FILES, texts, strict=True):
        draft.write(name, [text.encode()])
    for number, row in enumerate(comparison.systems, 1):
        name = "-".join(re.findall("[a-z0-9]+", row.name.lower()))[:_LONGEST_NAME]
        lines = (re.sub("[\r\n]", " ", text) + "\n" for text in row.run.texts)
        draft.write(f"row{number:02}.{name}.txt", map(str.encode, lines))
    draft.swap_in()
