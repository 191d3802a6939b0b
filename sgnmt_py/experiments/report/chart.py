"""A line plot as SVG, small enough to be read on a phone."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sgnmt_py.files import printable

_WIDTH, _HEIGHT = 460, 410
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 446, 72, 364
_FONT_SIZE, _LETTER_WIDTH = 13, 7.4
_GRID = "#e4e4e4"


class Point(NamedTuple):
    x: float
    y: float
    label: str = ""


class Series(NamedTuple):
    name: str
    colour: str
    points: Sequence[Point]
    joined: bool = True


class _Axis:
    def __init__(self, values: Sequence[float], start: int, end: int, logarithmic: bool = False) -> None:
        self._start, self._end, self._logarithmic = start, end, logarithmic
        low, high = self._scaled(min(values)), self._scaled(max(values))
        margin = 0.1 * (high - low) or 0.5
        self._low, self._high = low - margin, high + margin

    def _scaled(self, value: float) -> float:
        return math.log10(max(value, 0.1)) if self._logarithmic else value

    def place(self, value: float) -> float:
        share = (self._scaled(value) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)

    def ticks(self) -> dict[float, str]:
        if self._logarithmic:
            ticks = [digit * 10.0**power for power in range(-1, math.ceil(self._high)) for digit in (1, 2, 5)]
        else:
            least = (self._high - self._low) / 8
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(digit * unit for digit in (1, 2, 5, 10) if digit * unit >= least)
            ticks = [step * (math.floor(self._low / step) + number) for number in range(10)]
        return {tick: f"{tick:g}" for tick in ticks if self._low <= self._scaled(tick) <= self._high}


def chart(
    title: str, series: Sequence[Series], x_name: str, y_name: str, x_ticks: Mapping[float, str] | None = None
) -> str:
    """Without `x_ticks`, the x axis is logarithmic."""
    series = [each for each in series if each.points]
    xs, ys, _ = zip(*(point for each in series for point in each.points), strict=True)
    across = _Axis(xs, _LEFT, _RIGHT, logarithmic=x_ticks is None)
    up = _Axis(ys, _BOTTOM, _TOP)
    parts = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>']
    parts.append(f'<g font-size="15" font-weight="bold">{_text(_WIDTH / 2, 18, title)}</g>')
    for tick, name in (x_ticks or across.ticks()).items():
        x = across.place(tick)
        parts += [f'<path d="M{x} {_TOP}V{_BOTTOM}" stroke="{_GRID}"/>', _text(x, _BOTTOM + 18, name)]
    for tick, name in up.ticks().items():
        y = up.place(tick)
        parts += [f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="{_GRID}"/>', _text(_LEFT - 6, y + 4, name, "end")]
    parts.append(_text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, x_name))
    parts.append(f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 13, y_name)}</g>')
    parts += _lines(series, across, up)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" role="img" '
        f'font-family="sans-serif" font-size="{_FONT_SIZE}"><title>{html.escape(title)}</title>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _lines(series: Sequence[Series], across: _Axis, up: _Axis) -> list[str]:
    """Each series with its entry in the key, which has two columns."""
    parts = []
    labels = _Labels()
    places = [[(across.place(x), up.place(y), label) for x, y, label in sorted(each.points)] for each in series]
    for x, y, _ in (place for each in places for place in each):
        labels.reserve(x, y + 4, 8)
    for number, (each, own) in enumerate(zip(series, places, strict=True)):
        key_row, key_column = divmod(number, 2)
        parts.append(_text(_LEFT + 190 * key_column, 42 + 18 * key_row, f"● {each.name}", "start", each.colour))
        if each.joined:
            line = " ".join(f"{x},{y}" for x, y, _ in own)
            parts.append(f'<polyline points="{line}" fill="none" stroke="{each.colour}" stroke-width="2"/>')
        for x, y, label in own:
            parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{each.colour}"/>')
            if label:
                label_x, label_y = labels.place(x, y, label)
                parts.append(_text(label_x, label_y, label, colour=each.colour))
                if abs(label_y - y) > 1.5 * _FONT_SIZE:  # too far to tell whose it is
                    parts.append(f'<path d="M{x} {y}L{label_x} {label_y - 4}" stroke="{each.colour}" opacity="0.3"/>')
    return parts


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{colour}">{html.escape(printable(text))}</text>'


class _Labels:
    """Puts each label at the nearest free place around its point, inside the plot."""

    def __init__(self) -> None:
        self._taken: list[tuple[float, float, float]] = []

    def reserve(self, x: float, y: float, width: float) -> None:
        self._taken.append((x, y, width))

    def place(self, x: float, y: float, label: str) -> tuple[float, float]:
        """The middle of the label's baseline."""
        width = _LETTER_WIDTH * len(label)
        aside = width / 2 + 9
        shifts = [(0, -10), (0, 19), (aside, 4), (-aside, 4)]
        shifts += [(across, up) for up in (-10, 19, -24, 33, -38, 47, 61) for across in (0, aside, -aside)]
        places = [(min(max(x + across, _LEFT + width / 2), _WIDTH - width / 2), y + up) for across, up in shifts]
        x, y = next((place for place in places if self._is_free(*place, width)), places[0])
        self.reserve(x, y, width)
        return round(x, 1), round(y, 1)

    def _is_free(self, x: float, y: float, width: float) -> bool:
        return _TOP + _FONT_SIZE / 2 <= y <= _BOTTOM and all(
            abs(x - other_x) > (width + other_width) / 2 or abs(y - other_y) >= _FONT_SIZE
            for other_x, other_y, other_width in self._taken
        )
