"""The slots of a batch's memory, and which of them each prefix sees. Training and decoding both use these."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Ints, compiled, offsets_of, ranges
from sgnmt_py.constraints.phrases import Constraint
from sgnmt_py.constraints.scenarios import is_unspaced_letter
from sgnmt_py.neural.kernels.interface import Step
from sgnmt_py.neural.nodes import SENTENCE, TOKEN
from sgnmt_py.vocabulary import Vocabulary

Spelled = tuple[tuple[int, ...], ...]
"""The tokens of each of a constraint's alternatives."""

MAX_PIECES = 1024
NULL_SLOT = 0  # seen by every prefix, and stands for using no constraint
FIRST_ROW = 1  # slot `s` is this row of the decoder's pools, plus `s`
_PIECES_AHEAD = 4


class Masking(NamedTuple):
    """Which slots are hidden from a prefix."""

    produced: bool  # those of the constraints that it holds
    out_of_turn: bool  # those whose phrase's earlier pieces are not its last ones


def spelled(constraint: Constraint, vocabulary: Vocabulary) -> Spelled:
    return tuple(tokens for phrase in constraint for tokens in _spellings(phrase.text, vocabulary))


def _spellings(text: str, vocabulary: Vocabulary) -> Spelled:
    """A phrase follows a space. In a script without spaces it mostly does not, and then its pieces may differ."""
    first, *others = text.split()
    rest = tuple(token for word in others for token in vocabulary.spell(word))
    spaced = vocabulary.spell(first) + rest
    if not is_unspaced_letter(first[0]):
        return (spaced,)
    attached = vocabulary.spell(first, attached=True) + rest
    differs_by_a_space_alone = spaced[-len(attached) :] == attached
    return (attached,) if differs_by_a_space_alone else (attached, spaced)


def piece_count(constraints: Sequence[Spelled]) -> int:
    return sum(len(phrase) for constraint in constraints for phrase in constraint)


class Slots:
    """The null slot, and then one for each piece of each phrase. Arrays of offsets give what belongs to what."""

    def __init__(self, sentences: Sequence[Sequence[Spelled]], vocabulary: Vocabulary) -> None:
        null: Spelled = ((vocabulary.eos,),)
        sentences = [[null], *sentences]
        constraints = [constraint for sentence in sentences for constraint in sentence]
        phrases = [phrase for constraint in constraints for phrase in constraint]
        self._constraints = offsets_of([len(sentence) for sentence in sentences])
        self._phrases = offsets_of([len(constraint) for constraint in constraints])
        self._slots = offsets_of([len(phrase) for phrase in phrases])
        self._earlier_copies = np.array(
            [list(sentence[:place]).count(each) for sentence in sentences for place, each in enumerate(sentence)]
        )
        self.tokens = np.array([token for phrase in phrases for token in phrase])
        self.pieces = np.where(self.tokens < vocabulary.size, self.tokens, vocabulary.unk)
        self.sentence_lengths = np.diff(self._slots[self._phrases[self._constraints]])

        phrase, places = ranges(np.zeros(len(phrases), np.int64), np.diff(self._slots))
        self.previous = np.where(places > 0, np.roll(self.pieces, 1), vocabulary.eos)
        ahead = np.arange(len(self))[:, None] + np.arange(1, _PIECES_AHEAD + 1)
        self.ahead = self.pieces[np.minimum(ahead, self._slots[phrase + 1, None] - 1)]

    def __len__(self) -> int:
        return len(self.tokens)

    def seen(self, step: Step, table: Ints, masking: Masking) -> tuple[Ints, Ints]:
        """How many slots each prefix sees, and those slots, each prefix's led by the null slot."""
        sentences, prefixes = table[step.nodes, SENTENCE] + 1, table[step.paths, TOKEN]
        most = len(sentences) + int(self.sentence_lengths[sentences].sum())
        layout = self._constraints, self._phrases, self._slots, self._earlier_copies, self.pieces
        return _seen(sentences, step.path_first, step.path_count, prefixes, *layout, *masking, most)

    def seen_padded(self, step: Step, table: Ints, masking: Masking) -> Ints:
        """The same with a row for each prefix, filled up with the null slot."""
        counts, slots = self.seen(step, table, masking)
        padded = np.full((len(counts), counts.max()), NULL_SLOT)
        padded[np.arange(counts.max()) < counts[:, None]] = slots
        return padded


@compiled
def _matches(prefix: Ints, end: int, phrase: Ints, length: int) -> bool:
    """Whether the phrase's first pieces are those before `end`."""
    place = 0
    while place < length <= end and prefix[end - length + place] == phrase[place]:
        place += 1
    return place == length


@compiled
def _seen(
    sentences: Ints, first: Ints, count: Ints, prefixes: Ints, constraints: Ints, phrases: Ints, slots: Ints,
    earlier_copies: Ints, pieces: Ints, hides_produced: bool, hides_out_of_turn: bool, most: int,
) -> tuple[Ints, Ints]:  # fmt: skip
    counts, seen, size = np.empty(len(sentences), np.int64), np.empty(most, np.int64), 0
    for row, sentence in enumerate(sentences):
        prefix, row_start = prefixes[first[row] : first[row] + count[row]], size
        seen[size] = NULL_SLOT
        size += 1
        for constraint in range(constraints[sentence], constraints[sentence + 1]):
            constraint_start, produced = size, 0
            for number in range(phrases[constraint], phrases[constraint + 1]):
                phrase = pieces[slots[number] : slots[number + 1]]
                for end in range(len(phrase), len(prefix) + 1):
                    produced += prefix[end - 1] == phrase[-1] and _matches(prefix, end, phrase, len(phrase))
                for place in range(len(phrase)):
                    if not hides_out_of_turn or _matches(prefix, len(prefix), phrase, place):
                        seen[size] = slots[number] + place
                        size += 1
            if hides_produced and produced > earlier_copies[constraint]:
                size = constraint_start
        counts[row] = size - row_start
    return counts, seen[:size]
