"""`sgnmt compare`: n-best rescoring against lattice search, as a table and a report."""

import os
import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from sgnmt_py.cli.declared import GROUPS
from sgnmt_py.cli.experiment import Experiment, experiment_parser
from sgnmt_py.cli.options import Options, base_name, read_options
from sgnmt_py.cli.values import numbers
from sgnmt_py.errors import SetupError
from sgnmt_py.saving import FolderDraft

if TYPE_CHECKING:
    from sgnmt_py.experiments.comparison import Comparison

MAX_SIZE = 100_000
_FILES = ("table.md", "table.tex", "table.csv", "plot.svg", "index.html")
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


def run(argv: list[str]) -> int:
    parser = experiment_parser(
        "compare", "Compare n-best rescoring with search in the lattices that the lists are from."
    )
    add = parser.add_argument
    add("--out", metavar="FOLDER", help=f"gets {', '.join(_FILES)}")
    add("--sizes", type=_counts, default=[10, 100], metavar="N,N", help="of the n-best lists (default: 10,100)")
    add("--beams", type=_counts, default=[], metavar="N,N", help="add a row for each beam")
    add("--prune", type=_thresholds, default=[], metavar="X,X", help="add a row for each pruning threshold")
    add("--search_errors", action="store_true", help="add exact search, which is slow, and count the others' errors")
    add("--also", action="append", default=[], metavar="FILE", help="add a row for this config file; may be repeated")
    experiment = Experiment(parser, argv)
    own, options = experiment.own, experiment.options
    if "fst" not in options.predictors or {"nmt", "nlm"}.isdisjoint(options.predictors):
        raise SetupError("a comparison needs a neural model and lattices: give --predictors nmt,fst at the least")
    if not options.use_fst_weights:
        raise SetupError("the lists are ranked by the lattices' scores: drop --use_fst_weights, and weigh fst by 0")
    if own.out == "":
        parser.error("--out needs the name of a folder")
    from sgnmt_py.search.exact import EXACT_SEARCHES

    limit = options.max_node_expansions
    if own.search_errors and options.decoder not in EXACT_SEARCHES:
        options.given.pop("max_node_expansions", None)  # it is for the exact row alone
    if limit is not None and limit < 1:
        parser.error("--max_node_expansions must be 1 or more")
    further = {Path(path).stem: _Further(options, path) for path in own.also}
    if len(further) < len(own.also):
        raise SetupError("a row of --also is named after its file, so give the files different names")
    experiment.refuse_output_options(*further.values())
    with _report_draft(own.out, experiment.inputs(*further.values())) if own.out else nullcontext() as draft:
        return _compare(experiment, further, limit, draft)


def _report_draft(folder: str, inputs: list[str]) -> FolderDraft:
    return FolderDraft(folder, "--out", inputs, label="report", names="|".join(map(re.escape, _FILES)))


def _compare(experiment: Experiment, further: dict[str, _Further], limit: int | None, draft: FolderDraft | None) -> int:
    own, options = experiment.own, experiment.options
    corpus, system = experiment.corpus(), experiment.system(options)
    systems = {name: experiment.system(each) for name, each in further.items()}

    from sgnmt_py.experiments.comparison import Plan, compare
    from sgnmt_py.experiments.report import tables

    plan = Plan(own.sizes, own.beams, own.prune, own.search_errors, limit, systems)
    comparison = compare(
        system, corpus, plan, lambda row: experiment.say(f"{row.name}: {row.bleu:.2f} BLEU, {row.run.seconds:.1f} s")
    )
    try:
        if draft:
            _save(comparison, draft)
            experiment.say(f"open {os.path.join(own.out, _FILES[-1])}")
    finally:  # neither a full disk nor a closed pipe loses the results
        print(tables.as_terminal(tables.cells(comparison.rows)), f"BLEU|{comparison.signature}", sep="\n")
    return 1 if corpus.failed else 0


def _save(comparison: "Comparison", draft: FolderDraft) -> None:
    from sgnmt_py.experiments.report import page, plots, tables

    table = tables.cells(comparison.rows)
    texts = [write(table) for write in (tables.as_markdown, tables.as_latex, tables.as_csv)]
    for name, text in zip(_FILES, [*texts, plots.cost_plot(comparison), page.page(comparison)], strict=True):
        draft.write(name, [text.encode()])
    draft.swap_in()
