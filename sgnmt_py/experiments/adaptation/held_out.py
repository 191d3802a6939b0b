"""A dev set, drawn from the corpus."""

import random
from collections.abc import Sequence

from sgnmt_py.alignment.pairs import Pair
from sgnmt_py.errors import SetupError

_MOST_DEV_PAIRS = 1000
_PAIRS_FOR_EACH_DEV_PAIR = 10
FEWEST_SOURCES = 200


def hold_out(pairs: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """The pairs to train on, and the dev set. No source is in both, or the memory would seem to know everything."""
    by_source = {_as_compared(pair[0]): pair for pair in pairs}
    if len(by_source) < FEWEST_SOURCES:
        raise SetupError(
            f"{len(by_source)} different sentences are too few to hold a dev set out of; give {FEWEST_SOURCES} or "
            "more, or a dev set, or decode with --predictors nmt,tm --tm_path, which needs no training"
        )
    size = min(len(by_source) // _PAIRS_FOR_EACH_DEV_PAIR, _MOST_DEV_PAIRS)
    dev = dict(random.Random(0).sample(list(by_source.items()), size))
    return [pair for pair in pairs if _as_compared(pair[0]) not in dev], list(dev.values())


def _as_compared(source: str) -> str:
    return " ".join(source.lower().split())
