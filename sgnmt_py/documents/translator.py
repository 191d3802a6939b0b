"""Translates a batch of lines: plans their parts, searches those, tries faulty ones again, and joins them."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from sgnmt_py.constraints.phrases import count_met
from sgnmt_py.documents.faults import Fault, fault_of, is_overlong
from sgnmt_py.documents.inventions import ground
from sgnmt_py.documents.joining import Piece, joined, marked, zipped
from sgnmt_py.documents.markup import Markup
from sgnmt_py.documents.placing import Placer, places_terms
from sgnmt_py.documents.plan import MAX_CHARACTERS, Part, Plan, Planner, replace_sentence, with_clauses
from sgnmt_py.documents.recall import Recall
from sgnmt_py.documents.restoring import needs_attention, restored
from sgnmt_py.documents.term_uses import Visible, term_uses
from sgnmt_py.documents.terms import share_out
from sgnmt_py.documents.untranslated import Retranslator, translates_english
from sgnmt_py.documents.words import Attention
from sgnmt_py.errors import InputError
from sgnmt_py.predictors.contract import Scope
from sgnmt_py.runtime.feed import Line
from sgnmt_py.runtime.searcher import Searcher
from sgnmt_py.search.exact import EXACT_SEARCHES
from sgnmt_py.sentence import Hypothesis, Result, Status

_STATUSES = get_args(Status)  # from the best to the worst
_INCOMPLETE = "the translation is empty or far too short for its source: check it, and reword or shorten the source"


class Translator:
    """`names` are those of the predictors whose totals a hypothesis lists."""

    def __init__(self, searcher: Searcher, names: list[str], splits: bool, markup: Markup | None) -> None:
        self._searcher, self._names = searcher, names
        self._vocabulary = searcher.vocabulary
        self._planner = Planner(searcher.predictors, splits, markup)
        self._markup = markup
        self._samples = searcher.settings.search == "sampling"  # which keep their order, and are never tried again
        self._recall = Recall(searcher.predictors, self._planner)
        is_open = not any(predictor.restricts for predictor in searcher.predictors)
        self._mends = splits and is_open and not self._samples
        self._is_exact = searcher.settings.search in EXACT_SEARCHES  # whose answer is the best one, however faulty
        model = next((name for name, each in zip(names, searcher.predictors, strict=False) if each.reader), "")
        self._placer = None
        if places_terms(searcher, self._planner):
            self._placer = Placer(searcher, self._planner, model, self._attention)
        self._retranslator = self._unsteered_retranslator = None
        if self._mends and not self._is_exact and translates_english(searcher):
            self._retranslator = Retranslator(searcher, self._planner, with_terms=not self._placer)
            if searcher.if_abstained:
                self._unsteered_retranslator = Retranslator(searcher.if_abstained, self._planner, with_terms=True)

    def translate(self, lines: Sequence[Line], cancelled: threading.Event) -> list[Result]:
        results, plans = [], {}
        for line in lines:
            if line.is_blank:
                results.append(Result(line.id, "ok"))
                continue
            try:
                plans[line.id] = self._recall.applied(self._planner.plan(line), line.sentence)
            except InputError as error:
                results.append(Result(line.id, "failed", message=str(error)))
        self._search(list(plans.values()), cancelled)
        if self._mends:
            self._mend_faults(list(plans.values()), cancelled)
        self._restore([part for plan in plans.values() for part in plan.parts])
        results += [self._result(line_id, plan) for line_id, plan in plans.items()]
        sources = {line.id: line.sentence.text for line in lines}
        return [self._with_terms(result, sources[result.id]) for result in results]

    def _with_terms(self, result: Result, line: str) -> Result:
        constraints = self._planner.constraints
        if not (constraints and constraints.glossary) or len(line) > MAX_CHARACTERS:
            return result
        source = Visible.of(line, self._markup)
        terms = constraints.terms_in(source.text)
        return (
            replace(result, terms=term_uses(terms, source, Visible.of(result.text, self._markup))) if terms else result
        )

    def _search(self, plans: list[Plan], cancelled: threading.Event) -> None:
        for plan in plans:
            if plan.phrases and len(plan.parts) == 1:
                plan.parts[0].line = replace_sentence(plan.parts[0].line, constraints=plan.phrases)
        self._search_parts([part for plan in plans for part in plan.parts], cancelled)
        divided = [plan for plan in plans if plan.phrases and len(plan.parts) > 1]
        self._search_parts([part for plan in divided for part in share_out(plan, self._searcher)], cancelled)
        free = [part for plan in plans if plan.scope is not Scope.VERBATIM for part in plan.parts]
        if self._mends:
            self._ground(free, cancelled)
        if self._retranslator:
            self._retranslator.retranslate(free, cancelled)
        if self._placer:
            self._placer.place([part for plan in plans for part in plan.parts], cancelled)

    def _search_parts(self, parts: list[Part], cancelled: threading.Event) -> None:
        lines = [self._planner.line_to_search(part, with_terms=not self._placer) for part in parts]
        for part, result in zip(parts, self._searcher.search(lines, cancelled), strict=True):
            part.result = _with_more_expansions(result, part.result.expansions)

    def _ground(self, parts: list[Part], cancelled: threading.Event) -> None:
        for part in parts:
            if is_overlong(part.segment.text, part.result, self._vocabulary):
                line = self._planner.line_to_search(part, with_terms=not self._placer)
                ground(part, line, self._searcher.for_line(line), cancelled)

    def _mend_faults(self, plans: list[Plan], cancelled: threading.Event) -> None:
        """A sentence that lost something is tried again in clauses. One that stays too short is marked."""
        plans = [plan for plan in plans if any(map(self._fault, plan.parts))]
        self._search_unsteered([part for plan in plans for part in plan.parts], cancelled)
        retries = {}
        if not self._is_exact:
            for part in (part for plan in plans if plan.scope is Scope.SENTENCE for part in plan.parts):
                if Fault.NONE < self._fault(part) < Fault.FAILED:
                    retries[part] = self._planner.in_clauses(part)
        retries = {part: retry for part, retry in retries.items() if len(retry.parts) > 1}
        self._search(list(retries.values()), cancelled)
        for plan in plans:
            plan.parts = [each for part in plan.parts for each in self._better(part, retries.get(part))]
            for part in plan.parts:
                if plan.scope is not Scope.VERBATIM and self._fault(part) is Fault.SHORT:
                    part.result = replace(part.result, status="incomplete", message=_INCOMPLETE)

    def _search_unsteered(self, parts: list[Part], cancelled: threading.Event) -> None:
        """Where a memory or its lattice has cost a sentence its words or a placeholder, the model tries alone."""
        searcher = self._searcher.if_abstained
        if searcher is None:
            return
        faulty = [part for part in parts if self._fault(part) in (Fault.COPIES, Fault.SHORT)]
        lines = list(map(self._planner.line_to_search, faulty))
        results = searcher.search(lines, cancelled)
        retries = [replace(part, result=result) for part, result in zip(faulty, results, strict=True)]
        if self._unsteered_retranslator:
            self._unsteered_retranslator.retranslate(retries, cancelled)
        for part, retry in zip(faulty, retries, strict=True):
            kept, other = sorted([part, retry], key=self._fault)
            part.result = _with_more_expansions(kept.result, other.result.expansions)

    def _better(self, part: Part, retry: Plan | None) -> list[Part]:
        if retry is None:
            return [part]
        terms = self._planner.phrases_to_search(part).required
        text = " ".join(clause.result.text for clause in retry.parts)
        keeps_terms = count_met(terms, text) >= count_met(terms, part.result.text)
        if keeps_terms and max(map(self._fault, retry.parts)) < self._fault(part):
            retry.parts[0].result = _with_more_expansions(retry.parts[0].result, part.result.expansions)
            return with_clauses(part, retry)
        part.result = _with_more_expansions(part.result, sum(clause.result.expansions for clause in retry.parts))
        return [part]

    def _fault(self, part: Part) -> Fault:
        return fault_of(part.segment, part.result, self._vocabulary)

    def _restore(self, parts: list[Part]) -> None:
        """Puts back into each hypothesis what was taken out of its source."""
        parts = [part for part in parts if part.segment.has_markup]
        attention = self._attention(
            [
                (part, rank)
                for part in parts
                for rank, hypothesis in enumerate(part.result.hypotheses)
                if hypothesis.tokens and needs_attention(part.segment, hypothesis.text)
            ]
        )
        for part in parts:
            segment = part.segment
            terms = self._planner.terms(part) if part.result.hypotheses else []
            hypotheses = []
            for rank, hypothesis in enumerate(part.result.hypotheses):
                looks, words = attention.get((part, rank)), hypothesis.words
                text = restored(segment, hypothesis.text, looks, terms)
                words = words and restored(segment, " ".join(words), looks, terms).split()
                hypotheses.append(replace(hypothesis, text=text, words=words))
            part.result = replace(part.result, hypotheses=hypotheses)

    def _attention(self, hypotheses: list[tuple[Part, int]]) -> dict[tuple[Part, int], Attention]:
        """For each of these, by its part and rank."""
        wanted = {
            (part, rank): list(map(self._vocabulary.token, part.result.hypotheses[rank].tokens))
            for part, rank in hypotheses
        }
        if not (wanted and self._searcher.reader):
            return {}
        alignments = self._searcher.reader.align([(part.segment.text, tokens) for (part, _), tokens in wanted.items()])
        return {
            key: Attention(alignment, [len(self._vocabulary.surface(token).replace(b" ", b"")) for token in tokens])
            for (key, tokens), alignment in zip(wanted.items(), alignments, strict=True)
        }

    def _result(self, line_id: int, plan: Plan) -> Result:
        count = self._searcher.settings.nbest if self._samples else 1
        result = self._joined(line_id, plan) if plan.parts else Result(line_id, "ok", [self._copied(plan.tail)] * count)
        if plan.mark is None:
            return result
        return replace(result, hypotheses=[marked(each, plan.mark) for each in result.hypotheses])

    def _joined(self, line_id: int, plan: Plan) -> Result:
        if plan.is_one_search:
            return plan.parts[0].result
        results = [part.result for part in plan.parts]
        expansions = sum(result.expansions for result in results)
        worst = max(results, key=lambda result: _STATUSES.index(result.status))
        if worst.status == "failed":
            return replace(worst, expansions=expansions)
        pieces, after = [], ""
        for part in plan.parts:
            pieces.append(Piece(after + part.lead + part.segment.before, part.result.hypotheses, part.starts_sentence))
            after = part.segment.after
        settings = self._searcher.settings
        if self._samples:
            hypotheses = zipped(pieces, after + plan.tail, settings.length_norm, self._vocabulary.eos)
        else:
            hypotheses = joined(pieces, after + plan.tail, settings.nbest, settings.length_norm, self._vocabulary.eos)
        return Result(line_id, worst.status, hypotheses, expansions, worst.message)

    def _copied(self, text: str) -> Hypothesis:
        """For a line that has nothing to translate."""
        token_scores = {name: [0.0] for name in self._names}
        words = None if self._vocabulary.subwords else text.split()
        return Hypothesis(text.strip(" "), [], 0.0, dict.fromkeys(self._names, 0.0), token_scores, [], words)


def _with_more_expansions(result: Result, expansions: int) -> Result:
    return replace(result, expansions=result.expansions + expansions) if expansions else result
