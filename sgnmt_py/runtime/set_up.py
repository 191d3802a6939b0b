"""Chooses the search and the vocabulary that suit a set of predictors, and refuses what cannot work."""

import copy
import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sgnmt_py.errors import SetupError
from sgnmt_py.predictors.contract import Predictor, Space
from sgnmt_py.predictors.retokenised import Retokenised
from sgnmt_py.runtime.sampling_options import (
    candidate_options,
    mbr_refusals,
    mbr_settings,
    sampling_choices,
    sampling_refusals,
)
from sgnmt_py.search.exact import EXACT_SEARCHES
from sgnmt_py.search.rules import NEEDS, RULES
from sgnmt_py.search.settings import SearchOptions, Settings
from sgnmt_py.vocabulary import Vocabulary

SEARCHES = ("beam", "greedy", "grid", "dba", *EXACT_SEARCHES, "sampling", "mbr")
MAX_WEIGHT = 1e15
MAX_BEAM = 100_000
MAX_EXPANSIONS = 100_000
MAX_OPEN_EXPANSIONS = 10_000  # over a neural model's whole vocabulary, where each leaves far more on the agenda
_CONSTRAINED_SEARCHES = ("grid", "dba")
_EXACT_NEURAL_ROWS = 8  # scoring a few prefixes of a sentence together costs some expansions and saves much time


def shared_vocabulary(predictors: Sequence[Predictor]) -> Vocabulary:
    """The pieces of the first predictor that has some and does not yield them, else of the first that has any."""
    in_turn = sorted(predictors, key=lambda predictor: predictor.yields_vocabulary)
    return next((each.own_vocabulary for each in in_turn if each.own_vocabulary), Vocabulary())


def label_of(predictor: Predictor) -> str:
    return predictor.name or type(predictor).__name__


def numbered_labels(predictors: Sequence[Predictor]) -> list[str]:
    """Repeats are numbered: `nmt`, `nmt2`."""
    seen: Counter[str] = Counter()
    labels = []
    for label in map(label_of, predictors):
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label}{seen[label]}")
    return labels


def default_weights(predictors: Sequence[Predictor]) -> list[float]:
    return [each.default_weight([*predictors[:n], *predictors[n + 1 :]]) for n, each in enumerate(predictors)]


def checked_weights(predictors: Sequence[Predictor], given: Sequence[float] | None) -> list[float]:
    weights = default_weights(predictors) if given is None else list(given)
    if not predictors or len(weights) != len(predictors) or not all(abs(each) < MAX_WEIGHT for each in weights):
        raise SetupError(
            f"give one finite weight for each predictor, of a size below {MAX_WEIGHT:g}: there are "
            f"{len(predictors)} predictors and the weights are {weights}"
        )
    return [float(weight) for weight in weights]


def bound(predictor: Predictor, vocabulary: Vocabulary) -> Predictor:
    """The predictor, ready to run on these tokens. One that serves an earlier decoder on others is copied."""
    if predictor.own_vocabulary and not vocabulary.same_pieces(predictor.own_vocabulary):
        predictor = Retokenised(predictor)
    elif getattr(predictor, "vocabulary", vocabulary) is not vocabulary:
        predictor = copy.copy(predictor)
    predictor.bind(vocabulary)
    return predictor


def search_settings(options: SearchOptions, predictors: Sequence[Predictor]) -> Settings:
    """Fills in what the options leave open, and refuses what cannot work with these predictors."""
    kinds = _Kinds.of(predictors)
    search = _default_search(options, kinds) if options.search is None else options.search
    if search == "mbr":
        _refuse(mbr_refusals(options, kinds.in_lattice))
        return mbr_settings(options, search_settings(candidate_options(options), predictors))
    _refuse(_refusals(options, search, kinds) | sampling_refusals(options, search))
    if not any(predictor.proposes for predictor in predictors):
        names = ", ".join(sorted({label_of(predictor) for predictor in predictors}))
        raise SetupError(f"{names} can only score what others propose: add nmt, fst, forced or forcedlst")

    is_open_neural = kinds.any_neural and not kinds.in_lattice
    normalises = kinds.only_neural and search not in (*EXACT_SEARCHES, "sampling")
    choices: dict[str, Any] = {
        "search": search,
        "beam": options.nbest if search == "sampling" else options.beam or _default_beam(search, kinds),
        "combination_scheme": options.combination_scheme or ("length_norm" if normalises else "sum"),
        "search_rules": _rule_names(options.search_rules),
        "max_node_expansions": options.max_node_expansions
        or (MAX_OPEN_EXPANSIONS if is_open_neural else MAX_EXPANSIONS),
    }
    return Settings(**vars(options) | choices | sampling_choices(options))


@dataclass(frozen=True)
class _Kinds:
    """What the predictors declare, as far as it decides the search."""

    any_neural: bool
    only_neural: bool  # constraints apart
    in_lattice: bool
    in_list: bool
    has_banks: bool

    @staticmethod
    def of(predictors: Sequence[Predictor]) -> "_Kinds":
        return _Kinds(
            any_neural=any(each.is_neural for each in predictors),
            only_neural=all(each.is_neural or each.applies_constraints for each in predictors),
            in_lattice=any(each.space in (Space.LATTICE, Space.LIST) for each in predictors),
            in_list=any(each.space is Space.LIST for each in predictors),
            has_banks=any(each.has_banks for each in predictors),
        )


def _default_search(options: SearchOptions, kinds: _Kinds) -> str:
    if kinds.in_list and options.beam is None:
        return "dfs"
    return "dba" if kinds.has_banks else "beam"


def _default_beam(search: str, kinds: _Kinds) -> int:
    if search in EXACT_SEARCHES:
        return _EXACT_NEURAL_ROWS if kinds.any_neural else 1
    return {"greedy": 1, "dba": 10, "beam": 12 if kinds.in_lattice else 4}.get(search, 4)


def _rule_names(wanted: Collection[str] | str) -> frozenset[str]:
    """`all` or the names to add, then those to take away as `-name`. Names to take away alone mean all the others."""
    entries = [entry.strip() for entry in (wanted.split(",") if isinstance(wanted, str) else wanted)]
    removed = {entry[1:] for entry in entries if entry.startswith("-")}
    added = {entry for entry in entries if not entry.startswith("-")}
    if added == {"none"} and not removed:
        return frozenset()
    for name in sorted(removed | (added - {"all"})):
        if name not in RULES:
            raise SetupError(f"there is no search rule {name!r}; choose all, none alone, or some of {', '.join(RULES)}")
    takes_all = "all" in added or (removed and not added)
    chosen = set(RULES if takes_all else added) - removed
    for name in RULES:  # each comes after the one that it needs
        if name in chosen and name in NEEDS and NEEDS[name] not in chosen:
            if name in added:
                raise SetupError(f"the search rule {name} has no effect without {NEEDS[name]}: add that, or drop it")
            chosen.remove(name)
    return frozenset(chosen)


def _refuse(refusals: dict[str, bool]) -> None:
    for message, applies in refusals.items():
        if applies:
            raise SetupError(message)


def _refusals(options: SearchOptions, search: str, kinds: _Kinds) -> dict[str, bool]:
    """Each message, and whether it applies."""
    exact = search in EXACT_SEARCHES
    beam = options.beam
    expansions = options.max_node_expansions
    length_factor = options.max_len_factor
    return {
        f"there is no search {search!r}; choose from {', '.join(SEARCHES)}": search not in SEARCHES,
        f"there is no combination scheme {options.combination_scheme!r}; choose sum or length_norm": (
            options.combination_scheme not in (None, "sum", "length_norm")
        ),
        f"{search} search has no beam: leave the beam out, or choose beam search": (
            beam is not None and (exact or (search == "greedy" and beam != 1))
        ),
        f"the beam must be from 1 to {MAX_BEAM:,}, not {beam}": beam is not None and not 1 <= beam <= MAX_BEAM,
        f"nbest must be 0 (all that are found) or more, not {options.nbest}": options.nbest < 0,
        f"{search} search needs hard constraints: give some, or choose beam search": (
            search in _CONSTRAINED_SEARCHES and not kinds.has_banks
        ),
        f"{search} search cannot steer towards hard constraints: choose dba or grid, or give them a bonus": (
            kinds.has_banks and search in ("beam", "greedy")
        ),
        "hypo_recombination has no effect beside a neural model, whose states all differ: leave it out": (
            options.hypo_recombination and kinds.any_neural
        ),
        "max_node_expansions limits only dfs and astar: leave it out, or choose one of those": (
            expansions is not None and not exact
        ),
        f"max_node_expansions must be above 0, not {expansions}": expansions is not None and expansions < 1,
        f"max_len_factor must be above 0, not {length_factor}": (
            length_factor is not None and not 0 < length_factor < math.inf
        ),
    }
