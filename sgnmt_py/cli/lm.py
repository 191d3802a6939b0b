"""`sgnmt lm train`: estimate an n-gram language model."""

from sgnmt_py.cli.parser import Parser
from sgnmt_py.cli.values import positive
from sgnmt_py.errors import InputError
from sgnmt_py.files import STANDARD_STREAM, LineFile


def run(argv: list[str]) -> int:
    parser = Parser(prog="sgnmt lm", description="N-gram language models.")
    summary = "estimate an interpolated modified Kneser-Ney model, and write it as ARPA"
    train = parser.add_subparsers(required=True).add_parser("train", help=summary, description=summary)
    train.add_argument(
        "--text", default=STANDARD_STREAM, metavar="FILE", help="a sentence a line (default: standard input)"
    )
    train.add_argument("--out", required=True, metavar="FILE", help="gzipped if it ends in .gz; - is standard output")
    train.add_argument("--order", type=int, default=4, metavar="N", help="from 2 to 6 (default: 4)")
    train.add_argument("--max_ngrams", type=positive, metavar="N", help="prune to this size (default: keep all)")
    tokens = train.add_mutually_exclusive_group(required=True)
    tokens.add_argument("--lang", metavar="CODE", help="split raw text into the Moses tokens of this language")
    tokens.add_argument("--tokenised", action="store_true", help="split at spaces alone")
    options = parser.parse_args(argv)

    from sgnmt_py.alignment.text import Text, corpus_tokeniser
    from sgnmt_py.lm.kneser_ney import KneserNey, check_order
    from sgnmt_py.saving import FileDraft

    check_order(options.order)
    with FileDraft(options.out, "--out", [options.text]) as draft:
        lines = LineFile(options.text)
        text = Text.of(map(corpus_tokeniser(options.lang), lines))
        try:
            model = KneserNey(text, options.order, options.max_ngrams)
        except InputError as error:
            raise InputError(f"{lines}: {error}") from None
        draft.write(model.arpa())
        draft.swap_in()
    return 0
