"""Users' own predictors, named as `file.py:Class` or by an entry point in the group `sgnmt_py.predictors`."""

import importlib.metadata
import importlib.util
import inspect
import os
import sys
from typing import Any

from sgnmt_py.errors import SetupError
from sgnmt_py.predictors.contract import Predictor

ENTRY_POINT_GROUP = "sgnmt_py.predictors"


def exists(name: str) -> bool:
    return ".py:" in name or bool(importlib.metadata.entry_points(group=ENTRY_POINT_GROUP, name=name))


def load(name: str, keywords: dict[str, Any]) -> Predictor:
    if ".py:" in name:
        kind = from_file(name, "class")
    else:
        kind = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)[name].load()
    if not (isinstance(kind, type) and issubclass(kind, Predictor)):
        raise SetupError(f"{name} must be a subclass of sgnmt_py.SimplePredictor or sgnmt_py.Predictor")
    if inspect.isabstract(kind):
        raise SetupError(f"{name} lacks the methods {', '.join(sorted(kind.__abstractmethods__))}")
    try:
        inspect.signature(kind).bind(**keywords)
    except TypeError as error:
        raise SetupError(f"{name}: {error}; give its keywords as --plugin_args name=value") from None
    return kind(**keywords)


def parse_keywords(text: str) -> dict[str, Any]:
    """`name=value,name=value`. A value that looks like a number is one."""
    keywords = {}
    for item in filter(None, text.split(",")):
        name, equals, value = item.partition("=")
        if not equals:
            raise SetupError(f"--plugin_args takes name=value,name=value, unlike {item!r}")
        keywords[name.strip()] = _number_or_text(value.strip())
    return keywords


def _number_or_text(value: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(value)
        except ValueError:
            continue
    return value


def from_file(address: str, kind: str) -> Any:
    """What `file.py:name` stands for. `kind` says what that should be, for the error."""
    path, name = address.rsplit(":", 1)
    specification = importlib.util.spec_from_file_location(f"sgnmt_plugin_{os.path.basename(path)[:-3]}", path)
    if not (os.path.isfile(path) and specification and specification.loader):
        raise SetupError(f"the plug-in file {path} does not exist")
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    try:
        specification.loader.exec_module(module)
    except Exception as error:
        raise SetupError(f"the plug-in file {path} does not load: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise SetupError(f"{path} has no {kind} {name}")
    return getattr(module, name)
