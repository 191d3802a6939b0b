"""Where the states and words of a small lattice stand in a picture: in columns, from left to right."""

import unicodedata
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

_ROW_HEIGHT, _GAP, _LETTER_WIDTH = 26, 12, 7.3
_SCORE_LETTERS = 8  # room for a score, also after the report has weighted it


class Arc(NamedTuple):
    number: int
    source: int
    target: int
    word: str
    score: float


class Box(NamedTuple):
    """`x` is the left edge and `y` the middle."""

    x: int
    y: int
    width: int


class _Slot(NamedTuple):
    """A row of a column. With no arc it is a lane, which keeps the arcs to a later column from crossing a word."""

    source: int
    target: int
    arc: Arc | None


class Layout:
    """`arcs` are whole paths from state 0, sorted by source. A state's column is its longest way from the start."""

    def __init__(self, arcs: list[Arc]) -> None:
        self.boxes: dict[int, Box] = {}  # by arc number
        self.points: dict[int, tuple[int, int]] = {}  # by state
        self.width = _GAP
        self.height = _ROW_HEIGHT
        self._lanes: dict[tuple[int, int], Box] = {}  # by the state that they lead to, and column
        self._depths: dict[int, int] = defaultdict(int)
        for arc in arcs:
            self._depths[arc.target] = max(self._depths[arc.target], self._depths[arc.source] + 1)
        columns = defaultdict(list)
        for arc in arcs:
            columns[self._depths[arc.source]].append(arc)
        arrivals = {0: [0]}
        for depth in range(len(columns) + 1):
            arrivals = self._add_column(depth, columns.get(depth, []), arrivals)

    def way(self, arc: Arc) -> list[Box]:
        """Its word's box, its lanes, and its target."""
        skipped = range(self._depths[arc.source] + 1, self._depths[arc.target])
        lanes = [self._lanes[arc.target, depth] for depth in skipped]
        return [self.boxes[arc.number], *lanes, Box(*self.points[arc.target], 0)]

    def _add_column(self, depth: int, arcs: list[Arc], arrivals: dict[int, list[int]]) -> dict[int, list[int]]:
        """`arrivals` has the heights at which lines leave the last column for each state. Returns this column's."""
        slots = [_Slot(arc.source, arc.target, arc) for arc in sorted(arcs, key=lambda arc: -arc.score)]
        slots += [_Slot(state, state, None) for state in arrivals if self._depths[state] > depth]
        slots.sort(key=lambda slot: (fmean(arrivals[slot.source]), slot.source))  # so that few lines cross
        width = round(_LETTER_WIDTH * (max((_letters(arc.word) for arc in arcs), default=0) + _SCORE_LETTERS))
        departures = defaultdict(list)
        onward = defaultdict(list)
        for row, slot in enumerate(slots):
            box = Box(self.width + _GAP, round(_ROW_HEIGHT * (row - (len(slots) - 1) / 2)), width)
            if slot.arc:
                self.boxes[slot.arc.number] = box
            else:
                self._lanes[slot.target, depth] = box
            departures[slot.source].append(box.y)
            onward[slot.target].append(box.y)
        for state, heights in arrivals.items():
            if self._depths[state] == depth:
                self.points[state] = (self.width, round(fmean(departures.get(state, heights))))
        if slots:
            self.width += width + 3 * _GAP
            self.height = max(self.height, _ROW_HEIGHT * len(slots))
        return onward


def _letters(word: str) -> int:
    return len(word) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in word)
