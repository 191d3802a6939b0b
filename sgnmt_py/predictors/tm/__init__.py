"""The `tm` predictor: a translation memory whose fuzzy matches guide search (Zhang et al. 2018)."""

from sgnmt_py.predictors.tm.predictor import Tm

__all__ = ["Tm"]
