"""What the page's script shows of each sentence: every system's translation, its words' scores, and the lattice."""

from collections import defaultdict
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from sgnmt_py.display import WordScores, summed, word_scores
from sgnmt_py.errors import InputError
from sgnmt_py.experiments.comparison import Comparison
from sgnmt_py.experiments.rows import Row
from sgnmt_py.files import printable
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.operations import best_path
from sgnmt_py.lattices.reference_words import unescaped
from sgnmt_py.lattices.sketch import DECIMALS, sketch
from sgnmt_py.predictors.fst import Fst
from sgnmt_py.sentence import Hypothesis
from sgnmt_py.vocabulary import Vocabulary

_DRAWN_ARCS = 60


def sentence_data(comparison: Comparison) -> dict[str, Any]:
    rows = comparison.systems
    return {
        "main": rows.index(comparison.main),
        "rival": max(number for number, row in enumerate(comparison.rows) if row.kind in ("1-best", "list")),
        "systems": list(map(_system, rows)),
        "sentences": [_sentence(comparison, rows, index) for index in range(len(comparison.corpus.lines))],
    }


def _system(row: Row) -> dict[str, Any]:
    decoder = row.run.decoder
    return {
        "name": printable(row.name),
        "weights": list(decoder.weights.items()),
        "latticeWeight": decoder.weights.get(_fst_label(row) or ""),
        "comparable": row.comparable,
        "averages": decoder.settings.length_norm,
    }


def _fst_label(row: Row) -> str | None:
    labelled = zip(row.run.decoder.weights, row.system.predictors, strict=False)
    return next((label for label, predictor in labelled if isinstance(predictor, Fst)), None)


def _sentence(comparison: Comparison, rows: list[Row], index: int) -> dict[str, Any]:
    line = comparison.corpus.lines[index]
    outputs = []
    outputs_in = defaultdict(list)  # a further system has lattices of its own
    for row in rows:
        lattice = (row.lattices or comparison.lattices)[line.id - 1]
        outputs.append(_output(row, index, lattice))
        if lattice:
            outputs_in[lattice].append(outputs[-1])
    drawings: list[dict[str, str]] = []
    for lattice, own in outputs_in.items():
        for output in own:
            output["drawing"] = len(drawings)
        drawings.append(vars(sketch(lattice, _DRAWN_ARCS, [output.get("path", ()) for output in own])))
    return {
        "line": line.id,
        "source": line.sentence.text,
        "references": [each[index] for each in comparison.corpus.references],
        "outputs": outputs,
        "drawings": drawings,
    }


def _output(row: Row, index: int, lattice: Lattice | None) -> dict[str, Any]:
    result = row.run.results[index]
    output: dict[str, Any] = {"text": result.text}
    if result.status != "ok":
        output["fault"] = f"{result.status}: {result.message}"
    if not result.hypotheses:
        return output
    best = result.hypotheses[0]
    fst = _fst_label(row)
    if fst and lattice and (path := _path(lattice, best.words or [])) is not None:
        words = _lattice_words(best, row.run.decoder.vocabulary)
        _score_by_arcs(words, fst, lattice, path)
        output["path"] = path
    else:
        words = word_scores(best.text, best.tokens, best.token_scores)
    return output | {
        "score": round(best.score, DECIMALS),
        "totals": [round(total, DECIMALS) for total in best.scores.values()],
        "words": [[word, *(round(score, DECIMALS) for score in scores.values())] for word, scores in words],
    }


def _path(lattice: Lattice, words: list[str]) -> list[int] | None:
    """None for a string of another lattice."""
    labels = {lattice.word(label): label for label in set(lattice.labels.tolist())}
    with suppress(KeyError, InputError):
        return best_path(lattice, [labels[word] for word in words]).tolist()
    return None


def _lattice_words(hypothesis: Hypothesis, vocabulary: Vocabulary) -> list[WordScores]:
    """Its scores for each arc's word. The tokens spell exactly those words, so the bytes between spaces line up."""
    words = list(map(unescaped, hypothesis.words or ()))
    if len(words) == len(hypothesis.tokens):
        return summed(hypothesis.token_scores, range(len(words) + 1), words)
    surfaces = [vocabulary.surface(vocabulary.token(piece)) for piece in hypothesis.tokens]
    starts = np.searchsorted(_offsets(surfaces), _offsets([word.encode() for word in words]))
    return summed(hypothesis.token_scores, starts.tolist(), words)


def _offsets(texts: list[bytes]) -> list[int]:
    return list(accumulate((len(text.replace(b" ", b"")) for text in texts), initial=0))


def _score_by_arcs(words: list[WordScores], fst: str, lattice: Lattice, path: list[int]) -> None:
    """The total is the same. Search spreads it otherwise, since words that begin alike share their first pieces."""
    end = lattice.targets[path[-1]] if path else 0
    for word, score in zip(words, [*lattice.scores[path], lattice.finals[end]], strict=True):
        word.scores[fst] = float(score)
