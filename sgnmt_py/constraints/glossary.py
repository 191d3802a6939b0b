"""Glossaries: source terms with their translations, and where a sentence has them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sgnmt_py.constraints.phrases import Constraint, is_word_character, parse_constraints, tidy
from sgnmt_py.constraints.term_files import read_terms
from sgnmt_py.errors import InputError
from sgnmt_py.files import PathLike


class _Match(NamedTuple):
    start: int
    end: int
    translations: list[str]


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

    A source term in lower case matches in any letter case. One with capitals, such as `US`, must match exactly.
    """

    def __init__(self, entries: Mapping[str, str] | Iterable[tuple[str, str]]) -> None:
        self._targets: dict[str, list[str]] = {}
        for source, target in entries.items() if isinstance(entries, Mapping) else entries:
            self._targets.setdefault(tidy(source), []).append(target)
        self._longest = max(map(len, self._targets), default=0)

    @classmethod
    def read(cls, path: PathLike) -> "Glossary":
        """Read a CSV or TSV file."""
        glossary = cls(read_terms(path))
        if not glossary._targets:
            raise InputError(f"{path} has no terms; write a source term, a tab or comma, and its translation in a row")
        return glossary

    def for_languages(self, src_lang: str | None, trg_lang: str | None) -> "Glossary":
        """The glossary for a decoder with these languages."""
        return self

    def matches(self, text: str) -> list[Match]:
        """Each occurrence of a term, in the order of the text. Where terms overlap, the longest wins."""
        found = _without_overlaps(self._matches(text))
        return [Match(start, end, text[start:end], tuple(targets)) for start, end, targets in found]

    def find(self, text: str) -> list[Constraint]:
        """The translations of the terms in a source sentence, each once. Where terms overlap, the longest wins."""
        matches = _without_overlaps(self._matches(tidy(text)))
        return list(dict.fromkeys(parse_constraints([match.translations for match in matches])))

    def entries_in(self, text: str) -> list[tuple[str, list[str]]]:
        """The same terms as the sentence has them, each with the text of its translations."""
        text = tidy(text)
        matches = _without_overlaps(self._matches(text))
        constraints = parse_constraints([match.translations for match in matches])
        terms = {
            constraint: text[match.start : match.end] for match, constraint in zip(matches, constraints, strict=True)
        }
        return [(term, [phrase.text for phrase in constraint]) for constraint, term in terms.items()]

    def _matches(self, text: str) -> Iterator[_Match]:
        boundaries = _word_boundaries(text)
        for index, start in enumerate(boundaries):
            within_reach = bisect_right(boundaries, start + self._longest)
            for end in boundaries[index + 1 : within_reach]:
                term = text[start:end]
                if translations := self._targets.get(term) or self._targets.get(term.lower()):
                    yield _Match(start, end, translations)


def _word_boundaries(text: str) -> list[int]:
    """Every place that is not between two word characters."""
    in_word = [False, *map(is_word_character, text), False]
    return [place for place in range(len(text) + 1) if not (in_word[place] and in_word[place + 1])]


def _without_overlaps(matches: Iterable[_Match]) -> list[_Match]:
    """The longest are taken first, and returned in the order of the text."""
    covered: set[int] = set()
    kept = []
    for match in sorted(matches, key=lambda match: match.end - match.start, reverse=True):
        places = range(match.start, match.end)
        if covered.isdisjoint(places):
            covered.update(places)
            kept.append(match)
    return sorted(kept)
