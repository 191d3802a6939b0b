"""Scores an output by the path of an automaton that comes closest to it, less the edits between the two.

A hypothesis keeps one column of the edit distance's table: for each state of the automaton, the best score of
reaching it. Each column is shifted so that its best is 0, so no token but the end scores less than an insertion.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, grown, offsets_of, ranges
from sgnmt_py.lattices.lattice import ArcArrays, Automaton, stack
from sgnmt_py.predictors.contract import FORBIDDEN, Proposal, Scorer


class _Columns(NamedTuple):
    """Some hypotheses' columns. Row `i` has a cell for each of the automaton's states `lows[i]:highs[i]`."""

    cells: Floats  # of all columns, end to end
    firsts: Ints  # [rows]: each one's first cell
    lows: Ints
    highs: Ints


class EditScorer(Scorer):
    """In each automaton the best way on from any state scores 0. A sentence's scores are multiplied by its trust."""

    step_range = (FORBIDDEN, 0.0)
    usual_step = -0.3
    may_forbid = False

    def __init__(self, automata: Sequence[Automaton], trusts: Sequence[float], cost: float, eos: int) -> None:
        joined, starts = stack(automata)
        self._arcs = joined.arrays
        self._bounds = np.append(starts, joined.num_states)
        self._trusts = np.array(trusts)
        self._cost = cost
        self._eos = eos
        self._cells = np.empty(0)
        self._used_cells = 0
        self._places = np.empty((0, 2), np.int64)  # [states, 2]: a hypothesis's sentence and its first cell
        self._count = 0

    def start(self) -> Ints:
        states = self._new_states(np.arange(len(self._trusts)))
        columns = self._columns(states)
        columns.cells[columns.firsts] = 0
        _skip_ahead(self._arcs, columns, self._cost, self._eos)
        return states

    def advance(self, states: Ints, tokens: Ints) -> Ints:
        following = self._new_states(self._places[states, 0])
        columns = self._columns(following)
        _read(self._arcs, columns, self._places[states, 1], tokens, self._cost, self._eos)
        _skip_ahead(self._arcs, columns, self._cost, self._eos)
        return following

    def propose(self, states: Ints, width: int) -> Proposal:
        """All that does better than an insertion is listed, so the score of the rest is exact."""
        rows, tokens, scores = _next_tokens(self._arcs, self._columns(states), self._cost, self._eos)
        trusts = self._trusts[self._places[states, 0]]
        return Proposal(rows, tokens, scores * trusts[rows], -self._cost * trusts, -self._cost * trusts)

    def score(self, states: Ints, tokens: Ints) -> Floats:
        listed = self.propose(states, 0)
        scores = np.array(listed.rest_low)
        asked = listed.tokens == tokens[listed.rows]
        scores[listed.rows[asked]] = listed.scores[asked]
        return scores

    def retain(self, states: Ints) -> None:
        states = np.unique(states)
        _, firsts, lows, highs = self._columns(states)
        offsets = offsets_of(highs - lows)
        if 4 * offsets[-1] < self._used_cells:  # so that copying takes a small share of the time
            self._cells[: offsets[-1]] = self._cells[ranges(firsts, highs - lows)[1]]
            self._places[states, 1] = offsets[:-1]
            self._used_cells = int(offsets[-1])

    def _new_states(self, sentences: Ints) -> Ints:
        """Their cells have not been reached."""
        offsets = self._used_cells + offsets_of(np.diff(self._bounds)[sentences])
        self._used_cells = int(offsets[-1])
        self._cells = grown(self._cells, self._used_cells)
        self._cells[offsets[0] : offsets[-1]] = FORBIDDEN
        states = self._count + np.arange(len(sentences))
        self._count += len(sentences)
        self._places = grown(self._places, self._count)
        self._places[states] = np.column_stack((sentences, offsets[:-1]))
        return states

    def _columns(self, states: Ints) -> _Columns:
        sentences = self._places[states, 0]
        return _Columns(self._cells, self._places[states, 1], self._bounds[sentences], self._bounds[sentences + 1])


@compiled
def _read(arcs: ArcArrays, columns: _Columns, earlier_firsts: Ints, tokens: Ints, cost: float, eos: int) -> None:
    """Each row's token is inserted, replaces an arc's, or matches it."""
    for row, token in enumerate(tokens):
        low, size = columns.lows[row], columns.highs[row] - columns.lows[row]
        old = columns.cells[earlier_firsts[row] : earlier_firsts[row] + size]
        new = columns.cells[columns.firsts[row] : columns.firsts[row] + size]
        for state in range(size):
            new[state] = max(new[state], old[state] - cost)
            for arc in range(arcs.offsets[low + state], arcs.offsets[low + state + 1]):
                if arcs.labels[arc] != eos:
                    target = arcs.targets[arc] - low
                    new[target] = max(new[target], old[state] + arcs.scores[arc] - cost * (arcs.labels[arc] != token))
        new -= new.max()


@compiled
def _skip_ahead(arcs: ArcArrays, columns: _Columns, cost: float, eos: int) -> None:
    """Arcs lead to higher states, so one pass skips any number of them."""
    for row, low in enumerate(columns.lows):
        cells = columns.cells[columns.firsts[row] :]
        for state in range(columns.highs[row] - low):
            for arc in range(arcs.offsets[low + state], arcs.offsets[low + state + 1]):
                if arcs.labels[arc] != eos:
                    target = arcs.targets[arc] - low
                    cells[target] = max(cells[target], cells[state] + arcs.scores[arc] - cost)


@compiled
def _next_tokens(arcs: ArcArrays, columns: _Columns, cost: float, eos: int) -> tuple[Ints, Ints, Floats]:
    """The row, token and score of the end, and of each match that beats an insertion."""
    rows, tokens, scores = [0][:0], [0][:0], [0.0][:0]
    for row, low in enumerate(columns.lows):
        cells = columns.cells[columns.firsts[row] :]
        first_entry = len(rows)
        for state in range(columns.highs[row] - low):
            for arc in range(arcs.offsets[low + state], arcs.offsets[low + state + 1]):
                score = cells[state] + arcs.scores[arc]
                if score > -cost or arcs.labels[arc] == eos:
                    entry = first_entry
                    while entry < len(rows) and tokens[entry] != arcs.labels[arc]:
                        entry += 1
                    if entry == len(rows):
                        rows.append(row)
                        tokens.append(arcs.labels[arc])
                        scores.append(score)
                    scores[entry] = max(scores[entry], score)
    return np.array(rows), np.array(tokens), np.array(scores)
