"""What goes into the decoder and what comes out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sgnmt_py.display import WordScores, hypothesis_html, result_html, word_scores

Status = Literal["ok", "truncated", "incomplete", "failed"]
STAND_IN_LETTERS = "XYZ"
STAND_IN = re.compile(rf"\b[{STAND_IN_LETTERS}]+\d+\b")  # what predictors read in place of a placeholder


@dataclass(frozen=True)
class Sentence:
    """A source sentence with inputs of its own. A predictor that was given no file or list takes them from here."""

    text: str
    lattice: Any = None
    constraints: Sequence[Any] = ()
    avoid: Sequence[Any] = ()
    context: Sequence[str] | None = None
    """The source text before it, for a model that reads that. By default the decoder takes the preceding lines."""


@dataclass(frozen=True)
class Hypothesis:
    """One translation. Scores are natural logs and higher is better.

    `score` ranks it, `scores` holds each predictor's unweighted total, and `token_scores` splits each total over
    `tokens` and the end of the sentence. `words` is its word string in the lattice or list that it came from.
    In a line of several sentences, `tokens` has the end token between them. `token_ids` are the model's ids for
    `tokens`, less the mark that those start with where anything was copied.
    """

    text: str
    tokens: list[str]
    score: float
    scores: dict[str, float]
    token_scores: dict[str, list[float]]
    token_ids: list[int]
    words: list[str] | None = None

    def word_scores(self) -> list[WordScores]:
        """`token_scores` added up for each word, and then for the end."""
        return word_scores(self.text, self.tokens, self.token_scores)

    def _repr_html_(self) -> str:
        return hypothesis_html(self)


@dataclass(frozen=True)
class TermUse:
    """One occurrence of a glossary's `entry`. Spans count composed characters, in the line and its translation.

    `target` is the whole words that hold the term there. It is None if there are none, or the entry only forbids.
    """

    entry: str
    source: str
    source_span: tuple[int, int]
    target: str | None
    target_span: tuple[int, int] | None


@dataclass(frozen=True)
class Result:
    """The translations of source line `id`, counted from 1, best first. `message` explains any status but `ok`."""

    id: int
    status: Status
    hypotheses: list[Hypothesis] = field(default_factory=list)
    expansions: int = 0
    message: str = ""
    terms: Sequence[TermUse] = ()

    @property
    def text(self) -> str:
        return self.hypotheses[0].text if self.hypotheses else ""

    def _repr_html_(self) -> str:
        return result_html(self)
