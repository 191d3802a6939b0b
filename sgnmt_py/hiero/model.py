"""A trained or imported model, and its folder: one JSON file, and arrays that are mapped into memory as they are."""

import io
import json
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from sgnmt_py.errors import SetupError
from sgnmt_py.files import PathLike, read_lines
from sgnmt_py.hiero.classes import ClassModel
from sgnmt_py.hiero.corpus import Corpus
from sgnmt_py.hiero.grammar import Grammar
from sgnmt_py.lm.trie import Table
from sgnmt_py.saving import FolderDraft
from sgnmt_py.saving.folder import MODEL
from sgnmt_py.saving.workspace import SUFFIX, hidden_name

FORMAT, VERSION = "sgnmt-hiero", 2  # Version 1 differs only in that it never has classes.
MAX_WEIGHT = 1e6
MAX_SPAN_LIMIT = 30
_DESCRIPTION = "model.json"
_KINDS: dict[str, Any] = {"corpus": Corpus, "grammar": Grammar}
_ARRAYS = ("names", "lm", *Corpus._fields, *Grammar._fields, *ClassModel._fields)
_OWN_FILES = rf"model\.json|({'|'.join(_ARRAYS)})\.npy"


@dataclass(frozen=True, eq=False)
class Model:
    """Source word ids count from 1. The target words begin with those of the language model `lm`.

    `weights` has the decoder's features, then the rules', and last that of the `classes`, if there are any. `constant`
    is added to every score. Text is split at spaces alone if it comes `tokenised`.
    """

    rules: Corpus | Grammar
    lm: Table
    source_words: list[str]
    target_words: list[str]
    weights: dict[str, float]
    max_span: int
    src_lang: str | None
    trg_lang: str | None
    tokenised: bool
    constant: float = 0.0
    classes: ClassModel | None = None

    def __post_init__(self) -> None:
        if not all(
            math.isfinite(value) and abs(value) <= MAX_WEIGHT for value in (*self.weights.values(), self.constant)
        ):
            raise SetupError(f"a Hiero model's weights must be numbers whose size is at most {MAX_WEIGHT:g}")
        if not 1 <= self.max_span <= MAX_SPAN_LIMIT:
            raise SetupError(f"a rule's span must be limited to between 1 and {MAX_SPAN_LIMIT}, not {self.max_span}")

    def save(self, path: PathLike) -> None:
        """A decoder that has an earlier model's files mapped keeps them."""
        with model_draft(os.fspath(path)) as draft:
            self.write(draft)
            draft.swap_in()

    def write(self, draft: FolderDraft) -> None:
        names = {"source": self.source_words, "target": self.target_words, "features": list(self.weights)}
        listed = json.dumps(names | {"classes": bool(self.classes)}).encode()
        arrays = {"names": np.frombuffer(listed, np.uint8), "lm": self.lm, **self.rules._asdict()}
        arrays |= self.classes._asdict() if self.classes else {}
        checksums = {}
        for name, array in arrays.items():
            chunks = _npy_chunks(array)
            draft.write(f"{name}.npy", chunks)
            checksums[name] = _checksum(chunks)
        description = {
            "format": FORMAT,
            "version": VERSION,
            "rules": type(self.rules).__name__.lower(),
            **{
                name: getattr(self, name)
                for name in ("src_lang", "trg_lang", "tokenised", "max_span", "weights", "constant")
            },
            "checksums": checksums,
        }
        draft.write(_DESCRIPTION, [(json.dumps(description, indent=2) + "\n").encode()])

    @staticmethod
    def open(path: PathLike) -> "Model":
        if not os.path.isfile(os.path.join(path, _DESCRIPTION)):
            raise SetupError(
                f"{path} is not a Hiero model: it has no {_DESCRIPTION}; make one with `sgnmt hiero train`"
            )
        try:
            return _open(Path(path))
        except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise SetupError(f"the Hiero model {path} is damaged ({cause}); copy or train it again") from None


def model_draft(path: str, option: str = "folder", inputs: Iterable[str] = ()) -> FolderDraft:
    """An earlier model may be replaced, or what a killed run left of one, but nothing else."""
    entries = set(os.listdir(path)) if os.path.isdir(path) else set()
    is_empty = all(name.endswith(SUFFIX) for name in entries)
    is_model = entries >= {"names.npy", "lm.npy"}
    is_half_swapped = os.path.isdir(os.path.join(path, hidden_name(MODEL) + SUFFIX, "new"))
    if os.path.isfile(path) or not (is_empty or is_model or is_half_swapped):
        raise SetupError(f"{path} exists and is not a Hiero model; choose a new or empty folder")
    return FolderDraft(path, option, inputs, label=MODEL, names=_OWN_FILES)


def _open(folder: Path) -> Model:
    description = json.loads("\n".join(read_lines(folder / _DESCRIPTION)))
    if description["format"] != FORMAT or description["version"] not in (1, VERSION):
        found = f"{description['format']!r}, version {description['version']!r}"
        raise SetupError(
            f"{folder} has the format {found}, but this release reads versions 1 and {VERSION}; train it again"
        )

    def array(name: str) -> Any:
        file = folder / f"{name}.npy"
        if _checksum(_file_chunks(file)) != description["checksums"][name]:  # The kernels trust every index.
            raise ValueError(f"{file.name} does not match its checksum")
        return np.asarray(np.load(file, mmap_mode="c", allow_pickle=False))

    names, kind = json.loads(array("names").tobytes()), _KINDS[description["rules"]]
    if unknown := set(description["weights"]) - set(names["features"]):
        raise ValueError(f"there is no feature {min(unknown)!r}")
    src_lang, trg_lang = (
        None if (name := description[side]) is None else str(name) for side in ("src_lang", "trg_lang")
    )
    return Model(
        kind(*map(array, kind._fields)),
        array("lm"),
        names["source"],
        names["target"],
        {name: float(description["weights"][name]) for name in names["features"]},
        int(description["max_span"]),
        src_lang,
        trg_lang,
        bool(description["tokenised"]),
        float(description["constant"]),
        ClassModel(*map(array, ClassModel._fields)) if names.get("classes") else None,
    )


def _npy_chunks(array: Table) -> list[Any]:
    """The array's file, without a copy of the array. NumPy's own writing does not say why it failed."""
    array = np.ascontiguousarray(array)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    return [header.getvalue(), array.reshape(-1).view(np.uint8).data]


def _file_chunks(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            yield chunk


def _checksum(chunks: Iterable[bytes]) -> int:
    checksum = 0
    for chunk in chunks:
        checksum = isal_zlib.crc32(chunk, checksum)
    return checksum
