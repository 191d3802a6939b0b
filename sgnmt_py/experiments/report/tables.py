"""The tables for a terminal, Markdown, LaTeX, CSV and HTML."""

import csv
import html
import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sgnmt_py.experiments.coverage import TextCoverage
from sgnmt_py.experiments.rows import Row
from sgnmt_py.files import printable

Cells = list[list[str]]
"""A row of headings and then the body. Only the first column is text."""


class Column(NamedTuple):
    heading: str
    value: Callable[[Row], float | None]
    style: str  # as for `format`
    meaning: str


_P = "The chance of so large a difference in {} from the marked row, were the two systems equally good."
_QUALITY = [
    Column("BLEU", lambda row: row.bleu, ".2f", "Overlap of word n-grams with the references, from 0 to 100."),
    Column("±95%", lambda row: row.margin, ".1f", "Half the width of BLEU's 95% confidence interval."),
    Column("p", lambda row: row.p_value, ".3f", _P.format("BLEU")),
    Column(
        "ensemble",
        lambda row: row.ensemble.bleu if row.ensemble else None,
        ".2f",
        "BLEU when the further neural models join, and all share the neural weight.",
    ),
    Column("chrF", lambda row: row.chrf, ".1f", "Overlap of character n-grams with the references, from 0 to 100."),
]
_SEARCH = [
    Column(
        "oracle",
        lambda row: row.oracle_bleu,
        ".1f",
        "BLEU of the strings in the list or lattice that have the fewest word errors against the reference.",
    ),
    Column(
        "score",
        lambda row: row.model_score,
        ".3f",
        "The mean model score, for the rows that maximise the same one as the marked row. Higher is a better search.",
    ),
    Column(
        "errors",
        lambda row: row.search_errors,
        ".0f",
        "Search errors: the sentences for which another of those rows found a better model score.",
    ),
    Column(
        "expansions",
        lambda row: None if row.kind == "1-best" else row.expansions,
        ".0f",
        "The prefixes whose next tokens the models scored, for one sentence. It is the cost of the search.",
    ),
    Column("tree", lambda row: row.tree_expansions, ".0f", "The expansions for a whole list, sharing prefixes."),
    Column("flat", lambda row: row.flat_expansions, ".0f", "The expansions for a whole list, one string at a time."),
    Column("seconds", lambda row: row.run.seconds, ".1f", "The time to decode all sentences, with lattices in memory."),
    Column(
        "unfinished",
        lambda row: row.run.unfinished or None,
        ".0f",
        "Sentences that a limit cut short, or that failed and so count as empty translations.",
    ),
]
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "±": r"$\pm$",
    '"': r"\texttt{\char34}", "'": r"\textquotesingle{}", "`": r"\textasciigrave{}",
}  # fmt: skip


def columns(rows: Sequence[Row]) -> list[Column]:
    """A column that applies to no row is left out."""
    own = [column for metric in rows[0].estimates if metric != "BLEU" for column in _metric_columns(metric)]
    return [each for each in _QUALITY + own + _SEARCH if any(each.value(row) is not None for row in rows)]


def _metric_columns(name: str) -> list[Column]:
    return [
        Column(name, lambda row: row.estimates[name].score, "#.4g", "Your own metric: its mean over the sentences."),
        Column(f"p({name})", lambda row: row.p_values.get(name), ".3f", _P.format(name)),
    ]


def cells(rows: Sequence[Row]) -> Cells:
    shown = columns(rows)
    body = [[printable(row.name), *(_figure(each.value(row), each.style) for each in shown)] for row in rows]
    return [["system", *(each.heading for each in shown)], *body]


def coverage_cells(texts: Sequence[TextCoverage]) -> Cells:
    values = {
        "sentences": [each.counts.sentences for each in texts],
        "words": [each.counts.words.total() for each in texts],
        "distinct": [len(each.counts.words) for each in texts],
    }
    figures = {heading: list(map(str, counts)) for heading, counts in values.items()}
    if texts and texts[0].outside_training is not None:
        figures["OOV %, training"] = [_figure(each.outside_training, ".2f") for each in texts]
    figures["OOV %, NMT"] = [_figure(each.outside_neural, ".2f") for each in texts]
    return [["text", *figures], *map(list, zip([each.name for each in texts], *figures.values(), strict=True))]


def _figure(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def _aligned(table: Cells) -> Cells:
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return [[name.ljust(first), *map(str.rjust, figures, others)] for name, *figures in table]


def _with_names(table: Cells, escape: Callable[[str], str]) -> Cells:
    return [[escape(name), *figures] for name, *figures in table]


def as_terminal(table: Cells) -> str:
    return "".join("  ".join(row) + "\n" for row in _aligned(table))


def as_markdown(table: Cells) -> str:
    headings, *body = [[re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in row] for row in table]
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


def as_html(table: Cells, marked: int | None = None) -> str:
    """`marked` counts rows of the body from 0."""
    lines = []
    for number, row in enumerate(table):
        tag = "td" if number else "th"
        opening = '<tr class="main">' if number - 1 == marked else "<tr>"
        lines.append(opening + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>")
    return "<table>" + "\n".join(lines) + "</table>"
