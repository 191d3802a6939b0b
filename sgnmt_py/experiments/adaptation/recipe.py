"""The systems that adaptation chooses among, and the search for the best of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sgnmt_py.experiments.adaptation.folder import HIERO_OPTIONS, MEMORY_OPTIONS, RESIDUAL_OPTIONS
from sgnmt_py.experiments.corpus import System
from sgnmt_py.hiero.decoder import Hiero
from sgnmt_py.hiero.model import Model
from sgnmt_py.predictors.contract import Predictor
from sgnmt_py.predictors.editfst import EDIT_COST, EditFst
from sgnmt_py.predictors.nmt import Nmt
from sgnmt_py.predictors.residual import Residual
from sgnmt_py.predictors.tm import Tm

_POP_LIMIT, _DENSITY = 30, 100  # a third of the time of Hiero's defaults, and about as good beside a neural model
_STEP, _MOST_STEPS = 1.5, 6
_FEWEST_TO_TUNE_ON = 200  # sentences; with fewer, the steps would follow their noise


def fast_hiero(model: Model) -> Hiero:
    return Hiero(model, _POP_LIMIT, _DENSITY)


class Parts(NamedTuple):
    nmt: Nmt
    tm: Tm
    hiero: Hiero
    residual_path: str
    threads: int | None


@dataclass(frozen=True)
class Recipe:
    """Weights beside the neural model's 1. The memory gives its exact matches at any weight."""

    memory: float = 0.0
    residual: float = 0.0
    lattice: float = 0.0
    edit_cost: float = EDIT_COST

    def __str__(self) -> str:
        weights = ", ".join(f"{name} {weight:g}" for name, weight in self._weights.items())
        return f"{weights} at an edit cost of {self.edit_cost:g}" if self.lattice else weights

    def system(self, parts: Parts) -> System:
        predictors: list[Predictor] = [parts.nmt, parts.tm]
        if self.residual:
            predictors.append(Residual(parts.residual_path, parts.hiero))
        if self.lattice:
            predictors.append(EditFst(parts.hiero, edit_cost=self.edit_cost))
        return System(predictors, list(self._weights.values()), {**self._search, "threads": parts.threads})

    def config(self) -> dict[str, Any]:
        """The options that build the same decoder from the folder, but for the neural model's."""
        config: dict[str, Any] = {
            "predictors": ",".join(self._weights),
            "weights": ",".join(map(str, self._weights.values())),
            **self._search,
            **MEMORY_OPTIONS,
        }
        if self.residual:
            config |= RESIDUAL_OPTIONS | HIERO_OPTIONS
        if self.lattice:
            config |= HIERO_OPTIONS
            config |= {"hiero_pop_limit": _POP_LIMIT, "hiero_density": _DENSITY, "edit_cost": self.edit_cost}
        return config

    @property
    def _search(self) -> dict[str, Any]:
        """Rewards are summed: their mean is highest if the words that earn none are left out."""
        return {} if self.memory or self.residual or self.lattice else {"combination_scheme": "length_norm"}

    @property
    def _weights(self) -> dict[str, float]:
        optional = {"residual": self.residual, "editfst": self.lattice}
        return {"nmt": 1, "tm": self.memory} | {name: weight for name, weight in optional.items() if weight}


def best_recipe(score: Callable[[Recipe], float], sentences: int) -> Recipe:
    """The whole system is tuned, and each part is then left out if that does no harm."""
    best = Recipe(memory=0.7, residual=1.5, lattice=0.8, edit_cost=4)
    if sentences >= _FEWEST_TO_TUNE_ON:
        for names in (["memory", "lattice"], ["edit_cost"], ["residual"], ["lattice"], ["memory"]):
            best = _climb(best, names, score)
    without_one = [replace(best, lattice=0), replace(best, residual=0), replace(best, memory=0)]
    simplest_first = [Recipe(), Recipe(memory=best.memory), *without_one, best]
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
