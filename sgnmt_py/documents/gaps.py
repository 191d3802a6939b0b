"""Where a free translation has its own words in place of a glossary's terms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import regex

from sgnmt_py.arrays import Bools, Floats
from sgnmt_py.constraints.compounds import SHORTEST_PART, compound_cuts
from sgnmt_py.constraints.forms import is_other_word, whole_word_forms
from sgnmt_py.constraints.gender import ANY_GENDER, Gender
from sgnmt_py.constraints.phrases import Constraint, Phrase, as_listed
from sgnmt_py.constraints.terms import Term
from sgnmt_py.documents.copies import Span
from sgnmt_py.documents.term_uses import words_with
from sgnmt_py.documents.words import Attention, SourceWords, links_of, word_spans

# Chosen on the software and news dev sets. A share is the part of a word's attention that goes to a term's source.
_LEAST_SHARE = 0.2  # with less, the translation has left the source out
_CHANCE_SHARE = 0.1
_NEIGHBOUR_SHARE = 0.35
_FULL_WORD = 6  # letters: a shorter word counts for less, since an article attends to its noun too


class Gap(NamedTuple):
    """`span` is the translation's own words for a term that it lacks."""

    span: Span
    forms: Constraint
    is_singular: bool  # whether the source has the term as it is listed, and not as a plural
    gender: Gender = ANY_GENDER  # that its article must have


class Draft:
    """A free translation, with how much each of its words attends to each word of the source.

    The parts of a compound count as words.
    """

    def __init__(self, text: str, source: SourceWords, attention: Attention, language: str | None) -> None:
        self.text = text
        self.language = language
        self.spans = word_spans(text, (), _compound_cuts(text, source, attention, language))
        self._source = source
        self._starts = np.array([start for start, _ in self.spans])
        self._links = links_of(source, text, self.spans, attention)  # [words, source words]

    def within(self, start: int, end: int) -> Bools:
        """[words]: those that start in this stretch of the text."""
        return (start <= self._starts) & (self._starts < end)

    def is_singular(self, term: Term) -> bool:
        written = self._source.text[term.match.start : term.match.end].lower()
        return written == term.match.source.lower() and not written.endswith("s")

    def shares(self, terms: Sequence[Term]) -> Floats:
        """[words]: the part of each one's attention that goes to the sources of these terms."""
        shares: Floats = self._links[:, self._sources_of(terms)].sum(1)
        return shares

    def translates_another_word(self, term: Term) -> Bools:
        """[words]: attention lingers, so a verb after the term has a large share too, but a larger one elsewhere."""
        return self._links[:, ~self._sources_of([term])].max(1, initial=0) > self.shares([term])

    def _sources_of(self, terms: Sequence[Term]) -> Bools:
        return np.any([self._source.within(term.match.start, term.match.end) for term in terms], axis=0)


def _compound_cuts(text: str, source: SourceWords, attention: Attention, language: str | None) -> list[int]:
    """A short part must translate another word than its neighbour. A dictionary alone would cut `Kommen|tar`."""
    cuts = {start + cut for start, end in word_spans(text, ()) for cut in compound_cuts(text[start:end], language)}
    if not cuts:
        return []
    spans = word_spans(text, (), cuts)
    origins = links_of(source, text, spans, attention).argmax(1)  # [spans]
    is_long = np.array([end - start >= SHORTEST_PART for start, end in spans])
    are_apart = (origins[:-1] != origins[1:]) | (is_long[:-1] & is_long[1:])
    return [start for (start, _), is_apart in zip(spans[1:], are_apart, strict=True) if is_apart and start in cuts]


def is_doubtful(word: str, forms: Constraint) -> bool:
    """Whether a word that holds a term could do so by chance, as `Vorteil` holds `Teil`."""
    return all(word != form.text for form in as_listed(forms))


def without_chance_forms(draft: Draft, terms: Sequence[Term]) -> list[Term]:
    """Each term loses the forms that the draft has in a word which translates something else."""
    narrowed = {}
    for forms in {term.forms for term in terms}:
        shares = draft.shares([term for term in terms if term.forms == forms])
        by_chance = "\n".join(
            draft.text[start:end]
            for start, end in words_with(forms, draft.text)
            if is_other_word(draft.text[start:end], forms, draft.language)
            or (is_doubtful(draft.text[start:end], forms) and shares[draft.within(start, end)].sum() < _CHANCE_SHARE)
        )
        listed = [replace(form, stem=False) if form.ends_in(by_chance) else form for form in as_listed(forms)]
        derived = [form for form in forms if form.is_derived and not form.ends_in(by_chance)]
        lost_stems = tuple(form for form in as_listed(forms) if form not in listed)
        derived += [form for form in whole_word_forms(lost_stems, draft.language) if form.is_derived]
        kept = (*listed, *(form for form in derived if not _invites_chance(form, draft.text)))
        narrowed[forms] = tuple(dict.fromkeys(kept))
    return [term._replace(forms=narrowed[term.forms]) for term in terms]


def _invites_chance(form: Phrase, draft: str) -> bool:
    """Search would rather write `Bringe` than a `Ring` that it dislikes, so a short part joins only as in the draft."""
    is_short_part = form.joins and form.is_searchable and len(form.text) <= _FULL_WORD
    return is_short_part and not regex.search(rf"\w\w\w{regex.escape(form.text)}", draft)


def gaps_in(draft: Draft, terms: Sequence[Term]) -> list[Gap]:
    """In the draft's order. A term whose source the draft does not translate has none."""
    words = [draft.text[start:end] for start, end in draft.spans]
    shares = [draft.shares([term]) for term in terms]
    lengths = [end - start for start, end in word_spans(draft.text, ()) for _ in range(draft.within(start, end).sum())]
    available = np.minimum(np.array(lengths) / _FULL_WORD, 1.0) * [word.isalpha() for word in words]

    missing = list(range(len(terms)))
    for forms in dict.fromkeys(term.forms for term in terms):
        for start, end in words_with(forms, draft.text):
            is_inside = draft.within(start, end)
            available[is_inside] = 0
            claims = {number: shares[number][is_inside].sum() for number in missing if terms[number].forms == forms}
            if claims:
                missing.remove(max(claims, key=claims.__getitem__))

    gaps = []
    for number in missing:
        weights = shares[number] * available
        best = int(weights.argmax())
        if weights[best] and shares[number][best] >= _LEAST_SHARE:
            belongs = (weights > _NEIGHBOUR_SHARE) & ~draft.translates_another_word(terms[number])
            first, last = _run_around(best, belongs, words)
            available[first : last + 1] = 0
            span = draft.spans[first][0], draft.spans[last][1]
            gaps.append(Gap(span, terms[number].forms, draft.is_singular(terms[number])))
    return sorted(gaps, key=lambda gap: gap.span)


def count_misplaced(translation: Draft, terms: Sequence[Term]) -> int:
    """The terms that stand where the model was translating something else."""
    count = 0
    for forms in dict.fromkeys(term.forms for term in terms):
        alike = [term for term in terms if term.forms == forms]
        shares = translation.shares(alike)
        found = [shares[translation.within(*span)].max(initial=0) for span in words_with(forms, translation.text)]
        count += sum(1 for share in sorted(found, reverse=True)[: len(alike)] if share < _CHANCE_SHARE)
    return count


def _run_around(centre: int, belongs: Bools, words: list[str]) -> tuple[int, int]:
    """The first and last of the words that belong together with this one, across any hyphen."""

    def farthest(step: int) -> int:
        reached = centre
        place = centre + step
        while 0 <= place < len(words) and (belongs[place] or words[place] == "-"):
            reached = place if belongs[place] else reached
            place += step
        return reached

    return farthest(-1), farthest(1)


def around(spans: Sequence[Span], text: str) -> list[str]:
    """The stretches before, between and after them."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
