"""An adapted system's folder, and the finished steps of a run that is still making it."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import yaml

from sgnmt_py.alignment.pairs import Pair
from sgnmt_py.errors import SetupError
from sgnmt_py.files import OWN_FOLDER
from sgnmt_py.hiero.model import Model
from sgnmt_py.saving import FolderDraft, write_file
from sgnmt_py.saving.workspace import SUFFIX, hidden_name

T = TypeVar("T")
FORMAT, VERSION = "sgnmt-adapt", 1
CONFIG = "config.yaml"
_LABEL, _RECORD, _HIERO = "adapt", "adapt.json", "hiero"
_SOURCES, _TARGETS = "memory.src.gz", "memory.trg.gz"
RESIDUAL = "residual.safetensors"
_FILES = (CONFIG, _SOURCES, _TARGETS, RESIDUAL)
RESIDUAL_OPTIONS = {"residual_path": f"{OWN_FOLDER}/{RESIDUAL}"}
HIERO_OPTIONS = {"hiero_path": f"{OWN_FOLDER}/{_HIERO}"}
MEMORY_OPTIONS = {"tm_path": f"{OWN_FOLDER}/{_SOURCES}", "tm_trg_path": f"{OWN_FOLDER}/{_TARGETS}"}


class Folder(FolderDraft):
    """An earlier system there stays whole and usable until `finish`."""

    def __init__(self, path: str, inputs: Iterable[str]) -> None:
        entries = set(os.listdir(path)) if os.path.isdir(path) else set()
        is_ours = _RECORD in entries or os.path.isdir(os.path.join(path, hidden_name(_LABEL) + SUFFIX, "new"))
        if not is_ours and (taken := entries & {_HIERO, *_FILES}):
            raise SetupError(f"{path} has a {min(taken)} that `sgnmt adapt` did not write; choose another --out")
        names = "|".join((_RECORD, *_FILES)).replace(".", r"\.")
        super().__init__(path, "--out", inputs, label=_LABEL, names=names, resumable=True)
        self._notes = self.aside.parent / "steps.json"
        self._steps: dict[str, Any] = {}

    def resume(self, fingerprint: str) -> bool:
        """Whether a stopped run with the same inputs left any steps. Those of any other run are dropped."""
        opening = {"version": VERSION, "fingerprint": fingerprint}
        self._steps = json.loads(self._notes.read_bytes()) if self._notes.exists() else {}
        if opening.items() <= self._steps.items():
            return True
        self.start_afresh()
        self._steps = opening
        return False

    def once(self, step: str, work: Callable[[], T]) -> T:
        """What `work` returns, which must suit JSON, or returned in the run that is resumed."""
        if step not in self._steps:
            self._steps[step] = work()
            write_file(str(self._notes), [json.dumps(self._steps).encode()])
        done: T = self._steps[step]
        return done

    def model_once(self, step: str, train: Callable[[], Model]) -> Model:
        path = self.aside.parent / step
        self.once(step, lambda: train().save(path))
        return Model.open(path)

    def residual_once(self, learn: Callable[[], bytes]) -> str:
        """The path of its file, until `finish`."""
        path = str(self.aside.parent / RESIDUAL)
        self.once("residual", lambda: write_file(path, [learn()]))
        return path

    def finish(self, model: Model, pairs: Sequence[Pair], config: dict[str, Any], record: dict[str, Any]) -> None:
        shutil.rmtree(self.aside, ignore_errors=True)  # of a run that was stopped here
        model.save(self.aside / _HIERO)
        self.write(RESIDUAL, [(self.aside.parent / RESIDUAL).read_bytes()])
        self.write(_SOURCES, (f"{source}\n".encode() for source, _ in pairs))
        self.write(_TARGETS, (f"{target}\n".encode() for _, target in pairs))
        self.write(CONFIG, [yaml.safe_dump(config, sort_keys=False, width=sys.maxsize).encode()])
        self.write(_RECORD, [(json.dumps({"format": FORMAT, "version": VERSION, **record}, indent=2) + "\n").encode()])
        self.swap_in()
