"""What the phrases that a hypothesis has yet to write are expected to cost."""

import numpy as np

from sgnmt_py.arrays import Floats, Ints, Record, Records, compiled, inlined, int64
from sgnmt_py.constraints.matcher import STATE, read_token, unmet_if_word_ends, unmet_if_word_goes_on
from sgnmt_py.constraints.surfaces import Spellings
from sgnmt_py.constraints.trie import NONE, PhraseTrie


@compiled
def remaining_costs(
    trie: PhraseTrie, spellings: Spellings, states: Records, numbers: Ints, tokens: Ints, costs: Floats
) -> Floats:
    """After each token. `costs` is [occurrences, pieces left], where 0 pieces left stands for one not yet begun."""
    remaining = np.empty(len(numbers))
    scratch = np.empty(1, STATE)
    for index in range(len(numbers)):
        scratch[0] = states[numbers[index]]
        state = scratch[0]
        read_token(trie, spellings, state, tokens[index])
        if_ends = unmet_if_word_ends(trie, state)
        if_goes_on = unmet_if_word_goes_on(trie, state)
        remaining[index] = _cost_of_case(trie, state, if_goes_on, True, costs)
        if if_ends != if_goes_on:
            remaining[index] = min(remaining[index], _cost_of_case(trie, state, if_ends, False, costs))
    return remaining


@inlined
def _cost_of_case(trie: PhraseTrie, state: Record, unmet: int, may_extend_word: bool, costs: Floats) -> float:
    """Of all unmet occurrences, less what the best partial match has saved."""
    first = trie.piece_offsets[state.sentence]
    total = saved = 0.0
    for bit in range(trie.piece_offsets[state.sentence + 1] - first):
        total += (unmet >> bit & 1) * costs[first + bit, 0]
    node = state.node
    while trie.nodes[node].failure != NONE:
        for index in range(trie.nodes[node].first_continuation, trie.nodes[node].end_continuation):
            match = trie.continuations[index]
            if match.pieces_done and unmet >> match.bit & 1 and (may_extend_word or not trie.extends_word[index]):
                occurrence = first + match.bit
                pieces_left = trie.pieces[occurrence] - match.pieces_done
                saved = max(saved, costs[occurrence, 0] - costs[occurrence, pieces_left])
        node = int64(trie.nodes[node].failure)
    return total - saved
