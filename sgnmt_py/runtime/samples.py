"""What follows sampling or a search for candidates: the choice by MBR, and telling of samples that went wrong."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sgnmt_py.arrays import offsets_of
from sgnmt_py.metrics.mbr import Evidence, Mbr
from sgnmt_py.predictors.contract import Job
from sgnmt_py.predictors.printed import text_of
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.finished import Entries
from sgnmt_py.search.settings import Settings
from sgnmt_py.sentence import Result
from sgnmt_py.vocabulary import Vocabulary


class Chooser:
    def __init__(self, settings: Settings, vocabulary: Vocabulary) -> None:
        self._settings = settings
        self._vocabulary = vocabulary
        self._mbr = Mbr(settings.mbr_metric or "chrf")

    def rerank(self, jobs: Sequence[Job], batch: Batch) -> None:
        """Replace each sentence's list by its `nbest` texts with the best expected metric, which is now their score."""
        entries = batch.nbest.entries()
        outputs = batch.tree.outputs(entries.nodes)
        are_samples = batch.settings.search == "sampling"
        places: list[int] = []
        scores: list[float] = []
        for job, (start, end) in zip(jobs, pairwise(offsets_of(batch.nbest.counts).tolist()), strict=True):
            texts = [text_of(tokens, self._vocabulary, job.lattice) for tokens in outputs[start:end]]
            logits = None if are_samples else entries.scores[start:end] / self._settings.temperature
            expected = self._mbr.expected([Evidence(texts, logits)], job.sentence.text)
            best = np.argsort(-expected.scores[:, 0], kind="stable")[: self._settings.nbest or None]
            place_of = dict(reversed(list(zip(texts, range(start, end), strict=True))))  # the first of each text
            places += [place_of[expected.texts[number]] for number in best]
            scores += expected.scores[best, 0].tolist()
        batch.nbest.replace(Entries(entries.sentences[places], np.array(scores), entries.nodes[places]))


def with_sample_status(result: Result, job: Job, limit: int, wanted: int) -> Result:
    """A search's status speaks of its first hypothesis, but every sample counts."""
    cut = sum(len(each.tokens) + 1 == limit != job.max_length for each in result.hypotheses)
    lost = wanted - len(result.hypotheses)
    if result.status == "ok" and cut:
        message = f"{cut} of {wanted} samples were ended at the limit of {limit - 1} tokens, which max_len_factor sets"
        return replace(result, status="truncated", message=message)
    if result.status == "ok" and lost:
        message = f"{lost} of {wanted} samples are missing, as they came to a place where the predictors allow no token"
        return replace(result, status="truncated", message=message)
    return result
