"""Joins the n-best lists of a line's parts into the line's own."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sgnmt_py.constraints.phrases import is_word_character
from sgnmt_py.documents.token_marks import CLAUSE_END
from sgnmt_py.sentence import Hypothesis
from sgnmt_py.vocabulary import END


class Piece(NamedTuple):
    """The translations of one part of a line, best first, with the text that is copied before it."""

    lead: str
    hypotheses: list[Hypothesis]
    starts_sentence: bool


def joined(pieces: Sequence[Piece], tail: str, nbest: int, averages: bool, eos: int) -> list[Hypothesis]:
    """The best combinations. A line scores the sum of its parts' scores, or with `averages` their mean."""
    size = nbest or max(len(piece.hypotheses) for piece in pieces)
    best: list[tuple[float, Any]] = [(0.0, None)]  # each with a linked list of its choices, from the last
    for piece in pieces:
        # A combination of the i-th and j-th best has i * j - 1 better ones.
        extended = (
            (score + hypothesis.score, (hypothesis, choices))
            for rank, (score, choices) in enumerate(best, 1)
            for hypothesis in piece.hypotheses[: size // rank]
        )
        best = heapq.nlargest(size, extended, key=lambda entry: entry[0])

    by_text: dict[tuple[str, ...], Hypothesis] = {}
    for score, choices in best:
        parts = []
        while choices:
            part, choices = choices
            parts.append(part)
        whole = _concatenated(pieces, parts[::-1], tail, score / len(pieces) if averages else score, eos)
        by_text.setdefault((whole.text, *(whole.words or ())), whole)
    return list(by_text.values())


def zipped(pieces: Sequence[Piece], tail: str, averages: bool, eos: int) -> list[Hypothesis]:
    """Sample `i` of a line is sample `i` of each of its parts."""
    divisor = len(pieces) if averages else 1
    return [
        _concatenated(pieces, list(parts), tail, sum(part.score for part in parts) / divisor, eos)
        for parts in zip(*(piece.hypotheses for piece in pieces), strict=False)
    ]


def marked(hypothesis: Hypothesis, mark: str) -> Hypothesis:
    """With one more token at its start, which scores 0. The model has no id for it, so `token_ids` stay."""
    return replace(
        hypothesis,
        tokens=[mark, *hypothesis.tokens],
        token_scores={name: [0.0, *scores] for name, scores in hypothesis.token_scores.items()},
    )


def _concatenated(pieces: Sequence[Piece], parts: list[Hypothesis], tail: str, score: float, eos: int) -> Hypothesis:
    texts: list[str] = []
    words: list[str] = []
    tokens: list[str] = []
    token_ids: list[int] = []
    for piece, part in zip(pieces, parts, strict=True):
        if texts:
            tokens.append(END if piece.starts_sentence else CLAUSE_END)
            token_ids.append(eos)
        # A source without spaces between its sentences may be translated into a language with them.
        needs_space = texts and not piece.lead and any(map(is_word_character, texts[-1][-3:] + part.text[:2]))
        texts += [" " if needs_space else piece.lead, part.text]
        words += [*piece.lead.split(), *(part.words or ())]
        tokens += part.tokens
        token_ids += part.token_ids
    token_scores = {name: [each for part in parts for each in part.token_scores[name]] for name in parts[0].scores}
    return Hypothesis(
        text=("".join(texts) + tail).strip(" "),
        tokens=tokens,
        score=score,
        scores={name: sum(scores) for name, scores in token_scores.items()},
        token_scores=token_scores,
        token_ids=token_ids,
        words=None if parts[0].words is None else [*words, *tail.split()],
    )
