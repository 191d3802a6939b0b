"""Keeps the dev set and the training pairs apart."""

import random
from collections.abc import Sequence

from sgnmt_py.alignment.pairs import Pair
from sgnmt_py.errors import SetupError
from sgnmt_py.predictors.tm.memory import as_key

_MOST_DEV_PAIRS = 1000
_PAIRS_FOR_EACH_DEV_PAIR = 10
_FEWEST_SOURCES = 200


def draw_dev_set(pairs: Sequence[Pair]) -> list[Pair]:
    by_source = {as_key(pair[0]): pair for pair in pairs}
    if len(by_source) < _FEWEST_SOURCES:
        raise SetupError(
            f"{len(by_source)} different sentences are too few to hold a dev set out of; give {_FEWEST_SOURCES} or "
            "more, or a dev set, or decode with --predictors nmt,tm --tm_path, which needs no training"
        )
    size = min(len(by_source) // _PAIRS_FOR_EACH_DEV_PAIR, _MOST_DEV_PAIRS)
    return random.Random(0).sample(list(by_source.values()), size)


def training_pairs(pairs: Sequence[Pair], dev: Sequence[Pair]) -> list[Pair]:
    """Without the dev set's sources, on which the memory would seem to need no help."""
    held_out = {as_key(source) for source, _ in dev}
    training = [pair for pair in pairs if as_key(pair[0]) not in held_out]
    if not training:
        raise SetupError("the dev set has every sentence of the corpus; give other sentences, or no dev set")
    return training
