"""MBR over several systems' outputs or n-best lists, and the weights that suit those systems."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from sgnmt_py.arrays import Floats
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import read_lines
from sgnmt_py.lattices.nbest import NbestFile, NbestList
from sgnmt_py.metrics.mbr import Evidence, Expected, Mbr
from sgnmt_py.tuning.loop import Round, tune
from sgnmt_py.tuning.metric import Metric

_LIST_ENTRY = re.compile(r"\s*[0-9]+\s*\|\|\|")
_NOTHING = Evidence(())


def expectations(
    paths: Sequence[str], mbr: Mbr, source_path: str | None = None, temperature: float | None = None
) -> Iterator[Expected]:
    """For each sentence of these files, which hold a translation on each line, or n-best lists.

    A list's entries count equally, or given a temperature, by the softmax of their totals.
    """
    if mbr.needs_sources and not source_path:
        raise SetupError("the metric reads the source: give --src_test")
    files: dict[str, Iterable[Any]] = {path: _evidence(path, temperature) for path in paths}
    if len(files) < len(paths):
        raise SetupError("a file is given twice: give it once, with a higher weight")
    if source_path:
        files[f"the source {source_path}"] = read_lines(source_path)
    for items in _side_by_side(files):
        systems = [each or _NOTHING for each in items[: len(paths)]]
        yield mbr.expected(systems, (items[-1] or "") if source_path else "")


def choice(expected: Expected, weights: Sequence[float]) -> str:
    return expected.texts[int(np.argmax(expected.scores @ weights))] if expected.texts else ""


def tune_weights(sentences: Sequence[Expected], metric: Metric, rounds: int = 4, seed: int = 0) -> Round:
    """A candidate's score against each system is a feature. The weights begin equal, and add up to 1."""

    def ranked(weights: Floats) -> list[list[tuple[str, Floats]]]:
        return [
            [(each.texts[place], each.scores[place]) for place in np.argsort(-each.scores @ weights, kind="stable")]
            for each in sentences
        ]

    systems = sentences[0].scores.shape[1]
    return tune(ranked, [1 / systems] * systems, metric, rounds=rounds, seed=seed, nonnegative=[True] * systems)


def _side_by_side(files: dict[str, Iterable[Any]]) -> Iterator[tuple[Any, ...]]:
    """A file that has ended gives None, which only the others' blank lines may go with."""
    number = 0
    for number, items in enumerate(zip_longest(*files.values()), 1):
        ended = [name for name, item in zip(files, items, strict=True) if item is None]
        going_on = [name for name, item in zip(files, items, strict=True) if item not in (None, "", _NOTHING)]
        if ended and going_on:
            raise SetupError(f"{ended[0]} ends before sentence {number}, which {going_on[0]} has: each needs them all")
        if not ended:
            yield items
    if not number:
        raise SetupError(f"{next(iter(files))} is empty: it needs a line for each sentence")


def _evidence(path: str, temperature: float | None) -> Iterator[Evidence]:
    lines = read_lines(path)
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    if head and _LIST_ENTRY.match(head[-1]):
        return (_listed(each, temperature) for each in NbestFile(path).lists(chain(head, lines)))
    if temperature:
        raise SetupError(f"a temperature applies only to n-best lists, which {path} is not: leave it out")
    return (Evidence([line]) if line.strip() else _NOTHING for line in chain(head, lines))


def _listed(nbest: NbestList | None, temperature: float | None) -> Evidence:
    """An empty text is no candidate: it marks a blank line or a failure."""
    entries = [entry for entry in nbest.entries if entry.words] if nbest else []
    if not (nbest and entries):
        return _NOTHING
    texts = [" ".join(entry.words).replace("&#124;" * 3, "|||") for entry in entries]
    if not temperature:
        return Evidence(texts)
    try:
        return Evidence(texts, np.array([entry.score(None) for entry in entries]) / temperature)
    except InputError as error:
        raise SetupError(f"{nbest.name}, {error}") from None
