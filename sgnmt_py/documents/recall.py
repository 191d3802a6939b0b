"""Exact matches in a translation memory, which take the place of a search."""

from collections.abc import Sequence
from dataclasses import replace

from sgnmt_py.constraints.phrases import Constraint, count_met, parse_constraints
from sgnmt_py.documents.plan import Plan, Planner
from sgnmt_py.predictors.contract import Predictor, Scope
from sgnmt_py.sentence import Sentence


class Recall:
    def __init__(self, predictors: Sequence[Predictor], planner: Planner) -> None:
        self._memories = [each for each in predictors if each.is_memory]
        self._planner = planner
        self._enforces_terms = any(each.has_banks for each in predictors)
        self._restricts = any(each.restricts for each in predictors)

    def applied(self, plan: Plan, sentence: Sentence) -> Plan:
        """The plan with the translation of the whole line, or else of each known sentence, as text to copy."""
        outputs_are_given = self._restricts and plan.scope is not Scope.SENTENCE
        if not self._memories or outputs_are_given:
            return plan
        avoided = parse_constraints(sentence.avoid, "avoid")
        terms = [self._planner.terms(part) for part in plan.parts]
        all_terms = [*plan.phrases, *(term for own in terms for term in own)]
        if translation := self._translation(sentence.text, all_terms, avoided):
            return Plan([], translation)
        if len(plan.parts) < 2 or plan.phrases:  # which sentence should hold a line's phrase is not yet known
            return plan

        parts = []
        copied = ""
        for part, own_terms in zip(plan.parts, terms, strict=True):
            source = "".join(atom.text for atom in part.segment.atoms)
            if translation := self._translation(source, own_terms, avoided):
                copied += part.lead + source.replace(source.strip(), translation)
            else:
                parts.append(replace(part, lead=copied + part.lead))
                copied = ""
        return replace(plan, parts=parts, tail=copied + plan.tail)

    def _translation(self, source: str, terms: list[Constraint], avoided: list[Constraint]) -> str | None:
        """The first memory's that keeps to the constraints, and keeps the source's lines apart."""
        required = terms if self._enforces_terms else []
        for translation in filter(None, (memory.recall(source) for memory in self._memories)):
            if len(translation.splitlines()) < len(source.strip().splitlines()):
                continue
            if count_met(required, translation) == len(required) and not count_met(avoided, translation):
                return translation
        return None
