"""Spells out the unknown tokens in a search's results, and keeps every predictor's total true to the new text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats
from sgnmt_py.characters.unknowns import Draft, Speller
from sgnmt_py.constraints.inputs import required_of
from sgnmt_py.predictors.contract import FORBIDDEN, Job, Predictor, Reader, Scorer
from sgnmt_py.predictors.printed import text_of
from sgnmt_py.sentence import Hypothesis, Result


class _Place(NamedTuple):
    sentence: int
    rank: int


class Respeller:
    def __init__(
        self,
        predictors: Sequence[Predictor],
        weights: Floats,
        names: list[str],
        length_norm: bool,
        reader: Reader | None,
    ) -> None:
        self._predictors = predictors
        self._weights = weights
        self._names = names
        self._length_norm = length_norm
        self._vocabulary = predictors[0].vocabulary
        self._speller = Speller(self._vocabulary, reader)

    def respelled(
        self, results: list[Result], jobs: Sequence[Job], prepared: Sequence[list[Any]], ranks: bool = True
    ) -> list[Result]:
        """The strings of a lattice, a list or a reference stay as the user wrote them.

        Unless it `ranks` them again, the hypotheses keep their order and their repeats.
        """
        drafts = {
            _Place(sentence, rank): Draft(job.sentence.text, list(hypothesis.token_ids), _terms_of(job))
            for sentence, (result, job) in enumerate(zip(results, jobs, strict=True))
            for rank, hypothesis in enumerate(result.hypotheses)
            if job.max_length is None and self._speller.may_have_gaps(hypothesis.token_ids)
        }
        if not drafts:
            return results
        self._speller.mend(list(drafts.values()))
        outputs = [[*draft.tokens, self._vocabulary.eos] for draft in drafts.values()]
        rescored = {
            index: _token_scores(predictor.scorer([prepared[place.sentence][index] for place in drafts]), outputs)
            for index, predictor in enumerate(self._predictors)
            if not _reads_symbols_as_unknown(predictor)
        }
        lists = {place.sentence: list(results[place.sentence].hypotheses) for place in drafts}
        for number, ((sentence, rank), draft) in enumerate(drafts.items()):
            scores = {index: each[number] for index, each in rescored.items()}
            if not any(FORBIDDEN in each for each in scores.values()):
                lists[sentence][rank] = self._with_tokens(lists[sentence][rank], draft.tokens, scores)
        if ranks:
            lists = {sentence: _best_of_each_text(hypotheses) for sentence, hypotheses in lists.items()}
        return [
            replace(result, hypotheses=lists[sentence]) if sentence in lists else result
            for sentence, result in enumerate(results)
        ]

    def _with_tokens(self, hypothesis: Hypothesis, tokens: list[int], scores: dict[int, list[float]]) -> Hypothesis:
        token_scores = dict(hypothesis.token_scores)
        gain = 0.0
        for index, name in enumerate(self._names):
            if index in scores:
                token_scores[name] = scores[index]
                gain += float(self._weights[index]) * (sum(scores[index]) - hypothesis.scores[name])
        changes = zip(hypothesis.token_ids, tokens, strict=True)
        return Hypothesis(
            text=text_of(tokens, self._vocabulary),
            tokens=self._vocabulary.pieces(tokens),
            score=hypothesis.score + gain / (len(tokens) + 1 if self._length_norm else 1),
            scores={name: sum(each) for name, each in token_scores.items()},
            token_scores=token_scores,
            token_ids=[old if old == new else self._vocabulary.unk for old, new in changes],
        )


def _reads_symbols_as_unknown(predictor: Predictor) -> bool:
    """A neural model does so on its own pieces. One that is retokenised reads their text."""
    return predictor.is_neural and predictor.own_vocabulary is not None


def _terms_of(job: Job) -> list[Any]:
    return required_of(job.sentence) if job.required is None else job.required


def _token_scores(scorer: Scorer, outputs: list[list[int]]) -> list[list[float]]:
    """The scores along the output of each of the scorer's sentences, as far as the first that is forbidden."""
    scores: list[list[float]] = [[] for _ in outputs]
    rows = np.arange(len(outputs))  # the outputs that go on
    states = scorer.start()
    lengths = np.array([len(output) for output in outputs])
    for position in range(lengths.max()):
        tokens = np.array([outputs[row][position] for row in rows])
        step = scorer.score(states, tokens)
        for row, score in zip(rows.tolist(), step.tolist(), strict=True):
            scores[row].append(score)
        going_on = (lengths[rows] > position + 1) & (step > FORBIDDEN)
        if not going_on.any():
            break
        rows = rows[going_on]
        states = scorer.advance(states[going_on], tokens[going_on])
    return scores


def _best_of_each_text(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    by_text: dict[str, Hypothesis] = {}
    for hypothesis in sorted(hypotheses, key=lambda each: -each.score):
        by_text.setdefault(hypothesis.text, hypothesis)
    return list(by_text.values())
