"""What search asks of a predictor.

A `Predictor` lives for the whole run and prepares each sentence. For each batch it makes a `Scorer`, which works on
all live hypotheses of the batch at once. A hypothesis is one integer state to each scorer. Batches are decoded on
several threads, so a predictor keeps whatever changes during search in its scorers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints
from sgnmt_py.sentence import Sentence
from sgnmt_py.vocabulary import Vocabulary

if TYPE_CHECKING:
    from sgnmt_py.constraints.glossary import Glossary
    from sgnmt_py.constraints.phrases import Constraint
    from sgnmt_py.lattices.lattice import Automaton
    from sgnmt_py.lattices.spelling import SpelledLattice

FORBIDDEN = -np.inf


@dataclass
class Job:
    """A sentence being prepared. Predictors that restrict come first, and note here what the others should know."""

    id: int
    sentence: Sentence
    source_length: int
    """In words, until a neural predictor counts its own tokens. The length limit is a multiple of it."""
    extra_length: int = 0
    """Tokens that the output must hold beyond that limit: a prefix, constraints."""
    max_length: int | None = None
    """Replaces that limit where a finite set of outputs is searched: the most tokens in any, the end included."""
    length_cap: int = 1 << 30
    """The most tokens, the end included, that the neural models have positions for."""
    lattice: "SpelledLattice | None" = None
    """The first lattice or n-best list that restricts the search."""
    banks: int = 1
    """How many values `Scorer.progress` can take."""
    required: "list[Constraint] | None" = None
    """The sentence's constraints from all sources, if the decoder has a `Constraints` to gather them."""
    is_constrained: bool = False
    """Whether that predictor rules out any output."""
    glossary: "Glossary | None" = None
    """That predictor's, for a model that can be shown the sentence's terms."""
    examples: Callable[[], list[tuple[str, str]]] = list
    """Gives similar sentences with their translations, the closest last, for a model that can be shown them."""
    overrun: str = ""
    """Set during search by a scorer that had no room for some hypothesis, to name its limit. The result warns of it."""


class Scope(IntEnum):
    """How much of a line a predictor must be shown. The decoder follows the most demanding one."""

    SENTENCE = 0
    """A sentence at a time will do, with stand-ins for what is copied."""
    LINE = 1
    """The whole line, with those stand-ins."""
    VERBATIM = 2
    """The whole line as it is written."""


class Space(Enum):
    """The kind of set in which a predictor keeps the search. It decides the default search and beam."""

    OPEN = auto()
    LATTICE = auto()
    """Too many outputs to score them all."""
    LIST = auto()
    """Few enough to score them all."""


class Proposal(NamedTuple):
    """Tokens worth trying: `tokens[i]` after `states[rows[i]]`, at `scores[i]`. Rows ascend and no pair repeats.

    Any token that is not listed scores between `rest_low` and `rest_high`, given for each state or once for all.
    A `rest_high` of FORBIDDEN restricts that state to the listed tokens.
    """

    rows: Ints
    tokens: Ints
    scores: Floats
    rest_low: Floats | float
    rest_high: Floats | float


class Scorer(ABC):
    """One predictor's view of one batch. Any state that was returned can be used again until `retain` drops it."""

    step_range: tuple[float, float] = (FORBIDDEN, np.inf)
    """Bounds on the score of any token that is allowed. Search prunes only as far as they permit."""

    usual_step = 0.0
    """About what a token of a good translation scores. Beam search in a lattice expects this of each token to come."""

    may_forbid = True
    """False promises a finite score for every token of a lattice. Beam search there drops what is far behind only if
    every scorer beside the lattice promises that and has a `usual_step`."""

    needs_sure_bounds = False
    """Exact search sets this. `propose` must then take no short cut that could leave out a token above `rest_high`."""

    automaton: "Automaton | None" = None
    """If it allows a finite set of outputs: its own states, tokens and scores, one sentence after another. Each state's
    arcs are sorted by token, and every path ends in the end token. Search looks ahead in it."""

    @abstractmethod
    def start(self) -> Ints:
        """The state of the empty prefix, for each sentence of the batch."""

    @abstractmethod
    def advance(self, states: Ints, tokens: Ints) -> Ints:
        """The state after each token, which is never the end token. Equal states must have equal futures."""

    @abstractmethod
    def score(self, states: Ints, tokens: Ints) -> Floats:
        """The score of `tokens[i]` after `states[i]`, or FORBIDDEN. The pairs of one hypothesis are adjacent."""

    def advance_along(self, states: Ints, tokens: Ints, offsets: Ints) -> Ints:
        """The state after each token, where `tokens[offsets[i] : offsets[i + 1]]` follow `states[i]` in turn.

        A network reads them all in one pass.
        """
        reached = np.empty(len(tokens), np.int64)
        latest = states.copy()
        lengths = np.diff(offsets)
        for place in range(lengths.max(initial=0)):
            rows = np.flatnonzero(lengths > place)
            places = offsets[rows] + place
            reached[places] = latest[rows] = self.advance(latest[rows], tokens[places])
        return reached

    def propose(self, states: Ints, width: int) -> Proposal:
        """The tokens that this scorer wants tried after each state: by default none.

        A scorer that ranks the whole vocabulary lists its best `width`. Search asks again with a larger width for
        as long as an unlisted token could still win on the combined score.
        """
        nothing = np.empty(0, np.int64)
        return Proposal(nothing, nothing, np.empty(0), *self.step_range)

    def sentence_ranges(self) -> tuple[Floats | float, Floats | float]:
        """`step_range` for each sentence, where it varies. The batch's would tie a search to its neighbours."""
        return self.step_range

    def total_probability(self, states: Ints) -> Floats | float:
        """The most that `exp(score)` can add up to over all tokens. It spares `epsilon` and `top_p` a long list."""
        return np.inf

    def outlook(self, states: Ints) -> tuple[Floats, Floats] | None:
        """Lower and upper bounds on all that is still to be scored from each state, if `step_range` can be bettered."""
        return None

    def progress(self, states: Ints, tokens: Ints) -> Ints | None:
        """How far each extension has come towards a goal that the output must meet, from 0 to `Job.banks - 1`."""
        return None

    def retain(self, states: Ints) -> None:  # noqa: B027
        """Only these states, and those that they later lead to, will be used again."""


class Alignment(NamedTuple):
    """How much each token of an output owes to each piece of its source."""

    weights: Floats  # [tokens, source pieces]
    source_sizes: Sequence[int]  # the bytes of each source piece, not counting spaces


class Branch(NamedTuple):
    """Other tokens that could follow the first `position` of a translation."""

    position: int
    tokens: Sequence[int]


class Choice(NamedTuple):
    source: str
    translation: Sequence[int]
    branches: Sequence[Branch]


class Reader(ABC):
    """What a neural model can tell of a text outside a search."""

    @abstractmethod
    def align(self, translations: Sequence[tuple[str, Sequence[int]]]) -> list[Alignment]:
        """For each source with the tokens of its translation."""

    @abstractmethod
    def compare(self, choices: Sequence[Choice]) -> list[Floats]:
        """For each choice, the log probability of the tokens of each branch."""


class Predictor(ABC):
    """It declares what it is in the attributes below, which are all that the decoder goes by."""

    name: str = ""
    """Only labels its total in the output. Repeats are numbered: `nmt`, `nmt2`."""

    is_neural = False
    """Whether it is a costly model of translation whose states all differ. Batches are then sized for it, and the other
    predictors' default weights are chosen to suit it."""

    proposes = True
    """False if it only scores what others propose, so that it cannot be searched alone."""

    space = Space.OPEN

    has_banks = False
    """Whether its scorers report `progress` towards a goal, which takes `dba` or `grid` search."""

    applies_constraints = False
    """Whether it gathers each sentence's required and avoided phrases, which are refused if no predictor does."""

    reads_hints = False
    """Whether it can use a sentence's required phrases without such a predictor."""

    is_memory = False
    """Whether it holds translations. It is then asked to `recall` each source, and is prepared before the models."""

    may_abstain = False
    """Whether `prepare` may return None, for a sentence whose every token it scores 0. If all that may do so do, the
    sentence is searched as it would be without them."""

    restricts = False
    """Whether its proposals can forbid all other tokens. It is then asked first, which spares the others' work."""

    inputs: Iterable[Any] | None = None
    """One item for each source line, from line 1, in a list, a `LineFile` or an iterator. Items are read in order on
    one thread, so leave real work to `prepare`. The decoder checks their number, and names them by `str(inputs)`."""

    reads_sentence_lattice = False
    """Whether it uses `Sentence.lattice`, which is refused if no predictor does."""

    context_sentences = 0
    """How many of the preceding source sentences it wants in `Sentence.context`."""

    own_vocabulary: Vocabulary | None = None
    """Set by a predictor with pieces of its own, whose scorers take those. Search runs on one predictor's, and a
    predictor with other pieces is `Retokenised`."""

    yields_vocabulary = False
    """Whether search should rather run on another predictor's pieces, as it should on a translator's."""

    reader: Reader | None = None
    """Set by a neural predictor that can place tags, terms and letters."""

    batch_rows = 1024
    """The hypotheses in a step that suit it best. Batches are filled to the budget of the neural predictors, if any."""

    most_workers = 8
    """How many batches are worth decoding at once. More would queue for the GIL."""

    runs_on = ""
    """Its precision and device, for the closing line."""

    vocabulary: Vocabulary

    def bind(self, vocabulary: Vocabulary) -> None:
        """Called before any sentence, with the tokens that the search runs on. May raise SetupError.

        A later decoder that runs on other tokens binds a shallow copy.
        """
        self.vocabulary = vocabulary

    def scope(self, item: Any) -> Scope:
        """For a line with this item of `inputs`. An item, or a set of allowed outputs, is about the whole line."""
        if self.restricts:
            return Scope.VERBATIM
        return Scope.SENTENCE if self.inputs is None else Scope.LINE

    def default_weight(self, others: Sequence["Predictor"]) -> float:
        """Its weight beside these predictors, if the user gives none."""
        return 1.0

    def recall(self, source: str) -> str | None:
        """A memory's translation of just this text, which is then the output, with no search."""
        return None

    def prepare(self, job: Job, item: Any) -> Any:
        """Whatever `scorer` needs for one sentence, given its item of `inputs`. InputError fails that sentence."""
        return job

    def free_memory(self) -> None:  # noqa: B027
        """Memory has run out: give back what is only kept for later batches."""

    @abstractmethod
    def scorer(self, prepared: Sequence[Any]) -> Scorer:
        """A scorer for the batch of these sentences."""
