"""A translation decoder that combines NMT, lattices, language models and lexical constraints.

Each name is imported when it is first used, so that a run without a neural model never loads PyTorch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sgnmt_py.constraints.glossary import Glossary as Glossary
    from sgnmt_py.constraints.scenarios import WordTable as WordTable
    from sgnmt_py.decoder import Decoder as Decoder
    from sgnmt_py.errors import InputError as InputError
    from sgnmt_py.errors import SetupError as SetupError
    from sgnmt_py.experiments.adaptation import adapt as adapt
    from sgnmt_py.hiero.decoder import Hiero as Hiero
    from sgnmt_py.lattices.lattice import Lattice as Lattice
    from sgnmt_py.localisation.catalogue import Catalogue as Catalogue
    from sgnmt_py.neural.training.options import TrainingOptions as TrainingOptions
    from sgnmt_py.neural.training.run import train as train
    from sgnmt_py.predictors.cmem import Cmem as Cmem
    from sgnmt_py.predictors.constraints import Constraints as Constraints
    from sgnmt_py.predictors.contract import Job as Job
    from sgnmt_py.predictors.contract import Predictor as Predictor
    from sgnmt_py.predictors.contract import Proposal as Proposal
    from sgnmt_py.predictors.contract import Scope as Scope
    from sgnmt_py.predictors.contract import Scorer as Scorer
    from sgnmt_py.predictors.editfst import EditFst as EditFst
    from sgnmt_py.predictors.forced import Forced as Forced
    from sgnmt_py.predictors.forcedlst import ForcedList as ForcedList
    from sgnmt_py.predictors.fst import Fst as Fst
    from sgnmt_py.predictors.kenlm import KenLm as KenLm
    from sgnmt_py.predictors.ngramc import NgramRewards as NgramRewards
    from sgnmt_py.predictors.nlm import Nlm as Nlm
    from sgnmt_py.predictors.nmt import Nmt as Nmt
    from sgnmt_py.predictors.residual import Residual as Residual
    from sgnmt_py.predictors.simple import SimplePredictor as SimplePredictor
    from sgnmt_py.predictors.tm import Tm as Tm
    from sgnmt_py.predictors.word_count import WordCount as WordCount
    from sgnmt_py.search.settings import SearchOptions as SearchOptions
    from sgnmt_py.sentence import Hypothesis as Hypothesis
    from sgnmt_py.sentence import Result as Result
    from sgnmt_py.sentence import Sentence as Sentence

_MODULES = {
    "Catalogue": "localisation.catalogue",
    "Cmem": "predictors.cmem",
    "Constraints": "predictors.constraints",
    "Decoder": "decoder",
    "EditFst": "predictors.editfst",
    "Forced": "predictors.forced",
    "ForcedList": "predictors.forcedlst",
    "Fst": "predictors.fst",
    "Glossary": "constraints.glossary",
    "Hiero": "hiero.decoder",
    "Hypothesis": "sentence",
    "InputError": "errors",
    "Job": "predictors.contract",
    "KenLm": "predictors.kenlm",
    "Lattice": "lattices.lattice",
    "NgramRewards": "predictors.ngramc",
    "Nlm": "predictors.nlm",
    "Nmt": "predictors.nmt",
    "Predictor": "predictors.contract",
    "Proposal": "predictors.contract",
    "Residual": "predictors.residual",
    "Result": "sentence",
    "Scope": "predictors.contract",
    "Scorer": "predictors.contract",
    "SearchOptions": "search.settings",
    "Sentence": "sentence",
    "SetupError": "errors",
    "SimplePredictor": "predictors.simple",
    "Tm": "predictors.tm",
    "TrainingOptions": "neural.training.options",
    "WordCount": "predictors.word_count",
    "WordTable": "constraints.scenarios",
    "adapt": "experiments.adaptation",
    "train": "neural.training.run",
}

if not TYPE_CHECKING:  # editors go by the imports above, and so still notice a misspelt name
    __all__ = list(_MODULES)

    def __dir__() -> list[str]:
        return __all__

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
