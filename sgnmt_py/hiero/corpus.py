"""An aligned corpus, indexed so that the rules for a sentence can be extracted when it arrives (Lopez 2007)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sgnmt_py.alignment.lexicon import LexicalTable, lexical_table
from sgnmt_py.alignment.links import Links, with_openings_linked
from sgnmt_py.alignment.shards import pair_shards, word_shards
from sgnmt_py.alignment.text import Text
from sgnmt_py.arrays import Floats, Int32s, Ints, compiled, find_in_rows
from sgnmt_py.hiero.extraction import extract
from sgnmt_py.hiero.grammar import GAP, Grammar
from sgnmt_py.hiero.patterns import MAX_SPAN, MAX_SYMBOLS
from sgnmt_py.lm.trie import Table

_MAX_TARGET_SPAN = 15
# A token links to the other side's tokens `low:high`, and `lexical` is its log probability given those. Bit `n` of
# `phrases` says that the `n` tokens from here are a phrase pair's source, and `room` is the most that one could have.
_LINKED = [("low", "i4"), ("high", "i4"), ("lexical", "f4")]
_SOURCE_TOKEN = np.dtype([*_LINKED, ("phrases", "u2"), ("room", "u2")], align=True)
_TARGET_TOKEN = np.dtype([*_LINKED, ("word", "i4")], align=True)


class Corpus(NamedTuple):
    """`words` is the source text, with a GAP after each sentence and a margin of them at both ends.

    `suffixes` holds its positions, sorted by the words that follow as far as a rule can reach.
    """

    words: Int32s
    suffixes: Int32s
    source: Table
    target: Table

    @staticmethod
    def of(source: Text, target: Text, links: Links, target_ids: Ints) -> "Corpus":
        """`target_ids` renumbers the target's words."""
        shards = pair_shards(source, target)

        def part(pairs: slice) -> tuple[Text, Text, Links]:
            sides = source.part(pairs), target.part(pairs)
            return *sides, with_openings_linked(links.part(pairs, source, target), *sides)

        table = lexical_table(map(part, shards))
        words = np.full(len(source.ids) + len(source) + 2 * MAX_SPAN, GAP, np.int32)
        sources, targets = np.zeros(len(words), _SOURCE_TOKEN), np.zeros(len(target.ids), _TARGET_TOKEN)
        sources["low"] = targets["low"] = np.iinfo(np.int32).max
        for pairs in shards:
            own_source, own_target, own_links = part(pairs)
            tokens = np.arange(len(own_source.ids))
            sentences = np.repeat(np.arange(len(own_source)), own_source.lengths)
            source_places = MAX_SPAN + source.offsets[pairs.start] + pairs.start + tokens + sentences
            target_places = target.offsets[pairs.start] + np.arange(len(own_target.ids))
            words[source_places] = own_source.ids + 1
            sources["room"][source_places] = np.minimum(own_source.offsets[sentences + 1] - tokens, MAX_SPAN)
            targets["word"][target_places] = target_ids[own_target.ids]
            _note_links(sources, targets, source_places[own_links.sources], target_places[own_links.targets])
            scores = _lexical_scores(table, own_source, own_target, own_links)
            sources["lexical"][source_places], targets["lexical"][target_places] = scores
        _mark_phrases(sources, targets)
        return Corpus(words, _suffix_array(words), sources, targets)

    def grammar_for(self, sentence: Ints) -> Grammar:
        return extract(sentence, self.words, self.suffixes, self.source, self.target)


def _suffix_array(words: Int32s) -> Int32s:
    suffixes = []
    for shard in word_shards(words):
        places = shard[words[shard] != GAP]
        order = np.lexsort([words[places + offset] for offset in reversed(range(MAX_SYMBOLS))])
        suffixes.append(places[order].astype(np.int32))
    return np.concatenate(suffixes)


@compiled
def _note_links(sources: Table, targets: Table, source_places: Ints, target_places: Ints) -> None:
    for link in range(len(source_places)):
        source, target = sources[source_places[link]], targets[target_places[link]]
        source.low = min(source.low, target_places[link])
        source.high = max(source.high, target_places[link] + 1)
        target.low = min(target.low, source_places[link])
        target.high = max(target.high, source_places[link] + 1)


def _lexical_scores(table: LexicalTable, source: Text, target: Text, links: Links) -> tuple[Floats, Floats]:
    """Each token's share of the lexical weight (Koehn et al. 2003) of any rule that has it."""
    source_ids, target_ids = source.ids.astype(np.int64), target.ids.astype(np.int64)
    find = partial(find_in_rows, table.offsets, table.targets)
    linked = find(source_ids[links.sources], target_ids[links.targets])

    def scores(probabilities: Floats, tokens: Int32s, sources: Ints, targets: Ints) -> Floats:
        """`sources` and `targets` pair each token with the null word."""
        counts = np.bincount(tokens, minlength=len(sources))
        means = np.bincount(tokens, probabilities[linked], len(counts)) / np.maximum(counts, 1)
        means[counts == 0] = probabilities[find(sources[counts == 0], targets[counts == 0])]
        return np.log(means)

    return (
        scores(table.source_given_target, links.sources, source_ids, np.full(len(source_ids), len(target.words))),
        scores(table.target_given_source, links.targets, np.full(len(target_ids), len(source.words)), target_ids),
    )


@compiled
def _mark_phrases(source: Table, target: Table) -> None:
    """No link may leave a phrase pair, and the words at its edges must be aligned."""
    for start in range(len(source)):
        low, high = source[start].low, source[start].high
        for end in range(start + 1, start + 1 + (source[start].room if high else 0)):
            low, high = min(low, source[end - 1].low), max(high, source[end - 1].high)
            if high - low > _MAX_TARGET_SPAN:
                break
            closed = source[end - 1].high > 0
            for token in range(low, high):
                closed &= target[token].low >= start and target[token].high <= end
            source[start].phrases |= closed << (end - start)
