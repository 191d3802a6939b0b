"""A draft with each term in its gap, as a lattice of the ways in which the term and its neighbours can inflect."""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise, product
from typing import Any

import regex

from sgnmt_py.arrays import offsets_of
from sgnmt_py.constraints.compounds import joined_after, joined_before
from sgnmt_py.constraints.forms import agreeing_forms, whole_word_forms
from sgnmt_py.constraints.gender import Gender, adjective_disagrees, article_disagrees, is_article
from sgnmt_py.constraints.lemmas import is_lower_case_word, may_be_verb
from sgnmt_py.constraints.phrases import Constraint, as_listed, occurrences
from sgnmt_py.documents.gaps import Gap, around
from sgnmt_py.lattices.lattice import Automaton, Lattice, build_lattice
from sgnmt_py.lattices.operations import determinise
from sgnmt_py.lattices.spelling import spell
from sgnmt_py.predictors.automaton import LatticePredictor
from sgnmt_py.predictors.contract import Job

_GAP = "\0"
_AGREEING_WORDS = 3  # before a term: an article, and perhaps an adjective with its adverb
_ELIDED = regex.compile(rf"\b([lLdD])['’](?={_GAP})")
_ENDS_IN_GAP = regex.compile(rf"{_GAP}[^\w{_GAP}]*\Z")
# A verb or its particle can stand before the comma, and a preposition after it: `Datei aus, in der`.
_RELATIVE_CLAUSE = regex.compile(r"\S+(?: \p{Ll}+)?, (?:\p{Ll}+ )??d(?:as|ie|e[mnr])(?!\S)|\S+, \p{L}+(?!\S)")
_WORDS_TO_A_PRONOUN = 4
_FRENCH_VOWELS = "aàâeéèêiîoôœuù"
_MOST_WAYS = 200  # to write one word that has several gaps


class InFrame(LatticePredictor):
    """Keeps the search inside the frame that is its item."""

    def prepare(self, job: Job, item: Any) -> Automaton:
        return self.restrict(job, spell(item, self.vocabulary, verbatim=True))


def frame_of(draft: str, gaps: Sequence[Gap], language: str | None) -> Lattice:
    text = _GAP.join(around([gap.span for gap in gaps], draft.replace(_GAP, " ")))
    words = (_ELIDED.sub(r"\1e ", text) if language == "fr" else text).split()
    terms = [_in_case_of(gap, draft) for gap in gaps]
    firsts = offsets_of([word.count(_GAP) for word in words])
    slots = [
        _filled(word, terms[first:end], language) for word, (first, end) in zip(words, pairwise(firsts), strict=True)
    ]
    places = [place for place, word in enumerate(words) if _GAP in word]
    for place in places:
        for neighbour in _agreeing_places(words, place, language):
            slots[neighbour] = agreeing_forms(words[neighbour], language)
            if neighbour < place and _ENDS_IN_GAP.search(words[place]):
                gender = gaps[firsts[place + 1] - 1].gender
                slots[neighbour] = _of_gender(slots[neighbour], words[neighbour + 1 : place], gender)
    if language == "fr":
        for place in filter(None, reversed(places)):
            slots[place - 1 : place + 1] = [[_with_elision(*pair) for pair in product(*slots[place - 1 : place + 1])]]
    return _confusion_network(slots)


def _of_gender(forms: list[str], between: Sequence[str], gender: Gender) -> list[str]:
    """The model expects the gender of its own word, so the right article would fall out of the beam."""
    fitting = [form for form in forms if not article_disagrees(" ".join([form, *between, ""]), gender)]
    return [form for form in fitting if not adjective_disagrees(form, gender)] or forms


def _in_case_of(gap: Gap, draft: str) -> Constraint:
    """A term takes a capital of ours only in place of a word that has one."""
    is_lower_case = all(form.text[0].islower() for form in as_listed(gap.forms))
    if is_lower_case and draft[gap.span[0]].islower():
        return tuple(form for form in gap.forms if form.text[0].islower())
    return gap.forms


def _with_elision(word: str, term: str) -> str:
    is_elided = word.lower() in ("le", "la", "de") and term[0].lower() in _FRENCH_VOWELS
    return f"{word[0]}'{term}" if is_elided else f"{word} {term}"


def _agreeing_places(words: Sequence[str], place: int, language: str | None) -> Iterator[int]:
    for before in range(place - 1, max(place - _AGREEING_WORDS, 0) - 1, -1):
        if not words[before].isalpha() or (before and not _is_lower_case(words[before], language)):
            break
        yield before
        if language == "de" and is_article(words[before]):
            break
    if relative_clause := _RELATIVE_CLAUSE.match(" ".join(words[place : place + _WORDS_TO_A_PRONOUN])):
        yield place + relative_clause[0].count(" ")


def _is_lower_case(word: str, language: str | None) -> bool:
    """The polite `Ihrem` is, too."""
    return word.islower() or is_lower_case_word(word, language)


def _filled(word: str, terms: Sequence[Constraint], language: str | None) -> list[str]:
    first, *sequels = word.split(_GAP)
    texts = [first]
    for forms, sequel in zip(terms, sequels, strict=True):
        endings = _with_sequel(forms, sequel, language)
        longer = [text for start, ending in product(texts, endings) for text in _after(start, ending)]
        texts = [text for text in dict.fromkeys(longer) if occurrences(forms, text)][:_MOST_WAYS] or longer[:1]
    return texts


def _with_sequel(forms: Constraint, sequel: str, language: str | None) -> list[str]:
    if sequel[:1].isalpha():
        return [text for form in as_listed(forms) for text in joined_before(form.text, sequel, language)]
    whole = [*forms, *whole_word_forms(forms, language)]
    texts = [form.text for form in whole if not (form.joins or form.particle)]
    if language == "de":
        texts += [f"zu {form.text}" for form in as_listed(forms) if may_be_verb(form.text, language)]
    return [text + sequel for text in texts]


def _after(start: str, term: str) -> list[str]:
    return joined_after(start, term) if start[-1:].isalpha() else [start + term]


def _confusion_network(slots: Sequence[Sequence[str]]) -> Lattice:
    inner_states = count(len(slots) + 1)
    arcs: list[tuple[int, int, str]] = []
    for place, texts in enumerate(slots):
        for words in map(str.split, texts):
            states = [place, *(next(inner_states) for _ in words[1:]), place + 1]
            arcs += zip(states, states[1:], words, strict=False)
    sources, targets, labels = zip(*arcs, strict=True)
    scores = [0.0] * len(arcs)
    return determinise(build_lattice(sources, targets, range(len(arcs)), scores, [len(slots)], [0.0], words=labels))
