"""`sgnmt mbr`, `sgnmt tune --systems`, and metrics as plug-ins."""

import gzip
import random
from pathlib import Path

import pytest
import yaml

from sgnmt_py.cli.main import main
from sgnmt_py.metrics.plugins import MetricFunction

LEARNED = f"{Path(__file__).parents[2]}/metrics/embedding_match.py:similarity"
PLUG_INS = """
def short(hypotheses, references):
    print("scoring")
    return [-len(text) / 1000 for text in hypotheses]

def like_source(hypotheses, references, sources):
    return [text == source for text, source in zip(hypotheses, sources)]

def exact(hypotheses, references):
    return [0.01 * (text == reference) for text, reference in zip(hypotheses, references)]

def too_few(hypotheses, references):
    return [1.0]

def broken(hypotheses, references):
    raise KeyError("model")

def lone(hypotheses):
    return []
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(PLUG_INS)
    write("a", "the red dog runs", "", "one")
    write("b", "the red dog walks", "", "")
    write("c", "a red dog walks", "", "")


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def run(capsys, command):
    assert main(command.split()) == 0
    return capsys.readouterr().out.splitlines()


def test_it_takes_the_translation_most_like_the_others(capsys):
    assert run(capsys, "mbr a b c") == run(capsys, "mbr c a b --metric bleu") == ["the red dog walks", "", "one"]
    assert run(capsys, "mbr a b c --weights 3,1,1")[0] == "the red dog runs"


def test_files_as_people_save_them(capsys):
    Path("a.gz").write_bytes(gzip.compress(b"\xef\xbb\xbfthe red dog runs\r\n\r\none\r\n\r\n"))
    assert run(capsys, "mbr a.gz b c") == run(capsys, "mbr a b c")


def test_lists_count_their_repeats_or_their_totals(capsys):
    entries = ["0 ||| cat ||| f= 0 ||| -1", *["0 ||| dog ||| f= 0 ||| -3"] * 2]
    write("list", *entries, "1 |||  ||| f= -inf ||| -inf", "3 ||| a &#124;&#124;&#124; b ||| f= 0 ||| 0")
    assert run(capsys, "mbr list") == ["dog", "", "", "a ||| b"]
    assert run(capsys, "mbr list --temperature 1")[0] == "cat"


def test_a_plug_in_chooses(capsys):
    assert run(capsys, "mbr a b c --metric own.py:short") == ["a red dog walks", "", "one"]
    assert run(capsys, "mbr a b c --metric own.py:like_source --src_test a")[0] == "the red dog runs"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("mbr a two", "two ends before sentence 3, which a has"),
        ("mbr a missing", "cannot read missing"),
        ("mbr a a", "given twice"),
        ("mbr a b --weights 1", "each of the 2 files"),
        ("mbr a b --out b", "b"),
        ("mbr a b --metric own.py:short --out own.py", "own.py"),
        ("mbr a b --temperature 1", "only to n-best lists"),
        ("mbr a b --metric own.py:like_source", "give --src_test"),
        ("mbr a b --metric own.py:too_few", "one finite number for each"),
        ("mbr a b --metric own.py:broken", "broken failed: KeyError"),
        ("mbr a b --metric own.py:lone", "must be a function of"),
        ("mbr a b --metric own.py:absent", "has no function absent"),
        ("tune --systems a --ref b", "give several files"),
        ("tune --systems a b --ref two", "two has 2"),
        ("tune --systems a b --ref c --beam 4", "unrecognized"),
    ],
)
def test_wrong_set_ups(capsys, command, message):
    write("two", "x", "y")
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert Path("b").read_text() == "the red dog walks\n\n\n"


@pytest.mark.parametrize("metric", ["bleu", "own.py:exact"])
def test_tuned_weights_let_the_good_system_outvote_two_that_agree(capsys, metric):
    generator = random.Random(0)
    references = [" ".join(f"w{generator.randrange(99)}" for _ in range(8)) for _ in range(30)]
    write("ref", *references)
    write("good", *references)
    write("bad1", *(text[:-9] + " some junk" for text in references))
    write("bad2", *(text[:-9] + " some junk too" for text in references))
    assert run(capsys, "mbr bad1 good bad2") != references
    run(capsys, f"tune --systems bad1 good bad2 --ref ref --metric {metric} --out tuned.yaml")
    assert yaml.safe_load(Path("tuned.yaml").read_text())["systems"] == "bad1,good,bad2"
    assert run(capsys, "mbr good bad2 bad1 --config_file tuned.yaml") == references
    assert run(capsys, "mbr good bad2 bad1 --config_file tuned.yaml --weights 1,0,0") == references


def test_the_learned_example_knows_a_synonym_from_a_lookalike(capsys, t5_small, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setenv("METRIC_MODEL", str(t5_small))
    texts = ["The film was great.", "The movie was great.", "The firm was great."]
    same, synonym, lookalike = MetricFunction(LEARNED)(texts, texts[:1] * 3, [])
    assert same == pytest.approx(1)
    assert same > synonym > lookalike
    write("list", *(f"0 ||| {text}" for text in [*texts[::-1], "The film was good."]))
    assert run(capsys, f"mbr list --metric {LEARNED}") == texts[:1]
