"""`sgnmt lattice`: its options. The work is in `lattice_commands`, which `--help` does not wait for."""

from typing import Any

from sgnmt_py.cli.parser import Parser
from sgnmt_py.cli.values import line_range, numbers

_COMMANDS = {
    "info": "print a table of each lattice's size and best string",
    "convert": "write lattices in another format",
    "push": "determinise and push, so that each state's arcs are a distribution over next words",
    "prune": "keep what lies on a path within a threshold of the best",
    "union": "join several systems' lattices for each sentence, as a mixture of their posteriors",
    "nbest": "list the best strings in Moses format",
    "from-nbest": "turn a Moses, cdec or plain n-best list into minimal lattices",
    "posteriors": "write n-gram posteriors, which --ngramc_path reads",
    "oracle": "print the string with the fewest word errors against a reference, and report WER and BLEU",
    "draw": "draw lattices with Graphviz",
}


def _parser(command: str | None = None) -> Parser:
    """Given a `command`, the others lack the shared options, which are most of the time that this takes."""
    parser = Parser(prog="sgnmt lattice", description="Inspect, convert, prune and draw lattices.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    add = {}
    for name, summary in _COMMANDS.items():
        add[name] = subparsers.add_parser(name, help=summary, description=summary).add_argument
        if command not in _COMMANDS or command == name:
            _add_shared_options(name, add[name])
    for name in ("convert", "push", "prune", "union", "from-nbest"):
        add[name]("--format", choices=("fst", "att", "far", "plf"), help="default: by OUTPUT's suffix, att for -")
        add[name]("--arc_type", choices=("standard", "log", "tropicalsparsetuple"), help="for fst and far")
        add[name]("--embed_symbols", action="store_true", help="in fst and far, even when --trg_wmap has every word")
    for name in ("push", "union", "posteriors"):
        add[name]("--scale", "--fst_scale", type=float, default=1.0, help="multiplies the scores first; default 1")
    add["push"]("--semiring", choices=("log", "tropical"), default="log", help="default log")
    add["push"]("--keep_total", action="store_true", help="leave the total on the first arcs: strings keep their costs")
    add["prune"]("--threshold", type=float, required=True, help="a difference of costs, in natural logs")
    add["union"]("--with", dest="others", action="append", required=True, metavar="INPUT", help="may be repeated")
    add["union"]("--weights", type=numbers, metavar="W1,W2", help="of INPUT and of each --with; default equal")
    add["nbest"]("--nbest", "-n", type=int, default=100, help="strings for each lattice; default 100")
    add["from-nbest"]("--feature", help="score by this feature of the list and not by its total")
    add["posteriors"]("--min_ngram_order", type=int, default=1, help="default 1")
    add["posteriors"]("--max_ngram_order", type=int, default=4, help="default 4")
    add["oracle"]("--reference", "--trg_test", "-r", required=True, metavar="FILE", help="a line for each lattice")
    add["draw"]("--format", choices=("dot", "svg", "pdf", "png"), help="default: by OUTPUT's suffix, dot for -")
    return parser


def _add_shared_options(name: str, add: Any) -> None:
    what = (
        "an n-best list" if name == "from-nbest" else "a lattice, a file of many, or a pattern such as lats/%%d.fst.gz"
    )
    add("input", metavar="INPUT", help=f"{what}; - is standard input")
    add("output", metavar="OUTPUT", nargs="?", default="-", help="a file or a %%d pattern; default standard output")
    add("--range", type=line_range, metavar="A:B", help="only these lattices, counted from 1, both ends included")
    add("--trg_wmap", "--wmap", metavar="FILE", help="the words of integer labels")
    add("--indexing_scheme", help="which bare ids are <s> and </s>: hifst (default), t2t, fairseq, blocks or tf")
    if name != "from-nbest":
        add(
            "--feature_weights",
            "--fst_feature_weights",
            type=numbers,
            metavar="W1,W2",
            help="weights of the features "
            "of sparse tuples, SLF (acoustic, LM, word, pronunciation) or Kaldi (graph, acoustic)",
        )


def run(argv: list[str]) -> int:
    parser = _parser(argv[0] if argv else None)
    options, rest = parser.parse_known_args(argv or ["--help"])
    if rest and options.output == "-" and (rest[0] == "-" or not rest[0].startswith("-")):
        options.output = rest.pop(0)  # argparse misses an OUTPUT that follows an option.
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    from sgnmt_py.cli.lattice_commands import run_command

    return run_command(options)
