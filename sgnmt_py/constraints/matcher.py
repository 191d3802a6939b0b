"""What a hypothesis has matched, as a record of integers, and how each token changes that."""

from collections.abc import Sequence

import numpy as np

from sgnmt_py.arrays import Ints, Record, Records, inlined, int64
from sgnmt_py.constraints.characters import BROKEN, SPACE, decode, goes_on_with_character, is_in_word
from sgnmt_py.constraints.patterns import ALLOWED, SentencePatterns
from sgnmt_py.constraints.surfaces import GLUE, Spellings, bytes_of
from sgnmt_py.constraints.trie import BOUNDARY, PhraseTrie, follow

_FIELDS = (
    "sentence",
    "node",  # in the trie, after every byte
    "settled_node",  # after every whole character. What it has found is counted when the next one arrives.
    "code_point",  # the bits of a character that is not yet whole
    "missing",  # how many bytes that still lacks, or _GLUED
    "unmet",  # the bit of each occurrence that is not yet counted, and ALLOWED until an avoided phrase is
    "repeats",  # the bits that repeat the constraint of the bit below
    "lattice_state",
    "progress",  # the pieces that are met or matched, which is the hypothesis's bank
    "credit",  # FULL_CREDIT for each constraint that is met, and a share of it for a partial match
    "paid",  # the credit that the bonus has been paid for
)
STATE = np.dtype([(name, "i8") for name in _FIELDS])
STATE_WIDTH = len(_FIELDS)
_GLUED = -1  # the last byte was GLUE


def as_rows(states: Records) -> Ints:
    """The same memory as a matrix, [states, fields], which can be hashed."""
    return states.view(np.int64).reshape(len(states), STATE_WIDTH)


def as_states(rows: Ints) -> Records:
    return rows.reshape(-1).view(STATE)


def start_states(sentences: Sequence[SentencePatterns]) -> Records:
    """The state of each sentence's empty prefix."""
    states = np.zeros(len(sentences), STATE)
    masks = [sentence.masks.values() for sentence in sentences]
    states["sentence"] = np.arange(len(sentences))
    states["node"] = states["settled_node"] = len(sentences) + states["sentence"]
    states["unmet"] = [sum(own) | ALLOWED for own in masks]
    states["repeats"] = [sum(mask & mask << 1 for mask in own) for own in masks]
    return states


@inlined
def is_allowed(state: Record) -> bool:
    return bool(state.unmet & ALLOWED)


@inlined
def unmet_if_word_ends(trie: PhraseTrie, state: Record) -> int:
    node = trie.nodes[state.settled_node]
    return _without(state.unmet, state.repeats, node.found | node.found_at_boundary)


@inlined
def unmet_if_word_goes_on(trie: PhraseTrie, state: Record) -> int:
    return _without(state.unmet, state.repeats, trie.nodes[state.settled_node].found)


@inlined
def _without(unmet: int, repeats: int, found: int) -> int:
    """Clear one bit of each constraint that was found: the lowest, as any other has an unmet repeat below it."""
    waiting = unmet << 1 & repeats
    return unmet & ~(found & ~waiting)


@inlined
def read_token(trie: PhraseTrie, spellings: Spellings, state: Record, token: int) -> None:
    """Move the state over a token's bytes, or over the end of the sentence."""
    if token == spellings.eos:
        state.unmet = unmet_if_word_ends(trie, state)
        state.node = state.settled_node = state.sentence  # its root
        return
    surfaces, index = bytes_of(spellings, token)
    for place in range(surfaces.offsets[index], surfaces.offsets[index + 1]):
        is_at_root = state.node == state.sentence and not state.missing
        if is_at_root and place >= surfaces.word_tails[index] and not trie.looks_inside_words[state.sentence]:
            break
        _read_byte(trie, state, int64(surfaces.content[place]))
    state.unmet &= ~(trie.nodes[state.settled_node].found & ALLOWED)  # no next character can undo an avoided stem


@inlined
def _read_byte(trie: PhraseTrie, state: Record, byte: int) -> None:
    if state.missing > 0 and not goes_on_with_character(byte):
        _end_character(trie, state, int64(BROKEN))
    if byte == GLUE:
        state.missing = _GLUED
    elif byte == SPACE and state.missing == _GLUED:
        state.missing = 0
    else:
        state.node = follow(trie.nodes, state.node, byte)
        state.code_point, state.missing = decode(state.code_point, state.missing, byte)
        if not state.missing:
            _end_character(trie, state, state.code_point)


@inlined
def _end_character(trie: PhraseTrie, state: Record, code_point: int) -> None:
    """A whole character shows whether the patterns that ended before it have their boundary."""
    if is_in_word(trie.word_characters, code_point):
        state.unmet = unmet_if_word_goes_on(trie, state)
    else:
        state.unmet = unmet_if_word_ends(trie, state)
        if code_point != SPACE:
            state.node = follow(trie.nodes, state.node, int64(BOUNDARY))
    state.settled_node = state.node
    state.code_point = state.missing = 0
