"""`sgnmt adapt`: from a translation memory to a tuned system."""

import shlex
import sys
import time

from sgnmt_py.cli.parser import Parser
from sgnmt_py.cli.values import positive
from sgnmt_py.files import printable


def _parser() -> Parser:
    parser = Parser(
        prog="sgnmt adapt",
        description="Train, tune and choose a system for the domain of a translation memory.",
        epilog="If it is stopped, the same command goes on from the last finished step.",
    )
    add = parser.add_argument
    add("--src", required=True, metavar="FILE", help="raw sentences; or, without --trg, a TSV or .tmx file of pairs")
    add("--trg", metavar="FILE", help="their translations, line by line")
    add("--dev_src", metavar="FILE", help="sentences, or pairs, to tune on (default: hold out up to 1,000 of --src)")
    add("--dev_trg", metavar="FILE", help="their translations")
    add("--src_lang", required=True, metavar="CODE", help="such as en")
    add("--trg_lang", required=True, metavar="CODE", help="such as de")
    add("--out", required=True, metavar="FOLDER", help="gets the system, and its config.yaml for --config_file")
    add("--nmt_path", metavar="MODEL", help="the neural model, as in `sgnmt decode`")
    add(
        "--metric",
        choices=("bleu", "chrf"),
        help="to choose by (default: bleu, or chrf if most lines have under 4 words)",
    )
    add("--threads", type=positive, metavar="N", help="cores to tune on (default: all)")
    return parser


def run(argv: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.dev_trg and not options.dev_src:
        parser.error("--dev_trg has no effect without --dev_src: add that, or drop the option")
    from sgnmt_py.alignment.pairs import stream_pairs
    from sgnmt_py.experiments.adaptation import adapt

    started = time.perf_counter()

    def log(message: str) -> None:
        print(f"{time.perf_counter() - started:6.1f} s  {printable(message)}", file=sys.stderr, flush=True)

    languages = options.src_lang, options.trg_lang
    adapted = adapt(
        stream_pairs(options.src, options.trg, *languages),
        *languages,
        options.out,
        stream_pairs(options.dev_src, options.dev_trg, *languages) if options.dev_src else None,
        nmt_path=options.nmt_path,
        metric=options.metric,
        threads=options.threads,
        log=log,
        inputs=filter(None, [options.src, options.trg, options.dev_src, options.dev_trg]),
    )
    print(f"system: {adapted.recipe}")
    print(f"gain:   {adapted.gain}")
    print(f"use:    sgnmt decode --config_file {shlex.quote(adapted.config_file)}")
    return 0
