"""Finds English that a model has copied and not translated, and searches again with those words ruled out."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from sgnmt_py.constraints.lemmas import is_known
from sgnmt_py.constraints.phrases import Constraint, Phrase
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
# Lists of codes have none of these. `in`, `a` and `was` are left out, as many languages have them.
_FUNCTION_WORD = re.compile(
    "the|this|that|these|those|your|my|his|her|its|our|their|some|not|of|to|for|from|by|with|into"
    "|and|or|but|if|when|is|are|were|be|been|has|have|had|can|would|should|it|you|we|they"
)
_QUOTED_LITERAL = re.compile(r"""(?<!\w)["“„«'‘][a-z].{0,200}?["”“»'’](?!\w)""")  # a command, or text to type


def copied_pairs(source: str, translation: str) -> list[Phrase]:
    """The pairs of words in runs that both texts have. One that ends in a name, as `in Berlin` does, may be right."""
    written = _words(translation)
    if len(set(written).intersection(_words(source))) < _LOWER_CASE_WORDS_IN_A_RUN:
        return []
    source_runs = {run for stretch in _QUOTED_LITERAL.split(source) for run in _runs(_words(stretch))}
    runs = [run for run in _runs(written) if run in source_runs and _is_plain_english(run)]
    if not any(_FUNCTION_WORD.fullmatch(word.lower()) for run in runs for word in run):
        return []
    pairs = (f"{first} {second}" for run in runs for first, second in pairwise(run) if second.islower())
    return list(map(Phrase, dict.fromkeys(pairs)))


def _still_has_most(pairs: Sequence[Phrase], text: str) -> bool:
    """A model can dodge a ban by joining words, as in `ofyour desktop`."""
    letters = _squeezed(text)
    return 2 * sum(_squeezed(pair.text) in letters for pair in pairs) >= len(pairs)


def _squeezed(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def _words(text: str) -> list[str]:
    return [word.strip(_MARKS) for word in text.split()]


def _runs(words: list[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(_WORDS_IN_A_RUN)), strict=False))


def _is_plain_english(run: tuple[str, ...]) -> bool:
    """Capitals are counted first, which mostly spares loading the dictionary."""
    lower_case = [word for word in run if word.islower()]
    if len(lower_case) < _LOWER_CASE_WORDS_IN_A_RUN:
        return False
    return sum(is_known(word, "en") for word in lower_case) >= _LOWER_CASE_WORDS_IN_A_RUN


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
        """The new result is kept if it is a translation, and has lost nothing that the old one had."""
        unwanted = {part: pairs for part in parts if (pairs := self._unwanted_pairs(part))}
        if not unwanted:
            return
        lines = [self._line_avoiding(part, pairs) for part, pairs in unwanted.items()]
        vocabulary = self._searcher.vocabulary
        for (part, pairs), result in zip(unwanted.items(), self._avoiding.search(lines, cancelled), strict=True):
            is_whole = fault_of(part.segment, result, vocabulary) <= fault_of(part.segment, part.result, vocabulary)
            kept = result if is_whole and not _still_has_most(pairs, result.text) else part.result
            part.result = replace(kept, expansions=part.result.expansions + result.expansions)

    def _unwanted_pairs(self, part: Part) -> Constraint:
        """Those that were copied, and that no required phrase holds."""
        pairs = copied_pairs(part.segment.text, part.result.text)
        return outside_of(self._planner.phrases_to_search(part).required, pairs) if pairs else ()

    def _line_avoiding(self, part: Part, pairs: Constraint) -> Line:
        if self._planner.constraints is None:
            return part.line._replace(items=(*part.line.items, Gathered([], [pairs])))
        required, avoided = self._planner.phrases_to_search(part, self._with_terms)
        return self._planner.line_with(part, Gathered(required, [*avoided, pairs]))
