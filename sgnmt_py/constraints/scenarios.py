"""Simulated constraints (Li et al. 2019): right ones, ones with mistakes, and ones made from the source alone."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from random import Random

from sgnmt_py.constraints.phrases import Constraint, Phrase, is_word_character, occurrences
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import PathLike, read_lines

CONSTRAINTS = 5
# This reads a text's shape, in which `w` is a word character and `u` a letter of a script without spaces.
_RUN = re.compile(r"w+(?:[-'’]w+)*|u+")
_ROW = re.compile(r"\s*(\S+)\s+(\S+)\s+([1-9][0-9]{0,17})\s*")


@cache
def is_unspaced_letter(character: str) -> bool:
    """Whether it is a letter, accent or digit of a script that puts no spaces between words, such as Chinese."""
    return unicodedata.category(character)[0] in "LMN" and not is_word_character(character)


class _Shapes(dict[int, str]):
    """For `str.translate`: writes a text's shape, so that a pattern can find words by our definition."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        shape = "u" if is_unspaced_letter(character) else "w" if is_word_character(character) else character
        return self.setdefault(code, shape)


_SHAPES = _Shapes()


def words_of(text: str) -> list[str]:
    """Runs of letters and digits, with any hyphens and apostrophes between them. ICU splits those without spaces."""
    words = []
    for run in _RUN.finditer(text.translate(_SHAPES)):
        letters = text[run.start() : run.end()]
        words += _dictionary_words(letters) if run[0].startswith("u") else [letters]
    return words


def with_boundaries(text: str, mark: str) -> str:
    """The text with `mark` between the words that no space or punctuation separates, as in Chinese."""
    parts = []
    for is_unspaced, characters in groupby(text, is_unspaced_letter):
        run = "".join(characters)
        parts.append(mark.join(_dictionary_words(run)) if is_unspaced else run)
    return "".join(parts)


def _dictionary_words(letters: str) -> list[str]:
    from icu4py.breakers import WordBreaker

    return list(WordBreaker(letters, "und"))  # ICU chooses its dictionary by the script, whatever the language


def _splitter(language: str) -> Callable[[str], list[str]]:
    """Gives the tokens to align: those of Moses, unless the line has a script in which Moses finds no words."""
    from sgnmt_py.alignment.text import corpus_tokeniser

    moses = corpus_tokeniser(language)
    return lambda line: words_of(line) if any(map(is_unspaced_letter, line)) else moses(line)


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
        """Pharaoh files number the words between spaces. Without them, our aligner links the words."""
        from sgnmt_py.alignment.links import align
        from sgnmt_py.alignment.text import Text

        split_source, split_target = (str.split if pharaoh else _splitter(language) for language in languages)
        source = Text.of(split_source(line) for line, _ in pairs)
        target = Text.of(split_target(line) for _, line in pairs)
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
