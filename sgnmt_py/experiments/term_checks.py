"""Which terms each line of a translation lacks, and which forbidden ones it has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sgnmt_py.constraints.phrases import describe
from sgnmt_py.constraints.terms import Term, still_required
from sgnmt_py.documents.markup import Markup
from sgnmt_py.documents.term_uses import Visible, term_uses, words_with
from sgnmt_py.experiments.checks import Finding
from sgnmt_py.experiments.metrics import Terms, TermUse, term_use


class Demands(NamedTuple):
    """What is asked of one line's translation."""

    source: Visible
    constraints: Terms  # which are literal
    terms: list[Term]  # from a glossary

    @property
    def required_terms(self) -> list[Term]:
        return still_required(self.terms, self.constraints.required)


def check_terms(demands: Sequence[Demands], outputs: Sequence[str], markup: Markup) -> tuple[TermUse, list[Finding]]:
    """There is a finding for each missing occurrence of a term, and for each forbidden term that is there."""
    findings = []
    for line, (each, output) in enumerate(zip(demands, outputs, strict=True), 1):
        visible = Visible.of(output, markup)
        findings += [Finding(line, "term", message) for message in _missing(each, visible)]
        findings += [Finding(line, "forbidden", message) for message in _forbidden(each, visible)]
    faults = Counter(finding.check for finding in findings)
    required = sum(len(each.constraints.required) + len(each.required_terms) for each in demands)
    avoided = sum(len(each.constraints.avoided) + len(_forbidding(each.terms)) for each in demands)
    lines = sorted({finding.line for finding in findings})
    return TermUse(required, required - faults["term"], avoided, faults["forbidden"], lines), findings


def _missing(demands: Demands, output: Visible) -> Iterator[str]:
    for constraint, times in Counter(demands.constraints.required).items():
        used = term_use([output.line], [Terms([constraint] * times)]).used
        yield from [f"lacks {describe(constraint)}"] * (times - used)
    terms = demands.required_terms
    for term, use in zip(terms, term_uses(terms, demands.source, output), strict=True):
        if use.target is None:
            yield f"lacks {' or '.join(map(repr, term.match.targets))} for {use.source!r}"


def _forbidden(demands: Demands, output: Visible) -> Iterator[str]:
    for constraint in demands.constraints.avoided:
        if spans := words_with(constraint, output.line):
            yield f"has {output.line[slice(*spans[0])]!r}"
    for term in _forbidding(demands.terms):
        if spans := words_with(term.forbidden, output.text):
            yield f"has {output.text[slice(*spans[0])]!r} for {term.match.source!r}"


def _forbidding(terms: list[Term]) -> list[Term]:
    """Each once, however often its source occurs."""
    return list({term.forbidden: term for term in terms if term.forbidden}.values())
