"""`sgnmt mbr`: choose among n-best lists or several systems' outputs."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from sgnmt_py.cli.declared.option import comma_list
from sgnmt_py.cli.fingerprint import plugin_files
from sgnmt_py.cli.options import config_arguments
from sgnmt_py.cli.parser import Parser
from sgnmt_py.cli.values import numbers
from sgnmt_py.errors import SetupError
from sgnmt_py.saving import FileDraft

if TYPE_CHECKING:
    from sgnmt_py.metrics.mbr import Expected


def add_choice_options(parser: Parser, metric: str, *metric_aliases: str) -> None:
    """Those that `sgnmt tune --systems` shares."""
    add = parser.add_argument
    choices = "chrf, bleu or file.py:function (default: %(default)s)"
    add("--mbr_metric", *metric_aliases, default=metric, metavar="NAME", help=choices)
    add("--temperature", type=float, metavar="T", help="weigh a list's entries by the softmax of their totals over T")
    add("--src_test", metavar="FILE", help="the source, for a metric that reads it")


def expected_scores(paths: Sequence[str], options: Namespace) -> "Iterator[Expected]":
    from sgnmt_py.experiments.systems import expectations
    from sgnmt_py.metrics.mbr import Mbr

    if options.temperature is not None and not 1e-6 <= options.temperature <= 1e6:
        raise SetupError(f"--temperature must be from 1e-6 to 1e6, not {options.temperature}")
    return expectations(paths, Mbr(options.mbr_metric), options.src_test, options.temperature)


def system_names(paths: Sequence[str]) -> list[str]:
    return [os.path.basename(path).replace(",", " ").strip() for path in paths]


def run(argv: list[str]) -> int:
    options = _options(argv)
    weights = _weights(options)
    inputs = [*options.files, *filter(None, [options.src_test, options.config_file]), *plugin_files(options.mbr_metric)]
    from sgnmt_py.experiments.systems import choice

    # What a plug-in prints must not enter the output.
    with FileDraft(options.out, "--out", inputs) as draft, redirect_stdout(sys.stderr):
        draft.write(f"{choice(each, weights)}\n".encode() for each in expected_scores(options.files, options))
        draft.swap_in()
    return 0


def _options(argv: list[str]) -> Namespace:
    parser = Parser(prog="sgnmt mbr", description="For each sentence, print the translation most like all the others.")
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a system's output or n-best list; - is standard input")
    add("--out", "--output_path", default="-", metavar="FILE", help="default: standard output")
    add("--weights", type=numbers, metavar="W,W", help="one for each file (default: equal)")
    add("--systems", type=comma_list, metavar="NAME,NAME", help="the files that the weights are for, in their order")
    add("--config_file", metavar="FILE", help="these options in YAML, as `sgnmt tune --systems` writes them")
    add_choice_options(parser, "chrf", "--metric")
    given = parser.parse_args(argv)
    options = parser.parse_args(config_arguments(given.config_file) + argv) if given.config_file else given
    if given.weights:  # the config file's names are for its own weights
        options.systems = given.systems
    return options


def _weights(options: Namespace) -> list[float]:
    """Files that are named as they were in tuning get their own weights, in whatever order they come."""
    names = system_names(options.files)
    weights: list[float] = options.weights or [1.0] * len(names)
    if len(weights) != len(names) or not (all(0 <= weight < 1e15 for weight in weights) and any(weights)):
        raise SetupError(f"give a weight of 0 or more for each of the {len(names)} files, and not all 0: {weights}")
    if sorted(options.systems or ()) == sorted(set(names)) and len(options.systems) == len(names):
        return [weights[options.systems.index(name)] for name in names]
    return weights
