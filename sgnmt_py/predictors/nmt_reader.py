"""Lets a neural model read translations that are already written, to align them or to choose between wordings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from sgnmt_py.arrays import Floats
from sgnmt_py.neural.kernels.simd import vectorised
from sgnmt_py.neural.pieces import PieceVocabulary
from sgnmt_py.neural.session import Session, Singles
from sgnmt_py.neural.transformer import Transformer
from sgnmt_py.predictors.contract import Alignment, Choice, Reader

Item = TypeVar("Item")
_FOCUS_POWER = 4  # chosen on the first fifth of the tagged legal and help sentences


@dataclass(frozen=True)
class NmtReader(Reader):
    pieces: PieceVocabulary
    decoder_start: tuple[int, ...]
    network: Transformer
    open_session: Callable[[Sequence[Sequence[int]]], Session]

    def align(self, translations: Sequence[tuple[str, Sequence[int]]]) -> list[Alignment]:
        alignments: list[Alignment] = []
        for group in self._groups(translations, lambda pair: len(pair[1])):
            alignments += self._align(group)
        return alignments

    def _align(self, translations: Sequence[tuple[str, Sequence[int]]]) -> Iterator[Alignment]:
        session = self.open_session([self.pieces.encode_source(source) for source, _ in translations])
        starts = zip(session.start(self.decoder_start).tolist(), translations, strict=True)
        attention = session.source_attention([self._input(session, start, tokens) for start, (_, tokens) in starts])
        for (source, tokens), layers in zip(translations, attention, strict=True):
            start, sizes = self.pieces.source_span(source)
            weights = _focused_mean(layer[:, :, start : start + len(sizes)].copy() for layer in layers)
            padding = len(tokens) - len(weights)  # for tokens past the model's last position
            yield Alignment(np.pad(weights, ((0, padding), (0, 0))), sizes)

    def compare(self, choices: Sequence[Choice]) -> list[Floats]:
        scores = []
        for group in self._groups(choices, _rows_of):
            scores += self._compare(group)
        return scores

    def _compare(self, choices: Sequence[Choice]) -> list[Floats]:
        session = self.open_session([self.pieces.encode_source(choice.source) for choice in choices])
        branches = [(number, branch) for number, choice in enumerate(choices) for branch in choice.branches]
        starts = session.start(self.decoder_start).tolist()
        outputs = [
            (starts[n], [*choices[n].translation[:position], *tokens[:-1]]) for n, (position, tokens) in branches
        ]
        inputs = [self._input(session, *output) for output in outputs]
        nodes, tokens, owners = [], [], []
        for owner, ((_, branch), (start, _), path) in enumerate(
            zip(branches, inputs, session.read(inputs), strict=True)
        ):
            predicting = [start, *path][branch.position :]  # the node before each token
            for node, token in zip(predicting, branch.tokens, strict=False):
                nodes.append(node)
                tokens.append(token)
                owners.append(owner)
        rows, columns = np.array(nodes, np.int64), self.pieces.as_pieces(np.array(tokens, np.int64))
        token_scores = session.logits(rows, columns) - session.log_sums(rows)
        totals = np.bincount(np.array(owners, np.int64), token_scores, len(branches))
        return np.split(totals, np.cumsum([len(choice.branches) for choice in choices])[:-1])

    def _input(self, session: Session, start: int, tokens: Sequence[int]) -> tuple[int, list[int]]:
        """As many of the tokens as the model has positions for."""
        room = self.network.max_positions - session.length_of(start)
        return start, self.pieces.as_pieces(np.array(tokens[:room], np.int64)).tolist()

    def _groups(self, items: Sequence[Item], rows_of: Callable[[Item], int]) -> Iterator[list[Item]]:
        """As many items at a time as fill the largest step."""
        group: list[Item] = []
        rows = 0
        for item in items:
            group.append(item)
            rows += rows_of(item)
            if rows >= 2 * self.network.kernels.batch_rows:
                yield group
                group, rows = [], 0
        if group:
            yield group


def _rows_of(choice: Choice) -> int:
    return len(choice.translation) + sum(len(branch.tokens) - 1 for branch in choice.branches)


def _focused_mean(layers: Iterable[Singles]) -> Floats:
    """From each layer's [heads, tokens + 1, source pieces] to [tokens, source pieces].

    Some heads look at a token's source as they write it, some as they read it back, and most do neither. Which do
    differs between models. One that aligns gives every source piece a peak, so each counts as far as it does that.
    """
    sums, shares = zip(*map(_focused_sum, layers), strict=True)
    mean: Floats = np.array(sums, np.float64).sum(0) / max(sum(shares), 1e-30)
    return mean


@vectorised
def _focused_sum(layer: Singles) -> tuple[Singles, float]:
    """Of all heads as they write and as they read back, and the sum of their shares."""
    heads, rows, pieces = layer.shape
    weighted = np.zeros((rows - 1, pieces), np.float32)
    shares = 0.0
    for head in range(heads):
        for view in (layer[head, :-1], layer[head, 1:]):
            peaks = np.zeros(pieces, np.float32)
            for token in range(len(view)):
                for piece in range(pieces):
                    peaks[piece] = max(peaks[piece], view[token, piece])
            share = np.float32(peaks.mean() ** _FOCUS_POWER)
            for token in range(len(view)):
                for piece in range(pieces):
                    weighted[token, piece] += share * view[token, piece]
            shares += float(share)
    return weighted, shares
