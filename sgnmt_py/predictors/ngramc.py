"""The soft use of a lattice: rewards for its likely n-grams, in a search that may leave it (Stahlberg et al. 2017)."""

import os
from collections.abc import Sequence
from typing import Any

from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import PathLike, has_line_number, numbered_path
from sgnmt_py.lattices.labels import WordMap
from sgnmt_py.lattices.lattice import Lattice, failing_alone
from sgnmt_py.lattices.operations import check_scale
from sgnmt_py.lattices.posteriors import check_orders
from sgnmt_py.lattices.sources import LatticeSource
from sgnmt_py.lm.model import WordModel
from sgnmt_py.lm.rewards import lattice_rewards, read_rewards
from sgnmt_py.predictors.contract import Job, Predictor, Scope
from sgnmt_py.predictors.word_bridge.predictor import WordModelPredictor


class NgramRewards(WordModelPredictor):
    """Adds the value of each listed n-gram that occurs between `<s>` and `</s>`.

    The values come from `paths`, a file of `word word : value` lines or a pattern with `%d`. Or they are the posteriors
    of the 1- to 4-grams of `lattices`, given as `Fst` takes them, whose costs are multiplied by `scale`. `order` keeps
    only the n-grams of that length.

    With `clip`, an n-gram earns no more in all than its expected count in the lattice, or than its value in a file.
    Without, it earns its value every time, as in SGNMT, and a loop can have the best score.
    """

    name = "ngramc"
    proposes = False

    def __init__(
        self,
        paths: PathLike | None = None,
        lattices: Any = None,
        order: int | None = None,
        scale: float = 1.0,
        word_map: WordMap | None = None,
        indexing_scheme: str | None = None,
        feature_weights: Sequence[float] | None = None,
        clip: bool = True,
    ) -> None:
        if paths is not None and (lattices is not None or scale != 1 or feature_weights is not None):
            raise SetupError("ngramc reads its values from files, so lattices, their scale and weights have no effect")
        check_scale(scale)
        if order is not None:
            check_orders(order, order)
        self._paths, self._order, self._scale = paths, order, scale
        self._clip = clip
        self.reads_lattices, self.usual_step = paths is None, 1.5 if order is None else 0.4
        self._source = LatticeSource(lattices, word_map, indexing_scheme, feature_weights)
        self.inputs, self.labels = self._source.inputs, self._source.labels
        self.reads_sentence_lattice = paths is None and lattices is None
        self._shared: WordModel | None = None
        try:
            if self._source.shared:
                self._shared = self._posteriors(self._source.shared)
            elif paths is not None:
                self._open(os.fspath(paths))
        except InputError as error:
            raise SetupError(str(error)) from None

    def _open(self, path: str) -> None:
        folder = os.path.dirname(path) or "."
        if os.path.isfile(path) or not has_line_number(path):
            self._shared = read_rewards(path, self._order, self.words_for_ids, self._clip)
        elif not (os.path.isdir(folder) or has_line_number(folder)):
            raise SetupError(f"the folder {folder} does not exist, so there are no n-gram files at {path}")

    def scope(self, item: Any) -> Scope:
        return Scope.SENTENCE if self._shared or self._source.makes_lattices else Scope.LINE

    def default_weight(self, others: Sequence[Predictor]) -> float:
        return 0.7 if any(other.is_neural for other in others) else 1.0

    @failing_alone()
    def model_for(self, job: Job, item: Any) -> WordModel:
        if self._shared:
            return self._shared
        if self._paths is not None:
            return read_rewards(numbered_path(self._paths, job.id), self._order, self.words_for_ids, self._clip)
        return self._posteriors(self.lattice(job, item))

    def lattice(self, job: Job, item: Any) -> Lattice:
        return self._source.load(job.id, item, job.sentence)

    def over(self, lattices: Any, sharpening: float = 1.0) -> "NgramRewards":
        """The same predictor for lattices that `lattice` has read, with its scale multiplied by `sharpening`."""
        scale, scheme = self._scale * sharpening, self.labels.indexing_scheme
        return NgramRewards(None, lattices, self._order, scale, indexing_scheme=scheme, clip=self._clip)

    def _posteriors(self, lattice: Lattice) -> WordModel:
        return lattice_rewards(self.labels.without_boundaries(lattice), self._order, self._scale, self._clip)
