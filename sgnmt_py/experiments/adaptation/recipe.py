"""The systems that adaptation chooses among, and the search for the best of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sgnmt_py.experiments.adaptation.folder import HIERO_OPTIONS, MEMORY_OPTIONS
from sgnmt_py.experiments.corpus import System
from sgnmt_py.hiero.decoder import Hiero
from sgnmt_py.hiero.model import Model
from sgnmt_py.predictors.contract import Predictor
from sgnmt_py.predictors.editfst import EDIT_COST, EditFst
from sgnmt_py.predictors.nmt import Nmt
from sgnmt_py.predictors.tm import Tm

_POP_LIMIT, _DENSITY = 30, 100  # a third of the time of Hiero's defaults, and about as good beside a neural model
_SEARCH = {"combination_scheme": "length_norm"}  # as for the neural model alone, so there is no word bonus to tune
_STEP, _MOST_STEPS = 1.5, 6
_FEWEST_TO_TUNE_ON = 200  # sentences; with fewer, the steps would follow their noise


def fast_hiero(model: Model) -> Hiero:
    return Hiero(model, _POP_LIMIT, _DENSITY)


class Parts(NamedTuple):
    nmt: Nmt
    tm: Tm
    hiero: Hiero
    threads: int | None


@dataclass(frozen=True)
class Recipe:
    """Weights beside the neural model's 1. The memory gives its exact matches at any weight."""

    memory: float = 0.0
    lattice: float = 0.0
    edit_cost: float = EDIT_COST

    def __str__(self) -> str:
        lattice = f", editfst {self.lattice:g} at an edit cost of {self.edit_cost:g}" if self.lattice else ""
        return f"nmt 1, tm {self.memory:g}{lattice}"

    def system(self, parts: Parts) -> System:
        predictors: list[Predictor] = [parts.nmt, parts.tm]
        if self.lattice:
            predictors.append(EditFst(parts.hiero, edit_cost=self.edit_cost))
        return System(predictors, self._weights, {**_SEARCH, "threads": parts.threads})

    def config(self) -> dict[str, Any]:
        """The options that build the same decoder from the folder, but for the neural model's."""
        config = {"predictors": "nmt,tm", "weights": ",".join(map(str, self._weights)), **_SEARCH, **MEMORY_OPTIONS}
        if not self.lattice:
            return config
        hiero = {**HIERO_OPTIONS, "hiero_pop_limit": _POP_LIMIT, "hiero_density": _DENSITY}
        return config | {"predictors": "nmt,tm,editfst", **hiero, "edit_cost": self.edit_cost}

    @property
    def _weights(self) -> list[float]:
        return [1, self.memory, self.lattice] if self.lattice else [1, self.memory]


def best_recipe(score: Callable[[Recipe], float], sentences: int) -> Recipe:
    """The whole system is tuned, and each part is then left out if that does no harm."""
    best = Recipe(memory=1, lattice=1.3)
    if sentences >= _FEWEST_TO_TUNE_ON:
        for names in (["memory", "lattice"], ["edit_cost"], ["lattice"], ["memory"]):
            best = _climb(best, names, score)
    simplest_first = [Recipe(), Recipe(memory=best.memory), replace(best, memory=0), best]
    return max(simplest_first, key=score)


def _climb(start: Recipe, names: list[str], score: Callable[[Recipe], float]) -> Recipe:
    """Lower these numbers together for as long as that helps, or else raise them."""
    best = start
    for factor in (1 / _STEP, _STEP):
        for _ in range(_MOST_STEPS):
            trial = replace(best, **{name: float(f"{getattr(best, name) * factor:.2g}") for name in names})
            if score(best) >= score(trial):
                break
            best = trial
        if best is not start:
            break
    return best
