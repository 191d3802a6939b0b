"""What search and the text layer ask of a translation memory."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from sgnmt_py.alignment.pairs import Pair, read_pairs
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import PathLike
from sgnmt_py.predictors.contract import Job, Predictor, Scorer
from sgnmt_py.predictors.tm.memory import Memory, checked_pairs
from sgnmt_py.predictors.tm.rewards import Ngrams, RewardScorer, likely_ngrams

_LEAST_COVERAGE = 0.45  # reached by nine in ten software sentences in their own memory, and by one in ten of news
_DOUBT = 1.5  # less gains BLEU, but lets one close match turn `the last page` into `the next page`


class Tm(Predictor):
    """Rewards what the translations of similar sentences have in common. An exact match is the translation.

    `pairs` are sources with their translations, or a file of them: TMX, whose languages are `src_lang` and `trg_lang`,
    or two tab-separated columns, or the sources of the lines in `trg_path`.
    """

    name = "tm"
    proposes = False
    is_memory = True
    may_abstain = True

    def __init__(
        self,
        pairs: PathLike | Iterable[Pair] = (),
        trg_path: PathLike | None = None,
        src_lang: str = "en",
        trg_lang: str = "de",
    ) -> None:
        self.memory = Memory()
        if isinstance(pairs, str | os.PathLike):
            try:
                self.memory.add(read_pairs(pairs, trg_path, src_lang, trg_lang))
            except InputError as error:
                raise SetupError(str(error)) from None
        elif trg_path is not None:
            raise SetupError("trg_path goes with a file of sources; pairs have their own translations")
        else:
            self.add(pairs)

    def add(self, pairs: Iterable[Pair]) -> None:
        """They count from the next batch on, also in a decoder that is running. A known source gets the new target."""
        self.memory.add(checked_pairs(pairs))

    def default_weight(self, others: Sequence[Predictor]) -> float:
        return 2.0

    def recall(self, source: str) -> str | None:
        return self.memory.exact(source)

    def prepare(self, job: Job, item: Any) -> Ngrams | None:
        matches = self.memory.fuzzy(job.sentence.text)
        if matches.coverage < _LEAST_COVERAGE:
            return None
        job.examples = matches.examples
        return likely_ngrams(matches, self.vocabulary.spell, _DOUBT)

    def scorer(self, prepared: Sequence[Ngrams | None]) -> Scorer:
        return RewardScorer(prepared)
