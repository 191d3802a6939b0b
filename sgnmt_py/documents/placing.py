"""Puts a glossary's terms where their source words are translated.

A sentence is first translated freely, and that draft stands if it has all its terms. Otherwise the model's attention
shows which of the draft's words stand in their place. Search then tries a few ways to replace those, and the best wins.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sgnmt_py.constraints.glossary import Glossary
from sgnmt_py.constraints.phrases import Constraint
from sgnmt_py.documents.frames import InFrame
from sgnmt_py.documents.gaps import Draft, count_misplaced, gaps_in, is_doubtful, without_chance_forms
from sgnmt_py.documents.plan import Part, Planner
from sgnmt_py.documents.revision import Fitness, Merit, Revision, fitness_of, meets
from sgnmt_py.documents.term_uses import words_with
from sgnmt_py.documents.words import Attention, SourceWords
from sgnmt_py.predictors.constraints import Gathered
from sgnmt_py.runtime.feed import Line
from sgnmt_py.runtime.searcher import Searcher
from sgnmt_py.sentence import Result

Attend = Callable[[list[tuple[Part, int]]], dict[tuple[Part, int], Attention]]


class _Tried(NamedTuple):
    merit: Merit
    result: Result


def places_terms(searcher: Searcher, planner: Planner) -> bool:
    """It takes required terms, a model's attention, and a search that is free to say anything."""
    constraints = planner.constraints
    if not (constraints and isinstance(constraints.glossary, Glossary) and constraints.hard and not constraints.bonus):
        return False
    is_guided = any(each.restricts or each.reads_hints for each in searcher.predictors)
    settings = searcher.settings
    return bool(searcher.reader) and not is_guided and settings.search == "dba" and "placing" in settings.search_rules


class Placer:
    """`model` names the predictor whose attention and likelihood decide."""

    def __init__(self, searcher: Searcher, planner: Planner, model: str, attend: Attend) -> None:
        self._free = searcher
        self._in_frames = searcher.varied(InFrame(), nbest=0)
        self._planner = planner
        self._model = model
        self._attend = attend
        assert planner.constraints and isinstance(planner.constraints.glossary, Glossary)
        self._genders = planner.constraints.glossary.genders

    def place(self, parts: Sequence[Part], cancelled: threading.Event) -> None:
        """Each part's result is its draft, and is replaced by one that has its terms."""
        phrases = {part: self._planner.phrases_to_search(part) for part in parts if part.result.hypotheses}
        unsure = [part for part in phrases if _needs_a_look(phrases[part].required, part.result.text)]
        attention = self._attend([(part, 0) for part in unsure if part.result.text])
        revisions = {}
        for part in unsure:
            revision = self._revision(part, phrases[part], attention.get((part, 0)))
            phrases[part] = revision.phrases
            if fitness_of(revision.phrases.required, revision.draft) < Fitness.SOUND:
                revisions[part] = revision

        for part, tried in self._tried(revisions, cancelled).items():
            merit, best = max(tried, key=lambda each: each.merit)
            if merit.fitness is Fitness.LACKING:
                best = tried[0].result  # the plain constrained search, which says why it failed
            expansions = part.result.expansions + sum(each.result.expansions for each in tried)
            part.result = replace(best, expansions=expansions)
        for part, (required, _) in phrases.items():
            first, others = part.result.hypotheses[:1], part.result.hypotheses[1:]
            part.result = replace(
                part.result, hypotheses=first + [each for each in others if meets(required, each.text)]
            )

    def _tried(self, revisions: dict[Part, Revision], cancelled: threading.Event) -> dict[Part, list[_Tried]]:
        tried: dict[Part, list[_Tried]] = {part: [] for part in revisions}
        free = list(_searched(self._free, self._free_lines, revisions, cancelled))
        misplaced = self._misplaced_terms([replace(part, result=result) for part, result in free])
        for (part, result), count in zip(free, misplaced, strict=True):
            tried[part].append(_Tried(revisions[part].merit(result, self._model, count), result))
        for part, result in _searched(self._in_frames, self._framed_lines, revisions, cancelled):
            tried[part].append(self._best_in_frame(result, revisions[part]))
        return tried

    def _misplaced_terms(self, parts: list[Part]) -> Iterator[int]:
        """A free search may write a synonym for the source, and the term for another word."""
        attention = self._attend([(part, 0) for part in parts if part.result.text])
        for part in parts:
            looks = attention.get((part, 0))
            yield count_misplaced(self._aligned(part, looks), self._planner.glossary_terms(part)) if looks else 0

    def _aligned(self, part: Part, attention: Attention) -> Draft:
        return Draft(part.result.text, SourceWords(part.segment), attention, self._planner.target_language)

    def _free_lines(self, part: Part, revision: Revision) -> list[Line]:
        return [self._planner.line_with(part, attempt) for attempt in revision.attempts()]

    def _framed_lines(self, part: Part, revision: Revision) -> list[Line]:
        """Its terms need no tracking there. If it lacks any other phrase, its merit shows that."""
        line = self._planner.line_with(part, Gathered([], revision.phrases.avoided))
        return [line._replace(items=(*line.items, frame)) for frame in revision.frames()]

    def _best_in_frame(self, result: Result, revision: Revision) -> _Tried:
        """Search ranks by the mean score of a token, which favours the forms with most pieces."""
        singles = [replace(result, hypotheses=[replace(each, words=None)]) for each in result.hypotheses]
        tried = [_Tried(revision.merit(single, self._model), single) for single in singles or [result]]
        return max(tried, key=lambda each: each.merit)

    def _revision(self, part: Part, phrases: Gathered, attention: Attention | None) -> Revision:
        draft = part.result.text
        language = self._planner.target_language
        if attention is None:
            return Revision(part.segment.text, draft, phrases, [], language, self._genders)
        aligned = self._aligned(part, attention)
        terms = without_chance_forms(aligned, self._planner.glossary_terms(part))
        own = self._planner.phrases_to_search(part, with_terms=False).required
        phrases = Gathered([*own, *(term.forms for term in terms)], phrases.avoided)
        return Revision(part.segment.text, draft, phrases, gaps_in(aligned, terms), language, self._genders)


def _searched(
    searcher: Searcher,
    lines_for: Callable[[Part, Revision], list[Line]],
    revisions: dict[Part, Revision],
    cancelled: threading.Event,
) -> Iterator[tuple[Part, Result]]:
    attempts = [(part, line) for part, revision in revisions.items() for line in lines_for(part, revision)]
    results = searcher.search([line for _, line in attempts], cancelled)
    return zip((part for part, _ in attempts), results, strict=True)


def _needs_a_look(required: Sequence[Constraint], draft: str) -> bool:
    hits = ((draft[start:end], forms) for forms in required for start, end in words_with(forms, draft))
    return fitness_of(required, draft) < Fitness.SOUND or any(is_doubtful(*hit) for hit in hits)
