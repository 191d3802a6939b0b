"""Puts a glossary's terms where their source words are translated.

A sentence is first translated freely, and that draft stands if it has all its terms. Otherwise the model's attention
shows which of the draft's words stand in their place. Search then tries a few ways to replace those, and the best wins.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sgnmt_py.constraints.glossary import Glossary
from sgnmt_py.constraints.phrases import Constraint
from sgnmt_py.documents.frames import InFrame
from sgnmt_py.documents.gaps import Draft, gaps_in, is_doubtful, without_chance_forms
from sgnmt_py.documents.plan import Part, Planner
from sgnmt_py.documents.revision import Fitness, Revision, fitness_of, meets
from sgnmt_py.documents.term_uses import words_with
from sgnmt_py.documents.words import Attention, SourceWords
from sgnmt_py.predictors.constraints import Gathered
from sgnmt_py.runtime.feed import Line
from sgnmt_py.runtime.searcher import Searcher
from sgnmt_py.sentence import Result

Attend = Callable[[list[tuple[Part, int]]], dict[tuple[Part, int], Attention]]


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

        results: dict[Part, list[Result]] = {part: [] for part in revisions}
        for part, result in _searched(self._free, self._free_lines, revisions, cancelled):
            results[part].append(result)
        for part, result in _searched(self._in_frames, self._framed_lines, revisions, cancelled):
            results[part].append(self._best_in_frame(result, revisions[part]))

        for part, revision in revisions.items():
            best = max(results[part], key=lambda result: revision.merit(result, self._model))
            if revision.fitness(best.text) is Fitness.LACKING:
                best = results[part][0]  # the plain constrained search, which says why it failed
            part.result = replace(best, expansions=sum(each.expansions for each in (part.result, *results[part])))
        for part, (required, _) in phrases.items():
            first, others = part.result.hypotheses[:1], part.result.hypotheses[1:]
            part.result = replace(
                part.result, hypotheses=first + [each for each in others if meets(required, each.text)]
            )

    def _free_lines(self, part: Part, revision: Revision) -> list[Line]:
        return [self._planner.line_with(part, attempt) for attempt in revision.attempts()]

    def _framed_lines(self, part: Part, revision: Revision) -> list[Line]:
        """Its terms need no tracking there. If it lacks any other phrase, its merit shows that."""
        line = self._planner.line_with(part, Gathered([], revision.phrases.avoided))
        return [line._replace(items=(*line.items, frame)) for frame in revision.frames()]

    def _best_in_frame(self, result: Result, revision: Revision) -> Result:
        """Search ranks by the mean score of a token, which favours the forms with most pieces."""
        singles = [replace(result, hypotheses=[replace(each, words=None)]) for each in result.hypotheses]
        return max(singles, key=lambda single: revision.merit(single, self._model), default=result)

    def _revision(self, part: Part, phrases: Gathered, attention: Attention | None) -> Revision:
        draft = part.result.text
        if attention is None:
            return Revision(part.segment.text, draft, phrases, [], self._planner.target_language)
        aligned = Draft(draft, SourceWords(part.segment), attention, self._planner.target_language)
        terms = without_chance_forms(aligned, self._planner.glossary_terms(part))
        own = self._planner.phrases_to_search(part, with_terms=False).required
        phrases = Gathered([*own, *(term.forms for term in terms)], phrases.avoided)
        return Revision(part.segment.text, draft, phrases, gaps_in(aligned, terms), self._planner.target_language)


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
