"""`editfst`: an output totals the lattice's closest string, less the edits between them."""

import math
import random

import numpy as np
import pytest
from constraint_toys import ToyModel
from hypothesis import given
from hypothesis import strategies as st
from lattice_tools import random_lattice, strings
from rapidfuzz.distance import Levenshtein

from sgnmt_py.decoder import Decoder
from sgnmt_py.errors import SetupError
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.predictors.editfst import EditFst
from sgnmt_py.predictors.forced import Forced
from sgnmt_py.predictors.fst import Fst

PIECES = [" a", " b", " c", " x"]
seeds = st.integers(0, 10**6)


def closest(lattice, words, cost):
    scores = strings(lattice)
    best = max(score - cost * Levenshtein.distance(string, words) for string, score in scores.items())
    return best - max(scores.values())


@given(seeds, st.sampled_from([0.3, 5]))
def test_an_output_totals_its_closest_string_less_the_edits(seed, cost):
    rng = random.Random(seed)
    lattices = [random_lattice(seed + number) for number in range(3)]
    texts = [" ".join(rng.choices("abcx", k=rng.randint(1, 25))) for _ in lattices]
    decoder = Decoder([Forced(texts), EditFst(lattices, edit_cost=cost)])
    for result, lattice, text in zip(decoder.decode(["x"] * 3), lattices, texts, strict=True):
        assert result.hypotheses[0].scores["editfst"] == pytest.approx(closest(lattice, text.split(), cost))


@pytest.mark.parametrize("search", [{"beam": 300}, {"search": "dfs"}, {"search": "astar"}])
@pytest.mark.parametrize("seed", range(4))
def test_search_finds_the_best_of_all_outputs(search, seed):
    model, lattice = ToyModel(PIECES, seed, length=4), random_lattice(seed)
    best = max(total + 0.8 * closest(lattice, text.split(), 0.5) for _, text, total in model.outputs("x"))
    predictors = [model, EditFst([lattice], edit_cost=0.5)]
    [result] = Decoder(predictors, [1, 0.8], split_sentences=False, **search).decode(["x"])
    assert result.hypotheses[0].score == pytest.approx(best)


@pytest.mark.parametrize("seed", range(4))
def test_the_hard_lattice_is_the_limit(seed):
    model, lattices = ToyModel(PIECES, seed), [random_lattice(seed)]
    [hard] = Decoder([model, Fst(lattices)], search="dfs").decode(["x"])
    [soft] = Decoder([model, EditFst(lattices, edit_cost=1000)], [1, 1], search="dfs").decode(["x"])
    assert soft.text == hard.text


def test_search_leaves_the_lattice_for_a_word_that_it_lacks_and_rejoins_it():
    model = ToyModel(PIECES, likes=["a x c"])
    decoder = Decoder([model, EditFst([Lattice.from_strings(["a b", "a c"], [-9, 0])])])
    assert [result.text for result in decoder.decode(["x"])] == ["a x c"]


def test_a_word_is_offered_though_the_neural_model_cannot_spell_it():
    decoder = Decoder([ToyModel([" ", " a", "rzte"]), EditFst([Lattice.from_strings(["Ärzte"])])])
    assert [result.text for result in decoder.decode(["x"])] == ["Ärzte"]


class Maker:
    """Its coverage of a text is the number that the text spells."""

    def coverage(self, text):
        return float(text)

    def lattice_of(self, text):
        assert text != "0.4", "no lattice is made where it would not count"
        return Lattice.from_strings(["a"])


def test_the_lattice_counts_as_far_as_the_corpus_covers_the_sentence():
    def totals(texts, **options):
        decoder = Decoder([Forced(["a b"] * len(texts)), EditFst(Maker(), **options)])
        return np.array([result.hypotheses[0].scores["editfst"] for result in decoder.decode(texts)])

    foreign, halfway, familiar = totals(["0.4", "0.7", "1"])
    assert foreign == 0 > halfway > familiar == -7 == totals(["0.7"], trust=False)[0]


@pytest.mark.parametrize("cost", [0, -1, math.inf, math.nan])
def test_a_cost_that_cannot_work_is_refused(cost):
    with pytest.raises(SetupError, match="cost of an edit"):
        EditFst(edit_cost=cost)
