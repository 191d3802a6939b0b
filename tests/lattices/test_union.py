import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from search_toys import random_lattice

from sgnmt_py import Lattice
from sgnmt_py.cli.main import main
from sgnmt_py.lattices.union import union


def probabilities(lattice):
    return {text: math.exp(score) for text, score in lattice.best_strings(10**6)}


@given(st.lists(st.tuples(st.integers(0, 99), st.floats(0.1, 9)), min_size=1, max_size=3), st.floats(0, 2))
def test_a_string_has_the_mean_of_its_posteriors(parts, scale):
    lattices = [random_lattice(seed).prune(1.5) for seed, _ in parts]
    weights = [weight for _, weight in parts]
    wanted = Counter()
    for lattice, weight in zip(lattices, weights, strict=True):
        texts, scores = zip(*lattice.best_strings(10**6), strict=True)
        odds = np.exp(scale * np.array(scores))
        wanted.update(dict(zip(texts, weight / sum(weights) * odds / odds.sum(), strict=True)))
    assert probabilities(union(lattices, weights, scale)) == pytest.approx(dict(wanted))


def test_the_command_keeps_the_sets_in_step_past_a_failure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for number in (1, 2, 3):
        Lattice.from_strings([f"a{number}", "both"]).save(f"a{number}.fst")
        Lattice.from_strings([f"b{number}", "both"], [-100, -100]).save(f"b{number}.fst")
    Path("a2.fst").write_text("damaged")
    assert main(["lattice", "union", "a%d.fst", "joined%d.fst", "--with", "b%d.fst", "--weights", "3,1"]) == 1
    assert "a2.fst" in capsys.readouterr().err
    assert probabilities(Lattice.read("joined3.fst")) == pytest.approx({"both": 0.5, "a3": 0.375, "b3": 0.125})
    assert main(["lattice", "union", "a%d.fst", "b%d.fst", "--with", "b%d.fst"]) == 2
    assert main(["lattice", "union", "a%d.fst", "c%d.fst", "--with", "b1.fst"]) == 2
    assert "b1.fst has 1 lattices but a%d.fst has 3" in capsys.readouterr().err


def test_lattices_that_overlap_everywhere_stay_small():
    """Their exact mixture would need a state for each of the 2 ** 40 prefixes."""
    costs = np.random.default_rng(0).uniform(0, 1, (2, 40, 2))  # [lattices, places, words]
    lattices = [
        Lattice.from_arcs((at, at + 1, "ab"[word], cost) for (at, word), cost in np.ndenumerate(each)) for each in costs
    ]
    log_probabilities = -costs - np.logaddexp.reduce(-costs, axis=2, keepdims=True)
    joined = union(lattices, [1, 1])
    assert joined.num_arcs < 30_000
    for text, score in joined.best_strings(20):
        totals = log_probabilities[:, np.arange(40), ["ab".index(word) for word in text.split()]].sum(axis=1)
        assert score == pytest.approx(np.logaddexp(*totals) - math.log(2), abs=0.2)
