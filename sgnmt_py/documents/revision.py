"""What a draft lacks, the ways in which search may supply it, and how the results compare."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from typing import NamedTuple

import regex

from sgnmt_py.constraints.forms import SINGULAR_ENDINGS, forms_of, is_german_noun, is_other_word, singular_forms
from sgnmt_py.constraints.gender import ANY_GENDER, Gender, disagrees, possible_genders
from sgnmt_py.constraints.lemmas import is_lower_case_word
from sgnmt_py.constraints.phrases import Constraint, Phrase, as_listed, count_met, occurrences, whole_word
from sgnmt_py.constraints.terms import outside_of
from sgnmt_py.documents.frames import frame_of
from sgnmt_py.documents.gaps import Gap, around
from sgnmt_py.documents.term_uses import words_with
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.predictors.constraints import Gathered
from sgnmt_py.sentence import Result

# In nats, chosen on the dev sets.
_COST_OF_A_LETTER = 0.6  # for each one that is lost, added or left untranslated beside the terms
_COST_OF_A_PLURAL = 6.0  # for a singular source
_COST_OF_A_SPLIT = 4.0  # of a compound, as in `Garten Schlauch`
_COST_OF_A_WRONG_ARTICLE = 6.0
_COST_OF_A_WRONG_PLACE = 8.0
_WHOLE_COMPOUND = regex.compile(r"\w[\w-]*")
_PLAIN_WORD = regex.compile(r"(?<!\S)\p{Ll}{3,}(?!\w)")
_CAPITALISED_BEFORE = regex.compile(r"(\p{Lu}\p{Ll}+) \Z")
_CAPITALISED_AFTER = regex.compile(r"\A (\p{Lu}\p{Ll}+)")
_OWN_WORD = regex.compile(r"\w{4,}")


class Fitness(IntEnum):
    LACKING = 0
    UNGRAMMATICAL = 1
    SOUND = 2


class Merit(NamedTuple):
    """Compared in this order."""

    fitness: Fitness
    is_complete: bool
    score: float


@dataclass(frozen=True)
class Revision:
    """What a draft lacks."""

    source: str
    draft: str
    phrases: Gathered
    gaps: list[Gap]
    language: str | None
    genders: Mapping[str, Gender]  # that the glossary states

    def attempts(self) -> Iterator[Gathered]:
        """The first can always be met. A verb that the draft has in two parts stays so."""
        required = self.phrases.required
        separable = [forms for forms in dict.fromkeys(required) if any(form.particle for form in forms)]
        apart = [forms for forms in separable if occurrences(_separated(forms), self.draft)]
        avoided = self._avoided()
        yield Gathered(required, avoided)
        if leftovers := self._leftovers():
            yield Gathered([*required, *leftovers], avoided)
        if apart:
            yield Gathered(_taken_apart(required, apart), avoided)
        for forms in separable:
            if _is_fronted(forms, self.draft) or not count_met([forms], self.draft):
                yield Gathered(_taken_apart(required, [*apart, forms]), avoided)

    def merit(self, result: Result, model: str, misplaced_terms: int = 0) -> Merit:
        """Likelihood alone would favour leaving words out, and allow the model's own word beside the term."""
        if not result.hypotheses:
            return Merit(Fitness.LACKING, False, -math.inf)
        expected = len(self._beside_terms(self._draft_without_gaps()))
        change = abs(len(self._beside_terms(result.text)) - expected)
        untranslated = set(_PLAIN_WORD.findall(result.text)) & set(_PLAIN_WORD.findall(self.source))
        cost = _COST_OF_A_LETTER * (change + sum(map(len, untranslated)))
        cost += _COST_OF_A_PLURAL * self._plurals(result.text) + _COST_OF_A_SPLIT * self._splits(result.text)
        cost += _COST_OF_A_WRONG_ARTICLE * self._wrong_articles(result.text) + _COST_OF_A_WRONG_PLACE * misplaced_terms
        return Merit(self.fitness(result.text), result.status == "ok", result.hypotheses[0].scores[model] - cost)

    def frames(self) -> list[Lattice]:
        """The model often prefers a term's plural, so its singular gets a frame of its own."""
        singular = [gap._replace(forms=self._likely_forms(gap), gender=self._gender(gap)) for gap in self.gaps]
        choices = [self.gaps] if singular == self.gaps else [self.gaps, singular]
        return [frame_of(self.draft, gaps, self.language) for gaps in choices if gaps]

    def _likely_forms(self, gap: Gap) -> Constraint:
        return singular_forms(gap.forms, self.language) if self._is_singular_head(gap) else gap.forms

    def _is_singular_head(self, gap: Gap) -> bool:
        """A compound has the number and gender of its last part."""
        return gap.is_singular and not self.draft[gap.span[1] :][:1].isalpha()

    def _gender(self, gap: Gap) -> Gender:
        if not self._is_singular_head(gap):
            return ANY_GENDER
        return reduce(operator.or_, (self._gender_of(form.text) for form in as_listed(gap.forms)))

    def _gender_of(self, term: str) -> Gender:
        if not is_german_noun(term, self.language):
            return ANY_GENDER
        return self.genders.get(term) or possible_genders(term)

    def _plurals(self, text: str) -> int:
        return sum(not occurrences(self._likely_forms(gap), text) for gap in self.gaps)

    def _wrong_articles(self, text: str) -> int:
        """Before German terms whose source is singular. The model does not know the gender of a rare word."""
        nouns = {form.text for gap in self.gaps if gap.is_singular for form in as_listed(gap.forms)}
        words = [(word, noun) for word in _WHOLE_COMPOUND.finditer(text) for noun in nouns]
        heads = [(word.start(), noun) for word, noun in words if _ends_in_singular(word[0], noun)]
        return sum(disagrees(text[:start], self._gender_of(noun)) for start, noun in heads)

    def _splits(self, text: str) -> int:
        """German nouns that stand next to a term's noun."""
        if self.language != "de":
            return 0
        spans = {span for gap in self.gaps for span in words_with(gap.forms, text) if text[span[0]].isupper()}
        before = [word for start, _ in spans for word in _CAPITALISED_BEFORE.findall(text[:start])]
        after = [word for _, end in spans for word in _CAPITALISED_AFTER.findall(text[end:])]
        return sum(not is_lower_case_word(word, self.language) for word in before + after)

    def fitness(self, text: str) -> Fitness:
        required = self.phrases.required
        hits = {(span, forms) for forms in required for span in words_with(forms, text)}
        others = sorted({span for span, forms in hits if is_other_word(text[slice(*span)], forms, self.language)})
        has_them_properly = meets(required, " ".join(around(others, text)))
        return min(fitness_of(required, text), Fitness.SOUND if has_them_properly else Fitness.UNGRAMMATICAL)

    def _leftovers(self) -> list[Constraint]:
        """The other parts of the compounds that have a gap, which a translation can lose at little cost."""
        words = {whole_word(self.draft, *gap.span) for gap in self.gaps}
        blanked = self.draft
        for start, end in (gap.span for gap in self.gaps):
            blanked = blanked[:start] + " " * (end - start) + blanked[end:]
        parts = [part for start, end in sorted(words) for part in _OWN_WORD.findall(blanked, start, end)]
        return [forms_of(part.capitalize() if self.language == "de" else part, self.language) for part in parts]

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


def meets(required: Sequence[Constraint], text: str) -> bool:
    return count_met(required, text) == len(required)


def fitness_of(required: Sequence[Constraint], text: str) -> Fitness:
    if not meets(required, text):
        return Fitness.LACKING
    return Fitness.UNGRAMMATICAL if any(_is_fronted(forms, text) for forms in required) else Fitness.SOUND


def _ends_in_singular(word: str, noun: str) -> bool:
    return word.lower().endswith(tuple(noun.lower() + ending for ending in SINGULAR_ENDINGS))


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
