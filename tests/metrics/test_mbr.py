"""Expected scores against sacreBLEU's counts for each pair, and the decoder that chooses by them."""

from collections import Counter

import numpy as np
import pytest
from constraint_toys import ToyModel, satisfies
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF
from search_toys import random_lattice

from sgnmt_py import Constraints, Decoder, Fst, Sentence
from sgnmt_py.metrics.mbr import Evidence, Mbr

ORACLES = {"chrf": CHRF(), "bleu": BLEU(smooth_method="add-k")}
TEXTS = st.lists(st.sampled_from(["ab", "ba", "abab,", "öl", "b."]), min_size=4, max_size=9).map(" ".join)


def expected(metric, text, references, weights=None):
    scorer = ORACLES[metric]
    counts = scorer._extract_corpus_statistics([text] * len(references), [references])
    counts = np.average(counts, axis=0, weights=weights)
    if metric == "bleu":
        counts[:2] *= 1e9  # sacreBLEU rounds the lengths down
    return scorer._compute_score_from_stats(counts.tolist()).score


@pytest.mark.parametrize("metric", ORACLES)
@given(st.lists(st.lists(st.tuples(TEXTS, st.floats(-3, 3)), min_size=1, max_size=5), min_size=1, max_size=3))
def test_the_score_is_that_of_the_expected_counts(metric, lists):
    systems = [Evidence([text for text, _ in each], np.array([logit for _, logit in each])) for each in lists]
    found = Mbr(metric).expected(systems)
    wanted = [[expected(metric, text, each.texts, np.exp(each.logits)) for each in systems] for text in found.texts]
    assert found.scores == pytest.approx(np.array(wanted))


@pytest.mark.parametrize("metric", ORACLES)
def test_empty_and_short_texts(metric):
    found = Mbr(metric).expected([Evidence(["", "a"]), Evidence(["a"]), Evidence([])])
    assert found.texts == ["", "a"]
    assert found.scores[0].tolist() == [0, 0, 0]
    assert found.scores[1, 1:].tolist() == [100, 0]


def decoded(predictors, source="x", **options):
    return next(Decoder(predictors, **options).decode([source])).hypotheses


def model():
    return ToyModel([" abab", " baab", " bb", " öl"], length=4)


def common_words(hypotheses, references, sources):
    assert set(sources) == {"x"}
    return [len(set(one.split()) & set(other.split())) for one, other in zip(hypotheses, references, strict=True)]


def test_it_chooses_among_the_samples_of_that_seed():
    samples = decoded([model()], search="sampling", nbest=40, temperature=0.8, epsilon=0.02, seed=3)
    drawn = Counter(each.text for each in samples)
    chosen = decoded([model()], search="mbr", mbr_size=40, nbest=0, seed=3, mbr_metric=common_words)
    wanted = {text: np.mean(common_words([text] * 40, list(drawn.elements()), ["x"])) for text in drawn}
    assert {each.text: each.score for each in chosen} == pytest.approx(wanted)
    assert [each.score for each in chosen] == pytest.approx(sorted(wanted.values(), reverse=True))


@pytest.mark.parametrize(("source", "options"), [("beam", {"beam": 9}), ("lattice", {"search": "dfs"})])
def test_a_search_s_candidates_count_by_their_posteriors(source, options):
    predictors = [Fst([random_lattice(5)])]
    listed = decoded(predictors, nbest=9, **options)
    found = Mbr("bleu").expected([Evidence([each.text for each in listed], np.array([2 * h.score for h in listed]))])
    chosen = decoded(predictors, search="mbr", mbr_from=source, mbr_size=9, mbr_metric="bleu", temperature=0.5)
    assert [(each.text, each.score) for each in chosen] == [(found.texts[found.scores.argmax()], found.scores.max())]
    assert chosen[0].scores == listed[found.scores.argmax()].scores


@pytest.mark.parametrize("source", ["samples", "beam"])
def test_the_choice_meets_the_constraints(source):
    sentence = Sentence("x", constraints=["öl bb"])
    chosen = decoded([model()], sentence, constraints=Constraints(), search="mbr", mbr_from=source, nbest=5)
    assert len(chosen) == 5
    assert all(satisfies(each.text, ["öl bb"]) for each in chosen)


def test_each_sentence_of_a_line_is_chosen_by_itself():
    first, second, both = (decoded([model()], text, search="mbr")[0].text for text in ("One.", "Two.", "One. Two."))
    assert both == f"{first} {second}"
