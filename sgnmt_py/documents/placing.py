"""Puts a glossary's terms where their source words are translated.

A sentence is first translated freely, and that draft stands if it has all its terms. Otherwise the model's attention
shows which of the draft's words stand in their place. Search then tries a few ways to replace those, and the best wins.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import regex

from sgnmt_py.constraints.forms import forms_of
from sgnmt_py.constraints.glossary import Glossary
from sgnmt_py.constraints.phrases import Constraint, Phrase, as_listed, count_met, occurrences
from sgnmt_py.constraints.terms import outside_of
from sgnmt_py.documents.copies import Span
from sgnmt_py.documents.gaps import Draft, Gap, gaps_in, is_doubtful, without_chance_forms
from sgnmt_py.documents.plan import Part, Planner
from sgnmt_py.documents.term_uses import words_with
from sgnmt_py.documents.words import Attention, SourceWords
from sgnmt_py.predictors.constraints import Gathered
from sgnmt_py.runtime.feed import Line
from sgnmt_py.runtime.searcher import Searcher
from sgnmt_py.sentence import Result

Search = Callable[[list[Line]], list[Result]]
Attend = Callable[[list[tuple[Part, int]]], dict[tuple[Part, int], Attention]]

_COST_OF_A_LETTER = 0.6  # in nats, for each one lost or added beside the terms; chosen on the dev sets
_OWN_WORD = regex.compile(r"\w{4,}")
_AGREEING_WORDS = regex.compile(
    r"(?<!\S)(?:(?:\p{Ll}\S*(?<=\w)|^\w+) ){0,2}(?:\w+['’])?\Z"
)  # an article and an adjective, if any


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
        if self.gaps:
            yield Gathered(_taken_apart(self._in_frame(), apart), self.phrases.avoided)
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
        score = result.hypotheses[0].scores[model] - _COST_OF_A_LETTER * change
        return _fitness(self.phrases.required, result.text), result.status == "ok", score

    def _beside_terms(self, text: str) -> str:
        forms = tuple(form for constraint in self.phrases.required for form in constraint)
        return "".join("".join(_around(words_with(forms, text), text)).split())

    def _draft_without_gaps(self) -> str:
        return " ".join(_around([gap.span for gap in self.gaps], self.draft))

    def _avoided(self) -> list[Constraint]:
        """Also the draft's own words, unless it needs them elsewhere."""
        words = [word for gap in self.gaps for word in _OWN_WORD.findall(self.draft, *gap.span)]
        forms = [form for word in words for joins in (True, False) for form in forms_of(word, self.language, joins)]
        needed = [*self.phrases.required, (Phrase(self._draft_without_gaps()),)]
        own = outside_of(needed, dict.fromkeys(forms))
        return [*self.phrases.avoided, own] if own else self.phrases.avoided

    def _in_frame(self) -> list[Constraint]:
        """The draft itself, with each term in its gap. Only the words before a term are free, to agree with it."""
        *leads, tail = _around([gap.span for gap in self.gaps], self.draft)
        opening, *sequels = [*(_AGREEING_WORDS.sub("", lead) for lead in leads), tail]
        required = list(self.phrases.required)
        if opening.strip():
            required.append((Phrase(opening.strip()),))
        for gap, sequel in zip(self.gaps, sequels, strict=True):
            required.remove(gap.forms)
            required.append(tuple(Phrase((words + sequel).strip()) for words in self._spelled_out(gap.forms)))
        return required

    def _spelled_out(self, forms: Constraint) -> list[str]:
        """Inside a longer phrase, a stem cannot go on."""
        stems = [form.text for form in as_listed(forms) if form.stem]
        whole = [*forms, *(form for stem in stems for form in forms_of(stem, self.language, compounds=False))]
        return list(dict.fromkeys(form.text for form in whole if not (form.joins or form.particle)))


class Placer:
    """`model` names the predictor whose attention and likelihood decide."""

    def __init__(self, planner: Planner, model: str, attend: Attend) -> None:
        self._planner = planner
        self._model = model
        self._attend = attend

    def place(self, parts: Sequence[Part], search: Search) -> None:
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

        attempts = [(part, attempt) for part, revision in revisions.items() for attempt in revision.attempts()]
        results: dict[Part, list[Result]] = {part: [] for part in revisions}
        lines = [self._planner.line_with(part, attempt) for part, attempt in attempts]
        for (part, _), result in zip(attempts, search(lines), strict=True):
            results[part].append(result)

        for part, revision in revisions.items():
            best = max(results[part], key=lambda result: revision.merit(result, self._model))
            part.result = replace(best, expansions=sum(each.expansions for each in (part.result, *results[part])))
        for part, (required, _) in phrases.items():
            first, others = part.result.hypotheses[:1], part.result.hypotheses[1:]
            part.result = replace(
                part.result, hypotheses=first + [each for each in others if _meets(required, each.text)]
            )

    def _revision(self, part: Part, phrases: Gathered, attention: Attention | None) -> _Revision:
        draft = part.result.text
        if attention is None:
            return _Revision(draft, phrases, [], self._planner.target_language)
        aligned = Draft(draft, SourceWords(part.segment), attention)
        terms = without_chance_forms(aligned, self._planner.glossary_terms(part))
        own = self._planner.phrases_to_search(part, with_terms=False).required
        phrases = Gathered([*own, *(term.forms for term in terms)], phrases.avoided)
        return _Revision(draft, phrases, gaps_in(aligned, terms), self._planner.target_language)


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


def _around(spans: Sequence[Span], text: str) -> list[str]:
    """The stretches before, between and after them."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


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
