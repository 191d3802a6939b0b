"""What an option of the decode command is, and how its values are read."""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sgnmt_py.cli import left_out

_MOST_REPEATS = 12


def comma_list(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def file_list(text: str) -> list[str]:
    """A file such as `nmt,fst.yaml` is not a list."""
    return [text] if os.path.isfile(text) else comma_list(text)


def boolean(text: str) -> bool:
    for value, words in ((True, "true yes on t 1"), (False, "false no off f 0")):
        if text.lower() in words.split():
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")


@dataclass(frozen=True)
class Option:
    names: str  # the first is its own, the others are aliases
    help: str
    type: Callable[[str], Any] = str
    default: Any = None
    choices: str = ""
    needs: str = ""  # the predictors or outputs of which one must be present
    repeats: bool = False  # --name2 is for the second predictor that reads it, and so on

    @property
    def name(self) -> str:
        return self.names.split()[0]

    def convert(self, text: str) -> Any:
        if remedy := left_out.explain_value(self.name, text):
            raise argparse.ArgumentTypeError(f"SGNMT's {text} is not supported: {remedy}")
        try:
            return self.type(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not a {'whole ' * (self.type is int)}number") from None

    @property
    def suffixes(self) -> list[str]:
        return ["", *map(str, range(2, _MOST_REPEATS + 1))] if self.repeats else [""]
