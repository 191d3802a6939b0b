"""Line plots as SVG: BLEU against expansions, and the sweeps."""

import html
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sgnmt_py.experiments.comparison import Comparison, Row
from sgnmt_py.files import printable
from sgnmt_py.search.exact import EXACT_SEARCHES

_WIDTH, _HEIGHT = 640, 440
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 616, 46, 390
_BLUE, _ORANGE, _GREY, _GREEN = "#1f6fb2", "#d1600f", "#666", "#2b8a3e"


class _Point(NamedTuple):
    x: float
    y: float
    label: str = ""


class _Series(NamedTuple):
    name: str
    colour: str
    points: Sequence[_Point]
    joined: bool = True


def cost_plot(comparison: Comparison) -> str:
    def points(*kinds: str, label: Callable[[Row], str] = lambda row: row.name) -> list[_Point]:
        return [_Point(row.expansions, row.bleu, label(row)) for row in comparison.rows if row.kind in kinds]

    main = comparison.main
    search = f"beam {_beam(main)}" if _beam(main) else "exact search"
    beams = [_Point(main.expansions, main.bleu, search), *points("beam")]
    lists = points("list", label=lambda row: f"{row.setting}-best")
    series = [
        _Series("lattice search", _BLUE, list({point.label: point for point in beams}.values())),
        _Series("n-best rescoring", _ORANGE, lists),
        _Series("other systems", _GREEN, points("alone", "soft", "other"), joined=False),
    ]
    # The best path needs no network, so it is a level to beat at any cost.
    costs, [level] = [point.x for each in series for point in each.points], points("1-best")
    series.append(_Series(level.label, _GREY, [_Point(min(costs), level.y), _Point(max(costs), level.y)]))
    return _plot(series, "node expansions for a sentence", "BLEU", logarithmic=True)


def sweep_plots(comparison: Comparison) -> list[str]:
    plots = []
    for kind, setting in (("beam", "beam"), ("pruning", "pruning threshold")):
        rows = [row for row in comparison.rows if row.kind == kind]
        if rows and kind == "beam" and _beam(comparison.main) not in (0, *(row.setting for row in rows)):
            rows.append(comparison.main)
        for measure, values in (("BLEU", [r.bleu for r in rows]), ("mean model score", [r.model_score for r in rows])):
            points = [
                _Point(_beam(row) if row.setting is None else row.setting, value, f"{row.expansions:.0f}")
                for row, value in zip(rows, values, strict=True)
                if value is not None
            ]
            if points:
                series = _Series("lattice search, with its expansions for a sentence", _BLUE, points)
                plots.append(_plot([series], setting, measure, logarithmic=kind == "beam"))
    return plots


def _beam(row: Row) -> int:
    """0 for exact search."""
    settings = row.run.decoder.settings
    return 0 if settings.search in EXACT_SEARCHES else settings.beam


class _Axis:
    def __init__(self, values: Sequence[float], start: int, end: int, logarithmic: bool = False) -> None:
        self._start, self._end, self._logarithmic = start, end, logarithmic
        low, high = self._scaled(min(values)), self._scaled(max(values))
        margin = 0.08 * (high - low) or 0.5
        self._low, self._high = low - margin, high + margin

    def _scaled(self, value: float) -> float:
        return math.log10(max(value, 0.1)) if self._logarithmic else value

    def place(self, value: float) -> float:
        share = (self._scaled(value) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)

    def ticks(self) -> list[float]:
        if self._logarithmic:
            ticks = [digit * 10.0**power for power in range(-1, math.ceil(self._high)) for digit in (1, 2, 5)]
        else:
            least = (self._high - self._low) / 8
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(digit * unit for digit in (1, 2, 5, 10) if digit * unit >= least)
            ticks = [step * (math.floor(self._low / step) + number) for number in range(10)]
        return [tick for tick in ticks if self._low <= self._scaled(tick) <= self._high]


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{colour}">{html.escape(printable(text))}</text>'


def _plot(series: list[_Series], x_name: str, y_name: str, logarithmic: bool) -> str:
    series = [each for each in series if each.points]
    xs, ys, _ = zip(*(point for each in series for point in each.points), strict=True)
    across, up = _Axis(xs, _LEFT, _RIGHT, logarithmic), _Axis(ys, _BOTTOM, _TOP)
    parts = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>']
    for tick in across.ticks():
        x = across.place(tick)
        parts += [f'<path d="M{x} {_TOP}V{_BOTTOM}" stroke="#e4e4e4"/>', _text(x, _BOTTOM + 18, f"{tick:g}")]
    for tick in up.ticks():
        y = up.place(tick)
        parts += [f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#e4e4e4"/>', _text(_LEFT - 6, y + 4, f"{tick:g}", "end")]
    parts.append(_text((_LEFT + _RIGHT) / 2, _HEIGHT - 10, x_name))
    parts.append(f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 16, y_name)}</g>')

    labels = _Labels()
    places = [[(across.place(x), up.place(y), label) for x, y, label in sorted(each.points)] for each in series]
    for x, y, _ in (place for each in places for place in each):
        labels.reserve(x, y + 4, 8)
    for number, (each, own) in enumerate(zip(series, places, strict=True)):
        parts.append(_text(_LEFT + 138 * number, 22, f"● {each.name}", "start", each.colour))
        if each.joined:
            line = " ".join(f"{x},{y}" for x, y, _ in own)
            parts.append(f'<polyline points="{line}" fill="none" stroke="{each.colour}" stroke-width="2"/>')
        for x, y, label in own:
            parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{each.colour}"/>')
            parts.append(_text(*labels.place(x, y, label), label, colour=each.colour))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" role="img" '
        f'font-family="sans-serif" font-size="12"><title>{y_name} against {x_name}</title>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


class _Labels:
    """Puts each label at the nearest free place above or below its point."""

    def __init__(self) -> None:
        self._taken: list[tuple[float, float, float]] = []

    def reserve(self, x: float, y: float, width: float) -> None:
        self._taken.append((x, y, width))

    def place(self, x: float, y: float, label: str) -> tuple[float, float]:
        width = 7 * len(label)
        x = min(max(x, _LEFT + width / 2), _WIDTH - width / 2)

        def is_free(at: float) -> bool:
            return all(abs(x - x2) > (width + width2) / 2 or abs(at - y2) >= 12 for x2, y2, width2 in self._taken)

        y = next(filter(is_free, (y + shift for shift in (-9, 17, -22, 30, -35, 43))), y - 9)
        self.reserve(x, y, width)
        return x, y
