"""What a run reads, and a summary of all that its output depends on."""

import hashlib
import os
from collections.abc import Iterable

from sgnmt_py.cli.options import Options, base_name
from sgnmt_py.files import has_line_number, numbered_path

_INPUTS = (
    "src_test",
    "trg_test",
    "trg_wmap",
    "constraints",
    "glossary",
    "auto_constraints",
    "alignments",
    "copy_patterns",
    "prompt",
)
_WITHOUT_EFFECT = ("config_file", "resume", "threads", "batch_size", "workers", "ray_address", "verbosity")
_MOST_BYTES_TO_HASH = 1 << 30


def named_inputs(options: Options) -> dict[str, str]:
    """The value of each option that names a file, a pattern or a model."""
    kinds = {name: base_name(name) for name in options.given}
    return {
        name: options.given[name]
        for name, kind in kinds.items()
        if kind in _INPUTS or (kind.endswith("_path") and kind != "output_path")
        if kind != "prompt" or os.path.isfile(options.given[name])
    }


def plugin_files(*names: str) -> list[str]:
    """The file of each predictor or metric that is named as `file.py:name`."""
    return [name.rpartition(":")[0] for name in names if ".py:" in name]


def _decoders_plugins(options: Options) -> list[str]:
    return plugin_files(*options.predictors, options.mbr_metric or "")


def input_paths(options: Options) -> list[str]:
    """The files and patterns, and the folders of numbered files."""
    paths = list(named_inputs(options).values())
    folders = [os.path.dirname(path) or "." for path in paths if has_line_number(path)]
    return paths + folders + _decoders_plugins(options) + options.given.get("config_file", [])


def fingerprint(options: Options, lines: range, runs_on: str) -> dict[str, str]:
    summary = {f"--{name}": str(value) for name, value in options.given.items() if name not in _WITHOUT_EFFECT}
    for path in [*named_inputs(options).values(), *_decoders_plugins(options)]:
        if os.path.isfile(path) and os.path.getsize(path) <= _MOST_BYTES_TO_HASH:
            with open(path, "rb") as stream:
                summary[path] = hashlib.file_digest(stream, "sha256").hexdigest()
        elif os.path.isdir(path):
            summary[path] = _stamps(sorted(os.path.join(path, name) for name in os.listdir(path)))
        else:
            summary[path] = _stamps((numbered_path(path, line) for line in lines) if has_line_number(path) else [path])
    return summary | {"the precision or device": runs_on}


def _stamps(paths: Iterable[str]) -> str:
    """Sizes and times stand for what would take long to read."""
    digest = hashlib.sha256()
    for path in filter(os.path.isfile, paths):
        status = os.stat(path)
        digest.update(f"{status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()
