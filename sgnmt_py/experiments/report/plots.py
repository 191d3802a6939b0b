"""A comparison's plots: BLEU against expansions, and the sweeps of the beam and of the lattices' size."""

import math
from collections.abc import Callable, Iterator
from operator import attrgetter

from sgnmt_py.experiments.comparison import Comparison
from sgnmt_py.experiments.report.chart import Point, Series, chart
from sgnmt_py.experiments.rows import Row
from sgnmt_py.search.exact import EXACT_SEARCHES

_BLUE, _ORANGE, _GREY, _GREEN = "#1f6fb2", "#d1600f", "#666", "#2b8a3e"


def cost_plot(comparison: Comparison) -> str:
    def points(*kinds: str, label: Callable[[Row], str] = lambda row: row.name) -> list[Point]:
        return [Point(row.expansions, row.bleu, label(row)) for row in comparison.rows if row.kind in kinds]

    beams = [
        Point(row.expansions, row.bleu, "exact search" if name == "exact" else f"beam {name}")
        for name, row in _by_beam(comparison).items()
    ]
    series = [
        Series("lattice search", _BLUE, beams),
        Series("n-best rescoring", _ORANGE, points("list", label=lambda row: f"{row.setting}-best")),
        Series("other systems", _GREEN, points("alone", "soft", "other"), joined=False),
    ]
    # The best path needs no network, so it is a level to beat at any cost.
    costs = [point.x for each in series for point in each.points]
    [level] = points("1-best")
    series.append(Series(level.label, _GREY, [Point(min(costs), level.y), Point(max(costs), level.y)]))
    return chart("Translation quality against search effort", series, "node expansions for a sentence", "BLEU")


def sweep_plots(comparison: Comparison) -> Iterator[str]:
    if any(row.kind == "beam" for row in comparison.rows):
        yield from _sweep(_by_beam(comparison), "beam size")
    if pruned := {f"{row.setting:g}": row for row in comparison.rows if row.kind == "pruning"}:
        yield from _sweep(pruned | {"unpruned": comparison.main}, "pruning threshold")


def _by_beam(comparison: Comparison) -> dict[str, Row]:
    """The main system at each beam that it was run with, from the narrowest to exact search."""
    rows = [comparison.main, *(row for row in comparison.rows if row.kind in ("beam", "exact"))]
    return {"exact" if math.isinf(_beam(row)) else f"{_beam(row):.0f}": row for row in sorted(rows, key=_beam)}


def _beam(row: Row) -> float:
    settings = row.run.decoder.settings
    return math.inf if settings.search in EXACT_SEARCHES else settings.beam


def _sweep(rows: dict[str, Row], setting: str) -> Iterator[str]:
    """The settings are evenly spaced, since the last may be no number."""
    ticks = {float(place): name for place, name in enumerate(rows)}
    for measure, value_of in (("BLEU", attrgetter("bleu")), ("Mean model score", attrgetter("model_score"))):
        points = [Point(place, value_of(row), f"{row.expansions:.0f}") for place, row in enumerate(rows.values())]
        if all(point.y is not None for point in points):
            series = Series("lattice search, labelled with its expansions", _BLUE, points)
            yield chart(f"{measure} by {setting}", [series], setting, measure, ticks)
