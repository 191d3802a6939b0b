"""`sgnmt translate` as users run it."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from tiny_models import tiny_model

from sgnmt_py.cli.main import main

factory = pytest.importorskip("translate.storage.factory")
checks = pytest.importorskip("translate.filters.checks")

PO = 'msgid ""\nmsgstr "Language: {}\\n"\n\nmsgid "The house is big."\nmsgstr ""\n'
PLACEHOLDER_CHECKS = "printf pythonbraceformat variables xmltags accelerators escapes newlines tabs urls"
LAYOUT_CHECKS = "startwhitespace endwhitespace nplurals"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(["translate", "--threads", "1", *line.split()]), *capfd.readouterr())


@pytest.mark.parametrize("name", ["ark.po", "focus-ios.xliff"])
def test_real_files_come_back_whole_and_pass_the_checks(run, data, t5_small, name):
    original = (data / "formats/localisation" / name).read_text(encoding="utf-8")
    emptied = re.sub(r'(?m)^(msgstr\S*) ".*(\n".*)*', r'\1 ""', re.sub(r"(?s)\s*<target>.*?</target>", "", original))
    Path(name).write_text(emptied, encoding="utf-8")
    assert run(f"{name} --out de.{name} --beam 1 --screening false")[0] == 0

    before, after = (
        [unit for unit in factory.getobject(path).units if not (unit.isheader() or unit.isobsolete())]
        for path in (name, f"de.{name}")
    )
    assert [(unit.source, unit.getnotes()) for unit in after] == [(unit.source, unit.getnotes()) for unit in before]
    assert not any(unit.target for unit in before)
    assert all(unit.target and unit.isfuzzy() for unit in after)
    config = checks.CheckerConfig(accelmarkers=["&"], varmatches=[("%", 1)], targetlanguage="de")
    checker = checks.StandardChecker(config, limitfilters=f"{PLACEHOLDER_CHECKS} {LAYOUT_CHECKS}".split())
    assert not {unit.target: failures for unit in after if (failures := checker.run_filters(unit))}
    if name.endswith(".po") and shutil.which("msgfmt"):  # which checks a fuzzy entry only if it is to use it
        subprocess.run(["msgfmt", "--check", "--use-fuzzy", f"de.{name}"], check=True)


def test_the_file_chooses_the_language_and_a_glossary_applies(run, t5_small):
    Path("in.po").write_text(PO.format("fr_CA"))
    Path("terms.csv").write_text("house,villa\n")
    status, output, log = run("in.po --out - --glossary terms.csv --screening false")
    assert status == 0, log
    assert 'msgstr "La villa est' in output
    assert "1 string translated from en into fr" in log
    assert "1 glossary term matched" in log


def test_an_output_that_a_person_translated_is_not_replaced(run):
    reviewed = PO.format("de").replace('msgstr ""', 'msgstr "Das Haus ist weit."')
    Path("in.po").write_text(PO.format("de"))
    Path("out.po").write_text(reviewed)
    status, _, log = run("in.po --out out.po")
    assert (status, Path("out.po").read_text()) == (2, reviewed)
    assert "out.po has translations that in.po lacks" in log


def test_a_model_without_languages_is_taken_as_it_is(run, tmp_path):
    Path("in.po").write_text(PO.format("de"))
    assert run(f"--nmt_path {tiny_model('bart', tmp_path / 'bart')} in.po --out out.po")[0] == 0
    assert "#, fuzzy" in Path("out.po").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("in.po --out in.po", "would destroy the input"),
        ("--out out.po", "name the PO or XLIFF file"),
        ("none.po --out out.po", "cannot read none.po"),
        ("in.po --out out.po --outputs nbest", "--outputs is for decode.py"),
        ("in.po --out out.po --nmt_path {model} --trg_lang fr", "is into de, but the model translates from en into fr"),
    ],
)
def test_a_wrong_set_up_changes_nothing(run, tiny_t5, line, cause):
    Path("in.po").write_text(PO.format("de"))
    Path("out.po").write_text("earlier")
    status, _, log = run(line.format(model=tiny_t5))
    assert (status, Path("in.po").read_text(), Path("out.po").read_text()) == (2, PO.format("de"), "earlier")
    assert cause in log
