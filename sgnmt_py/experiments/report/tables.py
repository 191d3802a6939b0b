"""The table for a terminal, Markdown, LaTeX, CSV and HTML."""

import csv
import html
import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sgnmt_py.experiments.comparison import Row
from sgnmt_py.files import printable

Cells = list[list[str]]
"""A row of headings and then the body. Only the first column is text."""


class _Column(NamedTuple):
    heading: str
    value: Callable[[Row], float | None]
    decimals: int


_COLUMNS = [
    _Column("BLEU", lambda row: row.bleu, 2),
    _Column("±95%", lambda row: row.margin, 1),
    _Column("p", lambda row: row.p_value, 3),
    _Column("chrF", lambda row: row.chrf, 1),
    _Column("oracle", lambda row: row.oracle_bleu, 1),
    _Column("score", lambda row: row.model_score, 3),
    _Column("errors", lambda row: row.search_errors, 0),
    _Column("expansions", lambda row: None if row.kind == "1-best" else row.expansions, 0),
    _Column("tree", lambda row: row.tree_expansions, 0),
    _Column("flat", lambda row: row.flat_expansions, 0),
    _Column("seconds", lambda row: row.run.seconds, 1),
    _Column("unfinished", lambda row: row.run.unfinished or None, 0),
]
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "±": r"$\pm$",
    '"': r"\texttt{\char34}", "'": r"\textquotesingle{}", "`": r"\textasciigrave{}",
}  # fmt: skip


def cells(rows: Sequence[Row]) -> Cells:
    """A column that applies to no row is left out."""
    columns = [column for column in _COLUMNS if any(column.value(row) is not None for row in rows)]

    def figure(column: _Column, row: Row) -> str:
        return "" if (value := column.value(row)) is None else f"{value:.{column.decimals}f}"

    body = [[printable(row.name), *(figure(column, row) for column in columns)] for row in rows]
    return [["system", *(column.heading for column in columns)], *body]


def _aligned(table: Cells) -> Cells:
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return [[name.ljust(first), *map(str.rjust, figures, others)] for name, *figures in table]


def _with_names(table: Cells, escape: Callable[[str], str]) -> Cells:
    return [[escape(name), *figures] for name, *figures in table]


def as_terminal(table: Cells) -> str:
    return "".join("  ".join(row) + "\n" for row in _aligned(table))


def as_markdown(table: Cells) -> str:
    headings, *body = _with_names(table, lambda name: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", name))
    rule = [":--", *["--:"] * (len(headings) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in _aligned([headings, rule, *body]))


def as_latex(table: Cells) -> str:
    def escape(text: str) -> str:
        return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))

    escaped = [[escape(name), *(figure.replace("-", "$-$") for figure in figures)] for name, *figures in table[1:]]
    headings, *body = (" & ".join(row) + r" \\" for row in _aligned([list(map(escape, table[0])), *escaped]))
    opening = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    return "\n".join([opening, r"\hline", headings, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def as_csv(table: Cells) -> str:
    """A spreadsheet would run a name that starts like a formula, unless an apostrophe comes first."""
    text = io.StringIO()
    csv.writer(text).writerows(_with_names(table, lambda name: re.sub(r"^\s*[=+\-@]", r"'\g<0>", name)))
    return text.getvalue()


def as_html(table: Cells, bold: int) -> str:
    """`bold` counts rows of the body from 0."""
    lines = []
    for number, row in enumerate(table):
        tag, opening = "td" if number else "th", '<tr class="main">' if number == bold + 1 else "<tr>"
        lines.append(opening + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>")
    return "<table>" + "\n".join(lines) + "</table>"
