"""Finds where a line has each of a glossary's terms, and where its translation does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sgnmt_py.constraints.phrases import Constraint, as_listed, spans_of, whole_word
from sgnmt_py.constraints.terms import Term
from sgnmt_py.documents.copies import Span
from sgnmt_py.documents.markup import Atom, Kind, Markup
from sgnmt_py.sentence import TermUse


class Visible(NamedTuple):
    """A line as a reader sees it, without its tags."""

    line: str
    text: str
    spans: list[Span]  # in the line, for each character of the text

    @staticmethod
    def of(line: str, markup: Markup | None) -> "Visible":
        text = ""
        spans: list[Span] = []
        start = 0
        for atom in markup.atoms(line) if markup else [Atom(line)]:
            end = start + len(atom.text)
            text += atom.reading
            if atom.kind is Kind.TEXT:
                spans += [(place, place + 1) for place in range(start, end)]
            else:
                spans += [(start, end)] * len(atom.reading)
            start = end
        return Visible(line, text, spans)

    def in_line(self, start: int, end: int) -> Span:
        return self.spans[start][0], self.spans[end - 1][1]


def term_uses(terms: Sequence[Term], source: Visible, output: Visible) -> list[TermUse]:
    """The occurrences of one term are paired in their order."""
    counts = Counter(term.forms for term in terms)
    places = {forms: iter(_likeliest(forms, count, output)) for forms, count in counts.items()}
    uses = []
    for term in terms:
        source_span = source.in_line(term.match.start, term.match.end)
        target_span = next(places[term.forms], None)
        target = None if target_span is None else output.line[slice(*target_span)]
        uses.append(TermUse(term.match.source, source.line[slice(*source_span)], source_span, target, target_span))
    return uses


def _likeliest(forms: Constraint, count: int, output: Visible) -> list[Span]:
    """If there are too many places, those that have the term as it is listed."""
    listed = {form.text for form in as_listed(forms)}
    return sorted(sorted(_places(forms, output), key=lambda span: output.line[slice(*span)] not in listed)[:count])


def _places(forms: Constraint, output: Visible) -> list[Span]:
    """In the line. A term may also have been put into capitals, or hold something that is copied."""
    in_capitals = tuple(replace(form, text=form.text.upper(), particle=form.particle.upper()) for form in forms)
    seen = [output.in_line(*span) for span in words_with(forms + in_capitals, output.text)]
    return seen or words_with(forms, output.line)


def words_with(forms: Constraint, text: str) -> list[Span]:
    """The whole words that hold any of the forms, in order and without overlaps."""
    spans: list[Span] = []
    for span in sorted(spans_of([forms], text), key=lambda span: (span[0], -span[1])):
        start, end = whole_word(text, *span)
        if not spans or start >= spans[-1][1]:
            spans.append((start, end))
    return spans
