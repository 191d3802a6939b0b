"""What a glossary's matches ask of a translation."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sgnmt_py.constraints.forms import forms_of
from sgnmt_py.constraints.glossary import Glossary, Match
from sgnmt_py.constraints.phrases import Constraint, Phrase, parse_constraints

TERM_FORMS = ("inflected", "exact")


class Term(NamedTuple):
    match: Match
    forms: Constraint  # none if the entry only forbids
    forbidden: Constraint


def terms_in(text: str, glossary: Glossary, inflects: bool = True) -> list[Term]:
    """One for each occurrence in a source text."""

    def forms(targets: Sequence[str], is_literal: bool, compounds: bool) -> Constraint:
        listed = parse_constraints([targets])[0] if targets else ()
        if is_literal:
            return listed
        each_forms = (forms_of(phrase.text, glossary.target_language, compounds) for phrase in listed)
        return tuple(dict.fromkeys(form for each in each_forms for form in each))

    matches = glossary.matches(text)
    allowed = [forms(match.targets, match.do_not_translate or not inflects, compounds=True) for match in matches]
    return [
        Term(match, own, outside_of(allowed, forms(match.forbidden, not inflects, compounds=False)))
        for match, own in zip(matches, allowed, strict=True)
    ]


def outside_of(wanted: Iterable[Constraint], unwanted: Iterable[Phrase]) -> Constraint:
    """The unwanted phrases that no wanted one holds. `Rat` cannot be avoided beside `Europäischer Rat`."""
    text = "\n".join(phrase.text for constraint in wanted for phrase in constraint)
    return tuple(phrase for phrase in unwanted if not phrase.ends_in(text))


def still_required(terms: Iterable[Term], given: Iterable[Constraint]) -> list[Term]:
    """The terms that have a translation, less one for each of the sentence's own constraints that asks for it."""
    unmatched = [{phrase.text for phrase in constraint} for constraint in given]
    required = []
    for term in terms:
        same = next((texts for texts in unmatched if texts <= set(term.match.targets)), None)
        if same is not None:
            unmatched.remove(same)
        elif term.forms:
            required.append(term)
    return required
