"""The `nmt` predictor in search. Its scores are compared with Transformers' in test_families.py."""

import random

import numpy as np
import pytest
import torch
from tiny_models import ENGLISH, GERMAN, tiny_model

from sgnmt_py import Decoder, Forced, Fst, Lattice, Nmt, Sentence, SetupError, WordCount
from sgnmt_py.files import read_lines
from sgnmt_py.predictors.contract import Job

SOURCES = [" ".join(random.Random(seed).sample(" ".join(ENGLISH).split(), 1 + seed % 9)) for seed in range(30)]


@pytest.fixture(scope="module")
def model(tiny_t5):
    return Nmt(tiny_t5, device="cpu")


def decode(predictors, sources=SOURCES, weights=None, **options):
    return list(Decoder(predictors, weights, **{"threads": 1, **options}).decode(sources))


def outputs(results):
    return [[(each.tokens, each.score) for each in result.hypotheses] for result in results]


def test_results_depend_on_neither_batch_size_nor_order_nor_threads(model):
    alone = outputs(decode([model], nbest=3, batch_size=1))
    assert outputs(decode([model], nbest=3, batch_size=7)) == alone
    assert outputs(decode([model], nbest=3, batch_size=64, threads=2)) == alone
    assert outputs(decode([model], SOURCES[::-1], nbest=3))[::-1] == alone


@pytest.mark.parametrize(
    "options", [{"search": "greedy"}, {"beam": 5}, {"beam": 600}, {"search": "dfs"}, {"search": "astar"}]
)
def test_forcing_the_tokens_of_any_search_returns_its_totals(model, options):
    results = decode([model, WordCount()], SOURCES[:3], [1, 0.5], nbest=3, max_len_factor=0.1, **options)
    found = [(source, each) for source, result in zip(SOURCES, results, strict=False) for each in result.hypotheses]
    forced = decode([model, WordCount(), Forced([each.tokens for _, each in found])], [source for source, _ in found])
    assert len(found) >= 3
    for (_, each), result in zip(found, forced, strict=True):
        assert result.hypotheses[0].scores == pytest.approx(each.scores | {"forced": 0}, abs=1e-5)


def test_exact_search_is_at_least_as_good_as_a_wide_beam(model):
    options = {"sources": SOURCES[:4], "nbest": 2, "max_len_factor": 0.1, "combination_scheme": "sum"}
    beam, dfs, astar = (
        decode([model], **options, **more) for more in ({"beam": 50}, {"search": "dfs"}, {"search": "astar"})
    )
    assert outputs(dfs) == outputs(astar)
    assert all(exact.hypotheses[0].score >= found.hypotheses[0].score for exact, found in zip(dfs, beam, strict=True))


def test_a_greedy_ensemble_takes_the_best_sum_over_the_whole_vocabulary(tiny_t5, tmp_path):
    models = [Nmt(folder, precision="float32") for folder in (tiny_t5, tiny_model("t5", tmp_path, seed=1))]
    [result] = decode(models, SOURCES[3:4], [1, 0.8], search="greedy", max_len_factor=0.1)
    vocabulary, tokens = models[0].pieces, result.hypotheses[0].token_ids
    choices = sorted(set(range(vocabulary.size)) - {*vocabulary.banned, vocabulary.eos})
    for position in range(3):
        references = [[*tokens[:position], token] for token in choices]
        scored = decode([*models, Forced(references)], SOURCES[3:4] * len(choices))
        steps = [each.hypotheses[0].token_scores for each in scored]
        assert (
            choices[np.argmax([each["nmt"][position] + 0.8 * each["nmt2"][position] for each in steps])]
            == tokens[position]
        )


def test_normalisation_among_the_tokens_of_a_lattice(tiny_t5):
    lattice = Lattice.from_strings(["Ein", "Einř", "Einň", "Ein Hund"])

    def steps(normalization):
        [result] = decode([Nmt(tiny_t5, normalization=normalization), Fst(lattice)], ["A dog."], nbest=4)
        branch = min(len(each.tokens) for each in result.hypotheses)
        scores = {each.text: each.token_scores["nmt"][branch] for each in result.hypotheses}
        return np.array([scores[text] for text in ("Einř", "Einň", "Ein", "Ein Hund")])

    plain = steps("none")
    assert plain[0] == plain[1]
    assert steps("reduced") == pytest.approx(plain - np.logaddexp.reduce(plain))
    assert steps("exact") == pytest.approx(plain - np.log1p(np.exp(plain[0])))
    assert steps("rescale_unk") == pytest.approx(plain - np.log([2, 2, 1, 1]))


def test_special_tokens_are_never_written(tiny_t5):
    for allow_unk in (True, False):
        model = Nmt(tiny_t5, allow_unk=allow_unk)
        scorer = model.scorer([model.prepare(Job(1, Sentence("A dog."), 2), None)])
        written = set(scorer.propose(scorer.start(), 1000).tokens)
        assert len(written) == model.pieces.size - len(model.pieces.banned) - (not allow_unk)
        assert not written & set(model.pieces.banned)
        assert (model.pieces.unk in written) == allow_unk


def test_an_unk_that_the_model_wrote_is_read_back_as_one(model):
    texts = ["Die <unk>in Hund", "Hund<unk>"]
    forced = decode([model, Forced(texts)], SOURCES[:2])
    listed = decode([model, Fst([Lattice.from_strings([text]) for text in texts])], SOURCES[:2])
    for results in (forced, listed):
        assert [each.text for each in results] == texts
        assert [sum(token >= model.pieces.size for token in each.hypotheses[0].token_ids) for each in results] == [1, 1]


def test_a_long_source_fails_alone_and_is_not_cut(model):
    results = decode([model], ["A dog.", "dog " * 5000, "x" * 10**7, "", "A cat."])
    assert [result.status == "failed" for result in results] == [False, True, True, False, False]
    assert "limit of 4096 tokens" in results[1].message


def test_source_ids_equal_their_text(model, tiny_t5):
    ids = " ".join(map(str, model.pieces.encode_source(ENGLISH[0])))
    by_ids = Nmt(tiny_t5, source_ids=True)
    assert outputs(decode([by_ids, Forced(GERMAN[:1])], [ids])) == outputs(
        decode([model, Forced(GERMAN[:1])], ENGLISH[:1])
    )
    with pytest.raises(SetupError, match=r"line 2: '\(' is not an id.*--preprocessing"):
        decode([by_ids], [ids, "( hello )"])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("options", [{"beam": 4, "threads": 3}, {"beam": 3000, "max_len_factor": 0.1}])
def test_cuda_equals_the_cpu_in_float32(tiny_t5, options, caplog):
    cpu, cuda = (
        decode([Nmt(tiny_t5, precision="float32", device=each)], SOURCES[:9], **options) for each in ("cpu", "cuda")
    )
    assert not caplog.messages  # a fallback would give the same results
    assert [each.text for each in cuda] == [each.text for each in cpu]
    assert [each.hypotheses[0].score for each in cuda] == pytest.approx(
        [each.hypotheses[0].score for each in cpu], abs=1e-4
    )


def test_a_batch_shrinks_to_fit_the_memory_of_its_device(model, tiny_t5):
    cramped, refused = Nmt(tiny_t5, device="cpu"), []
    kernels, pool = cramped.network.kernels, cramped.network.kernels.pool

    def small_pool(rows, *arguments, **keywords):
        if rows > 1000:
            refused.append(rows)
            torch.empty(1 << 60, dtype=torch.uint8)  # fails as PyTorch's allocator for the CPU does
        return pool(rows, *arguments, **keywords)

    kernels.pool, kernels.least_pool_rows = small_pool, 1
    assert outputs(decode([cramped])) == outputs(decode([model]))
    assert refused


def test_the_default_model_in_8_bits_stays_near_float32_whatever_the_batch(data, t5_small):
    sources, references = (list(read_lines(data / f"wmt/newstest2013.en-de.{side}"))[::100] for side in ("en", "de"))
    tuned = Nmt(device="cpu")
    exact, rounded = (
        np.array([each.hypotheses[0].scores["nmt"] for each in decode([model, Forced(references)], sources)])
        for model in (Nmt(precision="float32"), tuned)
    )
    assert 0 < np.abs(exact - rounded).mean() < 0.4
    assert outputs(decode([tuned], sources[:8], batch_size=1)) == outputs(decode([tuned], sources))[:8]


def test_aligning_what_was_just_searched_spares_the_encoder_and_gives_the_same_weights(tiny_t5, monkeypatch):
    model = Nmt(tiny_t5, device="cpu")
    translations = [(source, [5, 6, 7]) for source in SOURCES[3:0:-1]]
    afresh = model.reader.align(translations)
    decode([model], SOURCES[:8], split_sentences=False)
    monkeypatch.setattr(model.network, "encode", None)
    for again, first in zip(model.reader.align(translations), afresh, strict=True):
        assert again.weights == pytest.approx(first.weights, abs=1e-6)
