"""Glossaries: source terms with their translations, and where a sentence has them."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple

from sgnmt_py.constraints.gender import Gender
from sgnmt_py.constraints.lemmas import is_lower_case_word
from sgnmt_py.constraints.phrases import tidy
from sgnmt_py.constraints.term_index import Occurrence, TermIndex
from sgnmt_py.constraints.termbases.entries import Entries, Status
from sgnmt_py.constraints.termbases.reading import Termbase
from sgnmt_py.files import PathLike
from sgnmt_py.languages import Languages, language_of


class Match(NamedTuple):
    """One occurrence of a glossary's term, at `text[start:end]`."""

    start: int
    end: int
    source: str  # as the glossary has it, which may be another form than the text's
    targets: tuple[str, ...]  # in order of preference; none if the entry only forbids
    forbidden: tuple[str, ...] = ()
    do_not_translate: bool = False  # its one target is then the text's own spelling


class Glossary:
    """Pairs of a source term and its translation. Several translations of one term are alternatives.

    A source term matches in its inflected forms. Letter case counts only in names and in words such as `US`.
    """

    def __init__(self, entries: Mapping[str, str] | Iterable[tuple[str, str]]) -> None:
        merged = Entries()
        for source, target in entries.items() if isinstance(entries, Mapping) else entries:
            merged.add(tidy(source), tidy(target), Status.ADMITTED)
        self._read: Callable[[Languages], tuple[Entries, Languages]] = partial(_as_given, merged)
        self._languages = Languages(None, None)

    @classmethod
    def read(cls, path: PathLike) -> "Glossary":
        """A termbase in any format. Its terms are taken once the languages are known, or at its first use."""
        glossary = cls({})
        glossary._read = Termbase(path).entries
        return glossary

    def for_languages(self, src_lang: str | None, trg_lang: str | None) -> "Glossary":
        """The glossary for a decoder with these languages. InputError if it is for others, or cannot be read."""
        glossary = self
        if self._languages != (src_lang, trg_lang):
            glossary = Glossary({})
            glossary._read = self._read
            glossary._languages = Languages(src_lang, trg_lang)
        glossary.matches("")  # any fault in the file shows now
        return glossary

    @cached_property
    def _index(self) -> TermIndex:
        with _without_garbage_collection():
            entries, languages = self._read(self._languages)
            return TermIndex(entries, Languages(*(language_of(each) if each else None for each in languages)))

    @property
    def genders(self) -> Mapping[str, Gender]:
        """Of the translations for which the termbase states one."""
        return self._index.genders

    @property
    def target_language(self) -> str | None:
        """The decoder's, or else the one that the termbase names."""
        return self._index.target_language

    def matches(self, text: str) -> list[Match]:
        """Each occurrence of a term, in the order of the text. Where terms overlap, the longest wins."""
        matches = [self._match(occurrence, text) for occurrence in self._index.find(text)]
        # A word that is forbidden for one term may be the right one for another.
        allowed = {target.lower() for match in matches for target in match.targets}
        return [
            match._replace(forbidden=tuple(term for term in match.forbidden if term.lower() not in allowed))
            for match in matches
        ]

    def entries_in(self, text: str) -> list[tuple[str, list[str]]]:
        """The terms as the sentence has them, each once, with their translations."""
        terms = {match.targets: tidy(text[match.start : match.end]) for match in self.matches(text) if match.targets}
        return [(term, list(targets)) for targets, term in terms.items()]

    def _match(self, occurrence: Occurrence, text: str) -> Match:
        start, end, entry, drops_capital = occurrence
        targets = (tidy(text[start:end]),) if entry.do_not_translate else entry.targets
        forbidden = entry.forbidden
        if drops_capital:
            targets = self._in_running_text(targets)
            forbidden = self._in_running_text(forbidden)
        return Match(start, end, entry.source, targets, forbidden, entry.do_not_translate)

    def _in_running_text(self, terms: tuple[str, ...]) -> tuple[str, ...]:
        """Where the source term has a headword's capital, that of `Speichern` or `Buse` may be one too."""
        forms = []
        for term in terms:
            first_word = term.split()[0]
            if first_word.istitle() and is_lower_case_word(first_word, self.target_language):
                forms.append(term[0].lower() + term[1:])
            forms.append(term)
        return tuple(dict.fromkeys(forms))


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Looking for cycles among a large termbase's many small objects would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _as_given(entries: Entries, languages: Languages) -> tuple[Entries, Languages]:
    return entries, languages
