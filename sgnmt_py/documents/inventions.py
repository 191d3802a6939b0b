"""Searches again where a translation is far too long for its source, for one that owes more to that source.

Given a word or two, a model can write a stock sentence from its training text. That is likely whatever the source is,
which is how it is told from a translation (Sennrich et al. 2024).
"""

import threading
from collections.abc import Sequence
from dataclasses import replace

from sgnmt_py.documents.faults import fault_of
from sgnmt_py.documents.plan import Part
from sgnmt_py.predictors.contract import Branch, Choice
from sgnmt_py.runtime.feed import Line
from sgnmt_py.runtime.searcher import Searcher
from sgnmt_py.sentence import Hypothesis, Result

# Chosen on the short lines of the software training set.
_BEAM = 12
_PRIOR_WEIGHT = 0.2


def ground(part: Part, line: Line, searcher: Searcher, cancelled: threading.Event) -> None:
    """Only in beam search with length normalisation, which is what lets a long and fluent output win."""
    settings = searcher.settings
    if not (settings.search == "beam" and settings.length_norm and searcher.reader):
        return
    beam = max(settings.beam, _BEAM)
    [wide] = searcher.varied(beam=beam, nbest=beam).search([line], cancelled)
    first = part.result
    if options := _no_worse(part, _from_each_shorter(wide, settings.nbest), searcher):
        scores = _contrasted([option.hypotheses[0] for option in options], searcher)
        part.result = options[scores.index(max(scores))]
    part.result = replace(part.result, expansions=first.expansions + wide.expansions)


def _from_each_shorter(result: Result, nbest: int) -> list[Result]:
    """Its list, and the rest of that from each hypothesis shorter than the best. No length limit has ended those."""
    hypotheses = result.hypotheses
    lists = [hypotheses[rank:][: nbest or None] for rank in range(len(hypotheses))]
    shorter = [Result(result.id, "ok", each) for each in lists if len(each[0].tokens) < len(hypotheses[0].tokens)]
    return [replace(result, hypotheses=lists[0]), *shorter] if lists else []


def _no_worse(part: Part, results: list[Result], searcher: Searcher) -> list[Result]:
    fault = fault_of(part.segment, part.result, searcher.vocabulary)
    return [each for each in results if fault_of(part.segment, each, searcher.vocabulary) <= fault]


def _contrasted(hypotheses: Sequence[Hypothesis], searcher: Searcher) -> list[float]:
    """Each score, less a share of what the hypothesis would score with no source."""
    assert searcher.reader
    outputs = [[*each.token_ids, searcher.vocabulary.eos] for each in hypotheses]
    [priors] = searcher.reader.compare([Choice("", [], [Branch(0, output) for output in outputs])])
    weight = _PRIOR_WEIGHT * searcher.reader_weight
    columns = zip(hypotheses, priors.tolist(), outputs, strict=True)
    return [hypothesis.score - weight * prior / len(output) for hypothesis, prior, output in columns]
