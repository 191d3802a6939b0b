"""The patterns of a batch as tries with failure links (Aho and Corasick 1975), with a root for each sentence.

The symbols are bytes and BOUNDARY, which follows every character that is neither a space nor part of a word. So a
pattern's left boundary is its first symbol: a space or BOUNDARY. The right one is known only from the next character.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Bools, Bytes, Ints, Records, compiled, inlined, int64, offsets_of
from sgnmt_py.constraints.characters import SPACE, decode, is_in_word, word_character_table
from sgnmt_py.constraints.patterns import Continuation, Pattern, SentencePatterns

BOUNDARY = 256
NONE = -1

_NODE = np.dtype(
    [
        ("symbol", "i4"),  # on the arc from its parent
        ("first_child", "i4"),
        ("next_sibling", "i4"),
        ("failure", "i4"),  # its longest suffix in the trie, or NONE for a root
        ("found", "i8"),  # the masks of the patterns that end here, whatever follows
        ("found_at_boundary", "i8"),  # and of those that count only if no word character does
        ("first_continuation", "i4"),
        ("end_continuation", "i4"),
    ],
    align=True,
)
_CONTINUATION = np.dtype([(name, "i8") for name in Continuation._fields])
_PATTERN = np.dtype(
    [("root", "i8"), ("length", "i8"), ("boundary_before", "?"), ("boundary_after", "?"), ("mask", "i8")], align=True
)


class PhraseTrie(NamedTuple):
    """Node `s` is the root of sentence `s`. Next come the roots' children for BOUNDARY, where the sentences start."""

    nodes: Records
    continuations: Records  # ordered by node
    extends_word: Bools  # [continuations]: whether the token begins with a word character
    piece_offsets: Ints  # [sentences + 1]
    pieces: Ints  # each sentence's `SentencePatterns.pieces`
    word_characters: Bools
    looks_inside_words: Bools  # [sentences]: whether any pattern may begin inside one


def build_trie(sentences: Sequence[SentencePatterns]) -> PhraseTrie:
    patterns = [pattern for sentence in sentences for pattern in sentence.patterns]
    text = np.frombuffer(b"".join([pattern.text for pattern in patterns]), np.uint8)
    records = _pattern_records(sentences)
    word_characters = word_character_table()
    nodes = np.zeros(2 * (len(sentences) + len(text)), _NODE)  # a root or a byte, and a BOUNDARY after each
    size, node_before, in_word = _insert(nodes, len(sentences), records, text, word_characters)
    nodes = nodes[:size]
    _link_failures(nodes, len(sentences))

    continuations, places = _continuation_records(patterns, records["length"])
    order = np.lexsort((continuations["token"], continuations["bit"], node_before[places]))
    offsets = offsets_of(np.bincount(node_before[places], minlength=size))
    nodes["first_continuation"] = offsets[:-1]
    nodes["end_continuation"] = offsets[1:]
    return PhraseTrie(
        nodes,
        continuations.take(order),
        in_word[places[order]],
        offsets_of([len(sentence.pieces) for sentence in sentences]),
        np.array([count for sentence in sentences for count in sentence.pieces], np.int64),
        word_characters,
        np.array([sentence.looks_inside_words for sentence in sentences], np.bool_),
    )


@inlined
def follow(nodes: Records, node: int, symbol: int) -> int:
    """The node of the longest suffix that is in the trie, once the text has this symbol too."""
    while True:
        child = _child(nodes, node, symbol)
        if child != NONE:
            return child
        if nodes[node].failure == NONE:
            return node
        node = int64(nodes[node].failure)


def _pattern_records(sentences: Sequence[SentencePatterns]) -> Records:
    rows = [
        (root, len(pattern.text), pattern.needs_boundary_before, pattern.needs_boundary_after, pattern.mask)
        for root, sentence in enumerate(sentences)
        for pattern in sentence.patterns
    ]
    return np.array(rows, _PATTERN)


def _continuation_records(patterns: list[Pattern], lengths: Ints) -> tuple[Records, Ints]:
    """All continuations, and where each starts in the patterns' texts laid end to end."""
    continuations = chain.from_iterable(pattern.continuations for pattern in patterns)
    records = np.fromiter(chain.from_iterable(continuations), np.int64).view(_CONTINUATION)
    counts = np.array([len(pattern.continuations) for pattern in patterns], np.int64)
    return records, np.repeat(offsets_of(lengths)[:-1], counts) + records["position"]


@compiled
def _insert(
    nodes: Records, num_roots: int, patterns: Records, text: Bytes, word_characters: Bools
) -> tuple[int, Ints, Bools]:
    """Returns the number of nodes and, for each byte of `text`, the node before it and whether it is in a word."""
    node_before = np.empty(len(text), np.int64)
    in_word = np.empty(len(text), np.bool_)
    for node in range(len(nodes)):
        nodes[node].first_child = nodes[node].failure = NONE
    size = num_roots
    for root in range(num_roots):
        _, size = _grow(nodes, size, root, int64(BOUNDARY))
    start = 0
    for pattern in patterns:
        node = pattern.root
        if pattern.boundary_before:
            node, size = _grow(nodes, size, node, int64(BOUNDARY))
        character_start = start
        code_point = missing = int64(0)
        for place in range(start, start + pattern.length):
            node_before[place] = node
            node, size = _grow(nodes, size, node, int64(text[place]))
            code_point, missing = decode(code_point, missing, int64(text[place]))
            if missing:
                continue
            for own in range(character_start, place + 1):
                in_word[own] = is_in_word(word_characters, code_point)
            character_start = place + 1
            if not in_word[place] and code_point != SPACE:
                node, size = _grow(nodes, size, node, int64(BOUNDARY))
        if pattern.boundary_after:
            nodes[node].found_at_boundary |= pattern.mask
        else:
            nodes[node].found |= pattern.mask
        start += pattern.length
    return size, node_before, in_word


@compiled
def _link_failures(nodes: Records, num_roots: int) -> None:
    """Breadth first, so that each suffix is linked before it is needed. A node finds all that its suffix does."""
    queue = np.arange(len(nodes))  # the roots are in place
    queued = num_roots
    for index in range(len(nodes)):
        parent = queue[index]
        child = nodes[parent].first_child
        while child != NONE:
            node = nodes[child]
            is_root = parent < num_roots
            node.failure = parent if is_root else follow(nodes, int64(nodes[parent].failure), int64(node.symbol))
            node.found |= nodes[node.failure].found
            node.found_at_boundary |= nodes[node.failure].found_at_boundary
            queue[queued] = child
            queued += 1
            child = node.next_sibling


@inlined
def _child(nodes: Records, parent: int, symbol: int) -> int:
    child = int64(nodes[parent].first_child)
    while child != NONE and nodes[child].symbol != symbol:
        child = int64(nodes[child].next_sibling)
    return child


@inlined
def _grow(nodes: Records, size: int, parent: int, symbol: int) -> tuple[int, int]:
    """The parent's child for this symbol, which is added if need be, and the new number of nodes."""
    child = _child(nodes, parent, symbol)
    if child != NONE:
        return child, size
    nodes[size].symbol = symbol
    nodes[size].next_sibling = nodes[parent].first_child
    nodes[parent].first_child = size
    return size, size + 1
