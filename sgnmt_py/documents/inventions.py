"""Searches again where a translation is far too long for its source, and owes little to it.

Given a word or two, a model can write a stock sentence from its training text. That is likely whatever the source is,
which is how it is told from a translation, such as an abbreviation that is spelled out.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sgnmt_py.arrays import Floats
from sgnmt_py.documents.faults import fault_of
from sgnmt_py.documents.plan import Part
from sgnmt_py.predictors.contract import Branch, Choice
from sgnmt_py.runtime.feed import Line
from sgnmt_py.runtime.searcher import Searcher
from sgnmt_py.sentence import Result

# Chosen on the short lines of the software training set, and on abbreviations.
_LEAST_GAIN_FROM_THE_SOURCE = 1.75  # nats for a token
_BEAM = 12
_PRIOR_WEIGHT = 0.2


def ground(part: Part, line: Line, searcher: Searcher, cancelled: threading.Event) -> None:
    """Replaces an overlong result by a shorter one that owes more to the source, if a wider search finds one.

    It acts only in beam search with length normalisation, which is what lets a long and fluent output win.
    """
    settings, first = searcher.settings, part.result
    if not (settings.search == "beam" and settings.length_norm and searcher.reader):
        return
    [gain] = _mean_scores([first], part.segment.text, searcher) - _mean_scores([first], "", searcher)
    if gain >= _LEAST_GAIN_FROM_THE_SOURCE:
        return
    beam = max(settings.beam, _BEAM)
    [wide] = searcher.varied(beam=beam, nbest=beam).search([line], cancelled)
    options = [first, *(each for each in _options(wide, settings.nbest) if _may_replace(each, part, searcher))]
    scores = np.array([option.hypotheses[0].score for option in options])
    charges = _PRIOR_WEIGHT * searcher.readers_weight * _mean_scores(options, "", searcher)
    best = options[int(np.argmax(scores - charges))]
    part.result = replace(best, expansions=first.expansions + wide.expansions)


def _options(result: Result, nbest: int) -> list[Result]:
    """A result for the best hypothesis and for each shorter one, with an n-best list that starts there."""
    hypotheses = result.hypotheses
    options = []
    for rank, hypothesis in enumerate(hypotheses):
        listed = hypotheses[rank:][: nbest or None]
        if rank == 0:
            options.append(replace(result, hypotheses=listed))
        elif len(hypothesis.tokens) < len(hypotheses[0].tokens):
            options.append(Result(result.id, "ok", listed))  # no length limit has ended it
    return options


def _may_replace(option: Result, part: Part, searcher: Searcher) -> bool:
    if len(option.text) >= len(part.result.text) or not any(map(str.isalnum, option.text)):
        return False
    vocabulary = searcher.vocabulary
    return fault_of(part.segment, option, vocabulary) <= fault_of(part.segment, part.result, vocabulary)


def _mean_scores(results: Sequence[Result], source: str, searcher: Searcher) -> Floats:
    """The model's log probability per token of each result's best hypothesis, given this source."""
    assert searcher.reader
    outputs = [[*each.hypotheses[0].token_ids, searcher.vocabulary.eos] for each in results]
    [totals] = searcher.reader.compare([Choice(source, [], [Branch(0, output) for output in outputs])])
    return totals / np.array(list(map(len, outputs)))
