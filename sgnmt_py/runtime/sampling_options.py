"""The defaults of sampling and MBR, and what is refused of their options. A refusal is a message and if it applies."""

from dataclasses import replace
from typing import Any

from sgnmt_py.search.settings import SearchOptions, Settings

MAX_SAMPLES = 100_000
_MBR_SIZE = 64
_MBR_EPSILON = 0.02
_MBR_TEMPERATURE = 0.8  # of its samples; chosen on newstest2013 and Multi30k's dev set
_MBR_SOURCES = ("samples", "beam", "lattice")
_MBR_OPTIONS = ("mbr_from", "mbr_size", "mbr_metric")
_SAMPLING_OPTIONS = ("temperature", "epsilon", "top_p", "seed")
_BEAM_OPTIONS = ("beam", "early_stopping", "hypo_recombination", "search_rules")


def sampling_choices(options: SearchOptions) -> dict[str, Any]:
    return {
        "temperature": options.temperature or 1.0,
        "epsilon": options.epsilon or 0.0,
        "top_p": options.top_p or 1.0,
        "seed": options.seed or 0,
    }


def candidate_options(options: SearchOptions) -> SearchOptions:
    """Those of the search that gives MBR its candidates."""
    size = options.mbr_size or _MBR_SIZE
    plain = replace(options, nbest=size, mbr_from=None, mbr_size=None, mbr_metric=None)
    if options.mbr_from == "beam":
        return replace(plain, search=None, beam=size, temperature=None)
    if options.mbr_from == "lattice":
        return replace(plain, search="dfs", temperature=None)
    epsilon = _MBR_EPSILON if options.epsilon is None else options.epsilon
    return replace(plain, search="sampling", epsilon=epsilon, temperature=options.temperature or _MBR_TEMPERATURE)


def mbr_settings(options: SearchOptions, candidates: Settings) -> Settings:
    """Those of the search for candidates, under MBR's own name and size of list."""
    return replace(
        candidates,
        search="mbr",
        nbest=options.nbest,
        combination_scheme="length_norm",  # a line of several sentences has the mean of their expected scores
        temperature=options.temperature or candidates.temperature,
        mbr_metric=options.mbr_metric,
        for_candidates=candidates,
    )


def mbr_refusals(options: SearchOptions, in_lattice: bool) -> dict[str, bool]:
    source = options.mbr_from or "samples"
    size = _MBR_SIZE if options.mbr_size is None else options.mbr_size
    return _range_refusals(options) | {
        f"mbr_from is one of {', '.join(_MBR_SOURCES)}, not {source!r}": source not in _MBR_SOURCES,
        "mbr_from lattice needs a lattice or list: add fst or forcedlst": source == "lattice" and not in_lattice,
        f"mbr_size must be from 1 to {MAX_SAMPLES:,}, not {size}": not 1 <= size <= MAX_SAMPLES,
        "mbr takes the number of its candidates from mbr_size: leave the beam out": options.beam is not None,
        f"nbest must be from 0 (all) to mbr_size, which is {size}": not 0 <= options.nbest <= size,
    }


def sampling_refusals(options: SearchOptions, search: str) -> dict[str, bool]:
    """For any search but MBR."""
    samples = search == "sampling"
    inert = dict.fromkeys(_MBR_OPTIONS, "without mbr")
    if samples:
        inert |= dict.fromkeys(_BEAM_OPTIONS, "in sampling")
    else:
        inert |= dict.fromkeys(_SAMPLING_OPTIONS, "without sampling")
    refusals = {
        f"{name} has no effect {where}: leave it out": getattr(options, name) != getattr(SearchOptions, name)
        for name, where in inert.items()
    }
    is_bad_count = samples and not 1 <= options.nbest <= MAX_SAMPLES
    refusals[f"nbest is the number of samples, from 1 to {MAX_SAMPLES:,}"] = is_bad_count
    return refusals | _range_refusals(options)


def _range_refusals(options: SearchOptions) -> dict[str, bool]:
    temperature, epsilon, top_p = options.temperature, options.epsilon, options.top_p
    return {
        f"temperature must be from 1e-6 to 1e6, not {temperature}": (
            temperature is not None and not 1e-6 <= temperature <= 1e6
        ),
        f"epsilon is a probability from 0 to 1, not {epsilon}": epsilon is not None and not 0 <= epsilon <= 1,
        f"top_p must be above 0 and at most 1, not {top_p}": top_p is not None and not 0 < top_p <= 1,
    }
