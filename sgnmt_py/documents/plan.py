"""Decides in which parts a line is searched, and what each predictor is given for each part."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sgnmt_py.constraints.inputs import required_of
from sgnmt_py.constraints.phrases import Constraint, Phrase, as_listed, parse_constraints
from sgnmt_py.constraints.terms import Term, still_required
from sgnmt_py.documents.capitals import in_any_case, in_sentence_case
from sgnmt_py.documents.markup import Atom, Kind, Markup
from sgnmt_py.documents.segment import Segment, as_margin, has_words, segment_of, unused_prefix
from sgnmt_py.documents.splitting import clauses, sentences
from sgnmt_py.documents.token_marks import CLAUSE_END, Reference, copy_mark
from sgnmt_py.errors import InputError
from sgnmt_py.predictors.constraints import Constraints, Gathered
from sgnmt_py.predictors.contract import Predictor, Scope
from sgnmt_py.predictors.forced import Forced
from sgnmt_py.runtime.feed import Line
from sgnmt_py.sentence import Result, Sentence
from sgnmt_py.vocabulary import END

MAX_CHARACTERS = 200_000
_NOT_YET_SEARCHED = Result(0, "ok")


@dataclass(eq=False)
class Part:
    """What is searched as one sentence."""

    segment: Segment
    lead: str  # the text that is copied between the part before and this one
    line: Line  # for the searcher, with the segment's text
    starts_sentence: bool = True
    result: Result = _NOT_YET_SEARCHED


@dataclass
class Plan:
    """The parts of a line, or of a sentence that is tried again. `phrases` are required somewhere in them."""

    parts: list[Part]
    tail: str
    mark: str | None = None  # the first token of each hypothesis
    phrases: Sequence[Constraint] = ()
    scope: Scope = Scope.SENTENCE

    @property
    def is_one_search(self) -> bool:
        """Whether the result of its one part is all of the line's."""
        first = self.parts[0]
        has_margin = first.lead or first.segment.before or first.segment.after or self.tail
        return len(self.parts) == 1 and not (has_margin or self.mark)

    def requiring(self, phrases: Sequence[Constraint]) -> "Plan":
        return Plan(self.parts, self.tail, self.mark, phrases, self.scope)


class Planner:
    def __init__(self, predictors: Sequence[Predictor], splits: bool, markup: Markup | None) -> None:
        self._predictors, self._splits, self._markup = predictors, splits, markup
        self._vocabulary = predictors[0].vocabulary
        self._language = next(filter(None, (each.vocabulary.src_lang for each in predictors)), "en")
        self.constraints = next((each for each in predictors if isinstance(each, Constraints)), None)
        self._constraints = predictors.index(self.constraints) if self.constraints else -1
        self._forced = {index: each for index, each in enumerate(predictors) if isinstance(each, Forced)}
        self._context_sentences = max(each.context_sentences for each in predictors)

    @property
    def target_language(self) -> str | None:
        return self._vocabulary.trg_lang

    def plan(self, line: Line) -> Plan:
        """InputError fails the line."""
        scope = max(predictor.scope(item) for predictor, item in zip(self._predictors, line.items, strict=True))
        plan = _as_written(line) if scope is Scope.VERBATIM else self._in_parts(line, scope)
        plan.scope = scope
        if self._context_sentences:
            self._give_context(plan, line.sentence.context or ())
        return plan

    def _in_parts(self, line: Line, scope: Scope) -> Plan:
        if len(line.sentence.text) > MAX_CHARACTERS:
            raise InputError(f"the source is longer than the limit of {MAX_CHARACTERS:,} characters: split the line")
        phrases, line = self._phrases_apart(line)
        if self._forced:
            return self._forced_plan(line, phrases, self._references(line))
        return self._free_plan(line, phrases, self._splits and scope is Scope.SENTENCE)

    def _give_context(self, plan: Plan, preceding_lines: Sequence[str]) -> None:
        """Each part gets the sentences before it, on its own line and on earlier ones."""
        preceding: deque[str] = deque(maxlen=self._context_sentences)
        for text in preceding_lines:
            text = text[-MAX_CHARACTERS:]
            atoms = self._markup.atoms(text) if self._markup else [Atom(text)]
            preceding.extend(map(_as_text, sentences(atoms, self._language) if self._splits else [atoms]))
        context: tuple[str, ...] = ()
        for part in plan.parts:
            if part.starts_sentence:  # a later clause has the context of its sentence
                context = tuple(preceding)
                preceding.append("")
            part.line = replace_sentence(part.line, context=context)
            preceding[-1] = f"{preceding[-1]} {_as_text(part.segment.atoms)}".strip()

    def in_clauses(self, part: Part) -> Plan:
        """A plan for one part, in smaller ones."""
        line = replace_sentence(part.line, constraints=())
        plan = self._plan_of(line, clauses(part.segment.atoms), part.segment.prefix)
        for clause in plan.parts[1:]:
            clause.starts_sentence = False
        return plan.requiring(part.line.sentence.constraints)

    def phrases(self, part: Part, with_terms: bool = True) -> Gathered:
        """All that a part requires and avoids, with the characters that will be put back as the model writes them."""
        if self.constraints is None:
            return Gathered(required_of(part.line.sentence), [])
        item = part.line.items[self._constraints]
        required, avoided = self.constraints.gather(_as_matched(part), item, with_terms)
        return Gathered([_as_seen(constraint, part.segment) for constraint in required], avoided)

    def phrases_to_search(self, part: Part, with_terms: bool = True) -> Gathered:
        required, avoided = self.phrases(part, with_terms)
        return Gathered(in_any_case(required) if part.segment.is_in_capitals else required, avoided)

    def terms(self, part: Part) -> list[Constraint]:
        return self.phrases(part).required

    def glossary_terms(self, part: Part) -> list[Term]:
        """Those of the glossary that `phrases_to_search` requires."""
        assert self.constraints
        sentence = _as_matched(part)
        terms = still_required(self.constraints.terms_in(sentence.text), parse_constraints(sentence.constraints))
        forms = [_as_seen(term.forms, part.segment) for term in terms]
        forms = in_any_case(forms) if part.segment.is_in_capitals else forms
        return [term._replace(forms=own) for term, own in zip(terms, forms, strict=True)]

    def line_to_search(self, part: Part, with_terms: bool = True) -> Line:
        if self.constraints is None or (with_terms and not (part.segment.copies or part.segment.is_in_capitals)):
            return part.line
        return self.line_with(part, self.phrases_to_search(part, with_terms))

    def line_with(self, part: Part, phrases: Gathered) -> Line:
        return part.line._replace(items=_with_item(part.line.items, self._constraints, phrases))

    def _free_plan(self, line: Line, phrases: list[Constraint], splits: bool) -> Plan:
        text = line.sentence.text
        if self._markup is None:
            return self._divided(line, [Atom(text)], None, splits, bool(phrases)).requiring(phrases)
        atoms, terms = self._markup.atoms(text), []
        if any(atom.kind is not Kind.TEXT for atom in atoms):
            phrases = _not_met_by_copying(phrases, atoms)
            found = self.constraints.gather(Sentence(text)).required if self.constraints else []
            terms = _texts_of([*phrases, *map(as_listed, found)])
            if terms:  # what a longer term spells out is written by search, and must not be copied as well
                atoms = self._markup.atoms(text, lambda copied: any(copied in term for term in terms if term != copied))
            terms += _texts_of(parse_constraints(line.sentence.avoid, "avoid"))
        prefix = unused_prefix(" ".join([text, *terms]))
        return self._divided(line, atoms, prefix, splits, bool(phrases)).requiring(phrases)

    def _forced_plan(self, line: Line, phrases: list[Constraint], references: dict[int, Reference]) -> Plan:
        first, atoms = next(iter(references.values())), [Atom(line.sentence.text)]
        if first.prefix:
            if self._markup is None:
                raise InputError("the reference's tokens were found with copying on: turn it on to force them")
            written = self._vocabulary.text(map(self._vocabulary.token, first.tokens))
            atoms = self._markup.atoms(line.sentence.text, lambda copied: copied in written)
            phrases = _not_met_by_copying(phrases, atoms)
        plan = self._divided(line, atoms, first.prefix, self._splits, bool(first.tokens))
        if len(plan.parts) > 1 and not first.is_divided:
            plan = self._divided(line, atoms, first.prefix, False, bool(first.tokens))
        return (self._with_references(plan, references) if plan.parts else plan).requiring(phrases)

    def _divided(self, line: Line, atoms: list[Atom], prefix: str | None, splits: bool, must_search: bool) -> Plan:
        """A line of nothing but things to copy has no parts, unless something must be written for it."""
        plan = self._plan_of(line, sentences(atoms, self._language) if splits else [atoms], prefix)
        if plan.parts:
            return plan
        if all(atom.kind is Kind.TEXT for atom in atoms):
            return _as_written(line)
        return self._plan_of(line, [atoms], prefix, needs_words=False) if must_search else plan

    def _plan_of(self, line: Line, pieces: list[list[Atom]], prefix: str | None, needs_words: bool = True) -> Plan:
        parts, lead = [], ""
        for atoms in pieces:
            if has_words(atoms) or not needs_words:
                segment = segment_of(atoms, self._vocabulary, prefix)
                if prefix and not line.sentence.avoid:  # putting capitals back could spell what is to be avoided
                    segment = in_sentence_case(segment)
                own_line = line if segment.text == line.sentence.text else replace_sentence(line, text=segment.text)
                parts.append(Part(segment, lead, own_line))
                lead = ""
            else:
                lead += as_margin(atoms)
        has_markup = any(atom.kind is not Kind.TEXT for atoms in pieces for atom in atoms)
        is_masked = has_markup or any(part.segment.has_markup for part in parts)
        return Plan(parts, lead, copy_mark(prefix) if prefix and is_masked else None)

    def _phrases_apart(self, line: Line) -> tuple[list[Constraint], Line]:
        """What the whole line requires, and the line without that."""
        items = list(line.items)
        listed = None
        if self.constraints:
            listed, items[self._constraints] = items[self._constraints], None
        if listed is None and not line.sentence.constraints:
            return [], line
        return required_of(line.sentence, listed), replace_sentence(line._replace(items=tuple(items)), constraints=())

    def _references(self, line: Line) -> dict[int, Reference]:
        """What each `Forced` is given, by its number."""
        return {index: Reference.of(each.pieces(line.id, line.items[index])) for index, each in self._forced.items()}

    def _with_references(self, plan: Plan, references: dict[int, Reference]) -> Plan:
        """Gives each part its stretch of the forced tokens."""
        by_sentence = next(iter(references.values())).cut_at(END)
        parts = []
        for part, tokens in zip(plan.parts, by_sentence, strict=False):
            parts += with_clauses(part, self.in_clauses(part)) if CLAUSE_END in tokens else [part]
        for index, reference in references.items():
            stretches = reference.cut_at(END, CLAUSE_END)
            if len(stretches) != len(parts) or len(by_sentence) != len(plan.parts):
                raise InputError(
                    f"the reference holds the end token {len(stretches) - 1} times, but its source has "
                    f"{len(plan.parts)} sentences: put the end token only between sentences"
                )
            for part, stretch in zip(parts, stretches, strict=True):
                part.line = part.line._replace(items=_with_item(part.line.items, index, stretch))
        return replace(plan, parts=parts)


def _as_written(line: Line) -> Plan:
    text = line.sentence.text
    return Plan([Part(Segment([Atom(text)], text), "", line)], "")


def _as_matched(part: Part) -> Sentence:
    """A glossary sees the capitals that the model is spared."""
    sentence = part.line.sentence
    return replace(sentence, text=sentence.text.upper()) if part.segment.is_in_capitals else sentence


def _as_seen(constraint: Constraint, segment: Segment) -> Constraint:
    changed = {copy.original: copy.seen for copy in segment.copies if len(copy.original) == 1 and not copy.is_stand_in}
    table = str.maketrans(changed)

    def as_written(phrase: Phrase) -> Phrase:
        words = [word.translate(table) if word in segment.text else word for word in phrase.text.split(" ")]
        return replace(phrase, text=" ".join(words))

    return tuple(map(as_written, constraint)) if changed else constraint


def _as_text(atoms: Sequence[Atom]) -> str:
    """Without what is copied, or the model would copy it into another sentence's translation."""

    def shown(atom: Atom) -> str:
        if atom.kind in (Kind.TEXT, Kind.ENTITY) or atom.is_tag:
            return atom.reading
        return "…"

    return " ".join("".join(map(shown, atoms)).split())


def _texts_of(constraints: Iterable[Constraint]) -> list[str]:
    return [phrase.text for constraint in constraints for phrase in constraint]


def replace_sentence(line: Line, **changes: Any) -> Line:
    return line._replace(sentence=replace(line.sentence, **changes))


def with_clauses(part: Part, clauses: Plan) -> list[Part]:
    """The parts that take this one's place."""
    first, last = clauses.parts[0], clauses.parts[-1]
    first.lead = part.lead + first.lead
    last.segment = replace(last.segment, after=last.segment.after + clauses.tail)
    return clauses.parts


def _not_met_by_copying(phrases: Sequence[Constraint], atoms: Sequence[Atom]) -> list[Constraint]:
    copied = Counter(atom.text for atom in atoms if atom.kind is not Kind.TEXT)
    remaining = []
    for constraint in phrases:
        if met := next((phrase.text for phrase in constraint if copied[phrase.text]), None):
            copied[met] -= 1
        else:
            remaining.append(constraint)
    return remaining


def _with_item(items: tuple[Any, ...], index: int, item: Any) -> tuple[Any, ...]:
    return (*items[:index], item, *items[index + 1 :])
