"""Whether a German article can go with a noun in the singular, by its stated gender or by what its forms show."""

from enum import Flag, auto

import regex

from sgnmt_py.constraints.forms import GERMAN_DETERMINER, forms_of
from sgnmt_py.constraints.lemmas import is_known


class Gender(Flag):
    MASCULINE = auto()
    FEMININE = auto()
    NEUTER = auto()
    WEAK_MASCULINE = auto()  # as `Kunde`, which has this form in the nominative alone


ANY_GENDER = ~Gender(0)

_NOT_FEMININE = rf"de[ms]|k?ein|am|beim|im|vom|zum|{GERMAN_DETERMINER}e[ms]"
_ARTICLES = {
    Gender.MASCULINE: regex.compile(rf"{_NOT_FEMININE}|de[nr]|{GERMAN_DETERMINER}en|(?:dies|jed|welch)er"),
    Gender.FEMININE: regex.compile(rf"die|der|zur|{GERMAN_DETERMINER}er?"),
    Gender.NEUTER: regex.compile(rf"{_NOT_FEMININE}|das|ins"),
    Gender.WEAK_MASCULINE: regex.compile(r"der|k?ein|(?:dies|jed|welch)er"),
}
_ADJECTIVE = regex.compile(r"\p{Ll}{3,}e[mnrs]?")
_WORDS_AT_THE_END = regex.compile(r"(?:\w+ ){1,3}\Z")
_SUFFIXES = {
    Gender.MASCULINE: regex.compile(r"\w{3}(?:ismus|ator|gang)\Z"),
    Gender.FEMININE: regex.compile(r"(?:\w{3}(?:ung|heit|keit|schaft|tion|sion|tät)(?<!prung|wung)|kunft|[Mm]utter)\Z"),
    Gender.NEUTER: regex.compile(r"\w{3}(?:ium|gramm|ett|lein|ment)(?<!sument)\Z"),
}
# The dictionary joins the forms of homographs, such as `die Steuer` and `das Steuer`. Some other nouns break the rules.
_MISLEADING = regex.compile(
    r"(?:band|bund|erbe|gehalt|geisel|geist|hut|kiefer|koppel|leib|leiter|mangel|mark|mast|mensch|schild|ski|steuer"
    r"|stift|verdienst|wehr|floß|luft|sparnis|(?:zeug|ventil|bohrer|kolben)schaft)\Z",
    regex.IGNORECASE,
)
_OFTEN_FEMININE = ("ie", "ik", "ur", "ei", "enz", "anz", "in")
_WITHOUT_UMLAUTS = str.maketrans("äöüÄÖÜ", "aouAOU")


def is_article(word: str) -> bool:
    return any(articles.fullmatch(word.lower()) for articles in _ARTICLES.values())


def disagrees(before: str, of_noun: Gender) -> bool:
    """Whether the words before a noun are for another gender."""
    return article_disagrees(before, of_noun) or adjective_disagrees(before.rstrip().rpartition(" ")[2], of_noun)


def adjective_disagrees(word: str, of_noun: Gender) -> bool:
    """Of an adjective's endings, only that of `neues` belongs to one gender."""
    is_neuter = word.endswith("es") and _ADJECTIVE.fullmatch(word) and not is_article(word)
    return bool(is_neuter) and Gender.NEUTER not in of_noun


def article_disagrees(before: str, of_noun: Gender) -> bool:
    """Whether the text before a noun ends in an article of another gender, perhaps with an adjective and its adverb."""
    article = _last_article(before).lower()
    return bool(article) and not any(_ARTICLES[gender].fullmatch(article) for gender in of_noun)


def _last_article(text: str) -> str:
    found = _WORDS_AT_THE_END.search(text)
    for distance, word in enumerate(reversed(found[0].split() if found else [])):
        if is_article(word):
            return word
        if not (word.islower() if distance else _ADJECTIVE.fullmatch(word)):
            break
    return ""


def possible_genders(noun: str) -> Gender:
    """Feminine nouns have no genitive s. But an s can also be a plural, as in `Kameras`."""
    if _MISLEADING.search(noun) or _is_adjective(noun):
        return ANY_GENDER
    for gender, suffix in _SUFFIXES.items():
        if suffix.search(noun):
            return gender
    forms = {form.text for form in forms_of(noun, "de", compounds=False)} - {noun}
    if any(form.endswith("s") for form in forms):
        return _by_plural(noun, forms)
    if forms and noun.endswith(_OFTEN_FEMININE):
        return Gender.FEMININE
    if f"{noun}n" in forms and noun.endswith("e"):
        return Gender.FEMININE | Gender.WEAK_MASCULINE
    return ANY_GENDER


def _is_adjective(noun: str) -> bool:
    """As in `das Innere`, which can have any article."""
    return noun.endswith("e") and is_known(f"{noun.lower()}m", "de")


def _by_plural(noun: str, forms: set[str]) -> Gender:
    """For a noun that has a form in s."""
    if noun.endswith("nis") and f"{noun}ses" in forms:
        return Gender.NEUTER
    if not forms & {f"{noun}s", f"{noun}es"}:
        return ANY_GENDER
    if f"{noun}er" in forms:  # `Felder`
        return Gender.NEUTER
    with_umlaut = {form.translate(_WITHOUT_UMLAUTS) for form in forms if not form.startswith(noun)}
    if f"{noun}e".translate(_WITHOUT_UMLAUTS) in with_umlaut:  # `Schläuche`
        return Gender.MASCULINE
    has_other_plural = noun.endswith(("el", "er", "en")) or f"{noun}e" in forms
    return Gender.MASCULINE | Gender.NEUTER if has_other_plural else ANY_GENDER
