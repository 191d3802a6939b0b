"""The forms in which a glossary's term counts as used: inflected, with a capital, or as a part of a compound."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from itertools import islice, product

from sgnmt_py.constraints.compounds import COMPOUNDING, SHORTEST_PART, is_derivation
from sgnmt_py.constraints.lemmas import has_own_capital
from sgnmt_py.constraints.phrases import Constraint, Phrase, as_listed, tidy

GERMAN_DETERMINER = r"(?:k?ein|ihr|[mds]ein|unser|dies|jed|welch)"
SINGULAR_ENDINGS = ("", "s", "es")  # of a German noun
_INFLECTED_DETERMINER = re.compile(rf"({GERMAN_DETERMINER})(?:e[mnrs]?)?")
_GERMAN_CONTRACTIONS = {"am": "an", "beim": "bei", "im": "in", "ins": "in", "vom": "von", "zum": "zu", "zur": "zu"}
_LONGEST_ENDING = 4  # letters that a form may add, which leaves out superlatives and the like
_MOST_FORMS = 40
_CACHED_TERMS = 1 << 12
_LOADING = threading.Lock()


@lru_cache(_CACHED_TERMS)
def forms_of(term: str, language: str | None, compounds: bool = True) -> Constraint:
    """The term as it is listed comes first. Without `compounds`, each form is a run of whole words."""
    term = tidy(term)
    if term.isupper():
        return (Phrase(term),)
    inflected = _inflected(term, language)
    is_compounding = compounds and _joins_compounds(term, language)
    is_unknown = compounds and len(inflected) == 1 and len(term) >= SHORTEST_PART  # the model may know its endings
    listed = Phrase(term, stem=is_compounding or is_unknown)

    forms = [Phrase(text) for text in inflected[1:]]
    if language == "de" and compounds:
        forms += _separated(term)
    if term.split()[0].islower():
        forms += _with_capitals([listed, *forms], language)
    if is_compounding:
        forms += [Phrase(text[0].lower() + text[1:], joins=True) for text in inflected]
    # What a stem covers already would end in another place, and so make one word count twice.
    stems = [form.text for form in (listed, *forms) if form.stem]
    needed = [form for form in forms if not any(_goes_on(form.text, stem) for stem in stems)]
    if language == "de" and compounds and term.istitle() and term.isalpha() and not is_compounding:
        needed += [Phrase(text, stem=True, joins=True, part_in=language) for text in (term, term.lower())]
    return (listed, *(replace(form, is_derived=True) for form in needed))


def whole_word_forms(forms: Constraint, language: str | None) -> Constraint:
    """What the stems among a term's forms stand for, but for compounds."""
    stems = [form.text for form in as_listed(forms) if form.stem]
    return tuple(form for stem in stems for form in forms_of(stem, language, compounds=False))


def is_german_noun(term: str, language: str | None) -> bool:
    """Of one word, which may have hyphens."""
    return language == "de" and " " not in term and term.rpartition("-")[2].istitle()


def singular_forms(forms: Constraint, language: str | None) -> Constraint:
    """Those of a German noun that cannot be taken for a plural, as whole words. Other terms keep all their forms."""
    listed = as_listed(forms)
    if not all(is_german_noun(form.text, language) for form in listed):
        return forms
    singulars = {form.text.lower() + ending for form in listed for ending in SINGULAR_ENDINGS}
    whole = (replace(form, stem=False) for form in (*forms, *whole_word_forms(forms, language)))
    return tuple(dict.fromkeys(form for form in whole if form.text.lower() in singulars))


def is_other_word(word: str, forms: Constraint, language: str | None) -> bool:
    """Whether it only begins or ends as the term does."""
    if any(word == form.text for form in (*forms, *whole_word_forms(forms, language))):
        return False
    return any(
        is_derivation(word, form.text, language) for form in forms if form.is_searchable and (form.stem or form.joins)
    )


def agreeing_forms(word: str, language: str | None) -> list[str]:
    """What an article, adjective or pronoun may become beside another noun, in the same letter case."""
    lower = word.lower()
    if language == "de" and (preposition := _GERMAN_CONTRACTIONS.get(lower)):
        contractions = [short for short, long in _GERMAN_CONTRACTIONS.items() if long == preposition]
        forms = [*contractions, *(f"{preposition} {article}" for article in _word_forms("der", language))]
    elif language == "de" and (determiner := _INFLECTED_DETERMINER.fullmatch(lower)):  # `einen` is listed as a verb
        forms = [determiner[1] + ending for ending in ("", "e", "em", "en", "er", "es")]
    else:
        forms = _word_forms(lower, language)[:_MOST_FORMS]
    return list(dict.fromkeys([word, *(form if word.islower() else form.capitalize() for form in forms)]))


def _goes_on(text: str, start: str) -> bool:
    return text != start and text.startswith(start)


def _with_capitals(forms: list[Phrase], language: str | None) -> list[Phrase]:
    """For the start of a sentence. A shorter form may then be another word, as `Teile` is beside `teilen`."""
    capitalised = [replace(form, text=form.text[0].upper() + form.text[1:]) for form in forms]
    shortest = len(forms[0].text)
    return [
        form
        for form in capitalised
        if len(form.text + form.particle) >= shortest or not has_own_capital(form.text, language)
    ]


def _separated(verb: str) -> list[Phrase]:
    """The forms of a German verb that leave their particle to the clause's end. One that can has `zu` inside a form."""
    forms = _word_forms(verb, "de") if verb.islower() else []
    cut = next((cut for cut in range(2, len(verb)) if f"{verb[:cut]}zu{verb[cut:]}" in forms), None)
    if cut is None:
        return []
    rests = [form[cut:] for form in forms if form.startswith(verb[:cut])]
    finite = [rest for rest in rests if rest[:2] == verb[cut : cut + 2] or not rest.startswith(("ge", "zu"))]
    return [Phrase(rest, particle=verb[:cut]) for rest in finite if not rest.startswith("ge" + verb[cut])]


def _joins_compounds(term: str, language: str | None) -> bool:
    is_noun = term[0].isupper() or language != "de"
    return language in COMPOUNDING and is_noun and " " not in term and len(term) >= SHORTEST_PART


def _inflected(term: str, language: str | None) -> list[str]:
    """The term, and then its other forms. Those of several words are tried with the fewest words changed first."""
    words = term.split(" ")
    choices = [_word_forms(word, language) for word in words]
    combinations = list(islice(product(*choices), _MOST_FORMS**2))
    combinations.sort(key=lambda combination: sum(map(str.__ne__, combination, words)))
    return [" ".join(combination) for combination in combinations[:_MOST_FORMS]]


def _word_forms(word: str, language: str | None) -> list[str]:
    """The word, and then the others with its lemma, shortest first. A new compound inflects as its last part does."""
    with _LOADING:
        lemmas, paradigms = _dictionary(language)
    for head, last_part in _cuts(word, language):
        lemma = last_part if last_part in paradigms else lemmas.get(last_part)
        if lemma is None:
            continue
        alike = [form for form in _family(lemma, lemmas, paradigms) if form[0].isupper() == last_part[0].isupper()]
        forms = {head + (form.lower() if head[-1:].isalpha() else form) for form in alike} - {word}
        short = [form for form in forms if len(form) <= len(word) + _LONGEST_ENDING]
        if short:
            return [word, *sorted(short, key=lambda form: (len(form), form))]
    return [word]


def _family(lemma: str, lemmas: Mapping[str, str], paradigms: Mapping[str, str]) -> set[str]:
    """A participle is both a form and a lemma: some of its forms are listed under it, and some under its verb."""

    def under(word: str) -> list[str]:
        return paradigms.get(word, "").split()

    below = [form for word in under(lemma) for form in under(word) if form.startswith(word)]
    beside = [form for form in under(lemmas.get(lemma, lemma)) if form.startswith(lemma)]
    return {lemma, *under(lemma), *below, *beside}


def _cuts(word: str, language: str | None) -> Iterator[tuple[str, str]]:
    """The whole word, and then ever shorter last parts, as a dictionary would list them."""
    head, hyphen, last_part = word.rpartition("-")
    if last_part:
        yield head + hyphen, last_part
    if language in COMPOUNDING:
        for cut in range(len(head) + SHORTEST_PART - 1, len(word) - SHORTEST_PART + 1):
            yield word[:cut], word[cut:].capitalize() if last_part.istitle() else word[cut:]


@cache
def _dictionary(language: str | None) -> tuple[Mapping[str, str], dict[str, str]]:
    """The lemma of each form, and the other forms of each lemma, with spaces between them."""
    from simplemma.strategies.dictionaries.dictionary_factory import DEFAULT_DICTIONARY_FACTORY, SUPPORTED_LANGUAGES

    if language is None or language not in SUPPORTED_LANGUAGES:
        return {}, {}
    lemmas = DEFAULT_DICTIONARY_FACTORY.get_dictionary(language)
    paradigms: dict[str, str] = defaultdict(str)
    for form, lemma in lemmas.items():
        if form != lemma and form.isalpha():
            paradigms[lemma] += " " + form
    return lemmas, dict(paradigms)
