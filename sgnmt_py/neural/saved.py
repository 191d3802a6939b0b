"""The folder that `sgnmt train` saves: a manifest and weights, named by their places in the description.

A whole model also holds the config and tokeniser that it started from. A memory alone refers to its base checkpoint.
"""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from sgnmt_py.errors import SetupError
from sgnmt_py.neural.description import Description, StoredLinear
from sgnmt_py.neural.families.folder import (
    MANIFEST,
    SAVED_WEIGHTS,
    TEXT_FILES,
    Settings,
    model_files,
    reading,
)
from sgnmt_py.neural.training.options import ALL_MEMORIES
from sgnmt_py.saving import FileDraft
from sgnmt_py.saving.writing import writing

FORMAT_VERSION = 2
READABLE_VERSIONS = (1, 2)  # the first has no `characters`
WEIGHTS = SAVED_WEIGHTS

T = TypeVar("T")


@dataclass(frozen=True)
class Manifest:
    memory: str = ""
    src_lang: str = ""
    trg_lang: str = ""
    base: str = ""
    base_sha256: str = ""
    characters: str = ""
    """Each has a piece that the tokeniser's files lack, and a row after those that the config counts."""
    tied: dict[str, str] = field(default_factory=dict)
    """Tensors that are stored under another's name."""

    @staticmethod
    def read(folder: Path) -> "Manifest":
        fields = Settings(folder, MANIFEST)
        if fields.get("format_version", 0) not in READABLE_VERSIONS:
            raise fields.refusal("format_version", f"a version up to {FORMAT_VERSION}")
        manifest = Manifest(**{name: fields.get(name, empty) for name, empty in vars(Manifest()).items()})
        if manifest.memory not in ("", *ALL_MEMORIES):
            raise fields.refusal("memory", "one of " + ", ".join(ALL_MEMORIES))
        if not all(isinstance(name, str) for name in manifest.tied.values()):
            raise fields.refusal("tied", "a table of names")
        return manifest


def map_tensors(tree: T, change: Callable[[str, Tensor], Tensor], name: str = "") -> T:
    """A copy of part of a description, with each tensor replaced by what `change` makes of its name and of it."""

    def changed(key: object, branch: Any) -> Any:
        return map_tensors(branch, change, f"{name}.{key}" if name else str(key))

    result: Any = tree
    if isinstance(tree, StoredLinear):
        result = map_tensors(tree.loaded(), change, name)
    elif isinstance(tree, Tensor | np.ndarray):
        result = change(name, cast(Tensor, tree))
    elif isinstance(tree, list):
        result = [changed(number, item) for number, item in enumerate(tree)]
    elif dataclasses.is_dataclass(tree):
        kind: Any = type(tree)
        result = kind(**{key: changed(key, value) for key, value in vars(tree).items()})
    return result


def named_tensors(description: Description) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Each tensor under its first name, and the first name for each further one."""
    tensors: dict[str, Tensor] = {}
    first_names: dict[int, str] = {}
    tied = {}

    def note(name: str, tensor: Tensor) -> Tensor:
        if first_names.setdefault(id(tensor), name) == name:
            tensors[name] = tensor
        else:
            tied[name] = first_names[id(tensor)]
        return tensor

    map_tensors(description, note)
    return tensors, tied


def fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in model_files(folder):
        with reading(path), path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def read_tensors(path: Path) -> dict[str, Tensor]:
    with reading(path):
        return load_file(path)


def filled(outline: Description, tensors: dict[str, Tensor], tied: dict[str, str], path: Path) -> Description:
    """The outline with these tensors. Each must have its shape there, as the kernels do not check bounds."""

    def take(name: str, blank: Tensor) -> Tensor:
        tensor = tensors.get(tied.get(name, name))
        if tensor is None or tensor.shape != blank.shape or tensor.dtype != torch.float32:
            raise SetupError(f"{path} has no {name} of shape {list(blank.shape)}; copy the whole of the saved model")
        return tensor

    description = map_tensors(outline, take)
    if spare := tensors.keys() - {tied.get(name, name) for name in named_tensors(description)[0]}:
        raise SetupError(f"{path}: {min(spare)} has no place in the model that {MANIFEST} describes; copy it again")
    return description


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """A kill at any moment leaves either the old file or the new."""
    with FileDraft(str(path)) as draft, writing(path):
        draft.aside.touch()
        mode = draft.aside.stat().st_mode
        write(draft.aside)
        draft.aside.chmod(mode)  # safetensors would keep the file from other users
        draft.swap_in()


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    try:
        write_atomically(path, lambda aside: save_file(on_host, aside, metadata))
    except SafetensorError as error:
        raise SetupError(f"cannot write {path} ({error}); make room, and run the same command again") from None


def write_json(path: Path, values: dict[str, Any]) -> None:
    write_atomically(path, lambda aside: aside.write_text(json.dumps(values, indent=1) + "\n", encoding="utf-8"))


def save_model(folder: Path, description: Description, manifest: Manifest, origin: Path) -> None:
    """`origin` has the config and tokeniser. The manifest comes last, since it makes the folder a model."""
    tensors, tied = named_tensors(description)
    if manifest.base:
        tensors = {name: tensor for name, tensor in tensors.items() if name.startswith("memory.")}
    else:
        for name in TEXT_FILES:
            if (origin / name).exists() and not (folder / MANIFEST).exists() and origin != folder:
                write_atomically(folder / name, partial(shutil.copyfile, origin / name))
    write_tensors(folder / WEIGHTS, tensors)
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **vars(manifest), "tied": tied})
