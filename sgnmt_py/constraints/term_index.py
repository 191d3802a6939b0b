"""Finds source terms in a text: in any inflected form, with any hyphen or apostrophe, and in the right letter case."""

from typing import NamedTuple

from sgnmt_py.constraints.lemmas import (
    has_own_capital,
    is_english_verb_form,
    is_lower_case_word,
    is_no_verb,
    lemma,
    may_be_verb,
)
from sgnmt_py.constraints.term_words import Word, joined, spellings, words_of
from sgnmt_py.constraints.termbases.entries import Entries, Entry
from sgnmt_py.constraints.verb_places import stands_as_verb
from sgnmt_py.languages import Languages


class Occurrence(NamedTuple):
    start: int
    end: int
    entry: Entry
    drops_capital: bool  # the entry is capitalised as a headword, and the text is not


class TermIndex:
    """A hash table of terms by their words. A look-up stops at the first word that no term goes on with."""

    def __init__(self, entries: Entries, languages: Languages) -> None:
        self.source_language = languages.source or "en"
        self.target_language = languages.target
        self.genders = entries.genders.by_term()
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
                entry = self._closest(entries, written)
                if entry and not _starts_at_loose_mark(entry, words[first:end]):
                    drops_capital = entry.source[0].isupper() and written[0].islower()
                    found.append(Occurrence(words[first].start, words[end - 1].end, entry, drops_capital))
        return _without_overlaps([each for each in found if not self._is_noun_for_a_verb(each, text)])

    def _is_noun_for_a_verb(self, occurrence: Occurrence, text: str) -> bool:
        start, end, entry, _ = occurrence
        if self.source_language != "en" or _is_name(entry) or not stands_as_verb(text, start, end):
            return False
        return all(is_no_verb(term, self.target_language) for term in [*entry.targets, *entry.forbidden])

    def _keys(self, term: str) -> set[str]:
        """One word is listed only as it is written, so that `settings` does not match `setting`."""
        words = spellings(term)
        keys = {" ".join(words).lower()}
        if len(words) > 1:
            keys.add(" ".join(map(self._form_in_phrase, words)))
        if len(words) == 2 and len(term.split()) == 1 and (as_one := joined(*words_of(term))):
            keys.add(as_one.lower())
        return keys

    def _form_in_phrase(self, word: str) -> str:
        """The adjective in `Europäischer Rat` is itself inflected. But `mounting plate` is not in "Mount plates"."""
        if self.source_language == "en" and is_english_verb_form(word):
            return word.lower()
        return lemma(word, self.source_language)

    def _steps(self, words: list[Word], place: int) -> set[tuple[str, int]]:
        """Each form that can be read at this place, with the place after it."""
        readings = [(words[place].text, place + 1)]
        if place + 1 < len(words) and (as_one := joined(words[place], words[place + 1])):
            readings.append((as_one, place + 2))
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
            listed = spellings(entry.source)
            is_other_form = " ".join(listed).lower() != " ".join(written).lower()
            has_other_initial = listed[0][0] != written[0][0]
            return is_other_form, listed != written, has_other_initial, entry.source

        fitting = [each for each in entries if self._fits_case(each, written) and self._fits_word_class(each, written)]
        return min(fitting, key=distance, default=None)

    def _fits_case(self, entry: Entry, written: list[str]) -> bool:
        """A capital counts in `US`, in `iPhone`, in `Type A` and in a name, but not in a headword."""
        listed = spellings(entry.source)
        with_inner_capitals = [word for word in listed if word[1:] != word[1:].lower()]
        letters = [word for word in listed[1:] if len(word) == 1 and word.isupper()]
        for word in with_inner_capitals + letters:
            if not any(each.startswith((word, word.upper())) for each in [*written, "".join(written)]):
                return False
        if not (listed[0].istitle() and written[0].islower()):
            return True
        return not (_is_name(entry) or (len(listed) == 1 and has_own_capital(listed[0], self.source_language)))

    def _fits_word_class(self, entry: Entry, written: list[str]) -> bool:
        """English nouns double as verbs, but `triggered` and `accounting` are not the nouns `trigger` and `account`."""
        if self.source_language != "en":
            return True
        listed = "".join(spellings(entry.source)).lower()
        if not any(word.lower() not in listed and is_english_verb_form(word) for word in written):
            return True
        terms = [*entry.targets, *entry.forbidden]
        if entry.source[0].isupper():
            terms = [term.lower() for term in terms if is_lower_case_word(term.split()[-1], self.target_language)]
        return any(may_be_verb(term, self.target_language) for term in terms)


def _is_name(entry: Entry) -> bool:
    return entry.do_not_translate or entry.source in entry.targets


def _starts_at_loose_mark(entry: Entry, words: list[Word]) -> bool:
    """`.log` does not begin at the end of one sentence and go on with the next."""
    if len(words) < 2 or words[0].end == words[1].start:
        return False
    return words[0].text == "." and not entry.source.startswith(". ")


def _without_overlaps(occurrences: list[Occurrence]) -> list[Occurrence]:
    covered: set[int] = set()
    kept = []
    for occurrence in sorted(occurrences, key=lambda each: each.end - each.start, reverse=True):
        places = range(occurrence.start, occurrence.end)
        if covered.isdisjoint(places):
            covered.update(places)
            kept.append(occurrence)
    return sorted(kept, key=lambda each: each.start)
