"""A translation's scores word by word, and a result as a notebook shows it."""

import html
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from sgnmt_py.vocabulary import END

_WORD_MARKS = "▁Ġ"  # SentencePiece's and byte-level tokenisers' names for a space
_SHOWN_HYPOTHESES = 20
_FIGURE_STYLE = "text-align:right;white-space:nowrap;padding-left:0.8em"


class WordScores(NamedTuple):
    word: str
    scores: dict[str, float]
    """Each predictor's unweighted score."""


def summed(token_scores: Mapping[str, Sequence[float]], starts: Sequence[int], words: list[str]) -> list[WordScores]:
    """Word `i` has the tokens from `starts[i]` to the next start. The last start is the end token's."""
    spans = pairwise([*starts, None])
    return [
        WordScores(word, {name: sum(scores[start:end]) for name, scores in token_scores.items()})
        for word, (start, end) in zip([*words, END], spans, strict=True)
    ]


def word_scores(text: str, tokens: list[str], token_scores: Mapping[str, Sequence[float]]) -> list[WordScores]:
    """If no token after the first marks a space, each is taken as a word."""
    marked = [place for place, token in enumerate(tokens) if token[0] in _WORD_MARKS]
    starts = [*marked, len(tokens)] if any(marked) else list(range(len(tokens) + 1))
    if starts[0] > 0:
        # A byte-level model's first word has no mark. The note that something was copied is no word.
        starts = [0, *starts[1:]] if tokens[0].startswith("<copy:") and starts[0] == 1 else [0, *starts]
    words = text.split()
    if len(words) != len(starts) - 1:
        words = ["".join(tokens[start:end]).lstrip(_WORD_MARKS) for start, end in pairwise(starts)]
    return summed(token_scores, starts, words)


def result_html(result: Any) -> str:
    """The translations with their totals, and then the first one's words."""
    status = f"line {result.id}: {result.status}" + (f", {result.message}" if result.message else "")
    if not result.hypotheses:
        return _paragraph(status)
    shown = result.hypotheses[:_SHOWN_HYPOTHESES]
    if len(shown) < len(result.hypotheses):
        status += f"; the first {len(shown)} of {len(result.hypotheses)} translations"
    rows = [(each.text, [each.score, *each.scores.values()]) for each in shown]
    return _paragraph(status) + _table(["translation", "score", *shown[0].scores], rows) + _words_html(shown[0])


def hypothesis_html(hypothesis: Any) -> str:
    return _paragraph(f"{hypothesis.text} (score {hypothesis.score:.2f})") + _words_html(hypothesis)


def _words_html(hypothesis: Any) -> str:
    words = word_scores(hypothesis.text, hypothesis.tokens, hypothesis.token_scores)
    rows = [(name, [total, *(each.scores[name] for each in words)]) for name, total in hypothesis.scores.items()]
    return _table(["unweighted", "total", *(each.word for each in words)], rows)


def _paragraph(text: str) -> str:
    return f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(text)}</p>'


def _table(headings: list[str], rows: list[tuple[str, list[float]]]) -> str:
    """Its classes keep a notebook from reading text between dollar signs as a formula."""

    def row(tag: str, first: str, others: list[str]) -> str:
        cells = [f'<{tag} dir="auto" style="text-align:left">{html.escape(first)}</{tag}>']
        cells += [f'<{tag} dir="auto" style="{_FIGURE_STYLE}">{html.escape(text)}</{tag}>' for text in others]
        return f"<tr>{''.join(cells)}</tr>"

    head = row("th", headings[0], headings[1:])
    body = "".join(row("td", name, [f"{value:z.2f}" for value in values]) for name, values in rows)
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto"><table>{head}{body}</table></div>'
