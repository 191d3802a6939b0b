"""N-gram rewards, from SGNMT's `ngramc` files or from a lattice's posteriors."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from sgnmt_py.arrays import Floats, Ints, offsets_of
from sgnmt_py.errors import InputError
from sgnmt_py.files import PathLike, read_lines
from sgnmt_py.lattices.labels import FIELD
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.posteriors import MAX_ORDER, NO_WORD, posteriors_and_counts
from sgnmt_py.lm.model import Contexts, WordModel
from sgnmt_py.lm.reward_trie import RewardContexts, reward_trie
from sgnmt_py.lm.words import START, UNKNOWN, Rename, WordList

DEFAULT_ORDER = 4
MAX_REWARD = 1e9


class Rewards(WordModel):
    """The n-grams' `words` are indices into `names`, laid end to end. `order` keeps only those of that length."""

    probabilities = False

    def __init__(
        self, names: Sequence[str], words: Ints, lengths: Ints, values: Floats, budgets: Floats, order: int | None
    ) -> None:
        self.words = WordList(names)
        ids = self.words.ids(names)[words]
        has_unknown = np.logical_or.reduceat(ids == UNKNOWN, offsets_of(lengths)[:-1])  # it stands for all other words
        counts = ~has_unknown & (lengths == (order or lengths))
        self.nodes = reward_trie(ids, lengths, np.where(counts, values, 0.0), budgets)
        self.highest = float(self.nodes["most"].max(initial=0, where=self.nodes["label"] != START))

    @classmethod
    def batch(cls, models: Sequence[Self]) -> Contexts:
        return RewardContexts([model.nodes for model in models], START)


def read_rewards(path: PathLike, order: int | None = None, rename: Rename = list, clip: bool = True) -> Rewards:
    """Lines of `word word : value`, with words or ids. With `clip`, each n-gram earns its value once."""
    ids: dict[str, int] = {}
    words, lengths, values = [], [], []
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        if "\r" in line.strip():
            raise InputError(f"{path}, line {number}: a carriage return does not end a line; save it with LF or CRLF")
        text, _, value = line.rpartition(":")
        ngram = FIELD.findall(text)
        try:
            values.append(float(value))
        except ValueError:
            values.append(np.nan)
        if not (1 <= len(ngram) <= MAX_ORDER and abs(values[-1]) < MAX_REWARD):
            raise InputError(
                f"{path}, line {number}: expected 1 to {MAX_ORDER} words, a colon and a number whose size is below "
                f"{MAX_REWARD:g}, as in `ein Hund : 0.5`"
            )
        words += [ids.setdefault(word, len(ids)) for word in ngram]
        lengths.append(len(ngram))
    budgets = np.array(values) if clip else np.full(len(values), np.inf)
    names = rename(list(ids))
    return Rewards(names, np.array(words, np.int64), np.array(lengths, np.int64), np.array(values), budgets, order)


def lattice_rewards(lattice: Lattice, order: int | None = None, scale: float = 1.0, clip: bool = True) -> Rewards:
    """Each n-gram is worth its posterior, and with `clip` earns at most its expected count in all.

    The lattice has no `<s>` or `</s>` arcs.
    """
    found, counts = posteriors_and_counts(lattice, order or DEFAULT_ORDER, scale)
    present = found.ngrams != NO_WORD
    names = found.words if lattice.words is None else (*found.words, "<eps>")  # or numbers would pass for ids
    budgets = counts if clip else np.full(len(counts), np.inf)
    return Rewards(names, found.ngrams[present], present.sum(axis=1), found.posteriors, budgets, order)
