"""Sentence pairs, and the search for those whose sources are like a given sentence."""

import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Indel

from sgnmt_py.alignment.pairs import Pair
from sgnmt_py.arrays import Bools, Floats, Ints, compiled
from sgnmt_py.errors import SetupError
from sgnmt_py.files import composed, is_text
from sgnmt_py.predictors.tm.index import MAX_SENTENCES, Index
from sgnmt_py.predictors.tm.words import Characters, Words
from sgnmt_py.sentence import STAND_IN

GAP = "\ufffc"
_MATCHES = 16
_EXAMPLES = 3
_GAPS = re.compile(f"{GAP}+")
_MARKUP = re.compile(r"[%$<{&].*\w")


@dataclass(frozen=True)
class Matches:
    """One sentence's fuzzy matches."""

    pairs: list[Pair]
    similarities: Floats  # [matches]: twice the words in common and in order, over the words of both sources
    has_key: Bools  # [the sentence's words and pairs of words, matches]
    coverage: float  # how much of the sentence they have between them, from 0 to 1
    words: Words  # of the sentence, then of the sources, then of the targets

    def examples(self) -> list[Pair]:
        """The closest few, the very closest last. A model would copy their placeholders and tags, so they show none."""
        blanked = self.without_copies()
        examples = []
        for match in np.argsort(-self.similarities, kind="stable")[:_EXAMPLES]:
            source, target = map(_without_markup, self.pairs[match], blanked[match])
            examples.append((source, target))
        return examples[::-1]

    def without_copies(self) -> list[Pair]:
        """With GAP for each character of a word that both sides of a pair have, and the sentence lacks.

        That is a number, a name, a placeholder or a tag which belongs to that pair alone.
        """
        words = self.words
        characters = words.characters.copy()
        _blank_copies(characters, words.offsets, words.codes, words.starts, words.ends, ord(GAP))
        text = characters.tobytes().decode("utf-32-le")
        bounds = words.text_offsets.tolist()
        sides = [text[bounds[number] : bounds[number + 1]] for number in range(1, len(bounds) - 1)]
        return list(zip(sides[: len(self.pairs)], sides[len(self.pairs) :], strict=True))


class Memory:
    """It keeps one translation for each source: the latest. It can be read while another thread adds to it."""

    def __init__(self) -> None:
        self._translations: dict[str, str] = {}
        self._sources: list[str] = []  # by their numbers in the index
        self._index = Index()
        self._adding = threading.Lock()

    def __len__(self) -> int:
        return len(self._translations)

    def add(self, pairs: Iterable[Pair]) -> None:
        """A target that only repeats its source, as an export's untranslated units do, replaces nothing."""
        with self._adding:
            new: dict[str, str] = {}
            for source, target in pairs:
                key = as_key(source)
                is_repeat = target == source and (key in new or key in self._translations)
                if key and target.strip() and not is_repeat:
                    new[key] = target
            sources = [source for source in new if source not in self._translations]
            if len(self) + len(sources) > MAX_SENTENCES:
                raise SetupError(f"a translation memory holds at most {MAX_SENTENCES:,} sources")
            index = self._index.extended(sources)
            self._translations.update(new)
            self._sources += sources
            self._index = index

    def exact(self, source: str) -> str | None:
        return self._translations.get(as_key(source))

    def fuzzy(self, source: str, itself: bool = True) -> Matches:
        """Without `itself`, an exact match is left out. So are stand-ins, which would pass for rare words."""
        found = self._index.similar(Words.of([STAND_IN.sub("", source)]), _MATCHES)
        sources = [self._sources[number] for number in found.numbers.tolist()]
        has_key = found.has_key
        if not itself and as_key(source) in sources:
            has_key = np.delete(has_key, sources.index(as_key(source)), axis=1)
            sources.remove(as_key(source))
        targets = [self._translations[each] for each in sources]
        words = Words.of([source, *sources, *targets])
        own, *others = words.lists()[: len(sources) + 1]
        similarities = np.array([Indel.normalized_similarity(own, each) for each in others])
        return Matches(list(zip(sources, targets, strict=True)), similarities, has_key, found.coverage, words)


def checked_pairs(pairs: Iterable[Pair]) -> Iterable[Pair]:
    """Pairs from a program, as a file would give them."""
    for number, pair in enumerate(pairs, 1):
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(map(is_text, pair))):
            raise SetupError(
                f"pair {number} of the translation memory is not two strings, a source and its translation"
            )
        yield composed(pair[0]), composed(" ".join(pair[1].splitlines()))


def _without_markup(text: str, blanked: str) -> str:
    def shown(gap: re.Match[str]) -> str:
        copied = text[gap.start() : gap.end()]
        return "…" if _MARKUP.search(copied) else copied

    return _GAPS.sub(shown, blanked)


def as_key(source: str) -> str:
    """Sources with the same key are an exact match."""
    return " ".join(source.split())


@compiled
def _blank_copies(characters: Characters, offsets: Ints, codes: Ints, starts: Ints, ends: Ints, gap: int) -> None:
    own = set(codes[: offsets[1]])
    matches = (len(offsets) - 2) // 2
    for source in range(1, matches + 1):
        target = source + matches
        copied = set(codes[offsets[source] : offsets[source + 1]]) & set(codes[offsets[target] : offsets[target + 1]])
        for side in (source, target):
            for word in range(offsets[side], offsets[side + 1]):
                if codes[word] in copied and codes[word] not in own:
                    characters[starts[word] : ends[word]] = gap
