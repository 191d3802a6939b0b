"""sacreBLEU's paired bootstrap test, for any metric and any two outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sacrebleu.significance import estimate_ci

from sgnmt_py.arrays import Floats
from sgnmt_py.tuning.metric import Metric

RESAMPLES = 1000
SEED = 12345  # sacreBLEU's, so that its `--paired-bs` gives the same figures
SIGNIFICANT = 0.05


class Estimate(NamedTuple):
    score: float
    resampled: Floats  # [RESAMPLES]

    @property
    def margin(self) -> float:
        """Half of the 95% interval."""
        return float(estimate_ci(self.resampled)[1])

    def p_against(self, other: "Estimate") -> float:
        if self.score == other.score:
            return 1.0
        differences = np.abs(self.resampled - other.resampled)
        larger = np.sum(differences - differences.mean() > abs(self.score - other.score))
        return float((larger + 1) / (RESAMPLES + 1))


def estimate(metric: Metric, texts: Sequence[str]) -> Estimate:
    """All outputs of one length are resampled alike, which is what pairs them."""
    table = metric.table(texts)
    generator = np.random.default_rng(SEED)
    samples = (generator.choice(len(table), len(table)) for _ in range(RESAMPLES))
    resampled = [metric.score(np.bincount(sample, minlength=len(table)) @ table) for sample in samples]
    return Estimate(metric.score(table.sum(axis=0)), np.array(resampled))
