"""A neural model's scores for one batch."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints, compiled
from sgnmt_py.neural.pieces import PieceVocabulary
from sgnmt_py.neural.session import Session
from sgnmt_py.predictors.contract import FORBIDDEN, Proposal, Scorer


@dataclass(frozen=True)
class Scoring:
    """What all batches of a model have in common."""

    pieces: PieceVocabulary
    decoder_start: tuple[int, ...]
    is_banned: Bools  # [pieces + 1]: the last stands for extra symbols
    normalization: str


class NmtScorer(Scorer):
    step_range = (FORBIDDEN, 0.0)
    usual_step = -1.2  # the fewest search errors in the lattices of Multi30k's dev set; 1 to 1.5 do nearly as well

    def __init__(self, model: Scoring, session: Session) -> None:
        self._model, self._session = model, session
        self.may_forbid = model.pieces.unk >= 0 and bool(model.is_banned[model.pieces.unk])

    def start(self) -> Ints:
        return self._session.start(self._model.decoder_start)

    def advance(self, states: Ints, tokens: Ints) -> Ints:
        return self._session.extend(states, self._model.pieces.as_pieces(tokens))

    def advance_along(self, states: Ints, tokens: Ints, offsets: Ints) -> Ints:
        pieces = self._model.pieces.as_pieces(tokens).tolist()
        runs = [pieces[start:end] for start, end in pairwise(offsets.tolist())]
        return np.concatenate(
            [np.empty(0, np.int64), *self._session.read(list(zip(states.tolist(), runs, strict=True)))]
        )

    def retain(self, states: Ints) -> None:
        self._session.retain(states)

    def propose(self, states: Ints, width: int) -> Proposal:
        best = self._session.best(states, width, self.needs_sure_bounds)
        log_sums = self._session.log_sums(states)
        rows, tokens, scores = _listed(best.tokens, best.logits, log_sums)
        return Proposal(rows, tokens, scores, FORBIDDEN, best.rest - log_sums)

    def total_probability(self, states: Ints) -> Floats | float:
        return 1.05  # the log-sums of 8-bit and 16-bit models are slightly off

    def score(self, states: Ints, tokens: Ints) -> Floats:
        pieces, normalization = self._model.pieces.as_pieces(tokens), self._model.normalization
        banned = self._model.is_banned[np.minimum(tokens, self._model.pieces.size)]
        logits = np.where(banned, FORBIDDEN, self._logits(states, pieces))
        if normalization == "none":
            return np.minimum(logits - self._session.log_sums(states), 0)

        starts = np.flatnonzero(np.diff(states, prepend=-1))
        sizes = np.diff(starts, append=len(states))
        if normalization == "reduced":  # needs no product with the whole vocabulary
            return logits - np.repeat(np.logaddexp.reduceat(logits, starts), sizes)
        scores, unknown = np.minimum(logits - self._session.log_sums(states), 0), pieces == self._model.pieces.stand_in
        copies = np.repeat(np.maximum(np.add.reduceat(unknown.astype(np.int64), starts), 1), sizes)
        if normalization == "rescale_unk":
            return scores - unknown * np.log(copies)
        probability = np.repeat(np.maximum.reduceat(unknown * np.exp(scores), starts), sizes)
        return scores - np.log1p((copies - 1) * probability)

    def _logits(self, states: Ints, pieces: Ints) -> Floats:
        return self._session.logits(states, pieces)


@compiled
def _listed(best_tokens: Ints, logits: Floats, log_sums: Floats) -> tuple[Ints, Ints, Floats]:
    """The row, token and log probability of each entry of [rows, width] that is allowed."""
    rows = np.empty(logits.size, np.int64)
    tokens = np.empty(logits.size, np.int64)
    scores = np.empty(logits.size)
    size = 0
    for row in range(len(logits)):
        for place in range(logits.shape[1]):
            rows[size] = row
            tokens[size] = best_tokens[row, place]
            scores[size] = min(logits[row, place] - log_sums[row], 0.0)
            size += logits[row, place] > -np.inf
    return rows[:size], tokens[:size], scores[:size]
