"""What search needs to know of each hypothesis: if a token is allowed, how far it leads, and which tokens lead on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, Record, Records, compiled, find_sorted, inlined, int64
from sgnmt_py.constraints.matcher import STATE, STATE_WIDTH, as_rows, as_states, is_allowed, read_token, start_states
from sgnmt_py.constraints.patterns import ALLOWED, FULL_CREDIT, SentencePatterns
from sgnmt_py.constraints.progress import is_next_token, list_next_tokens, measure, most_next_tokens
from sgnmt_py.constraints.remaining import remaining_costs
from sgnmt_py.constraints.surfaces import Spellings, Surfaces
from sgnmt_py.constraints.trie import PhraseTrie, build_trie
from sgnmt_py.hashing import RowPool
from sgnmt_py.lattices.lattice import ArcArrays, Automaton, stack

_ANYWHERE = -1  # the lattice state of a sentence without a lattice
_NO_LATTICE = Automaton(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))


class _Rules(NamedTuple):
    """All that stays the same while a batch is searched."""

    trie: PhraseTrie
    lattices: ArcArrays
    may_stray: Bools  # [sentences]: whether any token but the end can be forbidden
    hard: bool
    rate: float  # the bonus for one unit of credit


class Tracker:
    """The hypotheses of one batch. Each is the number of its state, so equal states have equal numbers.

    A sentence that has a lattice may not leave it. If `hard`, none may end before all its constraints are met.
    """

    def __init__(
        self,
        sentences: Sequence[SentencePatterns],
        lattices: Sequence[Automaton | None],
        surfaces: Surfaces,
        hard: bool,
        bonus: float,
    ) -> None:
        trie = build_trie(sentences)
        stacked, lattice_starts = stack([lattice or _NO_LATTICE for lattice in lattices])
        has_lattice = np.array([lattice is not None for lattice in lattices])
        avoids = np.array([sentence.avoids for sentence in sentences])
        self.rate = bonus / FULL_CREDIT
        self._rules = _Rules(trie, stacked.arrays, has_lattice | avoids, bool(hard), self.rate)
        self._surfaces = surfaces
        self._pool = RowPool(STATE_WIDTH)
        starts = start_states(sentences)
        starts["lattice_state"] = np.where(has_lattice, lattice_starts, _ANYWHERE)
        self.starts = self._pool.numbers(as_rows(starts))

    @property
    def states(self) -> Records:
        return as_states(self._pool.rows)

    def advance(self, numbers: Ints, tokens: Ints) -> Ints:
        extended = _advance(self._rules, self._surfaces.spellings(tokens), self.states, numbers, tokens)
        return self._pool.numbers(as_rows(extended))

    def score(self, numbers: Ints, tokens: Ints) -> Floats:
        """The bonus that each token is paid, or minus infinity if it is forbidden."""
        return _score(self._rules, self._surfaces.spellings(tokens), self.states, numbers, tokens)

    def progress(self, numbers: Ints, tokens: Ints) -> Ints:
        return _progress(self._rules.trie, self._surfaces.spellings(tokens), self.states, numbers, tokens)

    def remaining_costs(self, numbers: Ints, tokens: Ints, costs: Floats) -> Floats:
        return remaining_costs(self._rules.trie, self._surfaces.spellings(tokens), self.states, numbers, tokens, costs)

    def next_tokens(self, numbers: Ints) -> tuple[Ints, Ints]:
        """Places in `numbers`, and tokens for them: the next piece of each unmet phrase, or else the end token."""
        return _next_tokens(self._rules.trie, self.states, numbers, self._surfaces.vocabulary.eos)


@compiled
def _advance(rules: _Rules, spellings: Spellings, states: Records, numbers: Ints, tokens: Ints) -> Records:
    extended = np.empty(len(numbers), STATE)
    for index in range(len(numbers)):
        extended[index] = states[numbers[index]]
        _extend(rules, spellings, states[numbers[index]], tokens[index], extended[index])
    return extended


@compiled
def _score(rules: _Rules, spellings: Spellings, states: Records, numbers: Ints, tokens: Ints) -> Floats:
    scores = np.zeros(len(numbers))
    scratch = np.empty(1, STATE)
    for index in range(len(numbers)):
        before = states[numbers[index]]
        ends = tokens[index] == spellings.eos
        if not (ends or rules.rate or rules.may_stray[before.sentence]):
            continue  # whatever the token is, it scores 0
        scratch[0] = before
        after = scratch[0]
        _extend(rules, spellings, before, tokens[index], after)
        ends_too_soon = ends and rules.hard and after.unmet != ALLOWED
        if ends_too_soon or not is_allowed(after):
            scores[index] = -np.inf
        else:
            scores[index] = rules.rate * (after.paid - before.paid)
    return scores


@compiled
def _progress(trie: PhraseTrie, spellings: Spellings, states: Records, numbers: Ints, tokens: Ints) -> Ints:
    progress = np.empty(len(numbers), np.int64)
    scratch = np.empty(1, STATE)
    for index in range(len(numbers)):
        scratch[0] = states[numbers[index]]
        read_token(trie, spellings, scratch[0], tokens[index])
        measure(trie, scratch[0])
        progress[index] = scratch[0].progress
    return progress


@compiled
def _next_tokens(trie: PhraseTrie, states: Records, numbers: Ints, eos: int) -> tuple[Ints, Ints]:
    room = len(numbers)
    for number in numbers:
        room += most_next_tokens(trie, states[number])
    places = np.empty(room, np.int64)
    tokens = np.empty(room, np.int64)
    end = int64(0)
    for place in range(len(numbers)):
        state = states[numbers[place]]
        start = end
        end = list_next_tokens(trie, state, tokens, start)
        if end == start and state.progress:
            tokens[end] = eos
            end += 1
        for index in range(start, end):
            places[index] = place
    return places[:end], tokens[:end]


@inlined
def _extend(rules: _Rules, spellings: Spellings, before: Record, token: int, after: Record) -> None:
    """Turn `after`, a copy of `before`, into the state that follows the token."""
    read_token(rules.trie, spellings, after, token)
    measure(rules.trie, after)
    if after.lattice_state != _ANYWHERE:
        _walk(rules.lattices, after, token)
    if rules.rate:
        after.paid = _payable(rules.trie, before, token, after)


@inlined
def _walk(lattices: ArcArrays, state: Record, token: int) -> None:
    here = state.lattice_state
    arc = find_sorted(lattices.labels, lattices.offsets[here], lattices.offsets[here + 1], token)
    if arc < 0:
        state.unmet &= ~ALLOWED
    else:
        state.lattice_state = lattices.targets[arc]


@inlined
def _payable(trie: PhraseTrie, before: Record, token: int, after: Record) -> int:
    """Only proposed tokens are paid for at once. What any other earns is paid with the token after it, so that search
    knows the most that an unlisted token can score, and need not try the whole vocabulary."""
    credit: int = after.credit if is_next_token(trie, before, token) else min(after.credit, before.credit)
    return credit
