"""Extraction from the suffix array, against a plain walk over every place in the corpus."""

import math
from collections import Counter, defaultdict
from itertools import combinations, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgnmt_py.alignment.links import Links
from sgnmt_py.alignment.text import Text
from sgnmt_py.hiero.corpus import Corpus
from sgnmt_py.hiero.extraction import FEATURES, MAX_TARGET_SYMBOLS
from sgnmt_py.hiero.patterns import MAX_SPAN, MAX_SYMBOLS, SAMPLE


def extracted(pairs, sentence):
    """Each rule's features, by its two sides. A gap is `_` in the source, and its number in the target."""
    source, target = Text.of(pair[0] for pair in pairs), Text.of(pair[1] for pair in pairs)
    links = [(source.offsets[n] + s, target.offsets[n] + t) for n, pair in enumerate(pairs) for s, t in sorted(pair[2])]
    sources, targets = np.array(links, np.int32).reshape(-1, 2).T
    links = Links(sources, targets, np.searchsorted(sources, source.offsets))
    corpus, names = Corpus.of(source, target, links, np.arange(len(target.words))), ["_", *source.words]
    grammar = corpus.grammar_for(np.array([names.index(word) if word in names else len(names) for word in sentence]))
    rules, stack = {}, [(0, "")]
    while stack:
        node, side = stack.pop()
        node = grammar.sides[node]
        stack += [(child, side + names[grammar.sides[child]["label"]]) for child in range(node["first"], node["end"])]
        for rule in range(node["first_rule"], node["end_rule"]):
            symbols = grammar.symbols[slice(*grammar.offsets[rule : rule + 2])]
            text = "".join(str(-symbol) if symbol < 0 else target.words[symbol] for symbol in symbols)
            rules[side, text] = dict(zip(FEATURES, grammar.features[rule], strict=True))
    return rules


def occurrences(words):
    """Each pattern with the places of its words."""
    for size in range(1, MAX_SYMBOLS + 1):
        for places in combinations(range(len(words)), size):
            pattern = words[places[0]] + "".join("_" * (b > a + 1) + words[b] for a, b in pairwise(places))
            if len(pattern) <= MAX_SYMBOLS and places[-1] - places[0] < MAX_SPAN:
                yield pattern, places


def phrase_pairs(length, links):
    pairs, aligned = {}, {s for s, _ in links}
    for start, end in combinations(range(length + 1), 2):
        if {start, end - 1} <= aligned and end - start <= MAX_SPAN:
            inside = [t for s, t in links if start <= s < end]
            if all(start <= s < end for s, t in links if min(inside) <= t <= max(inside)):
                pairs[start, end] = min(inside), max(inside) + 1
    return pairs


def expected(pairs, sentence):
    wanted, samples, counts = {pattern for pattern, _ in occurrences(sentence)}, Counter(), defaultdict(Counter)
    for source, target, links in pairs:
        first_target, its_source = min(((t, s) for s, t in links), default=(0, 0))
        links = links | {(its_source, t) for t in range(first_target)}
        phrases = phrase_pairs(len(source), links)
        for pattern, places in occurrences(source):
            samples[pattern] += 1
            for left, right in product((0, 1), repeat=2) if pattern in wanted else ():
                side, first, last = "_" * left + pattern + "_" * right, places[0], places[-1] + 1
                if len(side) > MAX_SYMBOLS or side.count("_") > 2 or not {s for s, _ in links} & set(places):
                    continue
                starts, ends = range(first - 1, -1, -1) if left else [first], range(last + 1, 99) if right else [last]
                for start, end in product(starts, ends):
                    gaps = [(a + 1, b) for a, b in pairwise((start - 1, *places, end)) if b > a + 1]
                    if all(span in phrases for span in [(start, end), *gaps]):
                        symbols = list(target)
                        for number, gap in enumerate(gaps, 1):
                            low, high = phrases[gap]
                            symbols[low:high] = [str(number)] + [""] * (high - low - 1)
                        if len(text := "".join(symbols[slice(*phrases[start, end])])) <= MAX_TARGET_SYMBOLS:
                            counts[side][text] += 1
                        break
    return counts, samples


@st.composite
def aligned_pairs(draw):
    source, target = draw(st.text("abc", max_size=14)), draw(st.text("xyz", max_size=14))
    order, noise = list(range(len(target))), st.tuples(st.integers(0, 13), st.integers(0, 13))
    low, high = sorted(draw(noise))
    order[low:high] = order[low:high][::-1]
    links = set(enumerate(order)) ^ draw(st.sets(noise | st.integers(0, 13).map(lambda n: (n, n)), max_size=4))
    return source, target, {(s, t) for s, t in links if s < len(source) and t < len(target)}


@given(st.lists(aligned_pairs(), min_size=1, max_size=3), st.text("abcd", min_size=1, max_size=14))
def test_rules_and_their_counts_match_brute_force(pairs, sentence):
    pairs.append(("abcab", "xyzyx", {(0, 0), (1, 1), (2, 2), (3, 4), (4, 3)}))
    rules, (counts, samples) = extracted(pairs, sentence), expected(pairs, sentence)
    assert rules.keys() == {(side, text) for side in counts for text in counts[side]}
    for (side, text), features in rules.items():
        assert features["translation"] == pytest.approx(math.log(counts[side][text] / counts[side].total()))
        assert features["coherence"] == pytest.approx(math.log(counts[side].total() / samples[side.strip("_")]))
        assert features["gaps"] == side.count("_")
        assert features["swaps"] == (-1 < text.find("2") < text.find("1"))


def test_lexical_weights_average_over_links_and_count_unaligned_words():
    pairs = [("adb", "xwy", {(0, 0), (2, 0), (2, 2)}), ("ac", "zv", {(0, 0)}), ("b", "y", {(0, 0)})]
    features = extracted(pairs, "adb")["adb", "xwy"]
    # p(x|a) = 1/2, p(x|b) = 1/3, p(w|null) = 1/2, p(y|b) = 2/3; p(a|x) = p(b|x) = p(d|null) = 1/2, p(b|y) = 1.
    assert math.exp(features["lexical_target"]) == pytest.approx((1 / 2 + 1 / 3) / 2 * 1 / 2 * 2 / 3)
    assert math.exp(features["lexical_source"]) == pytest.approx(1 / 2 * 1 / 2 * (1 / 2 + 1) / 2)
    assert features["unaligned_target"] == features["unaligned_source"] == 1


def test_unaligned_words_that_open_a_translation_join_its_first_phrase():
    rules = extracted([("ab", "wxy", {(0, 1), (1, 2)}), ("c", "v", set()), ("cb", "zwy", {(0, 0), (1, 2)})], "ab")
    assert rules.keys() == {("a", "wx"), ("b", "y"), ("ab", "wxy"), ("a_", "wx1"), ("_b", "1y"), ("_b", "1wy")}


def test_a_frequent_word_is_sampled_from_the_whole_corpus():
    rules = extracted([("a", "x", {(0, 0)})] * 3000 + [("a", "y", {(0, 0)})] * 1000 + [("a", "z", {(0, 0)})] * 20, "a")
    assert rules.keys() == {("a", "x"), ("a", "y")}
    assert math.exp(rules["a", "y"]["translation"]) == pytest.approx(0.25, abs=0.02)
    assert rules["a", "y"]["source_count"] == pytest.approx(math.log1p(SAMPLE))
