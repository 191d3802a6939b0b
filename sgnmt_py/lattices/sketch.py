"""The best part of a lattice as SVG, for notebooks and reports. It needs no Graphviz."""

import html
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints
from sgnmt_py.errors import SetupError
from sgnmt_py.files import PathLike, printable
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.operations import backward, forward
from sgnmt_py.lattices.running_text import variants
from sgnmt_py.saving import write_file

DECIMALS = 3  # of the scores that a script can read
_ROW_HEIGHT, _GAP, _LETTER_WIDTH = 28, 12, 7.3
_SCORE_LETTERS = 8  # room for a score, also after the report has weighted it
_STYLE = """
.sgnmt-lattice { font: 12px monospace; background: #fff; max-width: none; }
.sgnmt-lattice path { fill: none; stroke: #bbb; }
.sgnmt-lattice rect { fill: #f5f5f5; stroke: #bbb; }
.sgnmt-lattice circle { fill: #555; }
.sgnmt-lattice circle.end { fill: none; stroke: #555; }
.sgnmt-lattice text { text-anchor: middle; fill: #222; }
.sgnmt-lattice path.chosen { stroke: #1f6fb2; stroke-width: 2.5; }
.sgnmt-lattice .chosen rect { fill: #1f6fb2; stroke: #1f6fb2; }
.sgnmt-lattice .chosen text { fill: #fff; }
"""


@dataclass(frozen=True, repr=False)
class Sketch:
    svg: str
    caption: str

    def save(self, path: PathLike) -> None:
        if not os.fspath(path).lower().endswith(".svg"):
            raise SetupError(f"a sketch is saved as .svg, unlike {path}; `sgnmt lattice draw` writes other formats")
        write_file(os.fspath(path), [self.svg.encode()])

    def __repr__(self) -> str:
        return f"<Sketch of {self.caption}>"

    def _repr_html_(self) -> str:
        return f'<div class="mathjax_ignore" style="overflow-x:auto">{self.svg}</div><p>{self.caption}</p>'


class _Point(NamedTuple):
    x: int
    y: int


class _Box(NamedTuple):
    """Where an arc's word stands: `x` is the left edge and `y` the middle."""

    x: int
    y: int
    width: int


class _Arc(NamedTuple):
    number: int
    source: int
    target: int
    word: str
    score: float


def sketch(lattice: Lattice, size: int, paths: Iterable[Collection[int]] = (), marked: Collection[int] = ()) -> Sketch:
    """Whole paths from the best down until there are `size` arcs, and also `paths`. The `marked` arcs are blue."""
    numbers = np.array(sorted(_best_part(lattice, size).union(*paths)), np.int64)
    words = [printable(variants(word)[0].text) for word in lattice.words_of(lattice.labels[numbers], "ε")]
    sources, targets, scores = (each[numbers].tolist() for each in (lattice.sources, lattice.targets, lattice.scores))
    arcs = list(map(_Arc, numbers.tolist(), sources, targets, words, scores))
    return Sketch(_svg(arcs, lattice.finals, marked), f"{len(arcs):,} of the lattice's {lattice.num_arcs:,} arcs")


def _best_part(lattice: Lattice, size: int) -> set[int]:
    sources, targets, to_go = lattice.sources, lattice.targets, backward(lattice, False)
    ranked = np.argsort(-(forward(lattice, False)[sources] + lattice.scores + to_go[targets]), kind="stable")
    best_in, best_out = (_first_for_each(ends, ranked, lattice.num_states) for ends in (targets, sources))
    kept: set[int] = set()
    for arc in ranked[:size].tolist():
        if len(kept) >= size:
            break
        kept.add(arc)
        state = sources[arc]
        while state > 0 and best_in[state] not in kept:
            kept.add(int(best_in[state]))
            state = sources[best_in[state]]
        state = targets[arc]
        while lattice.finals[state] < to_go[state] and best_out[state] not in kept:
            kept.add(int(best_out[state]))
            state = targets[best_out[state]]
    return kept


def _first_for_each(states: Ints, ranked: Ints, num_states: int) -> Ints:
    """For each state, the first of the ranked arcs that `states` gives to it."""
    found, places = np.unique(states[ranked], return_index=True)
    arcs = np.full(num_states, -1)
    arcs[found] = ranked[places]
    return arcs


def _columns(arcs: list[_Arc]) -> list[list[_Arc]]:
    """An arc stands in the column of the state that it leaves, which is that state's longest way from the start."""
    depths: dict[int, int] = defaultdict(int)
    columns = defaultdict(list)
    for arc in arcs:
        depths[arc.target] = max(depths[arc.target], depths[arc.source] + 1)
        columns[depths[arc.source]].append(arc)
    return [columns[depth] for depth in sorted(columns)]


def _lay_out(arcs: list[_Arc]) -> tuple[dict[int, _Box], dict[int, _Point]]:
    """Each arc's box and each state's point. Arcs are ordered by the height that they come from, so few cross."""
    boxes: dict[int, _Box] = {}
    points: dict[int, _Point] = {}
    arrivals: dict[int, list[int]] = defaultdict(list, {0: [0]})
    x = _GAP
    for column in _columns(arcs):
        column.sort(key=lambda arc: (fmean(arrivals[arc.source]), arc.source, -arc.score))
        width = round(_LETTER_WIDTH * (max(_letters(arc.word) for arc in column) + _SCORE_LETTERS))
        departures = defaultdict(list)
        for row, arc in enumerate(column):
            y = round(_ROW_HEIGHT * (row - (len(column) - 1) / 2))
            boxes[arc.number] = _Box(x + _GAP, y, width)
            departures[arc.source].append(y)
            arrivals[arc.target].append(y)
        points |= {state: _Point(x, round(fmean(heights))) for state, heights in departures.items()}
        x += width + 3 * _GAP
    points |= {state: _Point(x, round(fmean(heights))) for state, heights in arrivals.items() if state not in points}
    return boxes, points


def _letters(word: str) -> int:
    return len(word) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in word)


def _svg(arcs: list[_Arc], finals: Floats, marked: Collection[int]) -> str:
    boxes, points = _lay_out(arcs)
    lines, labels, dots = [], [], []
    for arc in sorted(arcs, key=lambda arc: arc.number in marked):
        x, y, width = boxes[arc.number]
        identity = f'data-arc="{arc.number}"' + ' class="chosen"' * (arc.number in marked)
        way = _curve(points[arc.source], _Point(x, y)) + _curve(_Point(x + width, y), points[arc.target])
        lines.append(f'<path {identity} d="{way}"/>')
        # The marks around a word keep right-to-left script from reordering its score.
        text = f"\u2068{html.escape(arc.word)}\u2069 {_score(arc.score)}"
        labels.append(
            f'<g {identity} transform="translate({x} {y})"><rect y="-10" width="{width}" height="20" rx="4"/>'
            f'<text x="{width // 2}" y="4">{text}</text></g>'
        )
    for state, (x, y) in points.items():
        dots.append(f'<circle cx="{x}" cy="{y}" r="3"/>')
        if finals[state] > -np.inf:
            dots.append(f'<circle cx="{x}" cy="{y}" r="6" class="end"/>')
            if round(finals[state], DECIMALS):
                dots.append(f'<text x="{x}" y="{y - 13}">{_score(finals[state])}</text>')
    width = max(point.x for point in points.values()) + 3 * _GAP
    top = min((box.y for box in boxes.values()), default=0) - _ROW_HEIGHT
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="sgnmt-lattice" width="{width}" height="{-2 * top}" '
        f'viewBox="0 {top} {width} {-2 * top}"><style>{_STYLE}</style>'
        f"<g>{''.join(lines)}</g>{''.join(labels + dots)}</svg>"
    )


def _curve(start: _Point, end: _Point) -> str:
    middle = (start.x + end.x) // 2
    return f"M{start.x} {start.y}C{middle} {start.y} {middle} {end.y} {end.x} {end.y}"


def _score(score: float) -> str:
    return f'<tspan data-score="{round(float(score), DECIMALS)}">{score:z.2f}</tspan>'
