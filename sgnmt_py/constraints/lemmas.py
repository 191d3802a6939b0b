"""The dictionary forms of words, from simplemma. In a language that it lacks, a word has only its own form."""

import re
from functools import cache, lru_cache

_CACHED_WORDS = 1 << 16
_ENGLISH_PLURAL = re.compile(r"(s|a|i|men|children|people|feet|teeth|mice)$")
_INFINITIVE_ENDINGS = {
    "de": ("en", "ern", "eln"),
    "nl": ("en", "aan"),
    "fr": ("er", "ir", "re"),
    "es": ("ar", "er", "ir", "rse"),
    "pt": ("ar", "er", "ir", "-se"),
    "it": ("re", "rsi"),
    "pl": ("ć",),
    "ru": ("ть", "ться"),
    "uk": ("ти", "тися"),
    "tr": ("mak", "mek"),
}


@cache
def _has_dictionary(language: str | None) -> bool:
    import simplemma

    try:
        simplemma.is_known("a", language or "")
    except ValueError:
        return False
    return True


def is_known(word: str, language: str | None) -> bool:
    """With or without a capital."""
    import simplemma

    return bool(language and _has_dictionary(language) and simplemma.is_known(word, language))


def _listed_form(word: str, language: str | None) -> str | None:
    """The lemma in the dictionary's own letter case, if it knows the word."""
    from simplemma import lemmatize

    return lemmatize(word, language) if language and is_known(word, language) else None


@lru_cache(_CACHED_WORDS)
def lemma(word: str, language: str | None) -> str:
    """In lower case."""
    if not (language and word.isalpha() and _has_dictionary(language)):
        return word.lower()
    if language == "en":  # Its capitals mark names, such as `Jobs`, and its new words take a plain s.
        return (_listed_form(word.lower(), language) or word.removesuffix("s")).lower()
    from simplemma import lemmatize

    return lemmatize(word, language).lower()


@lru_cache(_CACHED_WORDS)
def has_own_capital(word: str, language: str | None) -> bool:
    """Whether the dictionary lists it with a capital, as it does `May` and German nouns."""
    return (_listed_form(word, language) or "")[:1].isupper()


@lru_cache(_CACHED_WORDS)
def is_lower_case_word(word: str, language: str | None) -> bool:
    """Whether it is the same word in lower case, as `Speichern` is. `düse` is only a form of the verb `düsen`."""
    listed = _listed_form(word.lower(), language) or ""
    return listed == word.lower() or (listed.islower() and not has_own_capital(word, language))


def is_english_verb_form(word: str) -> bool:
    """Whether it is inflected, and no plural."""
    return lemma(word, "en") != word.lower() and not _ENGLISH_PLURAL.search(word.lower())


def is_english_infinitive(word: str) -> bool:
    """Whether the dictionary lists a regular participle under it."""
    word = word.lower()
    stems = [word, word[:-1], word + word[-1], word[:-1] + "i"]
    participles = (stem + ending for stem in stems for ending in ("ed", "ing"))
    return any(participle != word and lemma(participle, "en") == word for participle in participles)


def is_no_verb(term: str, language: str | None) -> bool:
    """Whether we know the language's infinitives, and none of its words is one, or a form of one."""
    words = [form for word in re.findall(r"\w+", term) for form in (word.lower(), lemma(word, language))]
    return language in _INFINITIVE_ENDINGS and not may_be_verb(" ".join(words), language)


def may_be_verb(term: str, language: str | None) -> bool:
    """Whether it has a word that looks like an infinitive. Without a rule for the language, none does."""
    endings = _INFINITIVE_ENDINGS.get(language or "", ())
    return any(word.islower() and word.endswith(endings) for word in term.split())
