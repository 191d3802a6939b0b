"""One self-contained web page: the result, the tables and plots, and each sentence with its lattice."""

import base64
import gzip
import html
import json
from importlib.resources import files
from string import Template

from sgnmt_py.experiments.comparison import Comparison
from sgnmt_py.experiments.report import explanations, tables
from sgnmt_py.experiments.report.plots import cost_plot, sweep_plots
from sgnmt_py.experiments.report.sentences import sentence_data
from sgnmt_py.experiments.report.verdict import verdict
from sgnmt_py.files import printable


def page(comparison: Comparison) -> str:
    folder = files(__package__)
    rows = comparison.rows
    data = json.dumps(sentence_data(comparison), separators=(",", ":")).encode()
    return Template((folder / "page.html").read_text("utf-8")).substitute(
        sentences=f"{len(comparison.corpus.lines):,}",
        model=_escaped(explanations.model(comparison.main)),
        signature=_escaped(comparison.signature),
        verdict="".join(f"<li>{_escaped(sentence)}</li>" for sentence in verdict(comparison)),
        table=tables.as_html(tables.cells(rows), rows.index(comparison.main)),
        rows=_glossary(explanations.of_rows(rows)),
        columns=_glossary([(column.heading, column.meaning) for column in tables.columns(rows)]),
        predictors=_glossary(explanations.of_predictors(comparison.systems)),
        plots="".join([cost_plot(comparison), *sweep_plots(comparison)]),
        coverage=tables.as_html(tables.coverage_cells(comparison.coverage)),
        data=base64.b64encode(gzip.compress(data, 6, mtime=0)).decode(),
        style=(folder / "page.css").read_text("utf-8"),
        script=(folder / "page.js").read_text("utf-8"),
    )


def _glossary(entries: explanations.Glossary) -> str:
    return "".join(f"<dt>{_escaped(name)}</dt><dd>{_escaped(meaning)}</dd>" for name, meaning in entries)


def _escaped(text: str) -> str:
    return html.escape(printable(text))
