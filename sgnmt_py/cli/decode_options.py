"""The options of decode in commands whose text does not come as numbered lines: translate and serve."""

from collections.abc import Sequence

from sgnmt_py.cli.options import Options, base_name, read_options
from sgnmt_py.cli.parser import Parser
from sgnmt_py.errors import SetupError

_FOR_LINES = (
    "src_test input_format input_method range preprocessing constraints fst_path trg_test ngramc_path "
    "outputs output_path postprocessing resume workers ray_address"
)


def command_parser(command: str, usage: str, description: str) -> Parser:
    return Parser(
        prog=f"sgnmt {command}",
        usage=f"sgnmt {command} {usage} [options of decode]",
        description=description,
        epilog="`sgnmt decode --help` lists the options of decode: the models, a glossary, the search and so on.",
    )


def decode_options(parser: Parser, argv: Sequence[str], also_refused: str = "") -> Options:
    options = read_options(argv)
    for name in options.given:
        if base_name(name) in f"{_FOR_LINES} {also_refused}".split():
            raise SetupError(f"--{name} is for decode.py and its files of lines, not for {parser.prog}: drop it")
    return options
