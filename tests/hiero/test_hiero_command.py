import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sgnmt_py import Decoder, Fst, Hiero, NgramRewards
from sgnmt_py.cli.main import main
from sgnmt_py.files import read_lines
from sgnmt_py.hiero.decoder import MAX_WORDS
from sgnmt_py.hiero.model import Model
from sgnmt_py.hiero.training import train
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.operations import best_path

NOUNS = {"dog": "chien", "cat": "chat", "horse": "cheval", "boy": "garçon", "bird": "oiseau"}
COLOURS = {"black": "noir", "white": "blanc", "red": "rouge", "grey": "gris"}
VERBS = {"sees": "voit", "follows": "suit", "hears": "entend"}
SOURCE = "The grey bird hears the black Dvořák.\n\nThe RED boy sees the white cat.\n"
TARGET = ["Le oiseau gris entend le Dvořák noir.", "", "Le garçon rouge voit le chat blanc."]


def corpus(count, seed):
    rng, lines = random.Random(seed), ""
    for _ in range(count):
        a, b, verb, c, d = (rng.choice(list(words.items())) for words in (COLOURS, NOUNS, VERBS, COLOURS, NOUNS))
        lines += f"The {a[0]} {b[0]} {verb[0]} the {c[0]} {d[0]}.\tLe {b[1]} {a[1]} {verb[1]} le {d[1]} {c[1]}.\n"
    return lines


def run(*arguments):
    return main(list(map(str, arguments)))


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hiero 100%")
    files = {
        "src": corpus(60, 0),
        "dev_src": corpus(8, 1),
        "alignments": "0-0 1-2 2-1 3-3 4-4 5-6 6-5 7-7\n" * 60,
        "source": SOURCE,
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    options = [part for name in list(files)[:3] for part in (f"--{name}", folder / name)]
    options += ["--src_lang", "en", "--trg_lang", "fr", "--rounds", 1, "--threads", 1]
    assert run("hiero", "train", *options, "--out", folder / "model") == 0
    return folder


def lattices(folder, out, *options):
    return run(
        "hiero", "lattices", "--model", folder / "model", "--src_test", folder / "source", "--out", out, *options
    )


def test_lattice_files_and_hiero_path_decode_alike(folder, tmp_path, capfd):
    assert lattices(folder, tmp_path, "--nbest", 5) == 0
    best = list(read_lines(tmp_path / "1best.txt"))
    assert best[1:] == TARGET[1:]
    assert sorted(best[0][:-1].split()) == sorted(TARGET[0][:-1].split())
    weights = json.loads((folder / "model/model.json").read_text())["weights"]
    for line in read_lines(tmp_path / "nbest.txt"):
        fields = line.split("|||")[2].split()
        total = sum(weights[name[:-1]] * float(value) for name, value in zip(fields[::2], fields[1::2], strict=True))
        assert total == pytest.approx(float(line.split("|||")[3]), abs=1e-2)

    def decoded(*options):
        common = ["--src_test", folder / "source", "--outputs", "jsonl", "--nbest", 3, "--threads", 1]
        assert run("decode", *common, *options) == 0
        records = map(json.loads, capfd.readouterr().out.splitlines())
        return [[(each["text"], each["score"]) for each in record["hypotheses"]] for record in records]

    for predictors in ("fst", "fst,ngramc"):
        files = decoded("--predictors", predictors, "--fst_path", tmp_path / "%d.fst.gz", "--wmap", tmp_path / "wmap")
        direct = decoded("--predictors", predictors, "--hiero_path", folder / "model")
        assert direct[2][0][0] == best[2]
        assert [score for each in direct for _, score in each] == pytest.approx(
            [score for each in files for _, score in each], abs=1e-3
        )


@pytest.mark.parametrize("version", [1, 2])
def test_split_costs_are_the_weighted_features_of_each_string(folder, tmp_path, version):
    stored = Path(__file__).parent / "version_1"
    model, source = (stored / "model", stored / "source.txt") if version == 1 else (folder / "model", folder / "source")
    options = ["--model", model, "--src_test", source, "--split_costs", "--out", tmp_path]
    assert run("hiero", "lattices", *options) == 0
    hiero = Hiero(model)
    weights = np.array([weight * (name in ("lm", "class_lm")) for name, weight in hiero.model.weights.items()])
    for number, line in enumerate(read_lines(source), 1):
        lattice = Lattice.read(tmp_path / f"{number}.fst.gz", tmp_path / "wmap")
        for words, score, features in hiero.translate(line).nbest(30):
            arcs = best_path(lattice, [lattice.words.index(word) for word in ("<s>", *words, "</s>")])
            lm = features @ weights
            assert lattice.features[arcs].sum(axis=0) == pytest.approx([score - lm, lm], abs=1e-3)


def test_the_python_api_takes_a_decoder_for_lattices(folder):
    hiero = Hiero(folder / "model")
    results = Decoder([Fst(hiero), NgramRewards(lattices=hiero)], threads=1).decode(SOURCE.splitlines())
    assert [result.text for result in results][1:] == TARGET[1:]


def test_a_model_of_version_1_opens_and_scores_as_it_did(tmp_path):
    """The folder and its list were written by the release that had that version."""
    stored = Path(__file__).parent / "version_1"
    lines = ["--src_test", stored / "source.txt", "--nbest", 3]
    assert run("hiero", "lattices", "--model", stored / "model", *lines, "--out", tmp_path / "old") == 0
    Model.open(stored / "model").save(tmp_path / "model")
    assert run("hiero", "lattices", "--model", tmp_path / "model", *lines, "--out", tmp_path / "new") == 0
    for name in ("old", "new"):
        assert list(read_lines(tmp_path / name / "nbest.txt")) == list(read_lines(stored / "nbest.txt"))


EXACT_LISTS = """
import sys
from sgnmt_py import Hiero

for line in sys.stdin:
    for words, score, features in Hiero(sys.argv[1]).translate(line).nbest(50):
        print(words, score.hex(), features.tobytes().hex())
"""


def test_scores_have_the_same_bits_without_the_processors_vector_instructions():
    """One bit is enough to decide a tie."""
    extensions = np.show_config("dicts")["SIMD Extensions"].get("found")
    if not extensions:
        pytest.skip("NumPy uses no optional instructions on this processor")
    stored = Path(__file__).parent / "version_1"

    def lists(**environment):
        command = [sys.executable, "-c", EXACT_LISTS, stored / "model"]
        source = (stored / "source.txt").read_bytes()
        return subprocess.check_output(command, input=source, env=os.environ | environment)

    assert lists() == lists(NPY_DISABLE_CPU_FEATURES=" ".join(extensions))


def test_training_needs_no_links_and_gives_the_same_files_each_time(folder, tmp_path):
    for name in ("first", "second"):
        options = ["--src", folder / "src", "--src_lang", "en", "--trg_lang", "fr", "--max_ngrams", 150]
        assert run("hiero", "train", *options, "--out", tmp_path / name) == 0
    assert files_of(tmp_path / "first") == files_of(tmp_path / "second")
    hiero = Hiero(tmp_path / "first")
    assert len(hiero.model.lm) - len(hiero.model.target_words) - 1 <= 150
    assert hiero.translate(SOURCE.splitlines()[2]).text == TARGET[2]


def test_the_size_of_a_shard_does_not_change_the_model_of_given_links(folder, tmp_path, monkeypatch):
    options = ["--src", folder / "src", "--alignments", folder / "alignments", "--src_lang", "en", "--trg_lang", "fr"]
    assert run("hiero", "train", *options, "--out", tmp_path / "whole") == 0
    monkeypatch.setattr("sgnmt_py.alignment.shards._CELLS", 300)
    monkeypatch.setattr("sgnmt_py.alignment.shards._PLACES", 20)
    assert run("hiero", "train", *options, "--out", tmp_path / "shards") == 0
    assert files_of(tmp_path / "shards") == files_of(tmp_path / "whole")


def test_an_opening_article_with_no_source_word_is_kept(tmp_path):
    pairs = [("People run .", "Des gens courent ."), ("People sing .", "Des gens chantent ."), ("repair", "réparent")]
    (tmp_path / "links").write_text("0-1 1-2 2-3\n0-1 1-2 2-3\n0-0\n")
    model = train(pairs, "en", "fr", alignments=[tmp_path / "links"])
    assert Hiero(model).translate("People repair.").text == "Des gens réparent."


def test_a_paragraph_is_translated_and_a_longer_line_fails_alone(folder, tmp_path, capfd):
    sentence = SOURCE.splitlines()[2]
    (tmp_path / "long").write_text(f"{' '.join([sentence] * 40)}\n{'cat ' * (MAX_WORDS + 1)}\n{sentence}\n")
    assert lattices(folder, tmp_path, "--src_test", tmp_path / "long") == 1
    assert "line 2: the line is longer than Hiero's limit" in capfd.readouterr().err
    paragraph, *others = read_lines(tmp_path / "1best.txt")
    assert (paragraph.count("chat blanc"), others) == (40, ["", TARGET[2]])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("suffixes.npy", lambda data: data[:-1] + b"\x7f", "suffixes.npy does not match its checksum"),
        ("classes.npy", lambda data: data[:-1] + b"\x7f", "classes.npy does not match its checksum"),
        ("lm.npy", lambda data: data[:200], "lm.npy does not match its checksum"),
        ("model.json", lambda data: data[:50], "is damaged"),
        ("model.json", lambda data: data.replace(b'"version": 2', b'"version": 3'), "reads versions 1 and 2"),
        ("model.json", lambda data: data.replace(b'"glue"', b'"glu"'), "no feature 'glu'"),
        ("model.json", lambda data: data.replace(b'"max_span": 12', b'"max_span": 0'), "span must be limited"),
        ("model.json", lambda data: data.replace(b'"constant": 0.0', b'"constant": NaN'), "must be numbers"),
    ],
)
def test_a_damaged_model_is_refused(folder, tmp_path, capfd, name, change, message):
    shutil.copytree(folder / "model", tmp_path / "model")
    (tmp_path / "model" / name).write_bytes(change((folder / "model" / name).read_bytes()))
    assert lattices(folder, tmp_path / "out", "--model", tmp_path / "model") == 2
    assert message in capfd.readouterr().err


@pytest.mark.parametrize(
    ("step", "error", "status"),
    [("training.tuned", KeyboardInterrupt(), 130), ("model.Model.write", OSError("No space left on device"), 2)],
)
def test_a_training_that_stops_leaves_the_earlier_model(folder, tmp_path, monkeypatch, step, error, status):
    def stop(*_, **__):
        raise error

    shutil.copytree(folder / "model", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(f"sgnmt_py.hiero.{step}", stop)
    command = "hiero train --src src --dev_src dev_src --alignments alignments --src_lang en --trg_lang fr --order 2"
    assert run(*command.split(), "--rounds", 1, "--threads", 1, "--out", tmp_path) == status
    assert all(file.read_bytes() == (tmp_path / file.name).read_bytes() for file in (folder / "model").iterdir())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("hiero train --src src --src_lang en --trg_lang fr --out .", "is not a Hiero model; choose a new"),
        ("hiero train --src src --src_lang en --trg_lang fr --out new --rounds 2", "no effect without --dev_src"),
        ("hiero lattices --model . --src_test source --out new", "it has no model.json"),
        ("hiero lattices --model model --src_test missing --out new", "cannot read missing"),
        ("hiero lattices --model model --src_test source --out new --density 0", "between 1 and"),
        ("decode --predictors fst --src_test source --hiero_path model --fst_path %d.fst", "drop one of them"),
        ("decode --predictors wc --src_test source --hiero_path model", "no effect without fst or"),
    ],
)
def test_a_wrong_set_up_is_explained(folder, monkeypatch, capfd, command, message):
    monkeypatch.chdir(folder)
    assert run(*command.split()) == 2
    assert message in capfd.readouterr().err
    assert not (folder / "new").exists()
