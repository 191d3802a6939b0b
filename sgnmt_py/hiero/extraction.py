"""Extracts and scores the rules that can apply to one sentence."""

from decimal import Context

import numpy as np

from sgnmt_py.arrays import Floats, Int32s, Ints, compiled, int64, offsets_of
from sgnmt_py.hashing import intern, mix, new_table
from sgnmt_py.hiero.grammar import FIRST_GAP, GAP, Grammar, Rules
from sgnmt_py.hiero.patterns import MAX_GAPS, MAX_SPAN, MAX_SYMBOLS, SAMPLE, patterns_of, sample
from sgnmt_py.lm.trie import Table
from sgnmt_py.neural.kernels.simd import prefetch

FEATURES = (
    "translation",
    "coherence",
    "lexical_target",
    "lexical_source",
    "rule_count",
    "source_count",
    "rule_singleton",
    "source_singleton",
    "unaligned_target",
    "unaligned_source",
    "rules",
    "gaps",
    "swaps",
)
MAX_TARGET_SYMBOLS = 8
_RAREST = 40  # A rule is dropped if another with its source side is this many times as frequent.
# What is known of a rule. The last four come from the occurrence that has the best lexical weights.
_COUNT, _LENGTH, _SWAPS, _LEXICAL_TARGET, _LEXICAL_SOURCE, _UNALIGNED_TARGET, _UNALIGNED_SOURCE = range(7)
_FACTS = 7
# The log of each possible count. NumPy's last bit depends on the processor, and would decide ties.
_LOGS = np.array([float(Context(prec=30).ln(count)) for count in range(SAMPLE + 2)])


def extract(sentence: Ints, words: Int32s, suffixes: Int32s, source: Table, target: Table) -> Grammar:
    labels, sides, symbols, flat = _extract(patterns_of(sentence), words, suffixes, source, target)
    lengths, counts, gaps, samples, extracted = sides.reshape(-1, 5).T
    facts, side = flat.reshape(-1, _FACTS).T, np.repeat(np.arange(len(counts)), counts)
    occurrences = facts[_COUNT].astype(np.int64)
    features = {
        "translation": _LOGS[occurrences] - _LOGS[extracted[side]],
        "coherence": (_LOGS[extracted] - _LOGS[samples])[side],
        "lexical_target": facts[_LEXICAL_TARGET],
        "lexical_source": facts[_LEXICAL_SOURCE],
        "rule_count": _LOGS[1 + occurrences],
        "source_count": _LOGS[1 + samples[side]],
        "rule_singleton": occurrences == 1,
        "source_singleton": samples[side] == 1,
        "unaligned_target": facts[_UNALIGNED_TARGET],
        "unaligned_source": facts[_UNALIGNED_SOURCE],
        "rules": np.ones(len(side)),
        "gaps": gaps[side],
        "swaps": facts[_SWAPS],
    }
    table = np.column_stack([features[name] for name in FEATURES])
    return Grammar.of(labels, lengths, counts, Rules(offsets_of(facts[_LENGTH].astype(np.int64)), symbols, table))


@compiled
def _extract(
    patterns: Ints, words: Int32s, suffixes: Int32s, source: Table, target: Table
) -> tuple[Ints, Ints, Ints, Floats]:
    """The labels of the source sides and five numbers about each; then the symbols and the facts of their rules."""
    labels, sides, symbols, all_facts = [0], [0], [0], [0.0]
    lengths, matches = np.empty(MAX_GAPS + 1, np.int64), np.empty((SAMPLE, MAX_GAPS + 1), np.int64)
    targets, facts = np.empty((SAMPLE, MAX_TARGET_SYMBOLS), np.int64), np.empty((SAMPLE, _FACTS))
    for pattern in patterns:
        samples = sample(pattern, words, suffixes, source, lengths, matches)
        for match in range(samples):  # Their waits for memory then overlap.
            prefetch(source, matches[match, 0] - 1)
            prefetch(source, matches[match, 2] + lengths[2])
            prefetch(target, min(source[matches[match, 0]].low, len(target) - 1))
        inner = (lengths[1] > 0) + (lengths[2] > 0)
        size = lengths[0] + lengths[1] + lengths[2] + inner
        for edges in range(4 if samples else 0):
            left, right = edges & 1, edges >> 1
            if inner + left + right > MAX_GAPS or size + left + right > MAX_SYMBOLS:
                continue
            distinct = _count_rules(matches[:samples], lengths, left, right, source, target, targets, facts)
            kept, extracted, most = 0, 0, 0.0
            for rule in range(distinct):
                extracted += int(facts[rule, _COUNT])
                most = max(most, facts[rule, _COUNT])
            for rule in range(distinct):
                if facts[rule, _COUNT] * _RAREST > most:
                    kept += 1
                    for index in range(int(facts[rule, _LENGTH])):
                        symbols.append(targets[rule, index])
                    for index in range(_FACTS):
                        all_facts.append(facts[rule, index])
            if kept:
                for index in range(-left, size + right):
                    labels.append(pattern[index] if 0 <= index < size else GAP)
                for value in (size + left + right, kept, inner + left + right, samples, extracted):
                    sides.append(value)
    return np.array(labels)[1:], np.array(sides)[1:], np.array(symbols)[1:], np.array(all_facts)[1:]


@compiled
def _count_rules(
    matches: Ints, lengths: Ints, left: int, right: int, source: Table, target: Table, targets: Ints, facts: Floats
) -> int:
    """Fill in the distinct rules of these matches, with a gap added on the `left` or `right`. Returns how many.

    Such a gap takes the fewest words that make both itself and the whole a phrase pair.
    """
    table = new_table(len(matches))
    codes = np.empty(len(matches), np.int64)  # a rule is known by the hash code of its target side
    distinct = int64(0)
    holes = np.empty((MAX_GAPS + 2, 2), np.int64)  # the gaps as target spans, with room for one that is refused
    for match in range(len(matches)):
        first, last = matches[match, 0], matches[match, 2] + lengths[2]
        start, end = first, 0
        for before in range(left, left * (MAX_SPAN - last + first) + 1):
            if not before or source[first - before].phrases >> before & 1:
                afters = source[first - before].phrases >> (last - first + before)
                afters &= source[last].phrases if right else 1
                if afters:
                    start, end = first - before, last
                    while not afters >> (end - last) & 1:
                        end += 1
                    break
        if not end:
            continue

        # Walk over the source: a gap, perhaps empty, before each run of words and after the last.
        place, gaps, low, high, linked, valid = start, 0, len(target), 0, False, True
        lexical_source, unaligned_source = 0.0, 0
        for run in range(MAX_GAPS + 2):
            stop = matches[match, run] if run <= MAX_GAPS else end
            if place < stop:
                valid &= source[place].phrases >> (stop - place) & 1 == 1
                holes[gaps, 0], holes[gaps, 1] = len(target), 0
                for token in range(place, stop):
                    holes[gaps, 0] = min(holes[gaps, 0], source[token].low)
                    holes[gaps, 1] = max(holes[gaps, 1], source[token].high)
                low, high, gaps = min(low, holes[gaps, 0]), max(high, holes[gaps, 1]), gaps + 1
            place = stop + (lengths[run] if run <= MAX_GAPS else 0)
            for token in range(stop, place):
                low, high = min(low, source[token].low), max(high, source[token].high)
                linked |= source[token].high > 0
                lexical_source += source[token].lexical
                unaligned_source += source[token].high == 0
        if not (valid and linked):
            continue

        place, length, code, lexical_target, unaligned_target = low, 0, 0, 0.0, 0
        while place < high and length < MAX_TARGET_SYMBOLS:
            symbol, following = int64(target[place].word), place + 1
            for gap in range(gaps):
                if holes[gap, 0] == place:
                    symbol, following = FIRST_GAP - gap, holes[gap, 1]
            if symbol >= 0:
                lexical_target += target[place].lexical
                unaligned_target += target[place].high == 0
            targets[distinct, length], place, length = symbol, following, length + 1
            code = mix(code, symbol)
        if place < high:
            continue

        codes[distinct] = code
        rule = intern(table, codes, distinct)
        if rule == distinct:
            row = facts[distinct]
            row[_COUNT], row[_LENGTH], row[_LEXICAL_TARGET], row[_LEXICAL_SOURCE] = 0, length, -np.inf, -np.inf
            row[_SWAPS] = gaps == 2 and holes[0, 0] > holes[1, 0]
            distinct += 1
        facts[rule, _COUNT] += 1
        if lexical_target + lexical_source > facts[rule, _LEXICAL_TARGET] + facts[rule, _LEXICAL_SOURCE]:
            facts[rule, _LEXICAL_TARGET], facts[rule, _LEXICAL_SOURCE] = lexical_target, lexical_source
            facts[rule, _UNALIGNED_TARGET], facts[rule, _UNALIGNED_SOURCE] = unaligned_target, unaligned_source
    return distinct
