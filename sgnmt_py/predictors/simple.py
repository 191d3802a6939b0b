"""A predictor that is written for one hypothesis at a time, and the adapter that batches it."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sgnmt_py.arrays import Floats, Ints
from sgnmt_py.errors import SetupError
from sgnmt_py.predictors.contract import FORBIDDEN, Job, Predictor, Proposal, Scorer
from sgnmt_py.sentence import Sentence


class SimplePredictor(Predictor):
    """A state is any object, and is never changed once it is returned. A token is a string, and `</s>` is the end."""

    step_range = (FORBIDDEN, 0.0)
    """Bounds on `score`, on which search relies to skip tokens. The default suits log probabilities."""

    def start(self, source: str) -> Any:
        """The state of the empty translation: by default None."""
        return None

    def start_sentence(self, sentence: Sentence, line: int) -> Any:
        """Override this in place of `start` to get the whole `Sentence`, and its line's number, counted from 1."""
        return self.start(sentence.text)

    @abstractmethod
    def advance(self, state: Any, token: str) -> Any: ...

    @abstractmethod
    def score(self, state: Any, token: str) -> float:
        """A natural log, or minus infinity to forbid the token."""

    def propose(self, state: Any) -> Iterable[str]:
        """Tokens to try besides those of the other predictors. With `restricts = True`, the only ones allowed."""
        return ()

    def scorer(self, prepared: Sequence[Job]) -> Scorer:
        return _Adapter(self, prepared)


class _Adapter(Scorer):
    def __init__(self, predictor: SimplePredictor, jobs: Sequence[Job]) -> None:
        self._predictor = predictor
        self._jobs = jobs
        self.step_range = predictor.step_range
        self._states: list[Any] = []
        self._numbers: dict[Any, int] = {}

    def start(self) -> Ints:
        return self._numbered([self._predictor.start_sentence(job.sentence, job.id) for job in self._jobs])

    def advance(self, states: Ints, tokens: Ints) -> Ints:
        return self._numbered([self._predictor.advance(*pair) for pair in self._pairs(states, tokens)])

    def score(self, states: Ints, tokens: Ints) -> Floats:
        scores = np.array([self._predictor.score(*pair) for pair in self._pairs(states, tokens)], np.float64)
        low, high = self.step_range
        outside = scores[(scores != FORBIDDEN) & ~((low <= scores) & (scores <= high))]
        if len(outside):
            name = type(self._predictor).__name__
            raise SetupError(f"{name} scored {outside[0]}, outside its step_range of {self.step_range}: widen that")
        return scores

    def propose(self, states: Ints, width: int) -> Proposal:
        predictor = self._predictor
        listed = [
            (row, predictor.vocabulary.token(piece))
            for row, state in enumerate(states.tolist())
            for piece in dict.fromkeys(predictor.propose(self._states[state]))
        ]
        rows, tokens = np.array(listed, np.int64).reshape(-1, 2).T
        rest = (FORBIDDEN, FORBIDDEN) if predictor.restricts else self.step_range
        return Proposal(rows, tokens, self.score(states[rows], tokens), *rest)

    def _pairs(self, states: Ints, tokens: Ints) -> Iterable[tuple[Any, str]]:
        pieces = self._predictor.vocabulary.pieces(tokens.tolist())
        return zip(map(self._states.__getitem__, states.tolist()), pieces, strict=True)

    def _numbered(self, states: list[Any]) -> Ints:
        return np.array(list(map(self._number, states)), np.int64)

    def _number(self, state: Any) -> int:
        """Equal states share a number, so that they can be recombined, unless they cannot be hashed."""
        try:
            number = self._numbers.setdefault(state, len(self._states))
        except TypeError:
            number = len(self._states)
        if number == len(self._states):
            self._states.append(state)
        return number
