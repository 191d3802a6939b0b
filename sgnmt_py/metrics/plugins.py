"""Users' own metrics: a function, or its address as `file.py:function`."""

import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sgnmt_py.arrays import Floats
from sgnmt_py.errors import SetupError
from sgnmt_py.predictors.plugins import from_file

BUILT_IN = ("bleu", "chrf")
MetricChoice = str | Callable[..., Any]
"""The name of a built-in metric, a function, or the address of one."""


class MetricFunction:
    """It takes lists of hypotheses and references, and of sources if it has a third parameter without a default.

    It returns a score for each hypothesis, and higher is better.
    """

    def __init__(self, choice: MetricChoice) -> None:
        if isinstance(choice, str) and ".py:" not in choice:
            raise SetupError(f"there is no metric {choice!r}; choose {', '.join(BUILT_IN)}, or give file.py:function")
        self._function = from_file(choice, "function") if isinstance(choice, str) else choice
        self.name = choice.rpartition(":")[2] if isinstance(choice, str) else getattr(choice, "__name__", "metric")
        self.needs_sources = not _takes(self._function, 2)
        if self.needs_sources and not _takes(self._function, 3):
            raise SetupError(f"the metric {self.name} must be a function of (hypotheses, references[, sources])")
        self._lock = threading.Lock()  # batches are decoded on several threads

    def __call__(self, hypotheses: Sequence[str], references: Sequence[str], sources: Sequence[str]) -> Floats:
        columns = [hypotheses, references, sources] if self.needs_sources else [hypotheses, references]
        try:
            with self._lock:
                scores = np.array([float(score) for score in self._function(*map(list, columns))])
        except Exception as error:
            raise SetupError(f"the metric {self.name} failed: {type(error).__name__}: {error}") from error
        if len(scores) != len(hypotheses) or not np.isfinite(scores).all():
            raise SetupError(f"the metric {self.name} must return one finite number for each hypothesis")
        return scores


def _takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    return True
