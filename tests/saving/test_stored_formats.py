"""Models and resume notes as earlier releases stored them, with `stored/store.py`."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from run_tools import contents
from store import DECODINGS, TRAINING, residual_score, score

from sgnmt_py import TrainingOptions, train
from sgnmt_py.cli.main import main

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(autouse=True, params=["b433cac", "b39b699", "0.2.0"])
def results(request, tmp_path, monkeypatch):
    """What that release itself made of its models."""
    shutil.copytree(STORED / request.param, tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED / "inputs", tmp_path / "inputs")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("results.json").read_text())


def unzipped(folder):
    """A gzip header depends on the version of Python that wrote it."""
    return {name: gzip.decompress(data) if name.endswith(".gz") else data for name, data in contents(folder).items()}


@pytest.mark.parametrize("folder", DECODINGS)
def test_a_stopped_decoding_resumes_to_the_unbroken_output(folder, capfd):
    assert main([*DECODINGS[folder].split(), "--resume"]) == 0
    assert "resuming after line 100" in capfd.readouterr().err
    resumed = unzipped(folder)
    shutil.rmtree(folder)
    assert main(DECODINGS[folder].split()) == 0
    assert resumed == unzipped(folder)


@pytest.mark.parametrize("lost", ["sfst/**/99.fst", "*text*"])
def test_a_stopped_decoding_that_lost_a_file_is_not_resumed(lost, capfd):
    path = next(Path("decoded").glob(lost))
    (path / "new" if path.is_dir() else path).unlink()  # since 0.2.0 an unfinished output is in a hidden folder
    assert main([*DECODINGS["decoded"].split(), "--resume"]) == 2
    assert "changed since the run stopped" in capfd.readouterr().err


def test_a_hiero_model_translates_as_it_did(results):
    assert main(["hiero", "lattices", "--model", "hiero", "--src_test", "inputs/src", "--out", "lattices"]) == 0
    assert Path("lattices/1best.txt").read_text(encoding="utf-8") == results["hiero"]


@pytest.mark.parametrize("model", ["stopped", "memory"])
def test_a_trained_model_scores_as_it_did(results, model):
    assert score(model) == pytest.approx(results[model], abs=1e-3)


@pytest.mark.parametrize("results", ["0.2.0"], indirect=True)
def test_an_adapted_system_recalls_and_scores_as_it_did(results, capfd):
    assert main(["decode", "--config_file", "adapted/config.yaml", "--src_test", "inputs/src", "--threads=1"]) == 0
    assert capfd.readouterr().out == Path("inputs/trg").read_text(encoding="utf-8")
    assert residual_score() == pytest.approx(results["residual"])


def test_a_stopped_training_resumes_to_the_unbroken_model(results):
    lines = []
    train(TrainingOptions(output_path="stopped", **TRAINING), lines.append)
    assert lines[0] == "resuming after step 2"
    assert score("stopped") == pytest.approx(results["unbroken"], abs=1e-2)
