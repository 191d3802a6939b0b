"""Compounds that are written as one word: where their parts meet, and how a term takes the place of one."""

from sgnmt_py.constraints.lemmas import is_known

COMPOUNDING = frozenset({"da", "de", "et", "fi", "hu", "is", "lb", "nb", "nl", "nn", "no", "sv"})
SHORTEST_PART = 4  # letters: a shorter word is inside others by chance, as `Rat` is in `Apparat`
_LINKS = ("", "s", "n", "e", "es", "en", "er")  # as in `Arbeit|s|platz`
_SHORTEST_LAST_PART = 3  # after a known term, as in `Datei|typ`


def compound_cuts(word: str, language: str | None) -> list[int]:
    """Where each part but the first begins, if all are in the dictionary."""
    if language not in COMPOUNDING or not word.isalpha() or (language == "de" and not word.istitle()):
        return []
    for cut in range(SHORTEST_PART, len(word) - SHORTEST_PART + 1):
        if any(_is_word(word[:cut].removesuffix(link), language) for link in _LINKS):
            rest = word[cut:].capitalize()
            later_cuts = compound_cuts(rest, language)
            if later_cuts or _is_word(rest, language):
                return [cut, *(cut + each for each in later_cuts)]
    return []


def is_derivation(word: str, stem: str, language: str | None) -> bool:
    """Whether it goes on from the stem with more than an ending, and with no other word, as `Verein|igung` does."""
    if language not in COMPOUNDING or not word.startswith(stem):
        return False
    rests = [word.removeprefix(stem + link) for link in _LINKS if word.startswith(stem + link)]
    return not any(len(rest) < _SHORTEST_LAST_PART or _begins_with_a_word(rest, language) for rest in rests)


def joined_after(text: str, term: str) -> list[str]:
    """The ways to write a term after a compound's earlier parts."""
    return [text + term[0].lower() + term[1:], f"{text}-{term}"]


def joined_before(term: str, text: str, language: str | None) -> list[str]:
    """The ways to write a term before a compound's later parts. The model chooses the link."""
    after_a_hyphen = text[0].upper() + text[1:] if language == "de" else text
    return [*(term + link + text for link in ("", "s", "n", "en")), f"{term}-{after_a_hyphen}"]


def _begins_with_a_word(text: str, language: str | None) -> bool:
    return _is_word(text, language) or bool(compound_cuts(text.capitalize(), language))


def _is_word(text: str, language: str | None) -> bool:
    return len(text) >= _SHORTEST_LAST_PART and is_known(text, language)
