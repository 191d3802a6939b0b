"""The outputs that are one file for the whole run: `text`, `nbest` and `jsonl`. Every sentence keeps its place."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import filterfalse

from sgnmt_py.errors import SetupError
from sgnmt_py.sentence import Hypothesis, Result
from sgnmt_py.vocabulary import Vocabulary

_LINE_BREAK = re.compile(r"[\r\n]\s*")  # with the next line's indentation


@dataclass(frozen=True)
class Style:
    names: list[str]  # of the predictors
    postprocessing: str
    vocabulary: Vocabulary

    def line(self, hypothesis: Hypothesis) -> str:
        """A record's text can have line breaks, and a byte-level model can write one."""
        return _LINE_BREAK.sub(" ", self.text(hypothesis))

    def text(self, hypothesis: Hypothesis) -> str:
        vocabulary, words = self.vocabulary, hypothesis.words
        if self.postprocessing == "id" and vocabulary.subwords:
            tokens = (token for token in hypothesis.token_ids if token != vocabulary.eos)
            return " ".join(str(token if token < vocabulary.size else vocabulary.unk) for token in tokens)
        if self.postprocessing == "id" and (word := next(filterfalse(str.isdecimal, hypothesis.tokens), None)):
            raise SetupError(f"without a model, the word {word!r:.40} has no id: give --postprocessing word")
        if self.postprocessing != "text" and (words is not None or not vocabulary.subwords):
            return " ".join(hypothesis.tokens if words is None else words) or hypothesis.text
        return hypothesis.text


def _text(result: Result, style: Style) -> str:
    return (style.line(result.hypotheses[0]) if result.hypotheses else "") + "\n"


def _nbest(result: Result, style: Style) -> str:
    nothing = 0.0 if result.status == "ok" else float("-inf")
    entries = [(style.line(each), each.scores, each.score) for each in result.hypotheses]
    lines = []
    for text, scores, score in entries or [("", dict.fromkeys(style.names, nothing), nothing)]:
        features = " ".join(f"{name}= {total + 0.0:f}" for name, total in scores.items())
        lines.append(f"{result.id - 1} ||| {text.replace('|||', '&#124;' * 3)} ||| {features} ||| {score + 0.0:f}\n")
    return "".join(lines)


def _jsonl(result: Result, style: Style) -> str:
    hypotheses = [
        {"text": style.text(each), "tokens": each.tokens, "score": each.score, "scores": each.scores}
        | {"token_scores": each.token_scores}
        | ({} if each.words is None else {"words": each.words})
        for each in result.hypotheses
    ]
    record = {"id": result.id, "status": result.status, "expansions": result.expansions, "hypotheses": hypotheses}
    if result.terms:
        record["terms"] = list(map(asdict, result.terms))
    return json.dumps(record | ({"message": result.message} if result.message else {}), ensure_ascii=False) + "\n"


FORMATS: dict[str, Callable[[Result, Style], str]] = {"text": _text, "nbest": _nbest, "jsonl": _jsonl}
