"""`sgnmt train` on tiny models: learning, saving, resuming, several processes, and refusals."""

import json
import random
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import ENGLISH, GERMAN, LANGUAGES, tiny_model

from sgnmt_py import Cmem, Decoder, Forced, InputError, Nmt, Sentence, SetupError, TrainingOptions, train
from sgnmt_py.cli.main import main
from sgnmt_py.neural.training.options import ALL_MEMORIES
from sgnmt_py.neural.training.softmax import log_softmax_at
from sgnmt_py.predictors.contract import Job

SOURCES, TARGETS = ENGLISH[:4], GERMAN[:4]


def write(path, lines):
    path.write_text("".join(line + "\n" for line in lines))
    return path


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    return tiny_model("t5", tmp_path_factory.mktemp("t5"))


@pytest.fixture
def options(t5, tmp_path):
    files = {"src_train": write(tmp_path / "en", SOURCES), "trg_train": write(tmp_path / "de", TARGETS)}
    usual = {**files, "nmt_path": t5, "output_path": tmp_path / "out", "steps": 6, "threads": 1, "precision": "float32"}
    return lambda **changes: TrainingOptions(**usual | changes)


def arguments(options):
    changed = {name: value for name, value in vars(options).items() if value != getattr(TrainingOptions, name)}
    return ["train", *(f"--{name}={value}" for name, value in changed.items())]


def reference_score(model):
    return sum(result.hypotheses[0].score for result in Decoder([model, Forced(TARGETS)], threads=1).decode(SOURCES))


@pytest.mark.parametrize("family", ["t5-gated", "marian-separate", "bart", "mbart50", "nllb"])
def test_a_fine_tuned_model_loads_without_its_base_and_has_learned(options, tmp_path, family):
    base, (src_lang, trg_lang) = tiny_model(family, tmp_path / "base"), LANGUAGES[family]
    before = reference_score(Nmt(base, src_lang, trg_lang))
    languages = {"src_lang": src_lang or "", "trg_lang": trg_lang or ""}
    train(options(nmt_path=base, steps=20, learning_rate=0.01, precision="bfloat16", **languages))
    shutil.rmtree(base)
    assert reference_score(Nmt(tmp_path / "out")) > before / 2


@pytest.mark.parametrize("memory", ALL_MEMORIES)
def test_a_memory_learns_to_follow_hints_that_the_source_does_not_give(options, tmp_path, memory):
    """From scratch: one source has four translations, and only the hint tells them apart."""
    words = ["Hund", "Katze", "Ball", "Buch"]
    chosen = random.Random(0).choices(words, k=64)
    files = {
        "src_train": write(tmp_path / "en", ["the thing"] * len(chosen)),
        "trg_train": write(tmp_path / "de", [f"das {word} hier" for word in chosen]),
        "constraints": write(tmp_path / "hints", chosen),
    }
    sizes = {"from_scratch": True, "nmt_path": "", "model_size": 32, "layers": 1, "vocabulary_size": 40}
    rates = {"learning_rate": 0.01, "memory_learning_rate": None if memory == "published-shallow-attn" else 0.02}
    train(options(memory=memory, steps=90, dropout=0, **rates, **files, **sizes))
    results = Decoder([Cmem(tmp_path / "out")], threads=1).decode([Sentence("the thing", None, [w]) for w in words])
    assert [result.text for result in results] == [f"das {word} hier" for word in words]


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_a_new_attn_memory_favours_its_hints_from_the_start(options, tmp_path, family):
    base = tiny_model(family, tmp_path / "base")
    train(options(nmt_path=base, memory="deep-attn", update="memory", steps=1, memory_learning_rate=1e-9))
    model = Cmem(tmp_path / "out", precision="float32")
    words = [word for word in dict.fromkeys(" ".join(TARGETS).split()) if word.isalpha()]
    scorer = model.scorer([model.prepare(Job(1, Sentence("A dog.", None, [word]), 3), None) for word in words])
    lasts = np.array([model.pieces.spell(word)[-1] for word in words])
    states = scorer.start()
    scores = np.array([scorer.score(states, np.full(len(words), piece)) for piece in lasts])  # [pieces, hints]
    assert (scores.diagonal() - scores.mean(1)).mean() > 0.05


def test_a_model_from_scratch_loads_whatever_its_languages_are_called(options, tmp_path):
    sizes = {"from_scratch": True, "nmt_path": "", "model_size": 32, "layers": 1, "steps": 1}
    train(options(src_lang="en-US", trg_lang="de_AT", **sizes))
    assert reference_score(Nmt(tmp_path / "out")) < 0


def test_a_killed_run_resumes_to_the_same_weights(options, tmp_path):
    def killed(line):
        if line.startswith("step 4/"):
            raise KeyboardInterrupt

    changes = {"memory": "deep-attn", "validate_every": 2, "batch_tokens": 60, "steps": 9}
    train(options(output_path=tmp_path / "whole", **changes))
    with pytest.raises(KeyboardInterrupt):
        train(options(**changes), killed)
    with pytest.raises(SetupError, match="differs in seed"):
        train(options(seed=2, **changes))
    lines = []
    train(options(**changes), lines.append)
    assert lines[0] == "resuming after step 4"
    assert len({(tmp_path / name / "weights.safetensors").read_bytes() for name in ("whole", "out")}) == 1
    train(options(**changes), lines.append)
    assert lines[-1].endswith("is already trained")


def test_a_checkpoint_that_cannot_be_written_is_named_and_the_run_can_go_on(options, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk(line):
        if line.startswith("step 2/"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))

    try:
        with pytest.raises(SetupError, match=r"cannot write .*safetensors"):
            train(options(validate_every=2), fill_the_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert train(options(validate_every=2)).step == 6


def test_a_run_of_another_format_is_not_resumed(options, tmp_path):
    train(options(steps=1))
    record = tmp_path / "out/training.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 3}))
    with pytest.raises(SetupError, match="no run of a format up to 2"):
        train(options(steps=1))


def test_training_stops_when_the_dev_loss_rises_and_keeps_the_best_model(options, tmp_path):
    dev = {"src_dev": write(tmp_path / "dev", ["A dog.\tZu groß, zu klein"])}
    progress = train(options(steps=300, validate_every=4, patience=2, learning_rate=0.1, **dev))
    assert progress.best_step + 8 == progress.step < 300
    (result,) = Decoder([Nmt(tmp_path / "out", precision="float32"), Forced(["Zu groß, zu klein"])]).decode(["A dog."])
    scores = result.hypotheses[0].token_scores["nmt"]
    assert -sum(scores) / len(scores) == pytest.approx(progress.best_loss, abs=1e-3)


def test_two_processes_see_as_much_as_one_with_both_their_batches(options, tmp_path):
    """The pairs are of one length, so the mean over two batches is the mean over one that is twice as large."""
    pairs = write(tmp_path / "pairs", ["A dog.\tEin Hund", "A dog.\tHund Ein"])
    changes = {"src_train": pairs, "trg_train": "", "dropout": 0, "steps": 3, "learning_rate": 0.01}
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--local_addr=127.0.0.1"]
    launch += ["--standalone", "--no-python", sys.executable, "-c", "from sgnmt_py.cli.main import main; exit(main())"]
    subprocess.run([*launch, *arguments(options(batch_tokens=1, **changes))], check=True, timeout=120)
    train(options(output_path=tmp_path / "one", **changes))
    two, one = (load_file(tmp_path / name / "weights.safetensors") for name in ("out", "one"))
    assert max(float((two[name] - one[name]).abs().mean()) for name in one) < 1e-4


def test_a_memory_alone_is_small_and_notices_when_its_base_changes(options, t5, tmp_path):
    base = shutil.copytree(t5, tmp_path / "base")
    assert main(arguments(options(nmt_path=base, memory="shallow-gate", update="memory"))) == 0
    assert all(name.startswith("memory.") for name in load_file(tmp_path / "out/weights.safetensors"))
    assert reference_score(Cmem(tmp_path / "out")) == pytest.approx(reference_score(Nmt(base)), abs=1e-4)
    tiny_model("t5", base, seed=1)
    with pytest.raises(SetupError, match="has changed since"):
        Cmem(tmp_path / "out")


@pytest.mark.parametrize(
    ("fields", "tensors", "message"),
    [
        ({"format_version": 3}, {}, "only a version up to 2"),
        ({"memory": "wide-gate"}, {}, "memory is 'wide-gate'"),
        ({"memory": "deep-gate"}, {}, "has no memory.encoder"),
        ({"memory": ""}, {}, "has no place"),
        ({"tied": {"output.weight": 3}}, {}, "tied is"),
        ({}, {"memory.piece.weight": torch.zeros(3, 3)}, r"no memory.piece.weight of shape \[32, 32\]"),
    ],
)
def test_a_damaged_model_is_refused(options, tmp_path, fields, tensors, message):
    train(options(memory="shallow-gate", steps=1))
    manifest, weights = tmp_path / "out/sgnmt.json", tmp_path / "out/weights.safetensors"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | fields))
    save_file({name: tensor.clone() for name, tensor in load_file(weights).items()} | tensors, weights)
    with pytest.raises(SetupError, match=message):
        Nmt(tmp_path / "out")


def test_refusals(options, t5, tmp_path):
    cases = {
        "--update has no effect without --memory": {"update": "memory"},
        "has no weights of its own": {"memory": "published-shallow-attn", "update": "memory"},
        "--layers has no effect": {"layers": 2},
        "--nmt_path has no effect": {"from_scratch": True},
        "--steps must be from 1": {"steps": 0},
        "--learning_rate must be": {"learning_rate": float("nan")},
        "is not empty": {"output_path": t5},
        "raise --max_tokens": {"max_tokens": 2},
        "raise --vocabulary_size": {"from_scratch": True, "nmt_path": "", "vocabulary_size": 16},
        "has 1 lines for 4": {"memory": "deep-copy", "constraints": write(tmp_path / "hints", ["Hund"])},
    }
    for message, changes in cases.items():
        with pytest.raises((SetupError, InputError), match=message):
            train(options(**changes))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_loss_in_blocks_has_autograds_values_and_gradients(dtype):
    torch.manual_seed(0)
    logits, slopes = (3 * torch.randn(70, 30_000)).to(dtype).requires_grad_(), torch.randn(70, 3)
    columns = torch.randint(4, (70, 3))  # with repeats in a row
    ours, plain = log_softmax_at(logits.clone(), columns), logits.log_softmax(1, torch.float32).gather(1, columns)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits, slopes)[0] for each in (ours, plain)))
