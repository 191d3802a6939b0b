"""One sentence's phrases as patterns to find in the bytes of the output, with the tokens that spell them.

Each required occurrence has one bit of a mask, and the repeats of a constraint have neighbouring bits. A hypothesis
starts with all of them set, and with ALLOWED. A pattern's mask says which bits it can clear when it is found.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sgnmt_py.constraints.phrases import Constraint, Phrase
from sgnmt_py.constraints.surfaces import Surfaces
from sgnmt_py.errors import InputError

MAX_CONSTRAINTS = 62
MAX_CHARACTERS = 20_000
ALLOWED = 1 << MAX_CONSTRAINTS
"""The bit that an avoided phrase clears."""
FULL_CREDIT = 1 << 20
"""What a constraint that is met counts for. A partial match has a share of it, in integers so that sums are exact."""


class Continuation(NamedTuple):
    """A token that goes on with a pattern of which `position` bytes have been matched."""

    position: int
    token: int
    bit: int  # the constraint's last, which stays set until all its repeats are met
    pieces_done: int  # how many of the constraint's pieces the match so far counts as
    credit: int  # what the match so far has earned


class Pattern(NamedTuple):
    text: bytes
    needs_boundary_before: bool
    needs_boundary_after: bool
    mask: int
    continuations: list[Continuation]
    joins: bool  # whether it may begin inside a word


class SentencePatterns(NamedTuple):
    patterns: list[Pattern]
    masks: dict[Constraint, int]  # of the required constraints
    pieces: list[int]  # for each bit, the tokens in its constraint's longest alternative
    spellings: list[list[int]]  # for each bit, the tokens of its constraint's first alternative

    @property
    def avoids(self) -> bool:
        return any(pattern.mask == ALLOWED for pattern in self.patterns)

    @property
    def looks_inside_words(self) -> bool:
        return any(pattern.joins for pattern in self.patterns)


class _Form(NamedTuple):
    """A phrase after a space, or attached to what precedes it, and how the model would spell that."""

    phrase: Phrase
    attached: bool
    text: bytes
    tokens: list[int]


def patterns_for(required: Sequence[Constraint], avoided: Sequence[Constraint], surfaces: Surfaces) -> SentencePatterns:
    sentence = SentencePatterns([], {}, [], [])
    for constraint, times in Counter(required).items():
        mask = ((1 << times) - 1) << len(sentence.pieces)
        last_bit = mask.bit_length() - 1
        forms = _forms(constraint, surfaces, spelled=True)
        longest = max(len(form.tokens) for form in forms if not form.attached) or 1
        sentence.masks[constraint] = mask
        sentence.pieces.extend([longest] * times)
        sentence.spellings.extend([forms[0].tokens] * times)
        for form in forms:
            sentence.patterns.append(_pattern(form, mask, _continuations(form, last_bit, longest, surfaces)))
    for constraint in avoided:
        for form in _forms(constraint, surfaces, spelled=False):
            sentence.patterns.append(_pattern(form, ALLOWED, []))
    return sentence


def check_limits(required: Sequence[Constraint], avoided: Sequence[Constraint]) -> None:
    if len(required) > MAX_CONSTRAINTS:
        raise InputError(f"{len(required)} constraints are over the limit of {MAX_CONSTRAINTS}; split the sentence")
    if sum(len(phrase.text) for constraint in (*required, *avoided) for phrase in constraint) > MAX_CHARACTERS:
        raise InputError(f"the phrases are over the limit of {MAX_CHARACTERS:,} characters for a sentence; give fewer")


def _forms(constraint: Constraint, surfaces: Surfaces, spelled: bool) -> list[_Form]:
    forms = []
    for given in constraint:
        if not given.is_searchable:
            continue
        phrase = surfaces.tracked(given)
        for attached, text in ((False, " " + phrase.text), (True, phrase.text)):
            # A compound is left to the model: search would attach the term to any word.
            tokens = surfaces.spell(phrase.text, attached) if spelled and not phrase.joins else []
            forms.append(_Form(phrase, attached, text.encode(), tokens))
    return forms


def _pattern(form: _Form, mask: int, continuations: list[Continuation]) -> Pattern:
    needs_boundary_before = form.attached and form.phrase.starts_a_word  # a space is one already
    return Pattern(form.text, needs_boundary_before, form.phrase.ends_a_word, mask, continuations, form.phrase.joins)


def _continuations(form: _Form, bit: int, longest: int, surfaces: Surfaces) -> list[Continuation]:
    """One for each token, and for a stem also the tokens that would finish and inflect it at once."""
    continuations = []
    position = 0
    for index, token in enumerate(form.tokens):
        # Progress is counted back from the end of the longest alternative, so that all arrive in the same bank.
        pieces_left = len(form.tokens) - index
        pieces_done = min(max(longest - pieces_left, 1), longest - 1) if index else 0
        credit = FULL_CREDIT * index // len(form.tokens)
        continuations.append(Continuation(position, token, bit, pieces_done, credit))
        if form.phrase.stem:
            completions = surfaces.completions(form.text[position:])
            continuations += [Continuation(position, other, bit, pieces_done, credit) for other in completions]
        position += len(surfaces.surface(token))
    return continuations
