"""Simulated constraints (Li et al. 2019): right ones, ones with mistakes, and ones made from the source alone."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from random import Random

from sgnmt_py.constraints.phrases import Constraint, Phrase, is_word_character, occurrences
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import PathLike, read_lines

CONSTRAINTS = 5
_JOINED = re.compile(r"w+(?:[-'’]w+)*")
_ROW = re.compile(r"\s*(\S+)\s+(\S+)\s+([1-9][0-9]{0,17})\s*")


class _Shapes(dict[int, str]):
    """For `str.translate`: writes every word character as `w`, so that a pattern can find words by our definition."""

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, "w" if is_word_character(chr(code)) else chr(code))


_SHAPES = _Shapes()


def words_of(text: str) -> list[str]:
    """Runs of letters and digits, with any hyphens and apostrophes between them."""
    return [text[run.start() : run.end()] for run in _JOINED.finditer(text.translate(_SHAPES))]


def word_counts(texts: Iterable[str]) -> Counter[str]:
    return Counter(word for text in texts for word in words_of(text))


def rarest(text: str, counts: Mapping[str, int], count: int) -> list[str]:
    """The text's rarest words, each once, sorted so that their order gives nothing away."""
    rarest_first = sorted(dict.fromkeys(words_of(text)), key=lambda word: counts.get(word, 0))
    return sorted(rarest_first[:count])


class WordTable:
    """How often each source word is aligned to each target word. Like a glossary, it finds a sentence's terms."""

    def __init__(self, links: Iterable[tuple[str, str, int]], count: int = CONSTRAINTS) -> None:
        self._count = count
        self._translations: dict[str, dict[str, int]] = {}  # for each source word, the most frequent first
        for source, target, times in sorted(links, key=lambda link: (-link[2], link)):
            self._translations.setdefault(source, {})[target] = times
        self._counts = {source: sum(targets.values()) for source, targets in self._translations.items()}

    @classmethod
    def read(cls, path: PathLike, count: int = CONSTRAINTS) -> "WordTable":
        links = []
        for number, line in enumerate(read_lines(path), 1):
            if row := _ROW.fullmatch(line):
                links.append((row[1], row[2], int(row[3])))
            elif line.strip():
                raise InputError(
                    f"{path}, line {number}: expected a source word, a target word and a count, between tabs"
                )
        if not links:
            raise InputError(f"{path} holds no words; make it with sgnmt constraints --save_word_table")
        return cls(links, count)

    @classmethod
    def aligned(
        cls, pairs: Sequence[tuple[str, str]], languages: tuple[str, str], pharaoh: Sequence[PathLike], count: int
    ) -> "WordTable":
        """Pharaoh files number the words between spaces. Without them, Moses tokens are aligned."""
        from sgnmt_py.alignment.links import align
        from sgnmt_py.alignment.text import tokenise_pairs

        source_language, target_language = (None, None) if pharaoh else languages
        source, target = tokenise_pairs(pairs, source_language, target_language)
        links = align(source, target, pharaoh)
        source_words = [words_of(token) for token in source.words]
        target_words = [words_of(token) for token in target.words]
        linked = zip(source.ids[links.sources].tolist(), target.ids[links.targets].tolist(), strict=True)
        counts = Counter(
            (source_words[first][0], target_words[second][0])
            for first, second in linked
            if len(source_words[first]) == len(target_words[second]) == 1
        )
        if not counts:
            raise SetupError("no words are aligned, so there is no word table; check the corpus and its alignments")
        return cls([(*pair, times) for pair, times in counts.items()], count)

    def lines(self) -> list[str]:
        rows = self._translations.items()
        return [f"{source}\t{target}\t{times}\n" for source, targets in rows for target, times in targets.items()]

    def automatic(self, source: str) -> list[str]:
        """The best translations of the rarest source words that have any."""
        best = dict.fromkeys(next(iter(self._translations[word])) for word in self._rarest_first(source))
        return sorted(list(best)[: self._count])

    def find(self, text: str) -> list[Constraint]:
        return [(Phrase(word),) for word in self.automatic(text)]

    def with_mistakes(self, words: list[str], wrong: int, source: str, reference: str, random: Random) -> list[str]:
        """Replace `wrong` of the words, each by any translation of its source word that the reference lacks.

        Where there is none, or the table lacks the word, the next likeliest or rarest source word stands in.
        """
        result = list(words)
        known = self._rarest_first(source)
        for place in random.sample(range(len(words)), min(wrong, len(words))):
            likeliest_first = sorted(known, key=lambda origin: -self._translations[origin].get(words[place], 0))
            for origin in likeliest_first:
                if mistakes := self._mistranslations(origin, result, reference):
                    result[place] = random.choice(mistakes)
                    break
        return sorted(result)

    def _mistranslations(self, source_word: str, taken: list[str], reference: str) -> list[str]:
        unused = [word for word in self._translations[source_word] if word not in taken]
        return [word for word in unused if word not in reference or not is_in(word, reference)]  # the quick test first

    def _rarest_first(self, source: str) -> list[str]:
        known = [word for word in dict.fromkeys(words_of(source)) if word in self._counts]
        return sorted(known, key=self._counts.__getitem__)


def is_in(word: str, reference: str) -> bool:
    return occurrences((Phrase(word),), reference) > 0


def noise_rate(constraints: Sequence[Sequence[str]], references: Sequence[str]) -> float:
    """The share of the constraints that their references lack."""
    pairs = zip(constraints, references, strict=True)
    wrong = [not is_in(word, reference) for words, reference in pairs for word in words]
    return sum(wrong) / max(len(wrong), 1)
