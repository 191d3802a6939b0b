"""Which n-grams of tokens a sentence's matches make likely, and the scorer that pays for them."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, offsets_of
from sgnmt_py.hashing import distinct, find, intern_row, new_table, table_of
from sgnmt_py.lm.reward_trie import RewardContexts, reward_trie
from sgnmt_py.predictors.contract import Proposal, Scorer
from sgnmt_py.predictors.tm.memory import GAP, Matches

Spell = Callable[[str], Sequence[int]]

_START, _NO_TOKEN = -2, -1
_ORDER = 4
# Chosen on software text.
_LEAST_VALUE = 0.2  # less would cost time and gain nothing
_SMALL_GAIN = 1.0  # more than a token can earn unless it continues an n-gram
_WIDE = 17  # more than any search asks for at first


class Ngrams(NamedTuple):
    tokens: Ints  # end to end
    lengths: Ints
    values: Floats
    budgets: Floats


_NO_NGRAMS = Ngrams(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))


def likely_ngrams(matches: Matches, spell: Spell, doubt: float) -> Ngrams:
    """An n-gram is worth the share of the matches with some key of the sentence that have it, for its best key.

    So what translates a shared word stands out with no alignment. Each match votes with its similarity, and `doubt`
    votes against, so that one match alone counts for less than several that agree.
    """
    targets = [_tokens(target, spell) for _, target in matches.without_copies()]
    tokens = np.fromiter(chain.from_iterable(targets), np.int64)
    votes = matches.has_key * matches.similarities  # [keys, matches]
    votes /= votes.sum(1, keepdims=True) + doubt
    return Ngrams(*_likely(tokens, offsets_of(list(map(len, targets))), votes.T.copy()))


def _tokens(target: str, spell: Spell) -> list[int]:
    """Without the end token: a reward for ending as a shorter match does would cut the translation short."""
    tokens = [_START]
    for stretch in target.split(GAP):
        tokens += chain.from_iterable(map(spell, stretch.split()))
        tokens.append(_NO_TOKEN)
    return tokens


@compiled
def _counted(tokens: Ints, offsets: Ints) -> tuple[Ints, Ints]:
    """The distinct n-grams, [n-grams, order] filled up with `_NO_TOKEN`, and their counts, [n-grams, targets]."""
    ngrams = np.empty((_ORDER * len(tokens), _ORDER), np.int64)
    counts = np.zeros((len(ngrams), len(offsets) - 1), np.int64)
    table = new_table(len(ngrams))
    size = 0
    for target in range(len(offsets) - 1):
        for start in range(offsets[target], offsets[target + 1]):
            for length in range(1, min(_ORDER, offsets[target + 1] - start) + 1):
                if tokens[start + length - 1] == _NO_TOKEN:
                    break
                for place in range(_ORDER):
                    ngrams[size, place] = tokens[start + place] if place < length else _NO_TOKEN
                ngram = intern_row(table, ngrams, size)
                counts[ngram, target] += 1
                size += ngram == size
    return ngrams[:size], counts[:size]


@compiled
def _likely(tokens: Ints, offsets: Ints, votes: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """`votes` is [matches, keys]. An n-gram is paid as often as one match has it."""
    ngrams, counts = _counted(tokens, offsets)
    shares = np.empty(votes.shape[1])
    values = np.zeros(len(ngrams))
    budgets = np.zeros(len(ngrams))
    for ngram in range(len(ngrams)):
        shares[:] = 0
        for match in range(len(votes)):
            if counts[ngram, match]:
                shares += votes[match]
        values[ngram] = shares.max()
        budgets[ngram] = values[ngram] * counts[ngram].max()
    kept = np.flatnonzero(values > _LEAST_VALUE)
    is_token = ngrams[kept] != _NO_TOKEN
    return ngrams[kept].ravel()[is_token.ravel()], is_token.sum(1), values[kept], budgets[kept]


class RewardScorer(Scorer):
    """A trie's labels are small, so the batch's tokens are numbered. The start is 0."""

    may_forbid = False
    usual_step = 1.0

    def __init__(self, prepared: Sequence[Ngrams | None]) -> None:
        lists = [each or _NO_NGRAMS for each in prepared]
        self._tokens, labels = distinct(np.concatenate([[_START], *(each.tokens for each in lists)]))
        self._table = table_of(self._tokens)
        own_labels = np.split(labels[1:], np.cumsum([len(each.tokens) for each in lists])[:-1])
        tries = [reward_trie(own, *each[1:]) for own, each in zip(own_labels, lists, strict=True)]
        self._contexts = RewardContexts(tries, 0)
        self._highest = np.array([trie["most"].max() for trie in tries])
        self.step_range = (0.0, self._highest.max())

    def sentence_ranges(self) -> tuple[float, Floats]:
        return 0.0, self._highest

    def start(self) -> Ints:
        return self._contexts.starts

    def advance(self, states: Ints, tokens: Ints) -> Ints:
        return self._contexts.score(states, self._labels(tokens))[1]

    def score(self, states: Ints, tokens: Ints) -> Floats:
        return self._contexts.gains(states, self._labels(tokens))

    def propose(self, states: Ints, width: int) -> Proposal:
        """Listing a token makes the neural model score it. So small gains are only bounded, until search widens."""
        rows, labels, gains, rest = self._contexts.gaining(states, 0.0 if width >= _WIDE else _SMALL_GAIN)
        is_token = labels > 0
        return Proposal(rows[is_token], self._tokens[labels[is_token]], gains[is_token], 0.0, rest)

    def _labels(self, tokens: Ints) -> Ints:
        labels = find(self._table, self._tokens, tokens)
        return np.where(labels < 0, len(self._tokens), labels)
