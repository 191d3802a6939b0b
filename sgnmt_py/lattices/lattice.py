"""Acyclic weighted automata as flat arrays, and the one lattice type that every format is read into."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sgnmt_py.arrays import Floats, Ints, compiled, extremes, int64, offsets_of
from sgnmt_py.errors import InputError
from sgnmt_py.files import PathLike, composed
from sgnmt_py.hashing import distinct, intern, new_table
from sgnmt_py.lattices.sorting import in_order, trim_and_sort

if TYPE_CHECKING:
    from sgnmt_py.lattices.methods import Sketch

EPSILON = -1
EPSILON_WORDS = frozenset({"", "<eps>", "<epsilon>"})
MAX_ARCS = 20_000_000
MAX_SCORE = 1e39
"""Above any float32, and so far below the largest float64 that no sum along a path overflows."""


class ArcArrays(NamedTuple):
    """An automaton in the form that kernels can pass to each other."""

    offsets: Ints
    labels: Ints
    targets: Ints
    scores: Floats
    finals: Floats


@dataclass(frozen=True, eq=False)
class Automaton:
    """An acceptor whose start is state 0, whose arcs lead to higher states, and whose states all lie on a path.

    The arcs that leave state `s` are `offsets[s]:offsets[s + 1]`. Scores are natural logs and higher is better.
    `finals` holds the score of ending at each state, which is -inf where no path ends. Never change the arrays.
    """

    offsets: Ints
    labels: Ints
    targets: Ints
    scores: Floats
    finals: Floats

    @property
    def num_states(self) -> int:
        return len(self.finals)

    @property
    def num_arcs(self) -> int:
        return len(self.labels)

    @property
    def sources(self) -> Ints:
        """The state that each arc leaves."""
        return _sources(self.offsets)

    @property
    def arrays(self) -> ArcArrays:
        return ArcArrays(self.offsets, self.labels, self.targets, self.scores, self.finals)


@dataclass(frozen=True, eq=False)
class Lattice(Automaton):
    """Weighted word strings. A label is EPSILON, an index into the distinct `words`, or a bare id if those are None."""

    words: tuple[str, ...] | None = None
    sums: bool = False
    """Whether a string scores the sum over its paths, as in the log semiring, and not its best path."""
    features: Floats | None = None
    """A row for each arc, signed like the scores, which are a weighted sum of its columns."""

    def __repr__(self) -> str:
        return f"<Lattice of {self.num_states:,} states and {self.num_arcs:,} arcs>"

    def _repr_html_(self) -> str:
        return self.draw()._repr_html_()

    @staticmethod
    def read(path: PathLike, word_map: PathLike | Mapping[int, str] | None = None) -> "Lattice":
        """From a file of one lattice, in any format. `word_map` gives its integer ids their words."""
        from sgnmt_py.lattices import methods

        return methods.read(path, word_map)

    def best_strings(self, count: int = 10) -> list[tuple[str, float]]:
        """The best distinct strings with their scores, best first. Spaces separate the words."""
        from sgnmt_py.lattices import methods

        return methods.best_strings(self, count)

    def prune(self, threshold: float) -> "Lattice":
        """A new lattice of the arcs that lie on a path within `threshold` of the best path's score."""
        from sgnmt_py.lattices import methods

        return methods.prune(self, threshold)

    def save(self, path: PathLike) -> None:
        """As OpenFst's binary `.fst`, AT&T text (`.att` or `.txt`) or `.plf`, and gzipped if `.gz` follows."""
        from sgnmt_py.lattices import methods

        methods.save(self, path)

    def draw(self, arcs: int = 60) -> "Sketch":
        """A picture of the best paths, with about this many arcs. A notebook shows it, and it has `save`."""
        from sgnmt_py.lattices import methods

        return methods.draw(self, arcs)

    def word(self, label: int) -> str:
        return str(label) if self.words is None else self.words[label]

    def words_of(self, labels: Ints, epsilon: str = "") -> list[str]:
        if self.words is None:
            return [epsilon if label == EPSILON else str(label) for label in labels.tolist()]
        words: list[str] = np.array([*self.words, epsilon], object)[labels].tolist()
        return words

    def with_words(self, word_map: Mapping[int, str]) -> "Lattice":
        """Read the bare ids through a word map or symbol table."""
        try:
            labels, words = _distinct_words(self.labels, word_map)
        except KeyError as error:
            raise InputError(f"label {error} is not in the word map; give the map of these lattices") from None
        return self.relabelled(labels, words)

    def relabelled(self, labels: Ints, words: tuple[str, ...] | None) -> "Lattice":
        return Lattice(self.offsets, labels, self.targets, self.scores, self.finals, words, self.sums, self.features)

    @staticmethod
    def from_arcs(
        arcs: Iterable[Sequence[Any]], finals: Mapping[int, float] | Iterable[int] | None = None, *, sums: bool = False
    ) -> "Lattice":
        """From `(from, to, word)` or `(from, to, word, cost)`, where lower costs are better and "" is an epsilon.

        The first arc leaves the start. `finals` maps states to their final costs or lists them; by default they are
        the states that no arc leaves.
        """
        try:
            rows = [(*arc, 0.0) if len(arc) == 3 else arc for arc in arcs]
            sources, targets, words, costs = zip(*rows, strict=True) if rows else ((), (), (), ())
            ends = set(targets) - set(sources) if finals is None else finals
            final_costs = ends if isinstance(ends, Mapping) else dict.fromkeys(ends, 0.0)
            return build_lattice(
                sources,
                targets,
                np.arange(len(rows)),
                -np.array(costs, float),
                list(final_costs),
                -np.array(list(final_costs.values()), float),
                start=sources[0] if rows else 0,
                words=[composed(word) for word in words],
                sums=sums,
            )
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"an arc must be (from, to, word, cost), with integer states ({error})") from None

    @staticmethod
    def from_strings(strings: Iterable[str | Sequence[str]], scores: Iterable[float] | None = None) -> "Lattice":
        """A prefix tree of texts or word lists. Higher scores are better, and of repeated strings the best counts."""
        lists = [composed(text).split() if isinstance(text, str) else text for text in strings]
        totals = [0.0] * len(lists) if scores is None else list(scores)
        if len(totals) != len(lists):
            raise InputError(f"{len(lists)} strings have {len(totals)} scores; give one score for each string")
        places: dict[str, int] = defaultdict(count().__next__)  # of the words as they are written
        running = np.fromiter(map(places.__getitem__, chain.from_iterable(lists)), np.int64)
        numbers: dict[str, int] = {}
        labels = np.array([numbers.setdefault(composed(word), len(numbers)) for word in places], np.int64)[running]
        sources, labels, ends = _prefix_tree(labels, offsets_of(list(map(len, lists))), len(numbers))
        targets = np.arange(1, len(labels) + 1)
        return build_lattice(sources, targets, labels, np.zeros(len(labels)), ends, totals, words=list(numbers))


def build_lattice(
    sources: ArrayLike,
    targets: ArrayLike,
    labels: ArrayLike,
    scores: ArrayLike,
    final_states: ArrayLike,
    final_scores: ArrayLike,
    *,
    start: int = 0,
    words: Sequence[str] | None = None,
    sums: bool = False,
    features: ArrayLike | None = None,
) -> Lattice:
    """Check, trim and sort arcs that come in any order, between states with any integer names.

    `words` must be composed. It may hold repeats, so that a reader can list one for each arc, and any of EPSILON_WORDS.
    Arcs that score -inf are dropped. A state that is listed as final more than once keeps its best score.
    """
    sources, targets, labels = np.array(sources, np.int64), np.array(targets, np.int64), np.array(labels, np.int64)
    final_states = np.array(final_states, np.int64)
    scores, final_scores = np.array(scores, np.float64), np.array(final_scores, np.float64)
    check_size(len(labels))
    if not len(sources) == len(targets) == len(labels) == len(scores) or len(final_states) != len(final_scores):
        raise InputError("the lattice's arrays differ in length")
    lowest, highest = extremes(labels, EPSILON)
    if lowest < EPSILON or (words is not None and highest >= len(words)):
        raise InputError("the lattice has a label that is negative or that has no word")
    if not _are_scores(scores, final_scores):
        raise InputError(f"the lattice has a weight that is not a number, or whose size is over {MAX_SCORE:g}")

    start = int64(start)
    num_states = _state_bound(start, sources, targets, final_states)
    if not num_states:
        names, states = distinct(np.concatenate(([start], sources, targets, final_states)))
        num_states = len(names)
        (start,), sources, targets, final_states = np.split(states, [1, 1 + len(labels), 1 + 2 * len(labels)])
    cyclic, arcs, offsets, labels, targets, scores, finals = _arranged(
        num_states, start, sources, targets, labels, scores, final_states, final_scores
    )
    if cyclic:
        raise InputError("the lattice is cyclic; only lattices with a finite number of paths can be used")
    if not len(finals):
        raise InputError("the lattice is empty: no path leads from its start to a final state")

    labels, used = (labels, None) if words is None else _distinct_words(labels, words)
    rows = None if features is None else np.asarray(features, np.float64)[arcs]
    if rows is not None and not (np.abs(rows) < MAX_SCORE).all():
        raise InputError("the lattice has a feature value that is not a finite number")
    return Lattice(offsets, labels, targets, scores, finals, used, sums, rows)


def stack(automata: Sequence[Automaton]) -> tuple[Automaton, Ints]:
    """The automata of a batch laid end to end, so that a state of any of them is one integer; and each one's start."""
    starts = offsets_of([each.num_states for each in automata])[:-1]
    first_arcs = offsets_of([each.num_arcs for each in automata])
    offsets = [each.offsets[:-1] + first_arc for each, first_arc in zip(automata, first_arcs, strict=False)]
    stacked = Automaton(
        np.concatenate([*offsets, first_arcs[-1:]]),
        np.concatenate([each.labels for each in automata]),
        np.concatenate([each.targets + start for each, start in zip(automata, starts, strict=True)]),
        np.concatenate([each.scores for each in automata]),
        np.concatenate([each.finals for each in automata]),
    )
    return stacked, starts


def check_size(arcs: int) -> None:
    if arcs > MAX_ARCS:
        raise InputError(f"the lattice is larger than the limit of {MAX_ARCS:,} arcs; prune it first")


@contextmanager
def failing_alone() -> Iterator[None]:
    """A lattice within the limits can still be too large for this machine, which is no reason to lose the others."""
    try:
        yield
    except MemoryError:
        raise InputError("out of memory for this lattice; prune it, ask for less, or allow more memory") from None


def _distinct_words(labels: Ints, words: Sequence[str] | Mapping[int, str]) -> tuple[Ints, tuple[str, ...]]:
    """The words in use, each once, and the labels renumbered to index them."""
    used, places = ascending_labels(labels)
    spelled = tuple(map(words.__getitem__, used.tolist()))
    unique = set(spelled)
    if len(unique) == len(spelled) and unique.isdisjoint(EPSILON_WORDS):
        return places, spelled
    numbers: dict[str, int] = {}
    renamed = [EPSILON if word in EPSILON_WORDS else numbers.setdefault(word, len(numbers)) for word in spelled]
    return np.array([*renamed, EPSILON])[places], tuple(numbers)


@compiled
def ascending_labels(labels: Ints) -> tuple[Ints, Ints]:
    """The distinct labels but EPSILON, and each label's place among them, or EPSILON."""
    used, places = distinct(labels)
    order = used.argsort()
    epsilons = int(len(used) > 0 and used[order[0]] == EPSILON)
    ranks = np.empty(len(used), np.int64)
    for rank, place in enumerate(order):
        ranks[place] = rank - epsilons
    return used[order[epsilons:]], ranks[places]


@compiled
def _sources(offsets: Ints) -> Ints:
    sources = np.empty(offsets[-1], np.int64)
    for state in range(len(offsets) - 1):
        for arc in range(offsets[state], offsets[state + 1]):
            sources[arc] = state
    return sources


@compiled
def _prefix_tree(labels: Ints, offsets: Ints, words: int) -> tuple[Ints, Ints, Ints]:
    """The source and the label of the arc into each state but the start, and the state in which each string ends."""
    table = new_table(len(labels))
    arcs = np.empty(len(labels), np.int64)
    ends = np.zeros(len(offsets) - 1, np.int64)
    size = int64(0)
    for string in range(len(ends)):
        for place in range(offsets[string], offsets[string + 1]):
            arcs[size] = ends[string] * words + labels[place]
            arc = intern(table, arcs, size)
            size += arc == size
            ends[string] = arc + 1
    return arcs[:size] // words, arcs[:size] % words, ends


@compiled
def _are_scores(*arrays: Floats) -> bool:
    valid = True
    for scores in arrays:
        for index in range(len(scores)):
            valid &= (abs(scores[index]) < MAX_SCORE) | (scores[index] == -np.inf)
    return valid


@compiled
def _arranged(
    num_states: int,
    start: int,
    sources: Ints,
    targets: Ints,
    labels: Ints,
    scores: Floats,
    final_states: Ints,
    final_scores: Floats,
) -> tuple[bool, Ints, Ints, Ints, Ints, Floats, Floats]:
    """Whether there is a cycle, the old number of each arc that is kept, and the arrays of an `Automaton`.

    This is one kernel because on a small lattice, each call from Python would cost as much as its work.
    """
    finals = _best_for_each(num_states, final_states, final_scores)
    order = trim_and_sort(start, sources, targets, scores, finals)
    return (order.cyclic, order.arcs, *in_order(order, labels, scores, finals))


@compiled
def _state_bound(start: int, *states: Ints) -> int:
    """One more than the highest state, or 0 if their names cannot index a short array."""
    lowest = highest = start
    mentions = 1
    for names in states:
        least, greatest = extremes(names, start)
        lowest = min(lowest, least)
        highest = max(highest, greatest)
        mentions += len(names)
    return highest + 1 if lowest >= 0 and highest <= 2 * mentions else 0


@compiled
def _best_for_each(num_states: int, states: Ints, scores: Floats) -> Floats:
    best = np.empty(num_states)
    for state in range(num_states):
        best[state] = -np.inf
    for index in range(len(states)):
        best[states[index]] = max(best[states[index]], scores[index])
    return best
