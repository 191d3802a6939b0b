"""`phrase_costs`: ranks a constrained hypothesis with what its missing phrases are expected to cost.

A greedy translation shows where each phrase would fit, and at what cost. So a hypothesis gains nothing by taking a
phrase at a worse place, and loses once it has passed the best one.
"""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints
from sgnmt_py.predictors.contract import FORBIDDEN
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.contest import Contest

# Chosen on newstest2013, with five rare words of the reference as each sentence's constraints. Costs are in nats.
_GRACE = 2  # tokens by which a hypothesis may have passed a place. For each one more, the place costs 1 more
_MOST_FOR_LATENESS = 6.0
_FIRST_PLACES = 8  # where a phrase's second piece is scored
_LATER_PLACES = 3  # and each further one
_HIGHEST_COST = 25.0  # of one piece, even a forbidden one
_NOWHERE = -1


@runtime_checkable
class PhraseTracker(Protocol):
    """What the scorer that reports `progress` must offer as well."""

    def spellings(self) -> tuple[Ints, Ints]:
        """Each phrase's sentence, and its tokens as [phrases, most pieces + 1], with -1 after their end."""

    def remaining_costs(self, states: Ints, tokens: Ints, costs: Floats) -> Floats:
        """After each token, given [phrases, pieces left]. A phrase that is not yet begun costs its first entry."""


def forecasting_model(batch: Batch) -> int | None:
    """The first model that ranks the vocabulary, if the rule applies."""
    scorers = batch.combination.scorers
    if batch.settings.search != "dba" or "phrase_costs" not in batch.settings.search_rules:
        return None
    if any(each.automaton for each in scorers) or not any(isinstance(each, PhraseTracker) for each in scorers):
        return None
    for index, scorer in enumerate(scorers):
        if scorer.usual_step < 0 < batch.combination.weights[index]:
            proposal = scorer.propose(batch.tree.states[:1, index].copy(), 1)
            if len(proposal.rows) and np.all(proposal.rest_high > FORBIDDEN):
                return index
    return None


class PhraseCosts:
    def __init__(self, batch: Batch, tracker: int, model: int) -> None:
        self._batch = batch
        self._tracker = tracker
        self._phrases = batch.combination.scorers[tracker]
        self._weight = float(batch.combination.weights[model])
        self._model = batch.combination.scorers[model]
        assert isinstance(self._phrases, PhraseTracker)
        sentences, tokens = self._phrases.spellings()
        path = self._greedy_path(batch.tree.states[: batch.size, model])
        pieces = self._piece_costs(sentences, tokens, path[sentences])  # [phrases, pieces, places]
        self._at_places = np.where(path[sentences] == _NOWHERE, np.inf, pieces.sum(1))  # [phrases, places]
        at_best_place = pieces[np.arange(len(pieces)), :, self._at_places.argmin(1)]
        self._costs = _costs_of_endings(at_best_place, (tokens != _NOWHERE).sum(1))  # [phrases, pieces left]

    def rank(self, contest: Contest) -> None:
        assert isinstance(self._phrases, PhraseTracker)
        lateness = contest.length - np.arange(self._at_places.shape[1]) - _GRACE  # [places]
        self._costs[:, 0] = (self._at_places + np.clip(lateness, 0, _MOST_FOR_LATENESS)).min(1)
        asked = np.flatnonzero(contest.remaining())
        states = contest.live.states[self._tracker][contest.candidates.rows[asked]]
        remaining = self._phrases.remaining_costs(states, contest.candidates.tokens[asked], self._costs)
        contest.priorities[asked] -= self._batch.model_scores(self._weight * remaining, contest.length)

    def _greedy_path(self, starts: Ints) -> Ints:
        """[sentences, places]: the model's state before each token of its free translation, while a phrase has room."""
        batch = self._batch
        places = []
        sentences = np.flatnonzero(batch.banks > 1)
        states = starts[sentences]
        while True:
            places.append(np.full(batch.size, _NOWHERE))
            places[-1][sentences] = states
            best = self._model.propose(states, 1)
            rows, firsts = np.unique(best.rows, return_index=True)
            sentences = sentences[rows]
            tokens = best.tokens[firsts]
            has_room = len(places) + batch.banks[sentences] < batch.limits[sentences]
            goes_on = has_room & (tokens != batch.combination.eos)
            if not goes_on.any():
                return np.stack(places, axis=1)
            sentences = sentences[goes_on]
            states = self._advance(sentences, states[rows[goes_on]], tokens[goes_on])

    def _piece_costs(self, sentences: Ints, tokens: Ints, states: Ints) -> Floats:
        """Each phrase is scored piece by piece, at ever fewer places. Elsewhere a piece costs the most that it did."""
        costs = np.zeros((*tokens.shape, states.shape[1]))
        is_tried = (states != _NOWHERE) & (tokens[:, :1] != _NOWHERE)  # [phrases, places]
        is_tried &= (self._batch.banks < self._batch.limits)[sentences, None]
        for piece in range(tokens.shape[1]):
            phrases, places = np.nonzero(is_tried)
            if not len(phrases):
                break
            if piece:
                previous = tokens[phrases, piece - 1]
                states[phrases, places] = self._advance(sentences[phrases], states[phrases, places], previous)
            (unique_states, unique_tokens), _, inverse = _distinct(states[phrases, places], tokens[phrases, piece])
            found = np.zeros(states.shape)
            found[phrases, places] = np.minimum(-self._model.score(unique_states, unique_tokens), _HIGHEST_COST)[
                inverse
            ]
            costs[:, piece] = np.where(is_tried, found, found.max(1, keepdims=True))
            is_tried = _cheapest(costs.sum(1), is_tried, _LATER_PLACES if piece else _FIRST_PLACES)
            is_tried &= tokens[:, piece + 1, None] != _NOWHERE
        return costs

    def _advance(self, sentences: Ints, states: Ints, tokens: Ints) -> Ints:
        (states, tokens), firsts, inverse = _distinct(states, tokens)
        self._batch.expansions += np.bincount(sentences[firsts], minlength=self._batch.size)
        return self._model.advance(states, tokens)[inverse]


def _distinct(states: Ints, tokens: Ints) -> tuple[Sequence[Ints], Ints, Ints]:
    """The different pairs in order, where each first stands, and which of them each given pair is."""
    pairs, firsts, inverse = np.unique(np.stack([states, tokens]), axis=1, return_index=True, return_inverse=True)
    return list(np.ascontiguousarray(pairs)), firsts, inverse.ravel()


def _cheapest(costs: Floats, among: Bools, count: int) -> Bools:
    ranks = np.where(among, costs, np.inf).argsort(1, kind="stable").argsort(1)
    cheapest: Bools = among & (ranks < count)
    return cheapest


def _costs_of_endings(pieces: Floats, lengths: Ints) -> Floats:
    """[phrases, n]: of each phrase's last n pieces, and infinity if it has fewer."""
    endings = np.full(pieces.shape, np.inf)
    for phrase, length in enumerate(lengths.tolist()):
        endings[phrase, 1 : length + 1] = np.cumsum(pieces[phrase, :length][::-1])
    return endings
