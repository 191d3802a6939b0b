"""`residual`: learns where a corpus departs from a neural model."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from sgnmt_py import Decoder, Forced, Nmt, Residual, SetupError, WordCount
from sgnmt_py.hiero.training import train
from sgnmt_py.predictors.contract import Job
from sgnmt_py.predictors.residual import training
from sgnmt_py.predictors.residual.predictor import learned_file
from sgnmt_py.sentence import Sentence

MODEL = Path(__file__).parents[1] / "stored/inputs/base"
VERBS = {"open": "öffne", "save": "sichere", "show": "zeige"}
NOUNS = {"file": "Datei", "page": "Seite", "list": "Liste"}
PAIRS = [(f"{verb} the {noun}", f"{VERBS[verb]} die {NOUNS[noun]}") for verb, noun in itertools.product(VERBS, NOUNS)]


@pytest.fixture(scope="module")
def nmt():
    return Nmt(MODEL, "en", "de", precision="float32")


@pytest.fixture(scope="module")
def path(nmt, tmp_path_factory):
    path = tmp_path_factory.mktemp("residual") / "residual.safetensors"
    path.write_bytes(learned_file(nmt, PAIRS[1:] * 30))
    return path


def totals(nmt, residual, sources, targets):
    results = Decoder([nmt, residual, Forced(targets)]).decode(sources)
    return [result.hypotheses[0].scores["residual"] for result in results]


def test_an_unseen_pair_scores_above_the_translations_of_other_sources(nmt, path):
    sources = [source for source, _ in PAIRS]
    scores = totals(nmt, Residual(path), sources, [PAIRS[0][1]] * len(sources))
    assert scores[0] > max(scores[4:6] + scores[7:]) > 0


def test_the_file_does_not_depend_on_the_threads(nmt):
    assert learned_file(nmt, PAIRS[1:] * 30, threads=1) == learned_file(nmt, PAIRS[1:] * 30, threads=2)


def test_the_rivals_are_the_models_likeliest_tokens_after_each_prefix(nmt):
    examples = sorted(training._sample(nmt, [*PAIRS[:3], ("a", "die")]), key=lambda example: -len(example.target))
    batch = training._read(nmt, examples)
    place = 0
    for example in examples:
        scorer = nmt.scorer([example.prepared])
        state = scorer.start()
        for token in example.target:
            every = np.exp(scorer.score(state.repeat(nmt.pieces.size), np.arange(nmt.pieces.size)))
            assert batch.probabilities[place] == pytest.approx(np.sort(every)[::-1][:8], abs=1e-5)
            assert batch.probabilities[place] == pytest.approx(every[batch.rivals[place]], abs=1e-5)
            state = scorer.advance(state, np.array([token]))
            place += 1


def test_a_large_corpus_is_sampled_and_a_pair_that_is_too_long_is_passed_over(nmt, monkeypatch):
    monkeypatch.setattr(training, "MOST_TOKENS", 100)
    lengths = [len(example.target) for example in training._sample(nmt, [("a " * 10**5, "b"), *PAIRS] * 20)]
    assert sum(lengths[:-1]) < 100 <= sum(lengths)


def test_a_loop_earns_nothing(nmt, path):
    source, target = PAIRS[1]
    twice, often = totals(nmt, Residual(path), [source] * 2, [" ".join([target] * times) for times in (2, 6)])
    assert often <= twice


def test_search_and_forcing_give_the_same_total(nmt, path):
    [found] = Decoder([nmt, Residual(path)], [1, 3]).decode([PAIRS[1][0]])
    assert totals(nmt, Residual(path), [PAIRS[1][0]], [found.text]) == [
        pytest.approx(found.hypotheses[0].scores["residual"])
    ]


def test_it_counts_as_far_as_the_corpus_covers_the_sentence(nmt, path):
    class Covering:
        def __init__(self, share):
            self.coverage = lambda text: share

    source, target = PAIRS[1]
    foreign, halfway, familiar = (
        totals(nmt, Residual(path, Covering(share)), [source], [target])[0] for share in (0.45, 0.55, 0.65)
    )
    assert foreign == 0 < familiar == pytest.approx(2 * halfway)
    assert Residual(path, Covering(0.1)).prepare(Job(1, Sentence(source), 3), None) is None


def test_a_hiero_model_may_be_given_by_its_folder(nmt, path, tmp_path):
    train(PAIRS, "en", "de").save(tmp_path / "hiero")
    residual = Residual(path, str(tmp_path / "hiero"))
    familiar, foreign = totals(nmt, residual, [PAIRS[1][0], "a dog barks"], [PAIRS[1][1]] * 2)
    assert foreign == 0 < familiar
    with pytest.raises(SetupError, match="not a Hiero model"):
        Residual(path, tmp_path / "missing")


def test_another_model_and_a_damaged_or_later_file_are_refused(path, tmp_path):
    with pytest.raises(SetupError, match="other pieces"):
        Decoder([Forced(["a"]), WordCount(), Residual(path)])
    with pytest.raises(SetupError, match="languages"):
        Decoder([Nmt(MODEL, "en", "none"), Residual(path)])
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-1])
    (tmp_path / "overwritten").write_bytes(path.read_bytes()[:-2] + b"\xff\x7f")
    (tmp_path / "later").write_bytes(path.read_bytes().replace(b'version\\": 1', b'version\\": 2', 1))
    save_file({"weights": np.zeros(4, np.int16)}, tmp_path / "other")
    for name in ("cut", "overwritten", "later", "other", "missing"):
        with pytest.raises(SetupError, match="as a residual model"):
            Residual(tmp_path / name)
