"""What a training run is told. The command line declares its options from these fields."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from sgnmt_py.errors import SetupError
from sgnmt_py.neural.families.defaults import DEFAULT_MODEL

MEMORIES = tuple(f"{encoder}-{part}" for encoder in ("shallow", "deep") for part in ("gate", "copy", "attn"))
PUBLISHED_MEMORIES = tuple(f"published-{name}" for name in MEMORIES)
ALL_MEMORIES = MEMORIES + PUBLISHED_MEMORIES
_HEAD_SIZE = 32


def _option(default: Any, text: str, kind: type = str, **rules: Any) -> Any:
    """`rules` are a `range` with both ends included, `choices`, and whether it takes `many` values."""
    return field(default=default, metadata={"help": text, "type": kind, **rules})


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    output_path: str = _option("", "the folder to save the model in; a run that was killed resumes from it")
    src_train: str = _option("", "source sentences; or both sides, as two columns or TMX")
    trg_train: str = _option("", "their translations")
    src_dev: str = _option("", "held-out sentences, by whose loss the best model is kept")
    trg_dev: str = _option("", "their translations")
    nmt_path: str = _option("", f"the model to start from (default: {DEFAULT_MODEL})")
    src_lang: str = _option("", "source language (default: the model's own, or en)")
    trg_lang: str = _option("", "target language (default: the model's own, or de)")
    from_scratch: bool = _option(False, "start from random weights and a new SentencePiece vocabulary", bool)
    vocabulary_size: int = _option(8000, "from scratch: the most pieces", int, range=(16, 1 << 18))
    model_size: int = _option(256, "from scratch: the width", int, range=(_HEAD_SIZE, 4096))
    layers: int = _option(3, "from scratch: in the encoder, and in the decoder", int, range=(1, 48))
    memory: str = _option(
        "", "add a constraint memory: shallow- or deep-, then gate, copy or attn; with published- before it, "
        "in the paper's form", choices=ALL_MEMORIES,
    )  # fmt: skip
    update: str = _option("all", "which weights to train", choices=("all", "memory"))
    constraints: Sequence[str] = _option(
        (), "files of constraints for the training set, of which each epoch draws one for each sentence "
        "(default: the rarest words of the reference)", many=True,
    )  # fmt: skip
    dev_constraints: Sequence[str] = _option((), "the same for the held-out sentences", many=True)
    steps: int = _option(2000, "updates; the learning rate rises and falls over them", int, range=(1, 10**9))
    batch_tokens: int = _option(2048, "for each device: sentences times their longest side", int, range=(1, 1 << 20))
    max_tokens: int = _option(256, "leave out pairs with a longer side", int, range=(1, 1 << 16))
    learning_rate: float | None = _option(
        None, "the peak (default: 0.0005 for T5 and from scratch, else 0.00005)", float, range=(1e-9, 1)
    )
    memory_learning_rate: float | None = _option(
        None, "the peak for the memory's new weights (default: 0.001)", float, range=(1e-9, 1)
    )
    dropout: float = _option(0.1, "on what each trained layer adds", float, range=(0, 0.9))
    validate_every: int = _option(200, "steps between validations and checkpoints", int, range=(1, 10**9))
    patience: int = _option(5, "stop after this many validations without a gain", int, range=(1, 10**9))
    seed: int = _option(1, "for new weights, batches and dropout", int, range=(0, 2**31))
    precision: str = _option("auto", "of the products; weights stay float32", choices=("auto", "float32", "bfloat16"))
    device: str = _option("auto", "auto, cpu, cuda, cuda:1, ...")
    threads: int | None = _option(None, "cores to use (default: all)", int, range=(1, 1024))

    def __post_init__(self) -> None:
        changed = set()
        for option in fields(self):
            value, rules = getattr(self, option.name), option.metadata
            if value == option.default:
                continue
            changed.add(option.name)
            low, high = rules.get("range", (-math.inf, math.inf))
            if "range" in rules and not low <= value <= high:
                raise SetupError(f"--{option.name} must be from {low:,} to {high:,}, not {value}")
            if value not in rules.get("choices", [value]):
                raise SetupError(f"--{option.name} must be one of {', '.join(rules['choices'])}, not {value!r}")
            if rules["type"] is str:
                one = isinstance(value, str | os.PathLike)
                paths = [os.fspath(each) for each in ([value] if one else value)]
                object.__setattr__(self, option.name, paths if rules.get("many") else paths[0])

        needs = {
            "--from_scratch": (self.from_scratch, "vocabulary_size model_size layers"),
            "--memory": (self.memory, "update constraints dev_constraints memory_learning_rate"),
            "--src_dev": (self.src_dev, "trg_dev dev_constraints patience"),
            "a pretrained model: drop it, or --from_scratch": (not self.from_scratch, "nmt_path update"),
            "--update all": (self.update == "all", "dropout"),
        }
        for needed, (present, names) in needs.items():
            if not present and (inert := changed & set(names.split())):
                raise SetupError(f"--{min(inert)} has no effect without {needed}")
        if self.memory == "published-shallow-attn" and (self.update == "memory" or self.memory_learning_rate):
            raise SetupError(f"{self.memory} has no weights of its own: drop --update and --memory_learning_rate")
        if not (self.output_path and self.src_train):
            raise SetupError("training needs --src_train and --output_path")
        if self.model_size % _HEAD_SIZE:
            raise SetupError(f"--model_size must be a multiple of {_HEAD_SIZE}, not {self.model_size}")
        if self.constraints and self.src_dev and not self.dev_constraints:
            raise SetupError("give --dev_constraints of the same kind as --constraints, or the dev loss would mislead")

    @property
    def heads(self) -> int:
        return self.model_size // _HEAD_SIZE
