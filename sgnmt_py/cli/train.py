"""`sgnmt train`: fine-tune a model or train one from scratch, with or without a constraint memory."""

import argparse
import sys
from dataclasses import fields
from typing import Any

from sgnmt_py.cli.parser import Parser
from sgnmt_py.neural.training.options import TrainingOptions


def _parser() -> Parser:
    parser = Parser(
        prog="sgnmt train",
        usage="sgnmt train --src_train FILE --trg_train FILE --output_path FOLDER [options]",
        description="Train a model for --nmt_path, or with --memory one for --cmem_path. "
        "For several devices: torchrun --nproc_per_node N --no-python sgnmt train ...",
        argument_default=argparse.SUPPRESS,
    )
    for option in fields(TrainingOptions):
        rules = option.metadata
        form: dict[str, Any] = {"type": rules["type"], "nargs": "+" if rules.get("many") else None}
        form |= {"choices": rules["choices"]} if "choices" in rules else {"metavar": "X"}
        text = rules["help"] + (f" (default: {option.default})" if option.default else "")
        parser.add_argument(
            f"--{option.name}", help=text, **({"action": "store_true"} if rules["type"] is bool else form)
        )
    return parser


def run(argv: list[str]) -> int:
    options = TrainingOptions(**vars(_parser().parse_args(argv)))
    from sgnmt_py.neural.training.run import train

    train(options, lambda line: print(line, file=sys.stderr, flush=True))
    return 0
