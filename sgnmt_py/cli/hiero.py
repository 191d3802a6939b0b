"""`sgnmt hiero`: train or import a Hiero model, and make lattices with it."""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from sgnmt_py.cli.declared import OPTIONS
from sgnmt_py.cli.parser import Parser
from sgnmt_py.cli.values import positive
from sgnmt_py.errors import SetupError
from sgnmt_py.files import STANDARD_STREAM, LineFile


def run(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    started = time.perf_counter()

    def log(message: str) -> None:
        print(f"{time.perf_counter() - started:6.1f} s  {message}", file=sys.stderr)

    status: int = options.command(options, log)
    return status


def _parser() -> Parser:
    parser = Parser(prog="sgnmt hiero", description="Hierarchical phrase-based translation, for making lattices.")
    commands = parser.add_subparsers(required=True, metavar="{train,lattices,import}")

    def command(name: str, function: Callable[..., int], summary: str, out: str) -> Callable[..., argparse.Action]:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=function)
        subparser.add_argument("--out", required=True, metavar="FOLDER", help=out)
        return subparser.add_argument

    add = command("train", _train, "train a model on a parallel corpus, and tune it", "the model's folder")
    add("--src", required=True, metavar="FILE", help="raw sentences; or, without --trg, a TSV or .tmx file of pairs")
    add("--trg", metavar="FILE", help="their translations, line by line")
    add(
        "--dev_src", metavar="FILE", help="held-out sentences, or pairs, to tune on (default: keep the default weights)"
    )
    add("--dev_trg", metavar="FILE", help="their translations")
    add("--src_lang", required=True, metavar="CODE", help="such as en")
    add("--trg_lang", required=True, metavar="CODE", help="such as de")
    add("--tokenised", action="store_true", help="split all text, now and when translating, at spaces alone")
    add(
        "--alignments", nargs="+", default=[], metavar="FILE", help="Pharaoh links: one file, or one for each direction"
    )
    add("--order", type=int, default=4, metavar="N", help="of the language model (default: 4)")
    add("--max_ngrams", type=positive, metavar="N", help="prune it to this size (default: 16000000)")
    add("--rounds", type=positive, metavar="N", help="the most rounds of tuning (default: 4)")
    add("--threads", type=positive, metavar="N", help="cores to tune on (default: all)")

    add = command("lattices", _lattices, "translate into lattices", "gets N.fst.gz for line N, wmap and 1best.txt")
    add("--model", required=True, metavar="FOLDER")
    add("--src_test", default=STANDARD_STREAM, metavar="FILE", help="a sentence a line (default: standard input)")
    add(
        "--nbest", type=positive, metavar="N", help="also write nbest.txt: N strings for each line, with their features"
    )
    add("--split_costs", action="store_true", help="keep the grammar's and the language models' costs apart")
    add("--density", type=int, metavar="N", help="a lattice's most arcs for each source word (default: 250)")
    add("--pop_limit", type=int, metavar="N", help="derivations tried for each span (default: 200)")
    for option in (OPTIONS[name] for name in ("threads", "workers", "ray_address")):
        kind = {"type": positive, "metavar": "N"} if option.type is int else {"metavar": "X"}
        add(f"--{option.name}", help=option.help, **kind)

    add = command("import", _import, "make a model of a grammar from cdec or Joshua", "the model's folder")
    add("--format", required=True, choices=("cdec", "joshua"))
    add("--grammar", required=True, metavar="FILE", help="rules of the category [X], with up to two gaps")
    add("--weights", required=True, metavar="FILE", help="cdec's or Joshua's weights, or joshua.config")
    add("--lm", metavar="FILE", help="an ARPA language model")
    add("--max_span", type=int, metavar="N", help="the most words under a rule (default: 10 for cdec, 20 for Joshua)")
    add("--src_lang", metavar="CODE", help="tokenise the input as this language (default: split it at spaces)")
    return parser


def _given(options: argparse.Namespace, *names: str) -> dict[str, int]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _train(options: argparse.Namespace, log: Callable[[str], None]) -> int:
    for name in _given(options, "dev_trg", "rounds", "threads") if not options.dev_src else ():
        raise SetupError(f"--{name} has no effect without --dev_src: add that, or drop the option")
    from sgnmt_py.alignment.pairs import read_pairs, stream_pairs
    from sgnmt_py.hiero.model import model_draft
    from sgnmt_py.hiero.training import MAX_NGRAMS, train, tuned

    inputs = filter(None, [options.src, options.trg, options.dev_src, options.dev_trg, *options.alignments])
    with model_draft(options.out, "--out", inputs) as draft:
        languages = options.src_lang, options.trg_lang
        dev = options.dev_src and read_pairs(options.dev_src, options.dev_trg, *languages)
        pairs = partial(stream_pairs, options.src, options.trg, *languages)
        if not any(LineFile(path).is_stream for path in filter(None, [options.src, options.trg])):
            log(f"checked {sum(1 for _ in pairs()):,} pairs")  # A fault in the last line is found in seconds.
        max_ngrams = options.max_ngrams or MAX_NGRAMS
        model = train(pairs(), *languages, options.tokenised, options.alignments, options.order, log, max_ngrams)
        if dev:
            model = tuned(model, dev, log=log, **_given(options, "rounds", "threads"))
        model.write(draft)
        draft.swap_in()
    log(f"wrote {options.out}")
    return 0


def _lattices(options: argparse.Namespace, log: Callable[[str], None]) -> int:
    from sgnmt_py.hiero.writing import lattices_draft, write_lattices
    from sgnmt_py.runtime.cluster import Cluster

    settings = _given(options, "pop_limit", "density")
    build = partial(_translator, options.model, settings, options.nbest, options.split_costs)
    with ExitStack() as stack:
        draft = stack.enter_context(lattices_draft(options.out, options.src_test))
        translate = build(options.threads)  # With workers, this only checks the set-up.
        if options.workers or options.ray_address:
            cluster = Cluster(build, options.workers, options.ray_address, options.threads, use_gpus=False)
            translate = stack.enter_context(cluster).map
        started, count, failed = time.perf_counter(), 0, 0
        for error in write_lattices(translate, options.src_test, draft, bool(options.nbest)):
            count, failed = count + 1, failed + bool(error)
            if error:
                print(f"error: line {count}: {error}", file=sys.stderr)
        draft.swap_in()
    speed = f"{count / (time.perf_counter() - started):.1f} sentences/s"
    log(f"wrote {count - failed} lattices to {options.out}, {speed}" + (f", {failed} failed" if failed else ""))
    return 1 if failed else 0


def _translator(model: str, settings: dict[str, int], nbest: int | None, split_costs: bool, threads: int | None) -> Any:
    from sgnmt_py.hiero.decoder import Hiero
    from sgnmt_py.hiero.writing import translator

    return translator(Hiero(model, **settings), nbest, threads, split_costs)


def _import(options: argparse.Namespace, log: Callable[[str], None]) -> int:
    from sgnmt_py.hiero.importing import import_model
    from sgnmt_py.hiero.model import model_draft

    with model_draft(options.out, "--out", filter(None, [options.grammar, options.weights, options.lm])) as draft:
        model = import_model(
            options.format, options.grammar, options.weights, options.lm, options.max_span, options.src_lang
        )
        model.write(draft)
        draft.swap_in()
    log(f"wrote {options.out}, with the features {' '.join(model.weights)}")
    return 0
