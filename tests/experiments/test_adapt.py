"""`sgnmt adapt`, with a neural model that knows nothing and a corpus that Hiero learns whole."""

import itertools
import json
import random
import shutil
from pathlib import Path

import pytest
from run_tools import contents

from sgnmt_py import SetupError
from sgnmt_py.cli.main import main
from sgnmt_py.cli.options import read_options
from sgnmt_py.experiments.adaptation import adapt
from sgnmt_py.experiments.adaptation.held_out import draw_dev_set, training_pairs
from sgnmt_py.experiments.adaptation.recipe import Recipe, best_recipe
from sgnmt_py.hiero.decoder import Hiero
from sgnmt_py.hiero.training import train
from sgnmt_py.predictors.nmt import Nmt
from sgnmt_py.predictors.residual.predictor import learned_file

MODEL = Path(__file__).parents[1] / "stored/inputs/base"
VERBS = {"open": "öffne", "close": "schließe", "save": "sichere", "print": "drucke", "send": "sende", "show": "zeige"}
KINDS = {"new": "neue", "old": "alte", "last": "letzte", "next": "nächste", "first": "erste", "empty": "leere"}
NOUNS = {"file": "Datei", "page": "Seite", "list": "Liste", "line": "Zeile", "map": "Karte", "note": "Notiz"}
PAIRS = [
    (f"{verb} the {kind} {noun}", f"{VERBS[verb]} die {KINDS[kind]} {NOUNS[noun]}")
    for verb, kind, noun in itertools.product(VERBS, KINDS, NOUNS)
]
random.Random(0).shuffle(PAIRS)
UNSEEN, CORPUS = PAIRS[:4], PAIRS[4:]


def command(out, *options, src="memory.tsv"):
    languages = ["--src_lang", "en", "--trg_lang", "de"]
    return main(["adapt", "--src", src, *languages, "--nmt_path", str(MODEL), "--out", out, "--threads=1", *options])


def in_python(out, pairs=CORPUS, **keywords):
    return adapt(pairs, "en", "de", out, UNSEEN, nmt_path=MODEL, threads=1, **keywords)


@pytest.fixture(autouse=True)
def memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("memory.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in CORPUS), encoding="utf-8")


def test_the_folder_translates_new_sentences_after_it_is_moved_and_the_corpus_is_gone(capfd, monkeypatch):
    assert command("system") == 0
    printed = capfd.readouterr()
    assert "step 5 of 5" in printed.err and "-> 100.0" in printed.out
    assert json.loads(Path("system/adapt.json").read_text())["pairs"] == len(CORPUS)

    Path("memory.tsv").unlink()
    Path("elsewhere").mkdir()
    shutil.move("system", "elsewhere/moved 100%")
    monkeypatch.chdir("elsewhere")
    pairs = UNSEEN + draw_dev_set(CORPUS)[:1]
    Path("source").write_text("".join(f"{source}\n" for source, _ in pairs))
    assert main(["decode", "--config_file", "moved 100%/config.yaml", "--src_test", "source"]) == 0
    assert capfd.readouterr().out.splitlines() == [target for _, target in pairs]


def test_a_stopped_run_spares_the_earlier_system_and_resumes_to_the_unbroken_one(monkeypatch):
    def stop_there(message):
        if "editfst" in message:
            raise KeyboardInterrupt

    unbroken = in_python("unbroken")
    assert [result.text for result in unbroken.decoder.decode([UNSEEN[0][0]])] == [UNSEEN[0][1]]
    shutil.copytree("unbroken", "system")
    Path("system/config.yaml").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        in_python("system", log=stop_there)
    assert Path("system/config.yaml").read_text() == "earlier"

    monkeypatch.setattr("sgnmt_py.experiments.adaptation.run.train", lambda *_, **__: pytest.fail("trained again"))
    assert in_python("system").gain == unbroken.gain
    assert contents(Path("system")) == contents(Path("unbroken"))


def test_the_steps_of_a_run_with_another_corpus_are_not_taken_up():
    def stop(message):
        messages.append(message)
        if "step 2" in message:
            raise KeyboardInterrupt

    for pairs, is_resumed in ((CORPUS[:30], False), (CORPUS[:30], True), (CORPUS[1:31], False)):
        messages = []
        with pytest.raises(KeyboardInterrupt):
            in_python("system", pairs, log=stop)
        assert any("tokenised" in message for message in messages) != is_resumed


def test_the_parts_learn_stand_ins_and_an_exact_match_keeps_its_own_markup():
    marked = [(f"<b>{source}</b> in %s", f"<b>{target}</b> in %s") for source, target in CORPUS[:40]]
    masked = [(f"{source} in X1", f"{target} in X1") for source, target in CORPUS[:40]]
    adapted = in_python("system", marked + CORPUS)
    assert Hiero("system/hiero").model.target_words == train(masked + CORPUS, "en", "de").target_words
    expected = learned_file(Nmt(MODEL, "en", "de"), masked + CORPUS)
    assert Path("system/residual.safetensors").read_bytes() == expected
    assert next(adapted.decoder.decode([marked[0][0]])).text == marked[0][1]


def test_no_held_out_source_is_trained_on():
    pairs = [*CORPUS, *((f" {source}", target) for source, target in CORPUS)]
    dev = draw_dev_set(pairs)
    training = training_pairs(pairs, dev)
    assert len(dev) == len(CORPUS) // 10 and len(training) == 2 * (len(CORPUS) - len(dev))
    assert not {target for _, target in dev} & {target for _, target in training}


def test_the_neural_model_is_left_alone_unless_something_helps():
    assert best_recipe(lambda recipe: 20.0, 1000) == Recipe()

    def score(recipe):
        return -recipe.lattice / 9 - recipe.residual - abs(recipe.memory - 2.2)

    assert best_recipe(score, 1000) == Recipe(memory=2.2)


def test_a_small_dev_set_chooses_the_parts_but_not_their_weights():
    assert best_recipe(lambda recipe: recipe.memory - recipe.lattice - recipe.residual, 20) == Recipe(memory=0.7)


def test_translations_that_are_too_short_for_bleu_are_judged_by_chrf():
    labels = [tuple(side.split(" ", 2)[2] for side in pair) for pair in CORPUS]
    gain = adapt(labels, "en", "de", "system", labels[:2], nmt_path=MODEL, threads=1).gain
    assert gain.metric == "chrF" and gain.after >= gain.before > 0


def test_coverage_counts_pairs_of_words_but_not_stand_ins():
    hiero = Hiero(train(CORPUS, "en", "de"))
    expected = {"Open the new file": 1, "open the old door": 2 / 3, "file open": 0, "open X1": 1, "door": 0, "X1": 0}
    assert {text: hiero.coverage(text) for text in expected} == expected


def test_bad_input_is_refused_and_loses_nothing(capfd):
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("beam: 2\n")
    Path("small.tsv").write_text("a\tb\n")
    refusals = {
        "did not write": lambda: command("mine"),
        "too few": lambda: command("new", src="small.tsv"),
        "has every sentence": lambda: command("new", "--dev_src", "memory.tsv"),
        "cannot read": lambda: command("new", src="missing.tsv"),
        "without --dev_src": lambda: command("new", "--dev_trg", "small.tsv"),
    }
    for cause, run in refusals.items():
        assert run() == 2 and cause in capfd.readouterr().err
    assert not Path("new").exists() and [path.name for path in Path("mine").iterdir()] == ["config.yaml"]


def test_shifted_pairs_from_a_program_are_refused_as_the_saved_memory_would_be():
    lines = ["word " * length for length in random.Random(0).choices(range(1, 30), k=300)]
    with pytest.raises(SetupError, match="the corpus: from about line"):
        in_python("system", list(itertools.pairwise(lines)))
    assert not Path("system").exists()


def test_residual_takes_its_turn_at_the_numbered_hiero_paths(capfd):
    system = Path(__file__).parents[1] / "stored/0.2.0/adapted"
    Path("source").write_text("the dog\n")
    options = ["--predictors=nmt,editfst,residual", f"--nmt_path={MODEL}", "--src_test=source"]
    options += [f"--residual_path={system}/residual.safetensors", f"--hiero_path={system}/hiero"]
    assert main(["decode", *options, "--hiero_path2=missing"]) == 2
    assert "missing is not a Hiero model" in capfd.readouterr().err


def test_only_a_path_that_names_the_config_files_folder_is_read_from_there():
    Path("inner").mkdir()
    Path("inner/config.yaml").write_text("hiero_path: ${folder}/hiero\nlm_path: lm.arpa\n")
    options = read_options(["--config_file", "inner/config.yaml"])
    assert (Path(options.hiero_path), options.lm_path) == (Path("inner/hiero").resolve(), "lm.arpa")
