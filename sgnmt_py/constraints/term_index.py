"""Finds source terms in a text: in any inflected form, with any hyphen or apostrophe, and in the right letter case."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from sgnmt_py.constraints.lemmas import has_own_capital, is_english_verb_form, is_lower_case_word, lemma, may_be_verb
from sgnmt_py.constraints.phrases import is_word_character
from sgnmt_py.constraints.termbases.entries import Entry
from sgnmt_py.constraints.termbases.languages import Languages
from sgnmt_py.files import composed

_SOFT_HYPHEN = "\xad"
_PLAIN = str.maketrans(dict.fromkeys("‐‑‒–−", "-") | dict.fromkeys("’‘ʼ`´′", "'") | {_SOFT_HYPHEN: None})
_CHUNK = re.compile(r"\S+")


class Word(NamedTuple):
    """A word, or one character of any other kind. A hyphen between words is no word."""

    text: str
    start: int
    end: int
    follows_hyphen: bool = False


class Occurrence(NamedTuple):
    start: int
    end: int
    entry: Entry
    drops_capital: bool  # the entry is capitalised as a headword, and the text is not


class TermIndex:
    """A hash table of terms by their words. A look-up stops at the first word that no term goes on with."""

    def __init__(self, entries: Iterable[Entry], languages: Languages) -> None:
        self.source_language = languages.source or "en"
        self.target_language = languages.target
        self._entries: dict[str, list[Entry]] = {}
        self._prefixes: set[str] = set()
        for entry in entries:
            for key in self._keys(entry.source):
                self._entries.setdefault(key, []).append(entry)
                while (key := key.rpartition(" ")[0]) and key not in self._prefixes:
                    self._prefixes.add(key)

    def find(self, text: str) -> list[Occurrence]:
        """In the order of the text. Where terms overlap, the longest wins."""
        words = list(words_of(text))
        steps = [self._steps(words, place) for place in range(len(words))]
        found = []
        for first in range(len(words)):
            for end, entries in self._entries_from(first, steps).items():
                written = [word.text for word in words[first:end]]
                if entry := self._closest(entries, written):
                    drops_capital = entry.source[0].isupper() and written[0].islower()
                    found.append(Occurrence(words[first].start, words[end - 1].end, entry, drops_capital))
        return _without_overlaps(found)

    def _keys(self, term: str) -> set[str]:
        """One word is listed only as it is written, so that `settings` does not match `setting`."""
        words = _spellings(term)
        keys = {" ".join(words).lower()}
        if len(words) > 1:  # as the adjective in `Europäischer Rat`, a word of a phrase may itself be inflected
            keys.add(" ".join([lemma(word, self.source_language) for word in words]))
        if len(words) == 2 and "-" in term.translate(_PLAIN):
            keys.add("".join(words).lower())
        return keys

    def _steps(self, words: list[Word], place: int) -> set[tuple[str, int]]:
        """Each form that can be read at this place, with the place after it. `e-mail` can be read as `email`."""
        readings = [(words[place].text, place + 1)]
        if place + 1 < len(words) and words[place + 1].follows_hyphen:
            readings.append((words[place].text + words[place + 1].text, place + 2))
        return {(form, end) for word, end in readings for form in (word.lower(), lemma(word, self.source_language))}

    def _entries_from(self, first: int, steps: list[set[tuple[str, int]]]) -> dict[int, list[Entry]]:
        """The entries that start at this word, by the place after their last."""
        entries: dict[int, list[Entry]] = {}
        agenda = list(steps[first])
        while agenda:
            key, end = agenda.pop()
            if key in self._entries:
                entries.setdefault(end, []).extend(self._entries[key])
            if key in self._prefixes and end < len(steps):
                agenda += [(f"{key} {form}", after) for form, after in steps[end]]
        return entries

    def _closest(self, entries: list[Entry], written: list[str]) -> Entry | None:
        def distance(entry: Entry) -> tuple[bool, bool, bool, str]:
            listed = _spellings(entry.source)
            is_other_form = " ".join(listed).lower() != " ".join(written).lower()
            has_other_initial = listed[0][0] != written[0][0]
            return is_other_form, listed != written, has_other_initial, entry.source

        fitting = [each for each in entries if self._fits_case(each, written) and self._fits_word_class(each, written)]
        return min(fitting, key=distance, default=None)

    def _fits_case(self, entry: Entry, written: list[str]) -> bool:
        """A capital counts in `US`, in `iPhone` and in a name, but not in a headword."""
        listed = _spellings(entry.source)
        with_inner_capitals = [word for word in listed if word[1:] != word[1:].lower()]
        for word in with_inner_capitals:
            if not any(each.startswith((word, word.upper())) for each in [*written, "".join(written)]):
                return False
        if not (listed[0].istitle() and written[0].islower()):
            return True
        is_name = entry.do_not_translate or entry.source in entry.targets
        return not (is_name or (len(listed) == 1 and has_own_capital(listed[0], self.source_language)))

    def _fits_word_class(self, entry: Entry, written: list[str]) -> bool:
        """English nouns double as verbs, but `triggered` and `accounting` are not the nouns `trigger` and `account`."""
        if self.source_language != "en":
            return True
        listed = "".join(_spellings(entry.source)).lower()
        if not any(word.lower() not in listed and is_english_verb_form(word) for word in written):
            return True
        terms = [*entry.targets, *entry.forbidden]
        if entry.source[0].isupper():
            terms = [term.lower() for term in terms if is_lower_case_word(term.split()[-1], self.target_language)]
        return any(may_be_verb(term, self.target_language) for term in terms)


def words_of(text: str) -> Iterator[Word]:
    for chunk in _CHUNK.finditer(text):
        for word in _words_of_chunk(chunk[0]):
            yield Word(word.text, chunk.start() + word.start, chunk.start() + word.end, word.follows_hyphen)


def _spellings(term: str) -> list[str]:
    if term.isascii() and term.replace(" ", "").isalnum():  # most terms, of which there may be very many
        return term.split()
    return [word.text for word in words_of(term)]


@lru_cache(1 << 14)
def _words_of_chunk(chunk: str) -> list[Word]:
    runs = [(is_word, "".join(characters)) for is_word, characters in groupby(chunk, _is_in_word)]
    words = []
    start = 0
    follows_hyphen = False
    for index, (is_word, run) in enumerate(runs):
        if is_word:
            words.append(Word(composed(run).translate(_PLAIN), start, start + len(run), follows_hyphen))
        follows_hyphen = 0 < index < len(runs) - 1 and run.translate(_PLAIN) == "-"
        if not (is_word or follows_hyphen):
            words += [Word(each.translate(_PLAIN), place, place + 1) for place, each in enumerate(run, start)]
        start += len(run)
    return [word for word in words if word.text]


def _is_in_word(character: str) -> bool:
    """Unicode counts one of the apostrophes as a letter."""
    return character == _SOFT_HYPHEN or (is_word_character(character) and character != "ʼ")


def _without_overlaps(occurrences: list[Occurrence]) -> list[Occurrence]:
    covered: set[int] = set()
    kept = []
    for occurrence in sorted(occurrences, key=lambda each: each.end - each.start, reverse=True):
        places = range(occurrence.start, occurrence.end)
        if covered.isdisjoint(places):
            covered.update(places)
            kept.append(occurrence)
    return sorted(kept, key=lambda each: each.start)
