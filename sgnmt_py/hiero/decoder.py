"""The Hiero decoder: from a line of text to its translations."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

from sgnmt_py.alignment.text import tokeniser
from sgnmt_py.arrays import Floats, compiled
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import PathLike, composed
from sgnmt_py.hiero.corpus import Corpus
from sgnmt_py.hiero.cube_pruning import surviving_edges
from sgnmt_py.hiero.expansion import expand
from sgnmt_py.hiero.forest import LM, Forest, parse
from sgnmt_py.hiero.language_model import known_words, new_memo
from sgnmt_py.hiero.model import Model
from sgnmt_py.hiero.translation import Translation
from sgnmt_py.lattices.labels import BOUNDARY_WORDS
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.read_ahead import read_ahead
from sgnmt_py.sentence import STAND_IN
from sgnmt_py.workers import available_cores

T = TypeVar("T")
POP_LIMIT, DENSITY = 200, 250
MAX_POP_LIMIT = MAX_DENSITY = 2000
MAX_WORDS = 2000
_MAX_CHARACTERS = 50 * MAX_WORDS
_MOST_DENSE_WORDS = 200  # A longer line gets no more arcs, which bounds the time and memory of determinising.
_REMEMBERED_LATTICES = 256
_QUEUED_FOR_A_THREAD = 8


class Hiero:
    """`Fst`, `EditFst` and `NgramRewards` take one in place of lattices, and have each made when its sentence comes.

    `model` is a folder or a `Model`. Search keeps `pop_limit` derivations for each span, and a lattice has at most
    about `density` arcs for each source word.
    """

    def __init__(self, model: PathLike | Model, pop_limit: int = POP_LIMIT, density: int = DENSITY) -> None:
        for name, value, most in (("pop limit", pop_limit, MAX_POP_LIMIT), ("density", density, MAX_DENSITY)):
            if not 1 <= value <= most:
                raise SetupError(f"Hiero's {name} must be between 1 and {most:,}, not {value}")
        self.model = model if isinstance(model, Model) else Model.open(model)
        self._pop_limit, self._density = pop_limit, density
        weights = np.array(list(self.model.weights.values()), np.float64)
        self._weights, class_weight = np.split(weights, [len(weights) - bool(self.model.classes)])
        self._lm_weights = np.append(self._weights[LM], class_weight)
        self._tokenise = tokeniser(None if self.model.tokenised else self.model.src_lang)
        self._source_ids = {word: number for number, word in enumerate(self.model.source_words, 1)}
        self._target_ids = {word: number for number, word in enumerate(self.model.target_words)}
        # Two predictors that share this decoder ask for the same sentence in turn.
        self.lattice_of: Callable[[str], Lattice] = lru_cache(_REMEMBERED_LATTICES)(self._lattice_of)
        self.coverage: Callable[[str], float] = lru_cache(_REMEMBERED_LATTICES)(self._coverage)

    def _lattice_of(self, text: str) -> Lattice:
        return self.translate(text).lattice

    def _coverage(self, text: str) -> float:
        """The share of the line's pairs of adjacent words that the corpus has, or else of its words.

        Stand-ins for placeholders do not count. An imported grammar has no corpus, and covers everything.
        """
        corpus = self.model.rules
        if not isinstance(corpus, Corpus):
            return 1.0
        ids = [None if STAND_IN.fullmatch(word) else self._source_id(word) for word in self._words(text)]
        pairs = [[first, second] for first, second in pairwise(ids) if first and second]
        phrases = pairs or [[word] for word in ids if word]
        return sum(_occurs(phrase, corpus) for phrase in phrases) / max(len(phrases), 1)

    def translate(self, text: str) -> Translation:
        model, (forest, new_words) = self.model, self.parse(text)
        scores = _weighted_sums(forest.rules.features, self._weights)
        memo = new_memo()
        size = self._density * min(max(forest.length, 1), _MOST_DENSE_WORDS)
        edges = surviving_edges(forest, scores, model.lm, memo, self._weights[LM], self._pop_limit)
        graph = expand(forest, edges, scores, model.lm, memo, model.classes, self._lm_weights, size)

        def word(number: int) -> str:
            return new_words[number] if number in new_words else model.target_words[number]

        return Translation(graph, forest.rules.features, word, size, model.constant)

    def parse(self, text: str) -> tuple[Forest, dict[int, str]]:
        """The forest, and the target ids that were made up for words that can pass through."""
        model, words = self.model, self._words(text)
        sentence = np.array([self._source_id(word) for word in words], np.int64)
        unknown = dict.fromkeys(word for word in words if word not in self._target_ids)
        new_ids = {word: number for number, word in enumerate(unknown, len(model.target_words))}
        copies = np.array([self._target_ids.get(word, new_ids.get(word)) for word in words], np.int64)
        forest = parse(model.rules.grammar_for(sentence), sentence, copies, model.max_span, known_words(model.lm))
        return forest, {number: word for word, number in new_ids.items()}

    def translate_all(
        self, lines: Iterable[str], finish: Callable[[Translation], T], threads: int | None = None
    ) -> Iterator[T | InputError]:
        """What `finish` makes of each line's translation, on the worker threads, or why the line failed. In order."""

        def work(line: str) -> T | InputError:
            try:
                return finish(self.translate(line))
            except InputError as error:
                return error

        threads = min(threads or available_cores(), available_cores())
        with ThreadPoolExecutor(threads, "hiero") as pool:
            finished = read_ahead(lines, lambda line: [pool.submit(work, line)], _QUEUED_FOR_A_THREAD * threads)
            with closing(finished):
                yield from chain.from_iterable(finished)

    def _words(self, text: str) -> list[str]:
        if len(text) > _MAX_CHARACTERS or len(words := self._tokenise(composed(text))) > MAX_WORDS:
            raise InputError(
                f"the line is longer than Hiero's limit of {MAX_WORDS:,} tokens and {_MAX_CHARACTERS:,} characters; "
                "split it into sentences"
            )
        return [word for word in words if word not in BOUNDARY_WORDS]

    def _source_id(self, word: str) -> int:
        """In raw text, a word that the model has seen only in another case is read as that."""
        forms = (word,) if self.model.tokenised else (word, word.lower(), word.capitalize())
        return next((self._source_ids[form] for form in forms if form in self._source_ids), len(self._source_ids) + 1)


def _occurs(phrase: list[int], corpus: Corpus) -> bool:
    def words_at(place: int) -> list[int]:
        words: list[int] = corpus.words[place : place + len(phrase)].tolist()
        return words

    first = bisect_left(corpus.suffixes, phrase, key=words_at)
    return first < len(corpus.suffixes) and words_at(corpus.suffixes[first]) == phrase


@compiled
def _weighted_sums(features: Floats, weights: Floats) -> Floats:
    """Adds from left to right. A library's order depends on the processor, and its rounding would decide ties."""
    sums = np.zeros(len(features))
    for rule in range(len(features)):
        for feature in range(len(weights)):
            sums[rule] += features[rule, feature] * weights[feature]
    return sums
