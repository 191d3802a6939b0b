"""Every command that writes, against kills, a full disk and a second run."""

import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
import stopped_runs
from stopped_runs import run, run_forked, visible

from sgnmt_py.cli.main import COMMANDS

SOURCES = ["the dog sees the cat", "the cat hears the bird", "the bird sees the dog"]
TARGETS = ["der Hund sieht die Katze", "die Katze hört den Vogel", "der Vogel sieht den Hund"]
DECODING = "--src_test src --fst_path lats/%d.txt --threads 1"
CORPUS = "--src src --trg trg --alignments links --src_lang en --trg_lang de --tokenised"
TRAINING = {"src_train": "src", "trg_train": "trg", "nmt_path": "t5", "output_path": "out"}
TRAINING |= {"steps": 2, "validate_every": 1, "threads": 1, "precision": "float32"}


class Case(NamedTuple):
    command: str
    earlier: str | None  # what the earlier run had in addition
    outputs: tuple[str, ...] = ("out",)


CASES = {
    "decode": Case(f"decode --predictors fst {DECODING} --outputs nbest --output_path out --resume", "--weights 2"),
    "decode to folders": Case(
        f"decode --predictors fst {DECODING} --outputs sfst,jsonl --output_path out/%s",
        "--weights 2",
        ("out/sfst", "out/jsonl"),
    ),
    "lattice": Case("lattice push lats/%d.txt out --format far", "--scale 2"),
    "lattice to a pattern": Case("lattice push lats/%d.txt out/%d.fst", "--scale 2"),
    "hiero train": Case(
        f"hiero train {CORPUS} --dev_src src --dev_trg trg --rounds 1 --threads 1 --out out", "--order 2"
    ),
    "hiero import": Case("hiero import --format cdec --grammar grammar --weights weights --out out", "--grammar other"),
    "hiero lattices": Case(
        "hiero lattices --model hiero --src_test src --threads 1 --out out", "--src_test trg --nbest 2"
    ),
    "lm": Case("lm train --text trg --tokenised --out out", "--order 2"),
    "train": Case(
        "train " + " ".join(f"--{name} {value}" for name, value in TRAINING.items()),
        None,
        ("out/weights.safetensors", "out/sgnmt.json", "out/config.json"),
    ),
    "constraints": Case(
        "constraints --scenario auto --src_test src --src_train src --trg_train trg --alignments links "
        "--save_word_table table --output_path out",
        "--src_train trg --trg_train src",
        ("out", "table"),
    ),
    "tune": Case(f"tune --predictors fst,wc {DECODING} --ref trg --rounds 1 --out out", "--metric chrf"),
    "mbr": Case("mbr src trg --weights 1,2 --out out", "--weights 2,1"),
    "translate": Case(
        "translate app.pot --out out --nmt_path t5 --precision float32 --threads 1", "--max_len_factor 0.1"
    ),
    "adapt": Case(
        "adapt --src src --trg trg --dev_src links --dev_trg trg --src_lang en --trg_lang de --nmt_path t5 "
        "--threads 1 --out out",
        "--trg links",
        ("out/hiero", "out/memory.trg.gz"),  # the config file has the model's absolute path
    ),
    "compare": Case(
        f"compare --predictors nmt,fst --nmt_path t5 --precision float32 {DECODING} --ref trg --sizes 2 --out out",
        "--sizes 1",
    ),
}


def write_inputs(folder, tiny_t5):
    files = {
        "src": "\n".join(SOURCES),
        "trg": "\n".join(TARGETS),
        "links": "\n".join(["0-0 1-1 2-2 3-3 4-4"] * 3),
        "app.pot": 'msgid ""\nmsgstr ""\n\nmsgid "the dog sees the cat"\nmsgstr ""',
        "grammar": "[X] ||| dog ||| Hund ||| 1",
        "other": "[X] ||| cat ||| Katze ||| 2",
        "weights": "PhraseModel_0 1",
    }
    for line, target in enumerate(TARGETS, 1):
        arcs = [f"{state} {state + 1} {word} 1" for state, word in enumerate(target.split())]
        files[f"lats/{line}.txt"] = "\n".join([*arcs, "0 1 ein 2", "5"])
    (folder / "lats").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text + "\n", encoding="utf-8")
    (folder / "t5").symlink_to(tiny_t5)


def train_one_step_of_two(folder):
    """A training never replaces another's model, so its earlier output is its own checkpoint."""
    from sgnmt_py import TrainingOptions, train

    def stop(line):
        if line.startswith("step 1/"):
            raise KeyboardInterrupt

    os.chdir(folder)
    with suppress(KeyboardInterrupt):
        train(TrainingOptions(**TRAINING), stop)


def stop_the_clock_and_hide_gpus():
    """A report shows its timings, and CUDA does not survive a fork."""
    import itertools
    import time

    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    ticks = itertools.count()
    time.perf_counter = lambda: float(next(ticks))


@pytest.fixture(scope="module")
def call():
    """Calls a function in a fresh process, which is safe to fork."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), stop_the_clock_and_hide_gpus) as process:
        yield lambda *arguments: process.submit(*arguments).result()


class Job(NamedTuple):
    command: str
    outputs: tuple[str, ...]
    start: Path  # the inputs and the earlier output
    earlier: list
    new: list

    def found(self, folder):
        return [visible(folder / output) for output in self.outputs]


@pytest.fixture(scope="module", params=CASES)
def job(request, call, tmp_path_factory, tiny_t5):
    case, start = CASES[request.param], tmp_path_factory.mktemp("earlier")
    write_inputs(start, tiny_t5)
    if "--model hiero" in case.command:
        assert call(run, start, f"hiero train {CORPUS} --out hiero")[0] == 0
    if case.earlier:
        assert call(run, start, f"{case.command} {case.earlier}")[0] == 0
    else:
        call(train_one_step_of_two, start)
    if (start / "out").is_dir():
        (start / "out/notes").write_text("the user's own")
    finished = shutil.copytree(start, tmp_path_factory.mktemp("new"), symlinks=True, dirs_exist_ok=True)
    assert call(run, finished, case.command)[0] == 0
    earlier, new = ([visible(folder / output) for output in case.outputs] for folder in (start, finished))
    assert earlier[0] != new[0]
    return Job(case.command, case.outputs, start, earlier, new)


@pytest.fixture
def folder(job, tmp_path):
    return shutil.copytree(job.start, tmp_path / "run", symlinks=True)


def largest_file(contents):
    return max(largest_file(each.values()) if isinstance(each, dict) else len(each) for each in contents)


def test_the_cases_cover_every_command_that_writes():
    assert {case.command.split()[0] for case in CASES.values()} == COMMANDS.keys() - {"evaluate", "serve"}


@pytest.mark.parametrize("mishap", ["killed in writing", "killed before the swap", "killed in the swap", "full disk"])
def test_a_stopped_command_leaves_the_earlier_output_whole_or_the_new_one(job, call, folder, mishap):
    room = largest_file(job.new) - 1
    expected_status, *preparation = {
        "killed in writing": (-signal.SIGXFSZ, stopped_runs.die_in_writing_byte, room),
        "killed before the swap": (-signal.SIGKILL, stopped_runs.die_before_the_swap),
        "killed in the swap": (-signal.SIGKILL, stopped_runs.die_at_the_first_change, job.outputs),
        "full disk": (2, stopped_runs.fill_the_disk_at, room),
    }[mishap]
    status, log = call(run_forked, folder, job.command, *preparation)
    for found, earlier, new in zip(job.found(folder), job.earlier, job.new, strict=True):
        assert found in (earlier, new)
    assert status == expected_status
    if mishap == "full disk":
        message = log.splitlines()[-1]
        assert message.startswith("error: cannot write ") and "File too large" in message and "again" in message

    assert call(run, folder, job.command)[0] == 0  # no lock is left to block it
    assert job.found(folder) == job.new
    assert not list(folder.rglob(".*"))


def test_a_second_run_on_the_same_output_is_refused(job, call, folder):
    assert call(run_forked, folder, job.command, stopped_runs.start_a_rival_before_the_swap, job.command)[0] == 0
    assert (folder / "rival").read_text().startswith("2 error: another run is writing out")
    assert job.found(folder) == job.new
