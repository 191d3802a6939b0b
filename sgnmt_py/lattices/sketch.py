"""The best part of a lattice as SVG, for notebooks and reports. It needs no Graphviz."""

import html
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from sgnmt_py.arrays import Floats, Ints
from sgnmt_py.errors import SetupError
from sgnmt_py.files import PathLike, printable
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.layout import Arc, Layout
from sgnmt_py.lattices.operations import backward, forward
from sgnmt_py.lattices.running_text import variants
from sgnmt_py.saving import write_file

DECIMALS = 3  # of the scores that a script can read
_MARGIN = 30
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


def sketch(lattice: Lattice, size: int, paths: Iterable[Collection[int]] = (), marked: Collection[int] = ()) -> Sketch:
    """Whole paths from the best down until there are `size` arcs, and also `paths`. The `marked` arcs are blue."""
    numbers = np.array(sorted(_best_part(lattice, size).union(*paths)), np.int64)
    words = [printable(variants(word)[0].text) for word in lattice.words_of(lattice.labels[numbers], "ε")]
    sources, targets, scores = (each[numbers].tolist() for each in (lattice.sources, lattice.targets, lattice.scores))
    arcs = list(map(Arc, numbers.tolist(), sources, targets, words, scores))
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


def _svg(arcs: list[Arc], finals: Floats, marked: Collection[int]) -> str:
    layout = Layout(arcs)
    lines, labels, dots = [], [], []
    for arc in sorted(arcs, key=lambda arc: arc.number in marked):
        x, y, width = layout.boxes[arc.number]
        identity = f'data-arc="{arc.number}"' + ' class="chosen"' * (arc.number in marked)
        lines.append(f'<path {identity} d="{_line(layout, arc)}"/>')
        # The marks around a word keep right-to-left script from reordering its score.
        text = f"\u2068{html.escape(arc.word)}\u2069 {_score(arc.score)}"
        labels.append(
            f'<g {identity} transform="translate({x} {y})"><rect y="-10" width="{width}" height="20" rx="4"/>'
            f'<text x="{width // 2}" y="4">{text}</text></g>'
        )
    for state, (x, y) in layout.points.items():
        dots.append(f'<circle cx="{x}" cy="{y}" r="3"/>')
        if finals[state] > -np.inf:
            dots.append(f'<circle cx="{x}" cy="{y}" r="6" class="end"/>')
            if round(finals[state], DECIMALS):
                dots.append(f'<text x="{x}" y="{y - 13}">{_score(finals[state])}</text>')
    width = layout.width + _MARGIN
    top = -layout.height // 2 - _MARGIN // 2
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="sgnmt-lattice" width="{width}" height="{-2 * top}" '
        f'viewBox="0 {top} {width} {-2 * top}"><style>{_STYLE}</style>'
        f"<g>{''.join(lines)}</g>{''.join(labels + dots)}</svg>"
    )


def _line(layout: Layout, arc: Arc) -> str:
    """Curves from one box to the next, and straight through each."""
    x, y = layout.points[arc.source]
    parts = [f"M{x} {y}"]
    for box in layout.way(arc):
        middle = (x + box.x) // 2
        if box.y != y:
            parts.append(f"C{middle} {y} {middle} {box.y} {box.x} {box.y}")
        x = box.x + box.width
        y = box.y
        parts.append(f"H{x}")
    return "".join(parts)


def _score(score: float) -> str:
    return f'<tspan data-score="{round(float(score), DECIMALS)}">{score:z.2f}</tspan>'
