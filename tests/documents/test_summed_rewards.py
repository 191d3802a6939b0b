"""A search that sums rewards must not win by saying nothing."""

import numpy as np
from constraint_toys import ToyModel

from sgnmt_py import Decoder, EditFst
from sgnmt_py.lattices.lattice import Lattice


class Hesitant(ToyModel):
    """Each of six words costs 1, and ending before them costs 4."""

    def distribution(self, source, prefix):
        return np.array([0.0, -20, -20] if len(prefix) == 6 else [-4.0 - 9 * bool(prefix), -1, -20])


def test_an_empty_translation_gives_way_to_the_models_own():
    def decode(**options):
        predictors = [Hesitant([" a"]), EditFst([Lattice.from_strings(["a"])], edit_cost=0.01)]
        return next(Decoder(predictors, search_rules="none", **options).decode(["x x x x x x"]))

    assert decode(combination_scheme="length_norm").text == "a a a a a a"
    assert decode().text == "a a a a a a"
    assert decode(split_sentences=False).text == ""
