"""Lexical constraints as a predictor: phrases that the output must hold, is rewarded for, or must avoid."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints
from sgnmt_py.constraints.glossary import Glossary
from sgnmt_py.constraints.inputs import required_of
from sgnmt_py.constraints.paths import paths_that_meet
from sgnmt_py.constraints.patterns import FULL_CREDIT, MAX_CONSTRAINTS, SentencePatterns, check_limits, patterns_for
from sgnmt_py.constraints.phrases import Constraint, Phrase, as_listed, describe, occurrences, parse_constraints
from sgnmt_py.constraints.scenarios import WordTable
from sgnmt_py.constraints.surfaces import Surfaces
from sgnmt_py.constraints.terms import TERM_FORMS, Term, outside_of, still_required, terms_in
from sgnmt_py.constraints.tracker import Tracker
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import LineFile, PathLike
from sgnmt_py.lattices.lattice import Automaton
from sgnmt_py.predictors.contract import FORBIDDEN, Job, Predictor, Proposal, Scope, Scorer
from sgnmt_py.sentence import Sentence
from sgnmt_py.vocabulary import Vocabulary


class Gathered(NamedTuple):
    """As a sentence's item: all that it requires and avoids, in place of its own phrases and its glossary terms."""

    required: list[Constraint]
    avoided: list[Constraint]


class _Prepared(NamedTuple):
    patterns: SentencePatterns
    lattice: Automaton | None  # the paths that meet the constraints
    forbids: bool  # whether any output is ruled out


class Constraints(Predictor):
    """Applies each sentence's own `constraints` and `avoid`, its entry in `constraints`, and its `glossary` terms.

    `constraints` is a file of tab-separated phrases, or a list with one list of constraints for each sentence.
    `hard` phrases must be in the output. Each one that is there scores `bonus`. Avoided phrases are always forbidden.
    A `Cmem` reads the required phrases too, so with `hard=False` they are its hints. A glossary's terms may inflect,
    take a capital and join a compound, unless `term_forms` is `exact`.
    """

    name = "constraints"
    proposes = False
    applies_constraints = True

    def __init__(
        self,
        constraints: PathLike | Iterable[Any] | None = None,
        glossary: PathLike | Glossary | WordTable | None = None,
        hard: bool = True,
        bonus: float = 0.0,
        term_forms: str = "inflected",
    ) -> None:
        if term_forms not in TERM_FORMS:
            raise SetupError(f"there are no term forms {term_forms!r}; choose from {', '.join(TERM_FORMS)}")
        if not 0 <= bonus < 1e15:
            raise SetupError(f"a constraint bonus is 0 or more, below 1e15, not {bonus}; to ban a phrase, avoid it")
        self.inputs = LineFile(constraints) if isinstance(constraints, str | os.PathLike) else constraints
        self.glossary = Glossary.read(glossary) if isinstance(glossary, str | os.PathLike) else glossary
        self.hard = hard
        self.has_banks = hard
        self.bonus = bonus
        self.term_forms = term_forms

    def bind(self, vocabulary: Vocabulary) -> None:
        super().bind(vocabulary)
        self._surfaces = Surfaces(vocabulary)
        self._can_write = cache(vocabulary.can_write)
        if isinstance(self.glossary, Glossary):
            self.glossary = self.glossary.for_languages(vocabulary.src_lang, vocabulary.trg_lang)

    def terms_in(self, text: str) -> list[Term]:
        if not isinstance(self.glossary, Glossary):
            return []
        return terms_in(text, self.glossary, inflects=self.term_forms == "inflected")

    def gather(self, sentence: Sentence, item: Any = None, with_terms: bool = True) -> Gathered:
        """Without `with_terms`, a glossary only forbids."""
        required = required_of(sentence, item, self.glossary if isinstance(self.glossary, WordTable) else None)
        avoided = parse_constraints(sentence.avoid, "avoid")
        terms = self.terms_in(sentence.text)
        forbidden = outside_of(required, (phrase for term in terms for phrase in term.forbidden))
        if with_terms:
            required += [term.forms for term in still_required(terms, required)]
        return Gathered(required, [*avoided, forbidden] if forbidden else avoided)

    def scope(self, item: Any) -> Scope:
        """A line's phrases are shared out among its sentences."""
        return Scope.SENTENCE

    def prepare(self, job: Job, item: Any) -> _Prepared:
        wanted, avoided = item if isinstance(item, Gathered) else self.gather(job.sentence, item)
        job.required = list(map(as_listed, wanted))
        job.glossary = self.glossary if isinstance(self.glossary, Glossary) else None
        required = wanted if self.hard or self.bonus else []  # mere hints are not tracked
        enforced = required if self.hard else []
        check_limits(list(map(as_listed, required)), list(map(as_listed, avoided)))
        unwanted = avoided if job.lattice else [*avoided, *self._unknowns_to_avoid(required, avoided)]
        patterns = patterns_for(required, unwanted, self._surfaces)
        _check_clashes(enforced, avoided)

        job.extra_length += sum(patterns.pieces)
        if enforced:
            job.banks = sum(patterns.pieces) + 1
        forbids = bool(enforced or unwanted)
        job.is_constrained = forbids
        lattice = None
        if job.lattice and forbids:
            lattice = paths_that_meet(job.lattice.tokens, patterns, enforced, avoided, self._surfaces)
        return _Prepared(patterns, lattice, forbids)

    def scorer(self, prepared: Sequence[_Prepared]) -> Scorer:
        if not (self.hard or self.bonus or any(each.forbids for each in prepared)):
            return _IdleScorer(len(prepared))
        return _ConstraintScorer(prepared, self._surfaces, self.hard, self.bonus)

    def _unknowns_to_avoid(self, required: Sequence[Constraint], avoided: Sequence[Constraint]) -> list[Constraint]:
        """What else to avoid while characters that the model lacks are still its unknown token."""
        if self.vocabulary.unk < 0:
            return []
        phrases = [*self._in_disguise(avoided), *self._runaway_unknowns(required), *self._lengthened(required)]
        return [(phrase,) for phrase in phrases]

    def _in_disguise(self, avoided: Sequence[Constraint]) -> Iterator[Phrase]:
        """`<unk>l` would be spelled out as `Öl`."""
        for phrase in self._unwritable(avoided):
            unknown = self.vocabulary.text([self.vocabulary.unk])
            text, _ = self.vocabulary.with_gaps(phrase.text, unknown)
            if text not in (phrase.text, unknown):
                yield replace(phrase, text=text)

    def _lengthened(self, required: Sequence[Constraint]) -> list[Phrase]:
        """`Rat<unk>` would pass for a whole word until its last letter is spelled out."""
        unknown = self.vocabulary.text([self.vocabulary.unk])
        phrases = chain.from_iterable(required) if self.hard else ()
        return [Phrase(phrase.text + unknown, stem=True) for phrase in phrases if phrase.ends_a_word]

    def _runaway_unknowns(self, required: Sequence[Constraint]) -> list[Phrase]:
        """A model that is made to write a character that it lacks is apt to repeat `<unk>` to the length limit."""
        lacking: set[str] = set()
        for phrase in self._unwritable(required):
            _, runs = self.vocabulary.with_gaps(phrase.text, "")
            lacking.update(runs)
        if not lacking:
            return []
        unknown = self.vocabulary.text([self.vocabulary.unk])
        return [Phrase(start + unknown, stem=True) for start in (*sorted(lacking), unknown, f"{unknown} ")]

    def _unwritable(self, constraints: Sequence[Constraint]) -> list[Phrase]:
        phrases = chain.from_iterable(constraints)
        return [phrase for phrase in phrases if not all(map(self._can_write, phrase.text.replace(" ", "")))]


def _check_clashes(required: Sequence[Constraint], avoided: Sequence[Constraint]) -> None:
    """Refuse a constraint whose every alternative holds an avoided phrase."""
    for constraint in required if avoided else ():
        clashes = [[each for each in avoided if _rules_out(each, phrase)] for phrase in constraint]
        if all(clashes):
            raise InputError(f"{describe(constraint)} is required but {describe(clashes[0][0])} is avoided; drop one")


def _rules_out(avoided: Constraint, phrase: Phrase) -> bool:
    """A stem can escape by going on, for which any letter stands."""
    text = phrase.text + "x" if phrase.stem else phrase.text
    return occurrences(avoided, text) > 0


class _IdleScorer(Scorer):
    """Hints alone leave nothing to track."""

    step_range = (0.0, 0.0)

    def __init__(self, sentences: int) -> None:
        self._sentences = sentences

    def start(self) -> Ints:
        return np.zeros(self._sentences, np.int64)

    def advance(self, states: Ints, tokens: Ints) -> Ints:
        return states

    def score(self, states: Ints, tokens: Ints) -> Floats:
        return np.zeros(len(states))


class _ConstraintScorer(Scorer):
    def __init__(self, prepared: Sequence[_Prepared], surfaces: Surfaces, hard: bool, bonus: float) -> None:
        sentences = [each.patterns for each in prepared]
        self._tracker = Tracker(sentences, [each.lattice for each in prepared], surfaces, hard, bonus)
        self._hard = hard
        self._sentences = sentences
        occurrence_counts = np.array([len(sentence.pieces) for sentence in sentences])
        self._full_bonus = self._tracker.rate * (FULL_CREDIT * occurrence_counts)  # [sentences]
        self._lowest_step = np.where([each.forbids for each in prepared], FORBIDDEN, -self._full_bonus)  # [sentences]
        # One token can end many phrases. A bound from this batch's phrases would let sentences affect each other.
        self.step_range = (-bonus * MAX_CONSTRAINTS, bonus * MAX_CONSTRAINTS)

    def start(self) -> Ints:
        return self._tracker.starts

    def advance(self, states: Ints, tokens: Ints) -> Ints:
        return self._tracker.advance(states, tokens)

    def score(self, states: Ints, tokens: Ints) -> Floats:
        return self._tracker.score(states, tokens)

    def propose(self, states: Ints, width: int) -> Proposal:
        """Any other token is paid at most what the hypothesis is already owed."""
        rows, tokens = self._tracker.next_tokens(states)
        records = self._tracker.states.take(states)
        owed = self._tracker.rate * (records["credit"] - records["paid"])
        return Proposal(rows, tokens, self.score(states[rows], tokens), self._lowest_step[records["sentence"]], owed)

    def outlook(self, states: Ints) -> tuple[Floats, Floats]:
        """At worst all that was paid is taken back, and at best the rest of the bonus follows."""
        records = self._tracker.states.take(states)
        paid = self._tracker.rate * records["paid"]
        return -paid, self._full_bonus[records["sentence"]] - paid

    def progress(self, states: Ints, tokens: Ints) -> Ints | None:
        return self._tracker.progress(states, tokens) if self._hard else None

    def spellings(self) -> tuple[Ints, Ints]:
        """With `remaining_costs`, this lets search forecast what the phrases will cost."""
        owners = np.repeat(np.arange(len(self._sentences)), [len(each.pieces) for each in self._sentences])
        tokens = np.full((len(owners), 1 + max(max(each.pieces, default=0) for each in self._sentences)), -1)
        for row, spelling in zip(tokens, chain.from_iterable(each.spellings for each in self._sentences), strict=True):
            row[: len(spelling)] = spelling
        return owners, tokens

    def remaining_costs(self, states: Ints, tokens: Ints, costs: Floats) -> Floats:
        return self._tracker.remaining_costs(states, tokens, costs)
