"""The `residual` predictor, and its file."""

import json
import os
import random
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sgnmt_py.alignment.pairs import Pair
from sgnmt_py.errors import SetupError
from sgnmt_py.files import PathLike
from sgnmt_py.neural.pieces import PieceVocabulary
from sgnmt_py.predictors.contract import Job, Predictor, Scorer
from sgnmt_py.predictors.nmt import Nmt
from sgnmt_py.predictors.residual.features import Steps
from sgnmt_py.predictors.residual.scorer import ResidualScorer
from sgnmt_py.predictors.residual.training import learned_weights
from sgnmt_py.vocabulary import Vocabulary

if TYPE_CHECKING:
    from sgnmt_py.hiero.decoder import Hiero

FORMAT, VERSION = "sgnmt-residual", 1
# Chosen on software text, captions and news.
_TRUSTED = 0.45, 0.65  # the coverage at which trust begins, and at which it is complete


class _Prepared(NamedTuple):
    source: list[int]
    trust: float


_IGNORED = _Prepared([], trust=0.0)


class Residual(Predictor):
    """How much likelier a token is in a corpus than a neural model expects, as a log, given the source and the prefix.

    `path` is the file that `sgnmt adapt` writes. With a `hiero` decoder, or its model's folder, it counts only as far
    as that one's corpus covers the sentence.
    """

    name = "residual"
    proposes = False
    may_abstain = True

    def __init__(self, path: PathLike, hiero: "Hiero | PathLike | None" = None) -> None:
        self.path = os.fspath(path)
        self._weights, self._learned_for = _read(Path(path))
        if isinstance(hiero, str | os.PathLike):
            from sgnmt_py.hiero.decoder import Hiero

            hiero = Hiero(hiero)
        self._hiero = hiero

    def bind(self, vocabulary: Vocabulary) -> None:
        if not (isinstance(vocabulary, PieceVocabulary) and _identity(vocabulary) == self._learned_for):
            raise SetupError(
                f"{self.path} was learned for a neural model with other pieces or languages: "
                "give that model, or run `sgnmt adapt` with this one"
            )
        super().bind(vocabulary)
        self._pieces = vocabulary

    def default_weight(self, others: Sequence[Predictor]) -> float:
        return 1.5

    def prepare(self, job: Job, item: Any) -> _Prepared | None:
        text = job.sentence.text
        trust = float(np.interp(self._hiero.coverage(text), _TRUSTED, (0, 1))) if self._hiero else 1.0
        return _Prepared(self._pieces.source_pieces(text), trust) if trust else None

    def scorer(self, prepared: Sequence[_Prepared | None]) -> Scorer:
        sources, trusts = zip(*(each or _IGNORED for each in prepared), strict=True)
        return ResidualScorer(self._weights, sources, trusts, self._pieces)


def learned_file(
    nmt: Nmt,
    pairs: Iterable[Pair],
    threads: int | None = None,
    log: Callable[[str], None] = lambda _: None,
    mask: Callable[[Pair], Pair] = lambda pair: pair,
) -> bytes:
    """The content of a file for `Residual`. `mask` gets only the pairs that are read, so no corpus is held twice."""
    corpus = list(pairs)
    weights = learned_weights(nmt, map(mask, random.Random(0).sample(corpus, len(corpus))), threads, log)
    description = {
        "format": FORMAT,
        "version": VERSION,
        "learned_for": _identity(nmt.pieces),
        "checksum": zlib.crc32(weights.data),
    }
    metadata = {"description": json.dumps(description)}  # several keys would have no fixed order
    return save({"weights": weights}, metadata)


def _identity(pieces: PieceVocabulary) -> list[str | None]:
    return [pieces.digest(), pieces.src_lang, pieces.trg_lang]


def _read(path: Path) -> tuple[Steps, list[str | None]]:
    try:
        with safe_open(path, "numpy") as stream:
            description = json.loads((stream.metadata() or {})["description"])
            if (description["format"], description["version"]) != (FORMAT, VERSION):
                raise ValueError(f"this release reads version {VERSION} of {FORMAT}")
            weights = stream.get_tensor("weights")
        if weights.dtype != np.int16 or weights.ndim != 1 or len(weights).bit_count() != 1:
            raise ValueError("its weights are not a table")
        if zlib.crc32(weights.data) != description["checksum"]:
            raise ValueError("its weights do not match their checksum")
        return weights, description["learned_for"]
    except (OSError, SafetensorError, ValueError, LookupError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise SetupError(f"cannot read {path} as a residual model ({cause}); `sgnmt adapt` makes one") from None
