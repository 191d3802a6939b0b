"""Tells whether the translation of a sentence has lost or gained something."""

from enum import IntEnum

import regex

from sgnmt_py.documents.copies import find_copies
from sgnmt_py.documents.segment import Segment
from sgnmt_py.sentence import Result
from sgnmt_py.vocabulary import Vocabulary

# Chosen on newstest2013, in German and French. Either measure alone would misjudge some pairs of languages.
_LEAST_SHARE = 0.55  # of the source's bytes, and of its pieces
_PIECES_FORGIVEN = 2
_LEAST_SHARE_WITHOUT_A_STOP = 0.9
_LONG_SENTENCE_BYTES = 200
# Chosen on the short lines of the software training set.
_MOST_GROWTH = 2  # in bytes, and in characters
_LETTERS_FORGIVEN = 10
_MOST_GROWTH_IN_PIECES = 1.5
_FINAL_STOP = regex.compile(r"(?r)\p{Sentence_Terminal}\W*\Z")


class Fault(IntEnum):
    """From the least to the worst."""

    NONE = 0
    COPIES = 1
    """A placeholder is missing or out of order. It can still be put in by alignment."""
    SHORT = 2
    TRUNCATED = 3
    FAILED = 4


def fault_of(segment: Segment, result: Result, vocabulary: Vocabulary) -> Fault:
    if result.status != "ok":
        return Fault.FAILED if result.status == "failed" else Fault.TRUNCATED
    if _is_short(segment.text, result, vocabulary):
        return Fault.SHORT
    if any(copy.is_stand_in for copy in segment.copies):
        found = find_copies(segment, result.text)
        if any(copy.is_stand_in for copy in found.missing) or not found.is_in_order:
            return Fault.COPIES
    return Fault.NONE


def _is_short(source: str, result: Result, vocabulary: Vocabulary) -> bool:
    if not (source and result.text):
        return bool(source)
    source_bytes = len(source.encode())
    share = len(result.text.encode()) / source_bytes
    if share >= _LEAST_SHARE_WITHOUT_A_STOP:
        return False
    if source_bytes > _LONG_SENTENCE_BYTES and _FINAL_STOP.search(source) and not _FINAL_STOP.search(result.text):
        return True  # a model stops at the longest output that it was trained on
    pieces = len(result.hypotheses[0].tokens) + _PIECES_FORGIVEN
    return share < _LEAST_SHARE and pieces < _LEAST_SHARE * len(vocabulary.source_sizes(source))


def is_overlong(source: str, result: Result, vocabulary: Vocabulary) -> bool:
    text = result.text
    sizes = [(len(text), len(source)), (len(text.encode()), len(source.encode()))]
    if any(size <= _MOST_GROWTH * source_size + _LETTERS_FORGIVEN for size, source_size in sizes):
        return False
    return len(result.hypotheses[0].tokens) > _MOST_GROWTH_IN_PIECES * len(vocabulary.source_sizes(source))
