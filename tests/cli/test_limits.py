"""Work that grows faster than its input is refused at a limit, in a line."""

import pkgutil
import sys

import limits
import pytest

from sgnmt_py import Constraints, Lattice, SetupError
from sgnmt_py.cli.main import main
from sgnmt_py.errors import InputError
from sgnmt_py.lattices.operations import best_strings
from sgnmt_py.lattices.oracle import oracle
from sgnmt_py.lattices.posteriors import ngram_posteriors

SAUSAGE = Lattice.from_arcs([(state, state + 1, word, len(word)) for state in range(8) for word in ("a", "bb", "ccc")])


@pytest.mark.parametrize(
    ("limit", "value", "within", "beyond"),
    [
        ("operations.MAX_LISTING_STEPS", 200, lambda: best_strings(SAUSAGE, 2), lambda: best_strings(SAUSAGE, 100)),
        ("oracle.MAX_STEPS", 200, lambda: oracle(SAUSAGE, "a a"), lambda: oracle(SAUSAGE, "a " * 9)),
        ("oracle.MAX_CELLS", 50, lambda: oracle(SAUSAGE, "a a"), lambda: oracle(SAUSAGE, "a " * 9)),
        ("posteriors.MAX_PASS_ARCS", 100, lambda: ngram_posteriors(SAUSAGE, 1), lambda: ngram_posteriors(SAUSAGE, 2)),
    ],
)
def test_lattice_tools_work_within_a_limit_and_name_it_beyond(monkeypatch, limit, value, within, beyond):
    monkeypatch.setattr(f"sgnmt_py.lattices.{limit}", value)
    assert within()
    with pytest.raises(InputError, match=f"limit of {value}"):
        beyond()


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize("name", [name for name, case in limits.CASES.items() if not case.slow])
def test_a_stated_limit_holds_under_a_cap_on_memory_and_time(name):
    assert limits.attempt(name).faults == []


@pytest.mark.parametrize(
    ("step", "command"),
    [
        ("predictors.fst.spell", limits.FST),
        ("lm.rewards.posteriors_and_counts", limits.NGRAMC),
        ("cli.lattice_commands.oracle", "lattice oracle %d.fst --reference reference"),
    ],
)
def test_a_lattice_that_runs_out_of_memory_fails_alone(tmp_path, monkeypatch, capfd, step, command):
    def greedy(lattice, *arguments, **keywords):
        return bytes(1 << 60) if "Elefant" in lattice.words else original(lattice, *arguments, **keywords)

    monkeypatch.chdir(tmp_path)
    for name, text in (limits.GOOD_FILES | {"2.fst": "0 1 Elefant\n1\n"}).items():
        (tmp_path / name).write_text(text)
    original = pkgutil.resolve_name(f"sgnmt_py.{step}")
    monkeypatch.setattr(f"sgnmt_py.{step}", greedy)
    assert main(command.split()) == 1
    output, errors = capfd.readouterr()
    assert output == "Ein Hund\n\nEin Hund\n"
    assert "out of memory for this lattice" in errors


def test_long_ngrams_have_a_lower_limit(monkeypatch):
    monkeypatch.setattr("sgnmt_py.lattices.posteriors.MAX_OCCURRENCES", 1000)
    with pytest.raises(InputError, match="limit of 200;"):
        ngram_posteriors(SAUSAGE, 20)


def test_a_bonus_cannot_overflow_a_score():
    with pytest.raises(SetupError, match="below 1e15"):
        Constraints(bonus=1e308)


def test_running_out_of_memory_is_one_line(monkeypatch, capfd):
    monkeypatch.setattr("sgnmt_py.cli.lattice.run", lambda arguments: bytes(1 << 60))
    assert main(["lattice"]) == 2
    assert capfd.readouterr().err.startswith("error: out of memory;")
