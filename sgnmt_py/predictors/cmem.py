"""The `cmem` predictor: a neural model that reads constraints as hints."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sgnmt_py.arrays import Bools, Floats, Ints, compiled
from sgnmt_py.constraints.inputs import required_of
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import PathLike
from sgnmt_py.neural.description import Description
from sgnmt_py.neural.kernels.interface import Kernels
from sgnmt_py.neural.memory.networks import CopyTransformer, MemoryTransformer, mixed, network_for
from sgnmt_py.neural.memory.session import MemorySession
from sgnmt_py.neural.memory.slots import MAX_PIECES, NULL_SLOT, Slots, Spelled, piece_count, spelled
from sgnmt_py.neural.transformer import Transformer
from sgnmt_py.predictors.contract import FORBIDDEN, Job, Proposal, Scorer
from sgnmt_py.predictors.nmt import Nmt
from sgnmt_py.predictors.nmt_scorer import NmtScorer


class Cmem(Nmt):
    """A model that `sgnmt train --memory` saved, used in place of `Nmt`.

    Its hints are those of the decoder's `Constraints`, or without one each `Sentence`'s own.
    """

    name = "cmem"
    reads_hints = True
    network: MemoryTransformer

    def __init__(
        self,
        path: PathLike,
        *,
        precision: str = "auto",
        device: str = "auto",
        allow_unk: bool = True,
        screening: bool = True,
    ) -> None:
        self._path = path
        super().__init__(path, precision=precision, device=device, allow_unk=allow_unk, screening=screening)

    def _network(self, description: Description, kernels: Kernels, banned: Ints) -> Transformer:
        if not description.memory:
            raise SetupError(f"{self._path} has no constraint memory: use it as nmt, or add one with sgnmt train")
        return network_for(description, kernels, banned)

    def _session(
        self, sources: Sequence[Sequence[int]], rereads: bool = False, hints: Sequence[list[Spelled]] = ()
    ) -> MemorySession:
        slots = Slots(hints or [[] for _ in sources], self.pieces)
        return MemorySession(self.backend.executor(), sources, slots, rereads)

    def prepare(self, job: Job, item: Any) -> tuple[list[int], list[Spelled]]:
        required = required_of(job.sentence) if job.required is None else job.required
        hints = [spelled(constraint, self.pieces) for constraint in required]
        if piece_count(hints) > (most := min(MAX_PIECES, self.network.max_positions)):
            raise InputError(f"the constraints are over the memory's limit of {most} pieces: give fewer")
        return super().prepare(job, item), hints

    def scorer(self, prepared: Sequence[tuple[list[int], list[Spelled]]]) -> Scorer:
        sources, hints = zip(*prepared, strict=True)
        return _MemoryScorer(self, self._session(sources, hints=hints))


class _MemoryScorer(NmtScorer):
    """Adds what happens after the network: copying, and spelling UNK as the constraints that are in view do."""

    _session: MemorySession

    def __init__(self, model: Cmem, session: MemorySession) -> None:
        super().__init__(model.scoring, session)
        self._slots, self._copies = session.slots, isinstance(model.network, CopyTransformer)
        self._is_symbol = self._slots.tokens != self._slots.pieces
        self._is_plain = not self._copies and not self._is_symbol.any()

    def propose(self, states: Ints, width: int) -> Proposal:
        own = super().propose(states, width)
        if self._is_plain:
            return own
        # Only tokens in view can gain on the model's own ranking. With those listed, its bound holds for the rest.
        seen = self._session.seen(states)
        wanted = (seen != NULL_SLOT) if self._copies else self._is_symbol[seen]
        added_rows, added = _unlisted(self._slots.tokens[seen], wanted, own.rows, own.tokens)

        rows, tokens = np.concatenate([own.rows, added_rows]), np.concatenate([own.tokens, added])
        scores = np.concatenate([own.scores, super().score(states[added_rows], added) if len(added) else []])
        log_shares = self._session.log_shares(states, seen) if self._copies else None
        scores = self._adjusted(scores, tokens, rows, seen, log_shares)
        order = np.argsort(rows, kind="stable")
        rest = own.rest_high if log_shares is None else own.rest_high + log_shares[:, 0].numpy()
        return Proposal(rows[order], tokens[order], scores[order], FORBIDDEN, rest)

    def total_probability(self, states: Ints) -> Floats | float:
        """Each symbol in view scores as UNK does."""
        symbols: Ints = self._is_symbol[self._session.seen(states)].sum(1)
        return super().total_probability(states) * (1.0 + symbols)

    def score(self, states: Ints, tokens: Ints) -> Floats:
        scores = super().score(states, tokens)
        if self._is_plain:
            return scores
        nodes, rows = np.unique(states, return_inverse=True)
        seen = self._session.seen(nodes)
        return self._adjusted(
            scores, tokens, rows, seen, self._session.log_shares(nodes, seen) if self._copies else None
        )

    def _adjusted(self, scores: Floats, tokens: Ints, rows: Ints, seen: Ints, log_shares: Tensor | None) -> Floats:
        if log_shares is not None:
            holds_piece: Bools = self._slots.pieces[seen][rows] == self._model.pieces.as_pieces(tokens)[:, None]
            own, shares = torch.from_numpy(scores), torch.from_numpy(log_shares.numpy()[rows])
            scores = np.minimum(mixed(own, shares, torch.from_numpy(holds_piece)).numpy(), 0)
        spelled_out = self._is_symbol[seen].any(1)[rows] | self._model.is_banned[self._model.pieces.unk]
        return np.where(spelled_out & (tokens == self._model.pieces.unk), FORBIDDEN, scores)


@compiled
def _unlisted(in_view: Ints, wanted: Bools, listed_rows: Ints, listed: Ints) -> tuple[Ints, Ints]:
    """The row and token of each wanted one that is not yet listed for its row, once."""
    rows, tokens, size, end = np.empty(in_view.size, np.int64), np.empty(in_view.size, np.int64), 0, 0
    for row in range(len(in_view)):
        first, start = size, end
        while end < len(listed) and listed_rows[end] == row:
            end += 1
        for place, token in enumerate(in_view[row]):
            if wanted[row, place] and token not in listed[start:end] and token not in tokens[first:size]:
                rows[size], tokens[size], size = row, token, size + 1
    return rows[:size], tokens[:size]
