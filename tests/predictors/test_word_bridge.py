"""`kenlm` and `ngramc` in a search: a hypothesis totals the model's score of its words, however it is spelled."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from constraint_toys import Pieces, ToyModel
from hypothesis import given
from hypothesis import strategies as st
from lattice_tools import EXAMPLE, PUNCTUATION, posteriors, random_lattice, strings
from lm_tools import LN_10, cut_words, log_probability, random_ngrams, reward, write_arpa, write_rewards

from sgnmt_py.decoder import Decoder
from sgnmt_py.errors import SetupError
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.running_text import running_text
from sgnmt_py.lm import binary
from sgnmt_py.lm.arpa import read_arpa
from sgnmt_py.predictors.contract import Job
from sgnmt_py.predictors.forced import Forced
from sgnmt_py.predictors.forcedlst import ForcedList
from sgnmt_py.predictors.fst import Fst
from sgnmt_py.predictors.kenlm import KenLm
from sgnmt_py.predictors.ngramc import NgramRewards
from sgnmt_py.predictors.word_count import WordCount
from sgnmt_py.sentence import Sentence

KNOWN = ["a", "ab", "b", "b.", "a.b.ä", "a-b", "ä", "1,5", "1", ".", "...", ",", "&quot;", "„", "'b", "b" * 30]
PIECES = [" ", " a", " b", "a", "b", "b" * 11, ".", "...", '.",', "-", " 1", ",5", "'", " „", "ä", "x", " a a"]
HALVES = [b"\xc3", b"\xa4", b" \xe2\x80", b"\x9e"]
seeds = st.integers(0, 10**6)


def random_model(kind, seed, folder, words, number=1):
    """A predictor, and the plain function that it should equal."""
    ngrams = random_ngrams(seed, words)
    if kind == "kenlm":
        return KenLm(write_arpa(folder / "lm", ngrams)), lambda words: log_probability(ngrams, words)
    values = {ngram: score + 2.5 for ngram, (score, _) in ngrams.items()}
    write_rewards(folder / f"{number}.txt", values)
    return NgramRewards(folder / "%d.txt"), lambda words: reward(values, words)


def unigrams(folder, **scores):
    ngrams = {(word,): (score, 0) for word, score in {"<s>": -99, "</s>": 0, "<unk>": -5, **scores}.items()}
    return KenLm(write_arpa(folder / "lm", ngrams))


def scorer_of(predictor, vocabulary, sentences=1):
    predictor.bind(vocabulary)
    return predictor.scorer([predictor.prepare(Job(n + 1, Sentence("x"), 1), None) for n in range(sentences)])


def walk(scorer, vocabulary, tokens, sentence=0):
    """The total of some tokens and the end, checking the scorer's bounds against every piece on the way."""
    state, total, every = scorer.start()[[sentence]], 0.0, np.arange(vocabulary.size)
    for token in [*tokens, vocabulary.eos]:
        scores = scorer.score(state.repeat(len(every)), every)
        for proposal in (scorer.propose(state, 4), scorer.propose(state, 4096)):
            assert scorer.score(state[proposal.rows], proposal.tokens) == pytest.approx(proposal.scores)
            assert scores[~np.isin(every, proposal.tokens)].max(initial=-np.inf) <= np.max(proposal.rest_high) + 1e-9
        assert scores.max() <= scorer.step_range[1] + 1e-9
        total += scorer.score(state, np.array([token]))[0]
        state = scorer.advance(state, np.array([token]))
    return total


def random_texts(seed, vocabulary, count=6):
    rng = random.Random(seed)
    for _ in range(count):
        tokens = rng.choices([*range(1, vocabulary.size), vocabulary.symbol("ř")], k=rng.randrange(9))
        for word in rng.sample([" a.b.ä", " a.b.", " b.", " 1,5", " " + "b" * rng.randint(23, 50), "'b"], 2):
            place = rng.randint(0, len(tokens))
            tokens[place:place] = vocabulary.spell(word, attached=True)
        yield tokens, b"".join(map(vocabulary.surface, tokens)).decode(errors="replace")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Der Hund (ein Mops), bellt.", "Der Hund ( ein Mops ) , bellt ."),
        ("„St. Pauli“ am 2. Mai", "„ St. Pauli “ am 2. Mai"),
        ("1,5 von 10.000 im T-Shirt...", "1,5 von 10.000 im T-Shirt ..."),
        ('ein "U-Boot"', "ein &quot; U @-@ Boot &quot;"),
        ("Tom's Hund", "Tom &apos;s Hund"),
    ],
)
def test_the_rule_undoes_running_text(text, words):
    assert cut_words(text, words.split()) == words.split()
    assert running_text(words.split()) == text


def test_the_rule_splits_a_last_full_stop_and_counts_long_unknown_words():
    assert cut_words("Bart. Bart.", ["Bart", "Bart.", "."]) == ["Bart.", "Bart", "."]
    assert cut_words("a" * 24 + " " + "a" * 25, ["a"]) == ["<unk>"] * 3


@pytest.mark.parametrize("kind", ["kenlm", "ngramc"])
@given(seed=seeds, hyphen=st.booleans())
def test_open_search_totals_the_words_of_the_text_within_its_bounds(tmp_path, kind, seed, hyphen):
    vocabulary, known = Pieces(PIECES + HALVES), random.Random(seed).sample(KNOWN, 12) + ["@-@"] * hyphen
    random_model(kind, seed + 1, tmp_path, KNOWN[:5])  # another sentence's rewards, in the same batch
    predictor, expected = random_model(kind, seed, tmp_path, known, number=2)
    scorer = scorer_of(predictor, vocabulary, 2)
    for tokens, text in random_texts(seed, vocabulary):
        assert walk(scorer, vocabulary, tokens, 1) == pytest.approx(expected(cut_words(text, known))), text


@given(seeds)
def test_the_kenlm_module_serves_the_same_bridge(tmp_path, monkeypatch, seed):
    pytest.importorskip("kenlm")
    ngrams = {ngram: (score, -abs(backoff)) for ngram, (score, backoff) in random_ngrams(seed, KNOWN, 2).items()}
    predictor, vocabulary = KenLm(write_arpa(tmp_path / "lm", ngrams)), Pieces(PIECES)
    monkeypatch.setattr(binary, "_stored_words", lambda path: read_arpa(path).words.names)
    predictor.model = binary.BinaryModel(tmp_path / "lm")
    scorer = scorer_of(predictor, vocabulary)
    for tokens, text in random_texts(seed, vocabulary, 2):
        expected = log_probability(ngrams, cut_words(text, KNOWN))
        assert walk(scorer, vocabulary, tokens) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["kenlm", "ngramc"])
@pytest.mark.parametrize("search", [{"beam": 300}, {"search": "dfs"}, {"search": "astar"}])
@pytest.mark.parametrize("seed", range(3))
def test_open_search_finds_the_best_of_all_outputs(tmp_path, kind, search, seed):
    model = ToyModel([" a", " b", "b", ".", '.",', "-", ",", '"'], seed, length=3)
    known = ["a", "ab", "b", "b.", "a-b", ".", "...", ",", "&quot;"]
    predictor, expected = random_model(kind, seed, tmp_path, known)
    best = max(
        total + 0.7 * expected(cut_words(text, known)) + 2 * len(tokens) for tokens, text, total in model.outputs("x")
    )
    [result] = Decoder([model, predictor, WordCount()], [1, 0.7, -2], **search).decode(["x"])
    assert result.hypotheses[0].score == pytest.approx(best)


@pytest.mark.parametrize("kind", ["kenlm", "ngramc"])
@pytest.mark.parametrize("neural", [False, True])
@given(seed=seeds, weighted=st.booleans())
def test_in_a_lattice_the_words_are_the_lattices_own(tmp_path, kind, neural, seed, weighted):
    words = random.Random(seed).choice([["Hund", "Hund.", ".", "&quot;", '"'], ["Hund", "Hunde", "Hu", *PUNCTUATION]])
    lattices = [random_lattice(seed + number, words) for number in range(2)]
    _, first = random_model(kind, seed + (kind == "ngramc"), tmp_path, words[:-1])  # rewards differ by sentence
    predictor, second = random_model(kind, seed, tmp_path, words[:-1], number=2)
    models = [ToyModel([" ", " Hu", "Hu", "nd", "e", "."])] * neural
    decoder = Decoder([*models, predictor, Fst(lattices, use_weights=weighted)], beam=400, nbest=0)
    for result, lattice, expected in zip(decoder.decode(["x", "y"]), lattices, (first, second), strict=True):
        assert result.hypotheses and (neural or len(result.hypotheses) == len(strings(lattice)))
        for hypothesis in result.hypotheses:
            assert hypothesis.scores[kind] == pytest.approx(expected(hypothesis.words))


@pytest.mark.parametrize("favourite", [["Hund."], ["Hund", "."]])
def test_of_two_strings_that_are_spelled_alike_the_reported_one_is_scored(tmp_path, favourite):
    entries = [(" ".join(words), float(words == favourite)) for words in (["Hund."], ["Hund", "."])]
    model = unigrams(tmp_path, **{"Hund.": -1, "Hund": -2, ".": -2})
    [result] = Decoder([ToyModel([" Hund", ".", " "]), ForcedList([entries]), model]).decode(["x"])
    assert result.hypotheses[0].words == favourite
    assert result.hypotheses[0].scores["kenlm"] == pytest.approx(-LN_10 * len(favourite) ** 2)


def test_scores_are_natural_logs(tmp_path):
    [result] = Decoder([Forced(["a"]), unigrams(tmp_path, a=-1)]).decode(["x"])
    assert result.hypotheses[0].score == pytest.approx(-2.302585)


def test_pruning_is_on_the_combined_score(tmp_path):
    others = [f"w{number}" for number in range(20)]  # the neural model ranks them all above b
    model = ToyModel([f" {word}" for word in ("a", *others, "b")], length=1)
    model.distribution = lambda source, prefix: np.array([-50, -1.0, *[-1.05] * 20, -1.1, -50])
    language_model = unigrams(tmp_path, a=-5 / LN_10, b=-0.1 / LN_10)
    assert [result.text for result in Decoder([model, language_model], beam=1).decode(["x"])] == ["b"]


def test_a_word_is_charged_as_its_pieces_arrive(tmp_path):
    model = unigrams(tmp_path, Hund=-1, Hut=-3)
    [result] = Decoder([ToyModel([" ", " Hu", "nd", "t", "x"]), Forced(["Hut Huxx"]), model]).decode(["x"])
    either, hat = math.log(0.1 + 1e-3 + 1e-5), math.log(1e-3 + 1e-5)
    so_far = [either, hat, -3 * LN_10 + either, -8 * LN_10, -8 * LN_10, -8 * LN_10]
    assert np.cumsum(result.hypotheses[0].token_scores["kenlm"]) == pytest.approx(so_far)


def test_a_run_of_full_stops_earns_no_reward_for_each(tmp_path):
    rewards = NgramRewards(write_rewards(tmp_path / "all", {(".",): 1.0}))
    [result] = Decoder([ToyModel([" a", "."]), Forced([[1, 2, 2, 2]]), rewards]).decode(["x"])
    assert result.hypotheses[0].scores["ngramc"] == 0


def test_a_rewarded_word_is_offered_though_the_neural_model_cannot_spell_it(tmp_path):
    rewards = NgramRewards(write_rewards(tmp_path / "all", {("<s>", "Ärzte", "</s>"): 30.0, ("Ärzte",): 3.0}))
    decoder = Decoder([ToyModel([" ", " a", "rzte"], length=3), rewards], beam=20)
    assert [result.text for result in decoder.decode(["x"])] == ["Ärzte"]


def test_recombination_merges_under_a_language_model(tmp_path):
    lattice = Lattice.from_arcs([(state, state + 1, word) for state in range(5) for word in "ab"])
    predictors = [Fst(lattice), unigrams(tmp_path, a=-1, b=-1.1)]
    [result] = Decoder(predictors, beam=50, hypo_recombination=True).decode(["x"])
    assert (result.text, result.expansions) == ("a a a a a", 6)


@given(seeds)
def test_rewards_from_a_lattice_are_its_posteriors_up_to_the_expected_count_and_do_not_restrict(seed):
    lattice, values, expected_counts = random_lattice(seed), Counter(), Counter()
    for words, score in posteriors(lattice).items():
        words = ("<s>", *words, "</s>")
        counts = Counter(words[start:end] for end in range(len(words) + 1) for start in range(max(end - 4, 0), end))
        for ngram, count in counts.items():
            values[ngram] += math.exp(score)
            expected_counts[ngram] += count * math.exp(score)
    text = " ".join([*max(strings(lattice), key=len) * 2, "x", "a"])
    decoder = Decoder([ToyModel([" a", " b", " c", " x"]), Forced([text]), NgramRewards()])
    [result] = decoder.decode([Sentence("x", lattice=lattice)])
    assert result.hypotheses[0].scores["ngramc"] == pytest.approx(reward(values, text.split(), expected_counts))


@pytest.mark.parametrize("weight", [1, 5, 50])
def test_no_weight_pays_for_a_loop_unless_the_rewards_are_unclipped(weight):
    model = ToyModel([" a", " b"], length=99)
    model.distribution = lambda source, prefix: np.array([-0.7, -0.7, -0.7, -50])
    lattices = [Lattice.from_strings(["a b a"])]
    [clipped] = Decoder([model, NgramRewards(lattices=lattices)], [1, weight]).decode(["x"])
    [unclipped] = Decoder([model, NgramRewards(lattices=lattices, clip=False)], [1, weight]).decode(["x"])
    assert clipped.text == "a b a" and len(unclipped.text.split()) == 99


@pytest.mark.parametrize("word_map", [None, {4: "vier", 5: "5", 6: "sechs"}])
def test_models_of_ids_read_as_sgnmt_has_them(tmp_path, word_map):
    (tmp_path / "1.fst").write_text(EXAMPLE)
    (tmp_path / "1.txt").write_text("2 : 1.0\n4 : 0.5\n2 4 : 0.25\n6 1:2\n9 : 7\n")
    labels = {"word_map": word_map, "indexing_scheme": "t2t"}
    unigrams(tmp_path, **{"4": -1, "6": -2})
    predictors = [Fst(tmp_path / "%d.fst", **labels), NgramRewards(tmp_path / "%d.txt", **labels)]
    [result] = Decoder([*predictors, KenLm(tmp_path / "lm", **labels)]).decode(["x"])
    assert result.text == ("vier sechs" if word_map else "4 6")
    assert [result.hypotheses[0].scores[name] for name in ("ngramc", "kenlm")] == pytest.approx([2.75, -3 * LN_10])


def test_ids_can_be_the_neural_models_own_pieces(tmp_path):
    unigrams(tmp_path, **{"1": -1, "2": -2})
    predictors = [ToyModel([" a", "b"]), Forced(["abb"]), KenLm(tmp_path / "lm", indexing_scheme="t2t")]
    [result] = Decoder(predictors).decode(["x"])
    assert result.hypotheses[0].scores["kenlm"] == pytest.approx(-5 * LN_10)


def test_a_model_that_does_not_fit_the_search_is_refused(tmp_path):
    (tmp_path / "1.fst").write_text(EXAMPLE)
    of_ids, of_words = unigrams(tmp_path, **{"4": -1}), unigrams(tmp_path, Hund=-1)
    for search in (ToyModel([" a"]), Fst(Lattice.from_strings(["a"]))):
        with pytest.raises(SetupError, match="has integer ids, but the search has words"):
            list(Decoder([search, of_ids]).decode(["x"]))
    with pytest.raises(SetupError, match="the lattice has integer ids"):
        list(Decoder([Fst(tmp_path / "1.fst", indexing_scheme="t2t"), of_words]).decode(["x"]))
    [result] = Decoder([Fst(Lattice.from_strings([list("abcdefghijklmnopqrst")])), of_words]).decode(["x"])
    assert result.status == "failed" and "knows 0 of the lattice's 20 words" in result.message


def test_a_missing_reward_file_fails_its_sentence_alone(tmp_path):
    write_rewards(tmp_path / "2.txt", {("a",): 1})
    results = Decoder([Forced(["a", "a"]), NgramRewards(tmp_path / "%d.txt")]).decode(["x", "y"])
    assert [result.status for result in results] == ["failed", "ok"]


@pytest.mark.parametrize(
    "options", [{"paths": "%d.txt", "scale": 2}, {"order": 0}, {"paths": "missing.txt"}, {"paths": "missing/%d.txt"}]
)
def test_reward_options_that_cannot_work_are_refused(options):
    with pytest.raises(SetupError):
        NgramRewards(**options)
