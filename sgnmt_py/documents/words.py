"""A translation as words, each with its links to the words of the source."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import numpy as np
import regex

from sgnmt_py.arrays import Bools, Floats
from sgnmt_py.constraints.phrases import is_word_character
from sgnmt_py.documents.copies import Found, Span
from sgnmt_py.documents.segment import Copy, Segment, Tag
from sgnmt_py.predictors.contract import Alignment

_TINY = 1e-9
_SHORTEST_WORD = 4  # letters: fewer may be an ending, or alike in two languages by chance


@dataclass(frozen=True)
class Word:
    space: str  # before it
    text: str
    links: Floats  # [source words]
    origin: int | None = None  # of a placeholder: where its stand-in is in the source


@dataclass(frozen=True)
class Attention:
    """A model's alignment, with the bytes of each of the output's tokens, not counting spaces."""

    alignment: Alignment
    output_sizes: Sequence[int]


class SourceWords:
    """The words of a segment's text, cut also at each tag and at the edges of each copy."""

    def __init__(self, segment: Segment) -> None:
        self.text = segment.text
        copies = [(copy.start, copy.end) for copy in segment.copies]
        self.tag_places = set(_places_of(segment.tags))
        self.spans = word_spans(self.text, copies, self.tag_places)
        self._copies = set(copies)
        self._starts = np.array([start for start, _ in self.spans])

    def within(self, start: int, end: int) -> Bools:
        return (start <= self._starts) & (self._starts < end)

    def untranslated(self, start: int, end: int) -> list[Word]:
        """The source's own words in this range, but for its copies, which have their places already."""
        words: list[Word] = []
        for number in np.flatnonzero(self.within(start, end)).tolist():
            first, last = self.spans[number]
            if (first, last) not in self._copies:
                space = " " if not words or self.text[first - 1].isspace() else ""
                words.append(Word(space, self.text[first:last], self.within(first, last).astype(np.float64)))
        return words

    def copied(self, copy: Copy, space: str) -> Word:
        links = self.within(copy.start, copy.end).astype(np.float64)
        return Word(space, copy.original, links, copy.start if copy.is_stand_in else None)


def _places_of(tags: Iterable[Tag]) -> Iterator[int]:
    for tag in tags:
        yield from (tag.start, tag.end, *_places_of(tag.children))


def word_spans(text: str, whole: Iterable[Span], cuts: Iterable[int] = ()) -> list[Span]:
    """Runs of letters and digits, and single other characters. Each of the `whole` spans is one word."""
    in_word = map(is_word_character, text)
    edges = {place for place, (before, after) in enumerate(pairwise(in_word), 1) if not (before and after)}
    edges |= {0, len(text), *cuts}
    kept = set(whole)
    for start, end in kept:
        edges.difference_update(range(start, end))
        edges |= {start, end}
    return [span for span in pairwise(sorted(edges)) if span in kept or not text[slice(*span)].isspace()]


def linked_words(source: SourceWords, text: str, found: Found, attention: Attention | None) -> list[tuple[Span, Word]]:
    """The words of a translation with their places, and with what was found of the copies put in."""
    twins = dict(_twins_of_cut_words(source, text)) if source.tag_places else {}
    spans = word_spans(text, found.places, chain(_cuts_inside_words(source, text), *twins))
    same_words = [(row, twins[span]) for row, span in enumerate(spans) if span in twins]
    links = links_of(source, text, spans, attention)
    for row, column in [*_identical_words(source, text, spans), *same_words]:
        links[row] = links[:, column] = 0
        links[row, column] = 1

    words, previous_end = [], 0
    for row, span in enumerate(spans):
        space, written = text[previous_end : span[0]], text[slice(*span)]
        previous_end = span[1]
        if span not in found.places:
            words.append((span, Word(space, written, links[row])))
        elif copy := found.places[span]:
            words.append((span, source.copied(copy, space)))
    return words


def _twins_of_cut_words(source: SourceWords, text: str) -> Iterator[tuple[Span, int]]:
    """A word with a tag inside, such as `H<sub>2</sub>O`, is often written alike: its parts, with their numbers."""
    starts = [start for start, _ in source.spans]
    for start, end in word_spans(source.text, ()):
        parts = range(bisect_left(starts, start), bisect_left(starts, end))
        if len(parts) < 2:
            continue
        word = regex.compile(rf"(?<!\w){regex.escape(source.text[start:end])}")
        earlier = len(word.findall(source.text, 0, start))
        if twin := next(islice(word.finditer(text), earlier, None), None):
            shift = twin.start() - start
            yield from (((source.spans[part][0] + shift, source.spans[part][1] + shift), part) for part in parts)


def _cuts_inside_words(source: SourceWords, text: str) -> Iterator[int]:
    """Where a tag may go inside a word: before a footnote's number, and after a name that has begun a compound."""
    for start, end in source.spans:
        word = source.text[start:end]
        if start in source.tag_places and word.isdigit():
            yield from (match.start() for match in regex.finditer(rf"(?<=\p{{L}}){word}(?!\d)", text))
        if end in source.tag_places and word[0].isupper() and len(word) >= _SHORTEST_WORD:
            compounds = regex.finditer(rf"{regex.escape(word)}(?=\p{{L}}{{{_SHORTEST_WORD}}})", text)
            yield from (match.end() for match in compounds)


def links_of(source: SourceWords, text: str, spans: list[Span], attention: Attention | None) -> Floats:
    """[output words, source words]. Without a model's attention, words are taken to keep their order."""
    source_sizes = _sizes(source.text, source.spans)
    output_sizes = _sizes(text, spans)
    if attention is None:
        links = _overlaps(output_sizes, source_sizes)
    else:
        weights, piece_sizes = attention.alignment
        weights = weights / np.sqrt(weights.sum(0) + _TINY)  # a piece that all tokens glance at says little
        links = _overlaps(attention.output_sizes, output_sizes).T @ weights @ _overlaps(piece_sizes, source_sizes)
    normalised: Floats = links / (links.sum(1, keepdims=True) + _TINY)
    return normalised


def _sizes(text: str, spans: list[Span]) -> list[int]:
    return [len(text[start:end].strip().encode()) for start, end in spans]


def _overlaps(sizes: Sequence[int], other_sizes: Sequence[int]) -> Floats:
    """For two ways to cut one text: the share of each part of the first that lies in each part of the second."""
    edges, other_edges = (np.cumsum([0, *each]) / max(sum(each), 1) for each in (sizes, other_sizes))
    common = np.minimum(edges[1:, None], other_edges[1:]) - np.maximum(edges[:-1, None], other_edges[:-1])
    shares: Floats = common.clip(0) / (np.diff(edges)[:, None] + _TINY)
    return shares


def _identical_words(source: SourceWords, text: str, spans: list[Span]) -> Iterator[tuple[int, int]]:
    """Names and numbers that stand once on each side translate each other, wherever the model looked."""
    source_words = [source.text[slice(*span)] for span in source.spans]
    words = [text[slice(*span)] for span in spans]
    source_counts, counts = Counter(source_words), Counter(words)
    for row, word in enumerate(words):
        if counts[word] == source_counts[word] == 1 and (
            len(word) >= _SHORTEST_WORD or regex.match(r"\d|\p{Lu}{2}", word)
        ):
            yield row, source_words.index(word)
