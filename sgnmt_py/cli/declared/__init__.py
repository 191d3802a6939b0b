"""The options of the decode command, each declared once for the command line and for config files."""

from sgnmt_py.cli.declared import neural, predictors, running, search, terms

GROUPS = {
    "what to combine": predictors.COMBINATION,
    "input": running.INPUT,
    "neural models": neural.MODELS,
    "decoder-only models": neural.PROMPTS,
    "lattices": predictors.LATTICES,
    "references, n-best lists and language models": predictors.LISTS_AND_MODELS,
    "constraints": terms.CONSTRAINTS,
    "search": search.SEARCH,
    "cores and clusters": running.CORES,
    "output": running.OUTPUT,
}
OPTIONS = {option.name: option for group in GROUPS.values() for option in group}
