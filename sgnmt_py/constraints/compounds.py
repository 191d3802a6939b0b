"""Compounds that are written as one word: where their parts meet, and how a term takes the place of one."""

from functools import lru_cache
from itertools import pairwise

from sgnmt_py.constraints.lemmas import has_own_capital, is_known, is_lower_case_word

COMPOUNDING = frozenset({"da", "de", "et", "fi", "hu", "is", "lb", "nb", "nl", "nn", "no", "sv"})
SHORTEST_PART = 4  # letters: a shorter word is inside others by chance, as `Rat` is in `Apparat`
_LINKS = ("", "s", "n", "e", "es", "en", "er")  # as in `Arbeit|s|platz`
_SHORTEST_LAST_PART = 3  # after a known term, as in `Datei|typ`
_SHORTEST_NOUN = 2
_LONGEST_WORD = 64  # letters
_CACHED_WORDS = 1 << 12
_GERMAN_PREFIXES = frozenset(
    {"ab", "an", "auf", "aus", "be", "ein", "ent", "er", "ge", "miss", "nach", "über", "um", "un", "ver", "vor", "zu"}
)


@lru_cache(_CACHED_WORDS)
def compound_cuts(word: str, language: str | None) -> tuple[int, ...]:
    """Where each part but the first begins, if all are in the dictionary.

    What follows the first cut is a word if it can be, and the shortest part is as long as it can be.
    """
    is_possible = word.isalpha() and len(word) <= _LONGEST_WORD and (language != "de" or word.istitle())
    if language not in COMPOUNDING or not is_possible:
        return ()
    ways = []
    for cut in range(_SHORTEST_NOUN, len(word) - _SHORTEST_NOUN + 1):
        if any(_is_part(text, language) for text in _without_link(word[:cut])):
            rest = word[cut:].capitalize()
            later_cuts = compound_cuts(rest, language)
            if later_cuts or (_is_part(rest, language) and max(cut, len(rest)) >= SHORTEST_PART):
                ways.append((cut, *(cut + each for each in later_cuts)))

    def merit(cuts: tuple[int, ...]) -> tuple[bool, int]:
        shortest = min(end - start for start, end in pairwise((0, *cuts, len(word))))
        return _is_part(word[cuts[0] :].capitalize(), language) and shortest >= SHORTEST_PART, shortest

    return max(ways, key=merit, default=())


def is_part_of(word: str, start: int, end: int, language: str) -> bool:
    """Whether this stretch is one of a compound's parts, but for its link."""
    edges = (0, *compound_cuts(word, language), len(word))
    return len(edges) > 2 and any(
        first == start <= end <= last and word[end:last] in _LINKS for first, last in pairwise(edges)
    )


def is_derivation(word: str, term: str, language: str | None) -> bool:
    """Whether it adds a prefix or suffix to the term, as `Ver|änderung` and `Verein|igung` do, and no other word."""
    if language not in COMPOUNDING:
        return False
    if not word.startswith(term):
        return language == "de" and word.lower().partition(term.lower())[0] in _GERMAN_PREFIXES
    rests = [word.removeprefix(term + link) for link in _LINKS if word.startswith(term + link)]
    return not any(len(rest) < _SHORTEST_LAST_PART or _begins_with_a_word(rest, language) for rest in rests)


def joined_after(text: str, term: str) -> list[str]:
    """The ways to write a term after a compound's earlier parts."""
    return [text + term[0].lower() + term[1:], f"{text}-{term}"]


def joined_before(term: str, text: str, language: str | None) -> list[str]:
    """The ways to write a term before a compound's later parts. The model chooses the link."""
    after_a_hyphen = text[0].upper() + text[1:] if language == "de" else text
    return [*(term + link + text for link in ("", "s", "n", "en")), f"{term}-{after_a_hyphen}"]


def _without_link(part: str) -> list[str]:
    """The words that a compound's first part may be. Some lose their e, as in `Farb|auswahl`."""
    with_e = [f"{part}e"] if len(part) >= SHORTEST_PART else []
    return [part.removesuffix(link) for link in _LINKS] + with_e


def _begins_with_a_word(text: str, language: str | None) -> bool:
    return is_known(text, language) or bool(compound_cuts(text.capitalize(), language))


def _is_part(text: str, language: str | None) -> bool:
    """A short one must be a German noun, as `Öl` is and `vor` is not."""
    if len(text) >= SHORTEST_PART:
        return is_known(text, language)
    is_noun = language == "de" and has_own_capital(text, language) and not is_lower_case_word(text, language)
    return len(text) >= _SHORTEST_NOUN and is_noun
