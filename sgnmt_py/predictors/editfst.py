"""A lattice that search may leave and rejoin at a cost, after Stahlberg et al.'s edit-distance combination (2016)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sgnmt_py.errors import SetupError
from sgnmt_py.lattices.labels import WordMap
from sgnmt_py.lattices.lattice import Automaton, Lattice, failing_alone
from sgnmt_py.lattices.operations import push
from sgnmt_py.lattices.spelling import spell
from sgnmt_py.predictors.contract import Job, Predictor, Scope, Scorer
from sgnmt_py.predictors.edit_scorer import EditScorer
from sgnmt_py.predictors.fst import Fst
from sgnmt_py.vocabulary import Vocabulary

EDIT_COST = 7.0
MAX_EDIT_COST = 1e6
# Chosen on software text, captions and news.
_TRUSTED = 0.55, 0.9  # the coverage at which trust begins, and at which it is complete


class _Prepared(NamedTuple):
    automaton: Automaton
    trust: float


class EditFst(Predictor):
    """An output totals the score of the lattice's closest string, relative to its best, less the edits between them.

    Each search token that is inserted, replaced or skipped costs `edit_cost`. The other arguments are those of `Fst`.
    With `trust`, the lattices of a `Hiero` decoder count only as far as its corpus covers the sentence.
    """

    name = "editfst"
    proposes = False
    may_abstain = True

    def __init__(
        self,
        lattices: Any = None,
        word_map: WordMap | None = None,
        edit_cost: float = EDIT_COST,
        scale: float = 1.0,
        indexing_scheme: str | None = None,
        feature_weights: Sequence[float] | None = None,
        trust: bool = True,
    ) -> None:
        if not 0 < edit_cost <= MAX_EDIT_COST:
            raise SetupError(f"the cost of an edit must be above 0 and at most {MAX_EDIT_COST:g}, not {edit_cost}")
        self._fst = Fst(lattices, word_map, "none", scale, indexing_scheme, feature_weights)
        self._edit_cost = float(edit_cost)
        self._coverage = getattr(lattices, "coverage", None) if trust else None
        self.inputs = self._fst.inputs
        self.reads_sentence_lattice = self._fst.reads_sentence_lattice

    def bind(self, vocabulary: Vocabulary) -> None:
        super().bind(vocabulary)
        self._fst.bind(vocabulary)
        self._ignored = _Prepared(spell(Lattice.from_strings([[]]), vocabulary).tokens, trust=0.0)

    def scope(self, item: Any) -> Scope:
        return min(self._fst.scope(item), Scope.LINE)

    def default_weight(self, others: Sequence[Predictor]) -> float:
        return 1.3

    def trust(self, text: str) -> float:
        """From 0 to 1. It multiplies all scores of this sentence."""
        return float(np.interp(self._coverage(text), _TRUSTED, (0, 1))) if self._coverage else 1.0

    @failing_alone()
    def prepare(self, job: Job, item: Any) -> _Prepared | None:
        trust = self.trust(job.sentence.text)
        if not trust:
            return None
        words = self._fst.scored(self._fst.lattice(job, item))
        return _Prepared(push(spell(words, self.vocabulary).tokens, sums=False), trust)

    def scorer(self, prepared: Sequence[_Prepared | None]) -> Scorer:
        automata, trusts = zip(*(each or self._ignored for each in prepared), strict=True)
        return EditScorer(automata, trusts, self._edit_cost, self.vocabulary.eos)
