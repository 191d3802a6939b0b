"""From a translation memory to a tuned system, in a folder of its own."""

from sgnmt_py.experiments.adaptation.run import Adaptation, adapt

__all__ = ["Adaptation", "adapt"]
