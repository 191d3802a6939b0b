"""Puts a glossary's terms where their source words are translated.

A sentence is first translated freely, and that draft stands if it has all its terms. Otherwise the model's attention
shows which of the draft's words stand in their place. Search then tries a few ways to replace those, and the best wins.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import regex

from sgnmt_py.constraints.forms import forms_of, is_other_word, singular_forms
from sgnmt_py.constraints.glossary import Glossary
from sgnmt_py.constraints.lemmas import is_lower_case_word
from sgnmt_py.constraints.phrases import Constraint, Phrase, count_met, occurrences
from sgnmt_py.constraints.terms import outside_of
from sgnmt_py.documents.frames import InFrame, frame_of
from sgnmt_py.documents.gaps import Draft, Gap, around, gaps_in, is_doubtful, without_chance_forms
from sgnmt_py.documents.plan import Part, Planner
from sgnmt_py.documents.term_uses import words_with
from sgnmt_py.documents.words import Attention, SourceWords
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.predictors.constraints import Gathered
from sgnmt_py.runtime.feed import Line
from sgnmt_py.runtime.searcher import Searcher
from sgnmt_py.sentence import Result

Attend = Callable[[list[tuple[Part, int]]], dict[tuple[Part, int], Attention]]

# In nats, chosen on the dev sets.
_COST_OF_A_LETTER = 0.6  # for each one that is lost, added or left untranslated beside the terms
_COST_OF_A_PLURAL = 3.0  # for a singular source
_COST_OF_A_SPLIT = 4.0  # of a compound, as in `Garten Schlauch`
_PLAIN_WORD = regex.compile(r"(?<!\S)\p{Ll}{3,}(?!\w)")
_CAPITALISED_BEFORE = regex.compile(r"(\p{Lu}\p{Ll}+) \Z")
_CAPITALISED_AFTER = regex.compile(r"\A (\p{Lu}\p{Ll}+)")
_OWN_WORD = regex.compile(r"\w{4,}")


class _Fitness(IntEnum):
    LACKING = 0
    UNGRAMMATICAL = 1
    SOUND = 2


def places_terms(searcher: Searcher, planner: Planner) -> bool:
    """It takes required terms, a model's attention, and a search that is free to say anything."""
    constraints = planner.constraints
    if not (constraints and isinstance(constraints.glossary, Glossary) and constraints.hard and not constraints.bonus):
        return False
    is_guided = any(each.restricts or each.reads_hints for each in searcher.predictors)
    settings = searcher.settings
    return bool(searcher.reader) and not is_guided and settings.search == "dba" and "placing" in settings.search_rules


@dataclass(frozen=True)
class _Revision:
    """What a draft lacks."""

    source: str
    draft: str
    phrases: Gathered
    gaps: list[Gap]
    language: str | None

    def attempts(self) -> Iterator[Gathered]:
        """The first can always be met. A verb that the draft has in two parts stays so."""
        required = self.phrases.required
        separable = [forms for forms in dict.fromkeys(required) if any(form.particle for form in forms)]
        apart = [forms for forms in separable if occurrences(_separated(forms), self.draft)]
        avoided = self._avoided()
        yield Gathered(required, avoided)
        if apart:
            yield Gathered(_taken_apart(required, apart), avoided)
        for forms in separable:
            if _is_fronted(forms, self.draft) or not count_met([forms], self.draft):
                yield Gathered(_taken_apart(required, [*apart, forms]), avoided)

    def merit(self, result: Result, model: str) -> tuple[_Fitness, bool, float]:
        """Likelihood alone would favour leaving words out, and allow the model's own word beside the term."""
        if not result.hypotheses:
            return _Fitness.LACKING, False, -math.inf
        expected = len(self._beside_terms(self._draft_without_gaps()))
        change = abs(len(self._beside_terms(result.text)) - expected)
        untranslated = set(_PLAIN_WORD.findall(result.text)) & set(_PLAIN_WORD.findall(self.source))
        cost = _COST_OF_A_LETTER * (change + sum(map(len, untranslated)))
        cost += _COST_OF_A_PLURAL * self._plurals(result.text) + _COST_OF_A_SPLIT * self._splits(result.text)
        return self.fitness(result.text), result.status == "ok", result.hypotheses[0].scores[model] - cost

    def frames(self) -> list[Lattice]:
        """The model often prefers a term's plural, so its singular gets a frame of its own."""
        singular = [gap._replace(forms=self._likely_forms(gap)) for gap in self.gaps]
        return [frame_of(self.draft, gaps, self.language) for gaps in {tuple(self.gaps): 0, tuple(singular): 0} if gaps]

    def _likely_forms(self, gap: Gap) -> Constraint:
        is_last_part = not self.draft[gap.span[1] :][:1].isalpha()
        return singular_forms(gap.forms, self.language) if gap.is_singular and is_last_part else gap.forms

    def _plurals(self, text: str) -> int:
        return sum(not occurrences(self._likely_forms(gap), text) for gap in self.gaps)

    def _splits(self, text: str) -> int:
        """German nouns that stand next to a term's noun."""
        if self.language != "de":
            return 0
        spans = {span for gap in self.gaps for span in words_with(gap.forms, text) if text[span[0]].isupper()}
        before = [word for start, _ in spans for word in _CAPITALISED_BEFORE.findall(text[:start])]
        after = [word for _, end in spans for word in _CAPITALISED_AFTER.findall(text[end:])]
        return sum(not is_lower_case_word(word, self.language) for word in before + after)

    def fitness(self, text: str) -> _Fitness:
        required = self.phrases.required
        hits = {(span, forms) for forms in required for span in words_with(forms, text)}
        others = sorted({span for span, forms in hits if is_other_word(text[slice(*span)], forms, self.language)})
        has_them_properly = _meets(required, " ".join(around(others, text)))
        return min(_fitness(required, text), _Fitness.SOUND if has_them_properly else _Fitness.UNGRAMMATICAL)

    def _beside_terms(self, text: str) -> str:
        forms = tuple(form for constraint in self.phrases.required for form in constraint)
        return "".join("".join(around(words_with(forms, text), text)).split())

    def _draft_without_gaps(self) -> str:
        return " ".join(around([gap.span for gap in self.gaps], self.draft))

    def _avoided(self) -> list[Constraint]:
        """Also the draft's own words, unless it needs them elsewhere."""
        words = [word for gap in self.gaps for word in _OWN_WORD.findall(self.draft, *gap.span)]
        words += [word.capitalize() for word in words if regex.search(rf"\w{word}", self.draft)]  # a compound's part
        forms = [form for word in words for joins in (True, False) for form in forms_of(word, self.language, joins)]
        needed = [*self.phrases.required, (Phrase(self._draft_without_gaps()),)]
        own = outside_of(needed, dict.fromkeys(forms))
        return [*self.phrases.avoided, own] if own else self.phrases.avoided


class Placer:
    """`model` names the predictor whose attention and likelihood decide."""

    def __init__(self, searcher: Searcher, planner: Planner, model: str, attend: Attend) -> None:
        self._searcher = searcher
        self._in_frames = searcher.restricted_by(InFrame())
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
            if _fitness(revision.phrases.required, revision.draft) < _Fitness.SOUND:
                revisions[part] = revision

        results: dict[Part, list[Result]] = {part: [] for part in revisions}
        for searcher, lines_for in ((self._searcher, self._free_lines), (self._in_frames, self._framed_lines)):
            attempts = [(part, line) for part, revision in revisions.items() for line in lines_for(part, revision)]
            found = searcher.search([line for _, line in attempts], cancelled)
            for (part, _), result in zip(attempts, found, strict=True):
                hypotheses = [replace(each, words=None) for each in result.hypotheses]  # a frame is no user's lattice
                results[part].append(replace(result, hypotheses=hypotheses))

        for part, revision in revisions.items():
            best = max(results[part], key=lambda result: revision.merit(result, self._model))
            part.result = replace(best, expansions=sum(each.expansions for each in (part.result, *results[part])))
        for part, (required, _) in phrases.items():
            first, others = part.result.hypotheses[:1], part.result.hypotheses[1:]
            part.result = replace(
                part.result, hypotheses=first + [each for each in others if _meets(required, each.text)]
            )

    def _free_lines(self, part: Part, revision: _Revision) -> list[Line]:
        return [self._planner.line_with(part, attempt) for attempt in revision.attempts()]

    def _framed_lines(self, part: Part, revision: _Revision) -> list[Line]:
        """Its terms need no tracking there. If it lacks any other phrase, its merit shows that."""
        line = self._planner.line_with(part, Gathered([], revision.phrases.avoided))
        return [line._replace(items=(*line.items, frame)) for frame in revision.frames()]

    def _revision(self, part: Part, phrases: Gathered, attention: Attention | None) -> _Revision:
        draft = part.result.text
        if attention is None:
            return _Revision(part.segment.text, draft, phrases, [], self._planner.target_language)
        aligned = Draft(draft, SourceWords(part.segment), attention, self._planner.target_language)
        terms = without_chance_forms(aligned, self._planner.glossary_terms(part))
        own = self._planner.phrases_to_search(part, with_terms=False).required
        phrases = Gathered([*own, *(term.forms for term in terms)], phrases.avoided)
        return _Revision(part.segment.text, draft, phrases, gaps_in(aligned, terms), self._planner.target_language)


def _needs_a_look(required: Sequence[Constraint], draft: str) -> bool:
    hits = ((draft[start:end], forms) for forms in required for start, end in words_with(forms, draft))
    return _fitness(required, draft) < _Fitness.SOUND or any(is_doubtful(*hit) for hit in hits)


def _meets(required: Sequence[Constraint], text: str) -> bool:
    return count_met(required, text) == len(required)


def _fitness(required: Sequence[Constraint], text: str) -> _Fitness:
    if not _meets(required, text):
        return _Fitness.LACKING
    return _Fitness.UNGRAMMATICAL if any(_is_fronted(forms, text) for forms in required) else _Fitness.SOUND


def _is_fronted(forms: Constraint, text: str) -> bool:
    """Whether a verb that should be in two parts begins a request whole, as in `Abbrechen Sie die Übertragung`."""
    return bool(_separated(forms)) and any(f"{form.text} Sie " in text for form in forms if not form.particle)


def _separated(forms: Constraint) -> Constraint:
    return tuple(form for form in forms if form.particle)


def _taken_apart(required: Sequence[Constraint], verbs: Sequence[Constraint]) -> list[Constraint]:
    """Search knows no phrase with a gap, so each of these verbs is required as its two parts."""
    parts = []
    for forms in required:
        if forms in verbs:
            parts.append(tuple(Phrase(form.text) for form in _separated(forms)))
            parts.append(tuple(dict.fromkeys(Phrase(form.particle) for form in _separated(forms))))
        else:
            parts.append(forms)
    return parts
