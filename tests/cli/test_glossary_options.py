"""A termbase on the decode command."""

from pathlib import Path

import pytest

from sgnmt_py.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("source").write_text("The dogs\n")
    Path("lattice").write_text("0 1 Köter 1\n0 1 Hunde 2\n0 1 Hund 3\n1\n", encoding="utf-8")

    def run(termbase, options=""):
        Path("terms").write_text(termbase, encoding="utf-8")
        line = f"decode --threads 1 --predictors fst --fst_path lattice --src_test source --glossary terms {options}"
        assert main(line.split()) == 0
        return capfd.readouterr()

    return run


def test_term_forms_and_the_count_of_matches(run):
    printed = run("en;de\ndog;Hund\n")
    assert printed.out == "Hunde\n"
    assert "1 glossary term matched" in printed.err
    assert "warning" not in printed.err
    assert run("en;de\ndog;Hund\n", "--term_forms exact").out == "Hund\n"


def test_a_forbidden_term_is_avoided(run):
    assert run("en;de;status\ndog;Köter;deprecated\n").out == "Hunde\n"


def test_no_match_at_all_is_a_warning(run):
    printed = run("en;de\ncat;Katze\n")
    assert "warning: no term of terms occurs" in printed.err
    assert "0 glossary terms matched" in printed.err
