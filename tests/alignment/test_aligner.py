"""The HMM against a sum over all alignments, and the aligner on corpora whose links are known."""

import random
from itertools import product

import numpy as np
import pytest

from sgnmt_py.alignment.hmm import JUMPS, REACH, posteriors
from sgnmt_py.alignment.links import align
from sgnmt_py.alignment.shards import MAX_ALIGNED_TOKENS
from sgnmt_py.alignment.text import Text


@pytest.mark.parametrize(("words", "states"), [(1, 1), (5, 1), (1, 4), (4, 3), (3, REACH + 4)])
def test_posteriors_are_those_of_summing_over_every_alignment(words, states):
    rng = np.random.default_rng(states)
    emissions, nulls, jumps = rng.random((words, states)), rng.random(words), rng.random(JUMPS)

    def jump(start, end):
        distances = np.arange(states + 1) - start
        weights = [jumps[each + REACH] if abs(each) <= REACH else jumps[-1] / (states + 2) for each in distances]
        return weights[end] / sum(weights)

    sums = np.zeros((words, states + 1))  # The last column is the null word's.
    for links in product(range(states + 1), repeat=words):
        weight, state = 1.0, -1
        for word, link in enumerate(links):
            weight *= nulls[word] if link == states else emissions[word, link] * jump(state, link)
            state = state if link == states else link
        sums[range(words), links] += weight * jump(state, states)
    assert posteriors(emissions, nulls, jumps) == pytest.approx(sums[:, :-1] / sums[0].sum())


def aligned(sources, targets):
    source, target = Text.of(sources), Text.of(targets)
    links = align(source, target)
    parts = [links.part(slice(pair, pair + 1), source, target) for pair in range(len(source))]
    return [list(zip(part.sources.tolist(), part.targets.tolist(), strict=True)) for part in parts]


def sentences(count):
    rng = random.Random(0)
    return [rng.sample("abcdefghij", 3) for _ in range(count)]


def test_a_reversed_word_order_is_found():
    sources = sentences(200)
    assert aligned(sources, [words[::-1] for words in sources]) == [[(0, 2), (1, 1), (2, 0)]] * 200


def test_new_and_repeated_words_are_linked_by_their_places():
    sources = [*sentences(200), ["a", "new", "a", "rare", "b"]]
    assert aligned(sources, sources)[-1] == [(place, place) for place in range(5)]


def test_a_shard_knows_the_words_of_those_before_it(monkeypatch):
    monkeypatch.setattr("sgnmt_py.alignment.shards._CELLS", 200 * (3 * 3 + 3 + 3))
    sources, rng = sentences(201), random.Random(1)
    targets = [*(rng.sample(words, 3) for words in sources[:-1]), [sources[-1][place] for place in (1, 2, 0)]]
    assert aligned(sources, targets)[-1] == [(0, 2), (1, 0), (2, 1)]


def test_a_shard_with_words_and_an_order_of_its_own_is_learned_too(monkeypatch):
    monkeypatch.setattr("sgnmt_py.alignment.shards._CELLS", 200 * (3 * 3 + 3 + 3))
    first = sentences(200)
    second = [[word + "2" for word in words] for words in first]
    links = aligned(first + second, first + [words[::-1] for words in second])
    assert links[200:] == [[(0, 2), (1, 1), (2, 0)]] * 200


@pytest.mark.parametrize("shard", [1, 1 << 25])
def test_empty_and_overlong_sentences_are_left_unaligned(monkeypatch, shard):
    monkeypatch.setattr("sgnmt_py.alignment.shards._CELLS", shard)
    longest = "a" * MAX_ALIGNED_TOKENS
    links = aligned(["", "a", "", "b", longest + "a", longest], ["", "", "x", "y", "x", "x"])
    assert [bool(each) for each in links] == [False, False, False, True, False, True]
