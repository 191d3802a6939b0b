"""Stores what a release writes: `PYTHONPATH=CHECKOUT python store.py NEW_FOLDER`. The commands name `inputs/`."""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from sgnmt_py import Cmem, Decoder, Forced, Nmt, Residual, Sentence, TrainingOptions, train
from sgnmt_py.cli.main import main
from sgnmt_py.experiments.adaptation.recipe import Recipe
from sgnmt_py.outputs.destination import Destination

DECODE = "decode --predictors fst --src_test inputs/lines --fst_path inputs/lattices.plf --range 98:103 --threads 1"
DECODINGS = {
    "decoded": f"{DECODE} --outputs text,sfst --output_path decoded/%s",
    "zipped": f"{DECODE} --outputs nbest --output_path zipped/nbest.gz",
    "folders": f"{DECODE} --outputs timecsv --output_path folders/%s",
}
HIERO = "--src inputs/src --trg inputs/trg --alignments inputs/links --src_lang en --trg_lang de --tokenised --order 2"
TRAINING = {"src_train": "inputs/src", "trg_train": "inputs/trg", "nmt_path": "inputs/base", "memory": "shallow-gate"}
TRAINING |= {"steps": 4, "validate_every": 2, "learning_rate": 0.01, "threads": 1, "precision": "float32"}


def score(model):
    predictors = [Cmem(model, precision="float32"), Forced(["der Hund sieht die Katze"])]
    (result,) = Decoder(predictors, threads=1).decode([Sentence("the dog sees the cat", None, ["Hund"])])
    return result.hypotheses[0].score


def residual_score():
    model = Nmt("inputs/base", "en", "de", precision="float32")
    predictors = [model, Residual("adapted/residual.safetensors"), Forced(["der Hund sieht die Katze"])]
    (result,) = Decoder(predictors, threads=1).decode(["the dog sees the cat"])
    return result.hypotheses[0].scores["residual"]


def store_stopped_decodings():
    write = Destination.write

    def write_until_line_102(self, result, *arguments):
        if result.id == 102:
            raise KeyboardInterrupt
        write(self, result, *arguments)

    with patch.object(Destination, "write", write_until_line_102):
        for command in DECODINGS.values():
            assert main(command.split()) == 130


def store_hiero():
    assert main(f"hiero train {HIERO} --out hiero".split()) == 0
    assert main(["hiero", "lattices", "--model", "hiero", "--src_test", "inputs/src", "--out", "lattices"]) == 0
    translations = Path("lattices/1best.txt").read_text(encoding="utf-8")
    shutil.rmtree("lattices")
    return {"hiero": translations}


def store_trainings():
    def stop(line):
        if line.startswith("step 2/"):
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        train(TrainingOptions(output_path="stopped", **TRAINING), stop)
    train(TrainingOptions(output_path="unbroken", **TRAINING))
    train(TrainingOptions(output_path="memory", update="memory", **TRAINING))
    make_paths_relative(Path("memory/sgnmt.json"))
    scores = {name: score(name) for name in ("stopped", "unbroken", "memory")}
    shutil.rmtree("unbroken")
    return scores


def store_adapted():
    Path("inputs/dev").write_text("the cat\tdie Katze\n")
    files = "--src inputs/src --trg inputs/trg --dev_src inputs/dev --nmt_path inputs/base --out adapted"
    with patch("sgnmt_py.experiments.adaptation.run.best_recipe", return_value=Recipe(1, 1, 1)):  # with every part
        assert main(f"adapt {files} --src_lang en --trg_lang de --threads 1".split()) == 0
    make_paths_relative(Path("adapted/config.yaml"))
    return {"residual": residual_score()}


def make_paths_relative(file):
    file.write_text(file.read_text().replace(os.getcwd() + os.sep, ""))


if __name__ == "__main__":
    inputs = Path(__file__).resolve().parent / "inputs"
    os.mkdir(sys.argv[1])
    os.chdir(sys.argv[1])
    shutil.copytree(inputs, "inputs")
    store_stopped_decodings()
    results = store_hiero() | store_trainings() | store_adapted()
    Path("results.json").write_text(json.dumps(results, indent=1) + "\n")
    shutil.rmtree("inputs")
