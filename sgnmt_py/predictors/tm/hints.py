"""Hints for a constraint memory, from fuzzy matches."""

from collections.abc import Mapping

from sgnmt_py.arrays import offsets_of
from sgnmt_py.constraints.scenarios import rarest, words_of
from sgnmt_py.predictors.tm.memory import Memory
from sgnmt_py.predictors.tm.rewards import likely_ngrams

_LEAST_VALUE = 0.5
_DOUBT = 0.5  # little, as a memory learns how far to trust its hints


def fuzzy_hints(source: str, memory: Memory, counts: Mapping[str, int], count: int) -> list[str]:
    """The rarest of the words that its matches make likely.

    The sentence itself is no match, so hints for the memory's own sources are as noisy as those for new text.
    """
    numbers: dict[str, int] = {}

    def spell(text: str) -> list[int]:
        return [numbers.setdefault(word, len(numbers)) for word in words_of(text)]

    ngrams = likely_ngrams(memory.fuzzy(source, itself=False), spell, _DOUBT)
    firsts = ngrams.tokens[offsets_of(ngrams.lengths)[:-1]]
    likely = set(firsts[ngrams.values > _LEAST_VALUE].tolist())
    return rarest(" ".join(word for word, number in numbers.items() if number in likely), counts, count)
