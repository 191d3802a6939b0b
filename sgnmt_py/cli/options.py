"""Reads the options of the decode command from the command line and from config files."""

import argparse
import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from sgnmt_py.cli import left_out
from sgnmt_py.cli.declared import GROUPS, OPTIONS
from sgnmt_py.cli.declared.neural import NEURAL
from sgnmt_py.cli.declared.option import boolean
from sgnmt_py.cli.declared.predictors import HIERO, HIERO_TRUSTERS, ID_REFERENCES, ID_SOURCE, LATTICE_NGRAMS
from sgnmt_py.cli.declared.terms import INLINE
from sgnmt_py.cli.parser import Parser
from sgnmt_py.errors import SetupError
from sgnmt_py.files import OWN_FOLDER, read_lines


class Options:
    """The values that were given, with the defaults behind them."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given = given

    def __getattr__(self, name: str) -> Any:
        return self.given.get(name, OPTIONS[name].default)

    @property
    def is_neural(self) -> bool:
        return any(name in NEURAL for name in self.predictors)

    @property
    def is_quiet(self) -> bool:
        return self.verbosity in ("warn", "error")

    @cached_property
    def word_map(self) -> dict[int, str] | None:
        """Read once, since it may come through a pipe."""
        from sgnmt_py.lattices.labels import read_word_map

        return read_word_map(self.trg_wmap) if self.trg_wmap else None

    def nth(self, name: str, use: int) -> Any:
        """The value for the `use`th predictor that reads this option."""
        return self.given.get(f"{name}{use}", getattr(self, name))

    def refuse_inert(self, present: Sequence[str]) -> None:
        """`present` has the kind of each predictor, and `output NAME` for each output."""
        ngram_files = [self.nth("ngramc_path", use + 1) for use in range(present.count("ngramc"))]
        present = [*present, *(LATTICE_NGRAMS for path in ngram_files if not path)]
        if self.preprocessing == "id":
            present += [ID_SOURCE, *[ID_REFERENCES] * present.count("forced")]
        if any(base_name(name) == "hiero_path" for name in self.given):
            present += [HIERO, *(HIERO_TRUSTERS for kind in present if kind in ("editfst", "residual"))]
        for option in OPTIONS.values():
            readers = sum(kind in option.needs.split(",") for kind in present)
            for use, suffix in enumerate(option.suffixes, 1):
                if option.needs and option.name + suffix in self.given and readers < use:
                    lacking = " or ".join(option.needs.split(",")) + (f" {use} times" if suffix else "")
                    raise SetupError(
                        f"--{option.name}{suffix} has no effect without {lacking}: add it, or drop the option"
                    )
        finite = {"fst", "forcedlst", *["forced"] * (not self.forced_prefix)} & set(present)
        if finite and "max_len_factor" in self.given:
            raise SetupError(f"--max_len_factor has no effect, as {min(finite)} sets the length: drop the option")
        if "fst_push" in self.given and not self.use_fst_weights:
            raise SetupError("--fst_push has no effect with --use_fst_weights false: drop one of them")


def base_name(name: str) -> str:
    """`lm_path` for `lm_path2`."""
    return name.rstrip("0123456789")


def read_options(argv: Sequence[str]) -> Options:
    return Options(_with_config_files(_parse(argv), ()))


def _parser() -> Parser:
    parser = Parser(
        prog="decode.py",
        usage="decode.py [options]",
        description="Translate with a log-linear combination of predictors. Scores are natural logs.",
        epilog="A repeated predictor takes --nmt_path2, --fst_path2, --lm_path2 and so on.",
        argument_default=argparse.SUPPRESS,
    )
    for title, options in GROUPS.items():
        group = parser.add_argument_group(title)
        for option in options:
            default = ",".join(option.default) if isinstance(option.default, list) else option.default
            text = option.help.replace("%", "%%") + ("" if default is None else f" (default: {default})")
            extra: dict[str, Any] = {"choices": option.choices.split()} if option.choices else {"metavar": "X"}
            if option.type is boolean or option.name == "constraints":
                extra |= {"nargs": "?", "const": True if option.type is boolean else INLINE}
            for suffix in option.suffixes:
                flags = [f"--{name}{suffix}" for name in option.names.split()]
                group.add_argument(*flags, type=option.convert, help=argparse.SUPPRESS if suffix else text, **extra)
    return parser


def _parse(argv: Sequence[str]) -> dict[str, Any]:
    parser = _parser()
    given, unknown = parser.parse_known_args(argv)
    if unknown:
        known = [name for option in OPTIONS.values() for name in option.names.split()]
        parser.error(left_out.explain_option(unknown[0], known))
    return vars(given)


def _with_config_files(given: dict[str, Any], opened: tuple[str, ...]) -> dict[str, Any]:
    """Later files override earlier ones, and whatever names a file overrides it. `config_file` then lists them all."""
    merged: dict[str, Any] = {}
    read: list[str] = []
    for path in given.get("config_file", ()):
        if os.path.realpath(path) in opened:
            raise SetupError(f"the config file {path} includes itself")
        options = _with_config_files(_read_config(path), (*opened, os.path.realpath(path)))
        read += [path, *options.get("config_file", ())]
        merged |= options
    return merged | given | ({"config_file": read} if read else {})


def _read_config(path: str) -> dict[str, Any]:
    arguments = config_arguments(path)
    try:
        return _parse(arguments)
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None


def config_arguments(path: str) -> list[str]:
    """A config file as a command line. In a value, `${folder}` stands for the folder that holds the file."""
    import yaml

    try:
        # Every value stays a string, for the command line's own parsing: YAML would read `1:2` as 62.
        config = yaml.load("\n".join(read_lines(path)), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        form = "flat YAML of `option: value` lines, with quotes around a value that starts with %"
        raise SetupError(f"{path} is not {form}: {' '.join(str(error).split())}") from None
    if not config:
        raise SetupError(f"the config file {path} sets no option; write it again, or leave it out")
    if not isinstance(config, dict):
        raise SetupError(f"{path} is not flat YAML: write `option: value` on each line")
    argv = []
    for key, value in config.items():
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise SetupError(f"{path}: {key} must be one value or a list of values")
        text = ",".join(items).replace(OWN_FOLDER, os.path.dirname(os.path.realpath(path)))
        argv.append(f"--{re.sub('^-+', '', key)}={text}")
    return argv
