"""What `sgnmt tune` and `sgnmt compare` share: the options of `decode`, references, and failures."""

import argparse
import gc
import sys
from typing import TYPE_CHECKING

from sgnmt_py.cli.evaluate import add_tokenize, shared_length
from sgnmt_py.cli.fingerprint import input_paths
from sgnmt_py.cli.options import Options, read_options
from sgnmt_py.cli.parser import Parser
from sgnmt_py.errors import SetupError
from sgnmt_py.files import printable, read_lines

if TYPE_CHECKING:
    from sgnmt_py.experiments.corpus import Corpus, System
    from sgnmt_py.predictors.contract import Predictor

_OUTPUT_OPTIONS = ("outputs", "output_path", "postprocessing", "nbest", "resume", "workers", "ray_address")


def experiment_parser(command: str, description: str) -> Parser:
    parser = Parser(
        prog=f"sgnmt {command}",
        usage=f"sgnmt {command} [options of decode] --ref FILE [options]",
        description=description,
        epilog="`sgnmt decode --help` lists the options of decode.",
    )
    parser.add_argument("--ref", "--reference", action="append", required=True, metavar="FILE", help="may be repeated")
    add_tokenize(parser)
    return parser


class Experiment:
    def __init__(self, parser: Parser, argv: list[str]) -> None:
        self.own: argparse.Namespace
        self.own, others = parser.parse_known_args(argv)
        self.options = read_options(others)
        self._command = parser.prog
        self._networks: dict[str, Predictor] = {}

    def refuse_output_options(self, *others: Options) -> None:
        for options in (self.options, *others):
            for name in options.given.keys() & _OUTPUT_OPTIONS:
                raise SetupError(f"--{name} has no effect in {self._command}: drop it")

    def inputs(self, *others: Options) -> list[str]:
        return [path for options in (self.options, *others) for path in input_paths(options)] + self.own.ref

    def corpus(self) -> "Corpus":
        from sgnmt_py.cli.source import open_source
        from sgnmt_py.experiments.corpus import Corpus

        source = open_source(self.options)
        sentences, references = list(source), {path: list(read_lines(path)) for path in self.own.ref}
        texts = [each if isinstance(each, str) else each.text for each in sentences]
        count = shared_length({self.options.src_test or "the source": texts} | references)
        for path, lines in references.items():
            if not any(map(str.strip, lines)):
                raise SetupError(f"{path} has only blank lines: it needs a translation of each sentence")
        return Corpus(
            sentences[:count],
            [lines[:count] for lines in references.values()],
            self.options.range,
            lambda line, message: print(printable(f"error: line {line}: {message}"), file=sys.stderr),
            self.own.tokenize,
        )

    def system(self, options: Options) -> "System":
        from sgnmt_py.cli.assembly import decoder_parts
        from sgnmt_py.cli.source import open_source
        from sgnmt_py.experiments.corpus import System
        from sgnmt_py.runtime.set_up import default_weights

        predictors, keywords = decoder_parts(options, open_source(options), self._networks)
        system = System(predictors, options.weights or default_weights(predictors), keywords)
        for each in system.decoder().predictors:
            if each.inputs is not None and getattr(each.inputs, "is_stream", iter(each.inputs) is each.inputs):
                raise SetupError(f"the input of {each.name} is read several times, so it must be a file, not a pipe")
        gc.freeze()  # or each full collection walks through all of PyTorch, and counts towards some row's time
        return system

    def translation_model(self, path: str) -> "Predictor":
        """Another `nmt`, with the options of the first."""
        from sgnmt_py.cli.builder import PredictorBuilder

        options = Options(self.options.given | {"predictors": ["nmt"], "nmt_path": path})
        return PredictorBuilder(options, self._networks).build("nmt")

    def say(self, text: str) -> None:
        if not self.options.is_quiet:
            print(printable(text), file=sys.stderr, flush=True)
