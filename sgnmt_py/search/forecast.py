"""Look-ahead for beam search in a lattice.

Hypotheses of one length have come unequally far through it. One that spells long words, or leaves the hard ones for
later, looks cheap now and pays afterwards. So each is ranked by its total and the best way on to the end, where a token
costs its lattice score and what the other scorers are expected to give it. That expectation is learned within the
sentence: what a word cost the hypotheses in front, it will probably cost those behind.

Hypotheses with the same best way on are *twins*. Their order seldom changes again, so all but the best are set back,
and leave their slots to hypotheses that go other ways.
"""

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, compiled
from sgnmt_py.predictors.contract import FORBIDDEN
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.candidates import Candidates
from sgnmt_py.search.guide import Guide
from sgnmt_py.search.tree import Prefixes

# Chosen in two kinds of lattice for Multi30k's dev set. Distances are in usual steps.
_TRUST = 0.6  # how far the best score that a token has had replaces the usual step
_TWIN_COST, _TWIN_SHARE = 1.7, 0.5  # a twin is set back by this, and by this share of its distance from the best one
_REACH, _REACH_PER_SLOT = 9.0, 0.37  # how far behind the best forecast a hypothesis may fall
_TWIN_REACH = 0.75  # the share of that for a twin, whose distance is surer


class Forecast:
    def __init__(self, batch: Batch, guide: Guide) -> None:
        self._batch, self._guide = batch, guide
        settings, scorers, automaton = batch.settings, batch.combination.scorers, guide.automaton
        self._weights = batch.combination.weights * guide.others
        usual = np.array([scorer.usual_step for scorer in scorers])
        self._usual = float((self._weights * usual).sum())

        # A kind is one token in one sentence.
        tokens, numbers = np.unique(automaton.labels, return_inverse=True)
        firsts = guide.for_each_arc(len(tokens) * np.arange(len(batch.limits)))
        kinds, self._kinds = np.unique(firsts + numbers, return_inverse=True)
        self._best_seen, self._expected = np.full(len(kinds), -np.inf), np.full(len(kinds), self._usual)
        self._stale = np.ones(len(batch.limits), np.bool_)
        self._to_come, self._ways = np.zeros(automaton.num_states), np.zeros(automaton.num_states, np.int64)

        # Constraints, second lattices and most plug-ins may yet forbid whatever leads now.
        foreseeable = np.array([scorer.usual_step != 0 and not scorer.may_forbid for scorer in scorers])
        unbounded = np.array([scorer.step_range[0] == FORBIDDEN for scorer in scorers])
        self._unit = float(np.abs(self._weights * usual)[unbounded].sum()) if foreseeable[guide.others].all() else 0.0
        # An n-best list wants the hypotheses behind, and a lattice with no more paths than slots is searched whole.
        fewest_paths = np.diff(automaton.offsets[guide.starts]) - np.diff(guide.starts) + 2
        trimmed = (fewest_paths > settings.beam) & (settings.nbest == 1 and self._unit > 0)
        # A large word bonus puts in front whatever takes the most tokens, and those tokens are the least usual.
        reach = max(self._unit, self._usual) * (_REACH + _REACH_PER_SLOT * settings.beam)
        self._reaches = np.where(trimmed, reach, np.inf)
        self._ceilings = guide.ceilings(batch.step_gain(guide.others))

    def keys(self, live: Prefixes, found: Candidates, finished: Floats) -> Floats:
        """What the candidates are ranked by: minus infinity for those that are not worth a slot."""
        guide, automaton = self._guide, self._guide.automaton
        sentences, arcs = live.sentences[found.rows], guide.arcs(live.states[guide.index, found.rows], found.tokens)
        targets = automaton.targets[arcs]
        _learn(
            sentences, self._kinds[arcs], found.scores, self._weights, self._usual, self._best_seen, self._expected,
            self._stale,
        )  # fmt: skip
        _look_ahead(
            sentences, targets, guide.starts, automaton.offsets, automaton.labels, automaton.targets, automaton.scores,
            self._kinds, self._expected, self._stale, self._to_come, self._ways,
        )  # fmt: skip
        keys = found.totals + self._to_come[targets]
        if self._unit:
            ways, bounds = self._ways[targets], found.totals + self._ceilings[targets]
            _thin_out(sentences, keys, ways, bounds, finished, self._unit * _TWIN_COST, self._reaches)
        return keys

    def survivors(self, sentences: Ints, hopeful: Bools) -> Bools:
        """A sentence's hypotheses stop together. A hopeless one can outrank a hopeful one here, so dropping it alone
        would free a slot, and the translation would depend on early stopping."""
        return np.bincount(sentences[hopeful], minlength=len(self._batch.limits))[sentences] > 0


@compiled
def _learn(
    sentences: Ints,
    kinds: Ints,
    scores: Floats,
    weights: Floats,
    usual: float,
    best_seen: Floats,
    expected: Floats,
    stale: Bools,
) -> None:
    """Each kind is judged by its best score, as the others mostly tell of contexts that are wrong for it."""
    for entry in range(len(kinds)):
        kind, score = kinds[entry], 0.0
        for scorer in range(len(weights)):
            score += weights[scorer] * scores[scorer, entry]
        if score > best_seen[kind]:
            estimate = usual + _TRUST * (score - usual)
            stale[sentences[entry]] |= estimate != expected[kind]
            best_seen[kind], expected[kind] = score, estimate


@compiled
def _look_ahead(
    sentences: Ints,
    reached: Ints,
    starts: Ints,
    offsets: Ints,
    labels: Ints,
    targets: Ints,
    scores: Floats,
    kinds: Ints,
    expected: Floats,
    stale: Bools,
    to_come: Floats,
    ways: Ints,
) -> None:
    """Renew the best way on from each state that may still be reached: its score, and a hash of its tokens."""
    lowest = starts[1:].copy()
    for entry in range(len(reached)):
        lowest[sentences[entry]] = min(lowest[sentences[entry]], reached[entry])
    for sentence in range(len(lowest)):
        if not stale[sentence]:
            continue
        stale[sentence] = False
        for state in range(starts[sentence + 1] - 1, lowest[sentence] - 1, -1):
            best, taken = -np.inf, -1
            for arc in range(offsets[state], offsets[state + 1]):
                score = scores[arc] + expected[kinds[arc]] + to_come[targets[arc]]
                if score > best:
                    best, taken = score, arc
            if taken >= 0:
                to_come[state] = best
                ways[state] = (ways[targets[taken]] + 2 * labels[taken] + 1) * 0x2545F4914F6CDD1D | 1


@compiled
def _thin_out(
    sentences: Ints, keys: Floats, ways: Ints, bounds: Floats, finished: Floats, twin_cost: float, reaches: Floats
) -> None:
    """Set twins back. Where the reach is finite, drop what is beyond it or cannot beat an ending, whose way is 0."""
    slots, table = np.empty(len(keys), np.int64), np.full(2 * len(keys), -1)
    records = finished[:, 0].copy()
    tops = records.copy()
    for entry in range(len(keys)):
        sentence, slot = sentences[entry], (ways[entry] >> 8) % len(table)
        tops[sentence] = max(tops[sentence], keys[entry])
        if not ways[entry]:
            records[sentence] = max(records[sentence], keys[entry])
            continue
        while table[slot] >= 0 and (ways[table[slot]] != ways[entry] or sentences[table[slot]] != sentence):
            slot = (slot + 1) % len(table)
        if table[slot] < 0 or keys[entry] > keys[table[slot]]:
            table[slot] = entry
        slots[entry] = slot

    for entry in range(len(keys)):
        if ways[entry] and table[slots[entry]] != entry:
            keys[entry] -= twin_cost + _TWIN_SHARE * (keys[table[slots[entry]]] - keys[entry])
    for entry in range(len(keys)):
        sentence = sentences[entry]
        if ways[entry] and reaches[sentence] < np.inf:
            reach = reaches[sentence] * (1.0 if table[slots[entry]] == entry else _TWIN_REACH)
            if keys[entry] < tops[sentence] - reach or bounds[entry] < records[sentence]:
                keys[entry] = -np.inf
