"""What the rows and predictors of a comparison are, for a reader who has not seen the manual."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sgnmt_py.experiments.rows import Kind, Row
from sgnmt_py.predictors.contract import Predictor

Glossary = list[tuple[str, str]]

_ROWS: dict[Kind, str] = {
    "1-best": "The best path of each lattice, with no neural model.",
    "alone": "The neural model's own beam search, with no lattice.",
    "nmt-list": "The neural model alone chooses among so many of each lattice's best strings.",
    "list": "All predictors choose among so many of each lattice's best strings, by exact search.",
    "cut": "As the next row, but each word outside the neural model's vocabulary has become <unk> in the lattice.",
    "nmt-lattice": "The neural model alone chooses among all strings of each lattice.",
    "partial": "Lattice search with only the predictors that are named.",
    "lattice": "The system as it was given: all predictors choose among all strings of each lattice.",
    "soft": "The neural model may leave the lattice, and is rewarded for using its n-grams.",
    "beam": "Lattice search that keeps so many hypotheses at each step.",
    "pruning": "Lattice search without the arcs whose best path is more than this far behind the lattice's best.",
    "exact": "The string with the best model score in each lattice, unless the search was cut short.",
}
_PREDICTORS = {
    "nmt": "The log probability that a neural translation model gives the text.",
    "nlm": "The log probability that a neural language model gives the text.",
    "cmem": "The log probability that a neural translation model gives the text, having read the terms as hints.",
    "fst": "The lattice's score: by default, the log of the string's share of the lattice's probability.",
    "ngramc": "A reward for each n-gram, by how likely it is in the lattice.",
    "kenlm": "The log probability that an n-gram language model gives the words.",
    "wc": "Minus the number of tokens. A negative weight makes it a bonus for length.",
    "editfst": "The score of the lattice's closest string, less a cost for each edit that leads there.",
    "tm": "A reward for following the translations of similar sentences in a translation memory.",
    "residual": "How much likelier the tokens are in a corpus than the neural model expects, as a log.",
    "forcedlst": "The score in an n-best list.",
    "forced": "Allows only the reference, and scores 0.",
    "constraints": "A bonus for each term that is used.",
}


def model(row: Row) -> str:
    return " + ".join(f"{name} × {weight:g}" for name, weight in row.run.decoder.weights.items())


def of_rows(rows: Sequence[Row]) -> Glossary:
    def meaning(row: Row) -> str:
        return _ROWS.get(row.kind) or f"A further system: {model(row)}, by {row.run.decoder.settings.search} search."

    return _grouped((row.name, meaning(row)) for row in rows)


def of_predictors(rows: Sequence[Row]) -> Glossary:
    decoders = [row.run.decoder for row in rows]
    labelled = (pair for each in decoders for pair in zip(each.weights, each.predictors, strict=False))
    return _grouped((label, _meaning(predictor)) for label, predictor in labelled)


def _meaning(predictor: Predictor) -> str:
    """A user's own is described by the first line of its docstring."""
    return _PREDICTORS.get(predictor.name) or inspect.cleandoc(type(predictor).__doc__ or "A plug-in.").split("\n")[0]


def _grouped(entries: Iterable[tuple[str, str]]) -> Glossary:
    names = defaultdict(list)
    for name, meaning in dict.fromkeys(entries):
        names[meaning].append(name)
    return [("; ".join(each), meaning) for meaning, each in names.items()]
