"""Word classes, and a language model of them. It knows how rare words agree, and where they go."""

from typing import NamedTuple

import numpy as np

from sgnmt_py.alignment.shards import word_counts, word_shards
from sgnmt_py.alignment.text import Text
from sgnmt_py.arrays import Floats, Ints, compiled
from sgnmt_py.hiero.language_model import table_of
from sgnmt_py.lm.kneser_ney import KneserNey
from sgnmt_py.lm.trie import Table
from sgnmt_py.lm.words import END, UNKNOWN, WordList

FEATURE = "class_lm"
_CLASSES, _ORDER, _PASSES = 150, 4, 6
_MAX_NGRAMS = 4_000_000


class ClassModel(NamedTuple):
    """`classes` has, for each target word's id, the id of its class in `class_lm`."""

    classes: Ints
    class_lm: Table

    @staticmethod
    def of(text: Text, words: WordList) -> "ClassModel":
        found = cluster(text, _CLASSES)
        classed = Text(list(map(str, range(found.max() + 1))), found.astype(np.int32)[text.ids], text.offsets)
        lm = KneserNey(classed, _ORDER, _MAX_NGRAMS).model()
        classes = np.full(len(words.names), UNKNOWN)
        classes[words.ids(text.words)], classes[END] = lm.words.ids(classed.words)[found], END
        return ClassModel(classes, table_of(lm))


def cluster(text: Text, count: int) -> Ints:
    """Each word's class, of at most `count`, so that class bigrams predict the text well (Martin et al. 1998)."""
    boundary = len(text.words)
    stream, size = np.insert(text.ids, text.offsets, boundary), boundary + 1
    starts = (places[places < len(stream) - 1] for places in word_shards(stream))
    tallies = [np.unique(stream[each] * np.int64(size) + stream[each + 1], return_counts=True) for each in starts]
    keys, counts = map(np.concatenate, zip(*tallies, strict=True))
    firsts, seconds = np.divmod(keys, size)
    # A bigram is listed under both of its words, or once if they are the same.
    owners, listed = np.append(firsts, np.where(firsts == seconds, size, seconds)), np.tile(np.arange(len(keys)), 2)
    in_order = np.argsort(owners)
    offsets = np.searchsorted(owners[in_order], np.arange(size + 1))

    frequencies = word_counts(stream[1:], size)
    ranked, classes = np.argsort(-frequencies[:-1], kind="stable"), np.full(size, count)
    classes[ranked] = np.minimum(np.arange(boundary), count - 1)
    pairs = np.zeros((count + 1, count + 1), np.int64)
    np.add.at(pairs, (classes[firsts], classes[seconds]), counts)
    n_log_n = np.arange(len(stream), dtype=np.float64)
    n_log_n[1:] *= np.log(n_log_n[1:])
    bigrams = np.column_stack((firsts, seconds, counts))[listed[in_order]]
    for _ in range(_PASSES):
        _exchange(ranked, offsets, bigrams, frequencies, classes, pairs, pairs.sum(axis=0), n_log_n)
    return np.unique(classes[:-1], return_inverse=True)[1]


@compiled
def _exchange(
    words: Ints,
    offsets: Ints,
    bigrams: Ints,
    frequencies: Ints,
    classes: Ints,
    pairs: Ints,
    sizes: Ints,
    n_log_n: Floats,
) -> None:
    """Move each word to the class that makes the text likeliest. The last class is the sentence boundary's alone.

    `pairs` counts the bigrams of classes, and `sizes` their tokens.
    """
    count = len(sizes) - 1
    before, after, gains = np.empty(count + 1, np.int64), np.empty(count + 1, np.int64), np.empty(count)

    def add(word: int, repeats: int, sign: int) -> None:
        own = classes[word]
        for other in range(count + 1):
            pairs[other, own] += sign * before[other]
            pairs[own, other] += sign * after[other]
        pairs[own, own] += sign * repeats
        sizes[own] += sign * frequencies[word]

    def rise(old: int, added: int) -> float:
        return n_log_n[old + added] - n_log_n[old]

    for word in words:
        before[:], after[:], repeats = 0, 0, 0
        for row in range(offsets[word], offsets[word + 1]):
            first, second, times = bigrams[row, 0], bigrams[row, 1], bigrams[row, 2]
            if first == second:
                repeats = times
            elif first == word:
                after[classes[second]] += times
            else:
                before[classes[first]] += times
        add(word, repeats, -1)
        for own in range(count):
            gains[own] = rise(pairs[own, own], before[own] + after[own] + repeats) - 2 * rise(
                sizes[own], frequencies[word]
            )
        for other in range(count + 1):
            for own in range(count if before[other] or after[other] else 0):
                if own != other:
                    gains[own] += rise(pairs[other, own], before[other]) + rise(pairs[own, other], after[other])
        for own in range(count):
            if gains[own] > gains[classes[word]]:
                classes[word] = own
        add(word, repeats, 1)
