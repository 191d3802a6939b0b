"""Ancestral sampling, as the parts of the beam loop that list the candidates and allocate the slots.

A *particle* is one sample at one hypothesis. Each draws its own next token, and those that draw the same share a slot.
"""

from dataclasses import dataclass, replace

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints
from sgnmt_py.search.batch import Batch, NewNodes
from sgnmt_py.search.candidates import Candidates
from sgnmt_py.search.contest import Contest
from sgnmt_py.search.drawing import Drawer
from sgnmt_py.search.finished import Entries
from sgnmt_py.search.noise import key_of, subkeys
from sgnmt_py.search.odds import Odds
from sgnmt_py.search.tree import Hypotheses


@dataclass(frozen=True)
class Particles:
    samples: Ints  # [particles], numbered through the batch
    keys: Ints  # [particles]: of the next draw
    weights: Floats  # [particles]: logs. Without hard constraints these are 0,
    banks: Ints  # [particles]: and so are these

    def take(self, which: Ints | Bools) -> "Particles":
        return Particles(self.samples[which], self.keys[which], self.weights[which], self.banks[which])


@dataclass(frozen=True)
class Offspring:
    """Particles after one more token."""

    parents: Ints  # [offspring]: among the particles
    tokens: Ints  # [offspring]
    scores: Floats  # [predictors, offspring]
    weights: Floats  # [offspring]


class Sampler:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._drawer = Drawer(batch)
        self._count = batch.settings.nbest  # of each sentence's samples
        samples = np.arange(batch.size * self._count)
        sentences, numbers = np.divmod(samples, self._count)
        sentence_keys = np.array([key_of(batch.settings.seed, source) for source in batch.sources])
        keys = subkeys(sentence_keys[sentences], numbers)
        self._particles = Particles(samples, keys, np.zeros(len(samples)), np.zeros_like(samples))
        self._nodes = sentences  # [particles], ascending
        self._outputs = np.full(len(samples), -1)  # [samples]: the node in which each has ended

    def candidates(self, live: Hypotheses) -> Candidates:
        """One for each particle from now on."""
        rows = np.searchsorted(live.nodes, self._nodes)
        offspring = self._offspring(live, self._drawer.odds(live), rows)
        parents = self._particles.take(offspring.parents)
        self._particles = replace(parents, keys=_next_keys(parents.keys, offspring.tokens), weights=offspring.weights)
        return self._batch.combination.only(live, rows[offspring.parents], offspring.tokens, offspring.scores)

    def allocate(self, contest: Contest) -> Ints:
        """A slot for each distinct candidate that a particle survives in."""
        survivors = self._survivors(contest)
        rows = contest.candidates.rows[survivors]
        tokens = contest.candidates.tokens[survivors]
        order = np.lexsort((tokens, rows))
        is_first = (np.diff(rows[order], prepend=-1) != 0) | (np.diff(tokens[order], prepend=-1) != 0)
        self._particles = self._particles.take(survivors[order])
        self._nodes = self._batch.tree.size + np.cumsum(is_first) - 1  # which the slots are about to become
        return survivors[order][is_first]

    def extend(self, live: Hypotheses, candidates: Candidates, winners: Ints) -> NewNodes:
        batch = self._batch
        new = batch.add_nodes(live, candidates, winners)
        ended = batch.tree.tokens[self._nodes] == batch.combination.eos
        self._outputs[self._particles.samples[ended]] = self._nodes[ended]
        self._particles = self._particles.take(~ended)
        self._nodes = self._nodes[~ended]
        if not len(self._nodes):
            samples = np.flatnonzero(self._outputs >= 0)
            outputs = self._outputs[samples]
            batch.nbest.replace(Entries(samples // self._count, batch.scores_of(outputs), outputs))
        return new

    def _offspring(self, live: Hypotheses, odds: Odds, rows: Ints) -> Offspring:
        return self._drawn(live, odds, rows, self._particles.weights)

    def _drawn(self, live: Hypotheses, odds: Odds, rows: Ints, weights: Floats) -> Offspring:
        """One for each particle that has some weight here, and a token to go on with."""
        parents = np.flatnonzero(weights > -np.inf)
        draws = self._drawer.draw(live, odds, rows[parents], self._particles.keys[parents])
        found = draws.logits > -np.inf
        return Offspring(parents[found], draws.tokens[found], draws.scores[:, found], weights[parents[found]])

    def _survivors(self, contest: Contest) -> Ints:
        return np.arange(len(contest.ends))


def _next_keys(keys: Ints, tokens: Ints) -> Ints:
    """Inverted, as the hash of a key and a token has been used for that token's noise."""
    return subkeys(~keys, tokens)
