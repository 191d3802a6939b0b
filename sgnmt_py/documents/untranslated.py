"""Finds English that a model has copied and not translated, and searches again with those words ruled out."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from sgnmt_py.constraints.phrases import Phrase
from sgnmt_py.constraints.terms import outside_of
from sgnmt_py.documents.faults import fault_of
from sgnmt_py.documents.plan import Part, Planner
from sgnmt_py.predictors.constraints import Constraints, Gathered
from sgnmt_py.runtime.feed import Line
from sgnmt_py.runtime.searcher import Searcher

# Chosen on newstest2013 and the software dev set. Names and titles have more capitals than this allows.
_WORDS_IN_A_RUN = 4
_LOWER_CASE_WORDS_IN_A_RUN = 3
_MARKS = '"“”„«».,;:!?()[]'
# Lists of codes and quotations in other languages have none of these.
_FUNCTION_WORD = re.compile(
    "the|a|an|this|that|these|those|your|my|his|her|its|our|their|all|some|no|not|of|to|for|from|in|on|by|with|into"
    "|and|or|but|if|when|is|are|was|were|be|been|has|have|had|can|will|would|should|it|you|we|they"
)


def copied_pairs(source: str, translation: str) -> list[Phrase]:
    """The pairs of words in runs that both texts have. One that ends in a name, as `in Berlin` does, may be right."""
    written, own = _words(translation), _words(source)
    if len(set(written).intersection(own)) < _LOWER_CASE_WORDS_IN_A_RUN:
        return []
    source_runs = set(_runs(own))
    runs = [run for run in _runs(written) if run in source_runs and _is_plain(run)]
    if not any(_FUNCTION_WORD.fullmatch(word) for run in runs for word in run):
        return []
    pairs = (f"{first} {second}" for run in runs for first, second in pairwise(run) if _is_lower_case(second))
    return list(map(Phrase, dict.fromkeys(pairs)))


def _words(text: str) -> list[str]:
    return [word.strip(_MARKS) for word in text.split()]


def _runs(words: list[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(_WORDS_IN_A_RUN)), strict=False))


def _is_plain(run: tuple[str, ...]) -> bool:
    return sum(map(_is_lower_case, run)) >= _LOWER_CASE_WORDS_IN_A_RUN


def _is_lower_case(word: str) -> bool:
    return word.islower() and word.replace("'", "").replace("’", "").isalpha()


def translates_english(searcher: Searcher) -> bool:
    vocabulary = searcher.vocabulary
    return vocabulary.src_lang == "en" and vocabulary.trg_lang not in (None, "en")


class Retranslator:
    """`with_terms` says whether a part's result is to have its glossary terms, or is a draft without them."""

    def __init__(self, searcher: Searcher, planner: Planner, with_terms: bool) -> None:
        self._searcher, self._planner, self._with_terms = searcher, planner, with_terms

    @cached_property
    def _avoiding(self) -> Searcher:
        return self._searcher if self._planner.constraints else self._searcher.varied(Constraints(hard=False))

    def retranslate(self, parts: Sequence[Part], cancelled: threading.Event) -> None:
        """The new result is kept unless it has lost something that the old one had."""
        lines = {part: line for part in parts if (line := self._line_without_copies(part))}
        if not lines:
            return
        vocabulary = self._searcher.vocabulary
        for part, result in zip(lines, self._avoiding.search(list(lines.values()), cancelled), strict=True):
            is_sound = fault_of(part.segment, result, vocabulary) <= fault_of(part.segment, part.result, vocabulary)
            kept = result if is_sound else part.result
            part.result = replace(kept, expansions=part.result.expansions + result.expansions)

    def _line_without_copies(self, part: Part) -> Line | None:
        pairs = copied_pairs(part.segment.text, part.result.text)
        unwanted = pairs and outside_of(self._planner.phrases_to_search(part).required, pairs)
        if not unwanted:
            return None
        if self._planner.constraints is None:
            return part.line._replace(items=(*part.line.items, Gathered([], [unwanted])))
        required, avoided = self._planner.phrases_to_search(part, self._with_terms)
        return self._planner.line_with(part, Gathered(required, [*avoided, unwanted]))
