"""Sample frequencies against the enumerated distribution."""

import math
from collections import Counter

import numpy as np
import pytest
from constraint_toys import ToyModel, satisfies
from lm_tools import random_ngrams, write_arpa
from search_toys import END, Ranker, Table, random_lattice

from sgnmt_py import Constraints, Decoder, Fst, KenLm, Lattice, Nmt, Sentence, SetupError, WordCount
from sgnmt_py.search import drawing

MANY_PIECES = [f" w{number}" for number in range(150)]  # far more than a predictor lists at first


def next_token_probabilities(scores, temperature=1.0, epsilon=0.0, top_p=1.0):
    full = np.exp((scores - scores.max()) / temperature)
    full /= full.sum()
    better = (full * (full > full[:, None])).sum(axis=1)
    kept = full * (((full >= epsilon) & (better < top_p)) | (full == full.max()))
    return kept / kept.sum()


def distribution(steps, tokens, longest, prefix=(), **options):
    """`steps` gives the combined score of each of `tokens` after a prefix. The first token is the end."""
    if len(prefix) == longest:
        return {prefix: 1.0}
    found = {}
    for token, probability in zip(tokens, next_token_probabilities(steps(prefix), **options), strict=True):
        if probability and token == tokens[0]:
            found[prefix] = probability
        elif probability:
            rest = distribution(steps, tokens, longest, (*prefix, token), **options)
            found |= {output: probability * share for output, share in rest.items()}
    return found


def assert_drawn_from(outputs, expected):
    """Pearson's test, with the rare outputs pooled by their rank."""
    counts = Counter(map(tuple, outputs))
    assert counts.keys() <= expected.keys()
    ranked = sorted(expected, key=expected.get)
    wanted = len(outputs) * np.array([expected[output] for output in ranked])
    _, pools = np.unique(np.maximum(np.cumsum(wanted) // 20, 1), return_inverse=True)
    seen, wanted = np.bincount(pools, [counts[output] for output in ranked]), np.bincount(pools, wanted)
    assert len(seen) > 2
    assert ((seen - wanted) ** 2 / wanted).sum() < len(seen) + 4 * math.sqrt(2 * len(seen))


def samples(predictors, weights=None, source="x", nbest=4000, **options):
    (result,) = Decoder(predictors, weights, search="sampling", nbest=nbest, **options).decode([source])
    assert (result.status, len(result.hypotheses)) == ("ok", nbest)
    return result.hypotheses


class Normalised(ToyModel):
    def scorer(self, prepared):
        scorer = super().scorer(prepared)
        scorer.total_probability = lambda states: 1.0
        return scorer


@pytest.mark.parametrize("kind", [ToyModel, Normalised])
@pytest.mark.parametrize("weights", [[1], [0.5, 0.5], [2, -0.5]])
@pytest.mark.parametrize(
    "options", [{}, {"temperature": 1.7}, {"epsilon": 0.012}, {"temperature": 0.6, "top_p": 0.8, "epsilon": 0.004}]
)
def test_frequencies_over_a_vocabulary_that_is_not_all_listed(kind, weights, options):
    models = [kind(MANY_PIECES, seed, length=1) for seed in range(len(weights))]

    def steps(prefix):
        return weights @ np.array([model.distribution("x", prefix)[:-1] for model in models])

    drawn = samples(models, weights, **options)
    assert_drawn_from([each.token_ids for each in drawn], distribution(steps, range(151), 1, **options))


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.25}, {"top_p": 0.7, "temperature": 2}])
def test_frequencies_of_whole_outputs(options):
    table = Table(3, longest=3, low=-2)

    def steps(prefix):
        return np.array([table.steps("x", (*prefix, token))[-1] for token in (END, *"abc")])

    drawn = samples([Ranker(table)], **options)
    assert_drawn_from([each.tokens for each in drawn], distribution(steps, (END, *"abc"), 3, **options))


def test_a_lattice_alone_is_sampled_by_its_posteriors():
    lattice = random_lattice(1)
    strings = lattice.best_strings(10**6)
    total = np.logaddexp.reduce([score for _, score in strings])
    expected = {tuple(text.split()): math.exp(score - total) for text, score in strings}
    assert_drawn_from([each.words for each in samples([Fst([lattice])])], expected)


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.1, "temperature": 1.5}])
def test_frequencies_with_a_lattice_and_a_language_model(tmp_path, options):
    arpa = write_arpa(tmp_path / "lm", random_ngrams(2, "abc"))
    predictors = [Ranker(Table(4, longest=9)), Fst([random_lattice(2)]), KenLm(arpa), WordCount()]
    weights = [1, 0.7, 0.4, -0.3]
    (everything,) = Decoder(predictors, weights, search="dfs", nbest=0).decode(["x"])
    step_scores = {}
    for each in everything.hypotheses:
        path = (*each.tokens, END)
        for place, score in enumerate(weights @ np.array(list(each.token_scores.values()))):
            step_scores[path[: place + 1]] = score

    def steps(prefix):
        return np.array([step_scores.get((*prefix, token), -np.inf) for token in (END, *"abc")])

    drawn = samples(predictors, weights, **options)
    assert_drawn_from([each.tokens for each in drawn], distribution(steps, (END, *"abc"), 9, **options))
    totals = {each.text: each.score for each in everything.hypotheses}
    assert [each.score for each in drawn] == pytest.approx([totals[each.text] for each in drawn])


@pytest.mark.parametrize("options", [{"temperature": 0.7}, {"top_p": 0.9}, {"epsilon": 0.003}])
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_a_network_gives_the_same_samples_as_if_it_listed_every_token(tiny_t5, monkeypatch, precision, options):
    model = Nmt(tiny_t5, precision=precision)

    def drawn():
        decoder = Decoder([model], search="sampling", nbest=8, max_len_factor=0.1, **options)
        return [[each.token_ids for each in result.hypotheses] for result in decoder.decode(["a dog", "two cats"])]

    listing_few = drawn()
    monkeypatch.setattr(drawing.Drawer.odds, "__defaults__", (1 << 14,))
    assert drawn() == listing_few


def test_a_sample_depends_on_its_seed_and_source_alone():
    def drawn(sources, **options):
        decoder = Decoder([ToyModel(MANY_PIECES, length=4)], constraints=Constraints(), search="sampling", **options)
        return [[each.text for each in result.hypotheses] for result in decoder.decode(sources)]

    sources = ["one", Sentence("two", constraints=["w7"]), "three"]
    together = drawn(sources, nbest=6, threads=1)
    assert drawn(sources[::-1], nbest=6, batch_size=1) == together[::-1]
    assert drawn(sources, nbest=2, threads=2) == [texts[:2] for texts in together]
    assert drawn(sources, nbest=6, seed=1)[0] != together[0]


def test_an_avoided_ending_is_sampled_alike_beside_a_required_phrase():
    model = ToyModel([" a", " b", "e"], length=6, likes=["a b"])
    decoder = Decoder([model], constraints=Constraints(), search="sampling", nbest=8, epsilon=0.02, threads=1)
    avoiding = Sentence("one", avoid=["b"])
    (alone,) = decoder.decode([avoiding])
    beside, _ = decoder.decode([avoiding, Sentence("two", constraints=["be"])])
    assert alone.hypotheses
    assert beside == alone


def test_samples_share_the_work_on_their_prefixes():
    (result,) = Decoder([Ranker(Table(0))], search="sampling", nbest=500).decode(["x"])
    prefixes = {tuple(each.tokens[:end]) for each in result.hypotheses for end in range(len(each.tokens) + 1)}
    assert result.expansions == len(prefixes) <= 40


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"epsilon": 0.3}])
def test_every_sample_meets_its_constraints(seed, options):
    required = ["ab", ["c a", "b"]]
    model = ToyModel([" a", " b", " c", "a", "b"], seed, length=9)
    source = Sentence("x", constraints=required)
    drawn = samples([model], source=source, nbest=40, constraints=Constraints(), **options)
    assert all(satisfies(each.text, required) for each in drawn)
    assert len({each.text for each in drawn}) > 3


def test_an_avoided_phrase_is_never_drawn():
    model = ToyModel([" a", " b", " c"], length=3)
    decoder = Decoder([model], search="sampling", nbest=300, constraints=Constraints())
    free, avoiding = decoder.decode(["x", Sentence("x", avoid=["a b"])])
    assert {satisfies(each.text, avoid=["a b"]) for each in free.hypotheses} == {True, False}
    assert {satisfies(each.text, avoid=["a b"]) for each in avoiding.hypotheses} == {True}


def test_a_term_that_the_model_would_inflect_is_held():
    model = ToyModel([" a", " b", " c", "e"], length=8, likes=["a be c"])
    source = Sentence("x", constraints=["b"])
    drawn = samples([model], source=source, nbest=20, constraints=Constraints(), epsilon=0.02)
    assert all(satisfies(each.text, ["b"]) for each in drawn)


def test_a_phrase_lands_where_the_model_would_write_it():
    """The model's second choice, 150 times less likely than its first, has the phrase."""
    model = ToyModel([" a", " b", " c", " d", "e"], length=8, likes=["a b c", "a de c"])
    drawn = samples([model], source=Sentence("x", constraints=["de"]), nbest=50, constraints=Constraints())
    assert {each.text for each in drawn} == {"a de c"}


def test_constraints_in_a_lattice():
    source = Sentence("x", random_lattice(3), constraints=["b a"], avoid=["c c"])
    texts = {each.text for each in samples([Fst()], source=source, nbest=200, constraints=Constraints())}
    assert len(texts) > 5
    assert all(satisfies(text, ["b a"], ["c c"]) for text in texts)


def test_each_sample_of_a_line_joins_those_of_its_sentences():
    model = ToyModel(MANY_PIECES[:3], length=2)
    first, second, both = (samples([model], source=text, nbest=30) for text in ("One.", "Two.", "One. Two."))
    assert [each.text for each in both] == [f"{a.text} {b.text}".strip() for a, b in zip(first, second, strict=True)]


def test_samples_that_are_cut_or_lost_are_told_of():
    endless = Ranker(Table(0, words="abcdefghijkl", longest=99))
    (cut,) = Decoder([endless], search="sampling", nbest=50, seed=1).decode(["x"])
    assert (cut.status, len(cut.hypotheses)) == ("truncated", 50)
    clashing = [Fst([Lattice.from_strings(texts)]) for texts in (["a b", "c d"], ["a b", "c e"])]
    (lost,) = Decoder(clashing, search="sampling", nbest=50).decode(["x"])
    assert lost.status == "truncated"
    assert lost.message.startswith(f"{50 - len(lost.hypotheses)} of 50 samples are missing")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0.5}, "temperature has no effect without sampling"),
        ({"search": "sampling", "beam": 3}, "beam has no effect in sampling"),
        ({"search": "sampling", "mbr_size": 3}, "mbr_size has no effect without mbr"),
        ({"search": "sampling", "nbest": 0}, "number of samples"),
        ({"search": "sampling", "temperature": 0}, "temperature must be"),
        ({"search": "sampling", "epsilon": math.nan}, "epsilon is a probability"),
        ({"search": "sampling", "top_p": 0}, "top_p must be"),
        ({"search": "mbr", "mbr_from": "beam", "seed": 1}, "seed has no effect without sampling"),
        ({"search": "mbr", "mbr_from": "lattice"}, "needs a lattice"),
        ({"search": "mbr", "nbest": 65}, "to mbr_size"),
        ({"search": "mbr", "mbr_metric": "comet"}, "there is no metric 'comet'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(SetupError, match=message):
        Decoder([Ranker(Table(0))], **options)
