"""Where a corpus departs from a neural model, as a sparse log-linear model that is learned in one pass."""

from sgnmt_py.predictors.residual.predictor import Residual

__all__ = ["Residual"]
