"""Turns what the model wrote for a segment into its translation, with everything that was taken out put back."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import regex

from sgnmt_py.constraints.phrases import Constraint, as_listed, spans_of
from sgnmt_py.documents.copies import Found, Span, find_copies
from sgnmt_py.documents.segment import Copy, Segment
from sgnmt_py.documents.tags import best_cut, with_tags, words_needed
from sgnmt_py.documents.words import Attention, SourceWords, Word, linked_words

_ENTITY_OR_TAG = re.compile(r"&#?\w+;|</?\w[^<>]*>")
_ESCAPES = {"&": "&amp;", "<": "&lt;"}


def needs_attention(segment: Segment, text: str) -> bool:
    return bool(segment.tags or (segment.copies and find_copies(segment, text).missing))


def restored(segment: Segment, text: str, attention: Attention | None, terms: Sequence[Constraint] = ()) -> str:
    """No tag goes into one of the required `terms`, unless a pair would otherwise get no word."""
    source, found = SourceWords(segment), find_copies(segment, text)
    placed = linked_words(source, text, found, attention)
    term_spans = spans_of(terms, text)
    if segment.is_in_capitals:
        literal = [term for term in terms if as_listed(term) == term or _is_mixed_case(term)]
        placed = _in_capitals(placed, [*found.places, *spans_of(literal, text)])
    if segment.is_xml:
        placed = [(span, _escaped(word, segment) if _is_bare(text, span, found) else word) for span, word in placed]
    words = _with_terms_whole(placed, term_spans)
    if len(words) < words_needed(segment.tags):
        words = [word for _, word in placed]
    for copy in found.missing:
        words = _with_copy(words, copy, source)
    return with_tags(words, segment.tags, source).strip(" ")


def _is_mixed_case(term: Constraint) -> bool:
    """As a name such as `HydroMax` is."""
    return any(regex.search(r"\p{Ll}\p{Lu}", phrase.text) for phrase in term)


def _in_capitals(placed: list[tuple[Span, Word]], kept: list[Span]) -> list[tuple[Span, Word]]:
    def is_kept(span: Span) -> bool:
        return any(start < span[1] and span[0] < end for start, end in kept)

    return [(span, word if is_kept(span) else replace(word, text=word.text.upper())) for span, word in placed]


def _is_bare(text: str, span: Span, found: Found) -> bool:
    """Whether this is a `&` or `<` of the model's own, and not the start of an entity or tag in a term."""
    return span not in found.places and text[slice(*span)] in _ESCAPES and not _ENTITY_OR_TAG.match(text, span[0])


def _escaped(word: Word, segment: Segment) -> Word:
    """A model that writes `&` for `and` would spoil a source that is well-formed."""
    entities = sum(copy.seen == word.text != copy.original for copy in segment.copies)
    is_bare_in_source = segment.text.count(word.text) > entities
    return word if is_bare_in_source else replace(word, text=_ESCAPES[word.text])


def _with_terms_whole(placed: list[tuple[Span, Word]], term_spans: list[Span]) -> list[Word]:
    words: list[Word] = []
    for (place, _), word in placed:
        if words and any(start < place < end for start, end in term_spans):
            last = words.pop()
            word = Word(last.space, last.text + word.space + word.text, (last.links + word.links) / 2)
        words.append(word)
    return words


def _with_copy(words: list[Word], copy: Copy, source: SourceWords) -> list[Word]:
    """Insert a copy that the model left out, where its source words would have gone."""
    copied = source.copied(copy, "")
    shares = np.array([word.links @ copied.links for word in words])
    if copy.seen == "&" and words and shares.max() > 0.5:  # written out as a word
        place = int(np.argmax(shares))
        return [*words[:place], replace(copied, space=words[place].space), *words[place + 1 :]]

    neighbour = source.text[copy.start - 1 : copy.start]
    if neighbour.isalnum() and not copy.is_stand_in and words:  # as an exponent or a footnote's number is
        host = int(np.argmax(copied.links)) - 1
        place = 1 + int(np.argmax([word.links[host] for word in words]))
        return [*words[:place], copied, *words[place:]]

    place = best_cut(words, copy.start, source)
    later = words[place:]
    if later and not later[0].space and later[0].text[0].isalnum():
        later[0] = replace(later[0], space=" ")
    return [*words[:place], replace(copied, space=" "), *later]
