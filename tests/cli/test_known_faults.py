"""Faults that users have met in SGNMT and other decoders, or in this one, each on the input that shows it."""

import json
import unicodedata
from pathlib import Path

import pytest
from lattice_tools import EXAMPLE
from search_toys import Table

from sgnmt_py import (
    Decoder,
    Forced,
    ForcedList,
    Fst,
    Lattice,
    NgramRewards,
    Nmt,
    Sentence,
    SetupError,
    SimplePredictor,
    WordCount,
)
from sgnmt_py.cli.main import main

IDS = "--predictors fst --fst_path L.txt --fst_push none --indexing_scheme t2t"
WORDS = "--predictors fst --fst_path lats/%d.txt --src_test two.txt"


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lats").mkdir()
    files = {"L.txt": EXAMPLE, "one.txt": "4 5 6\n", "two.txt": "a\nb\n", "lats/1.txt": "0 1 Hund\n1 2 .\n2\n"}
    for name, content in (files | {"wmap": "</s> 1\n<s> 2\nvier 4\nHund 5\n. 6\n"}).items():
        Path(name).write_text(content)

    def run(line):
        return main(["decode", "--threads", "1", "--src_test", "one.txt", *line.split()]), *capfd.readouterr()

    return run


def decode(predictors, weights=None, sources=("x",), **options):
    return list(Decoder(predictors, weights, threads=1, **options).decode(sources))


@pytest.mark.parametrize(
    ("search", "text", "expansions"), [("greedy", "5 6", 3), ("dfs", "4 6", 3), ("astar", "4 6", 3)]
)
def test_expansions_on_the_example_lattice(run, search, text, expansions):
    record = json.loads(run(f"{IDS} --decoder {search} --outputs jsonl")[1])
    assert (record["hypotheses"][0]["text"], record["expansions"]) == (text, expansions)


def test_a_search_that_finds_nothing_fails_and_invents_no_score(run):
    Path("reference.txt").write_text("4 4\n")
    status, output, log = run(f"{IDS} --predictors fst,forced --trg_test reference.txt --outputs nbest")
    assert (status, output) == (1, "0 |||  ||| fst= -inf forced= -inf ||| -inf\n")
    assert "the reference leaves the lattice or list at word 2" in log


def test_a_lattice_sets_the_length_however_short_the_source():
    [result] = decode([Fst(Lattice.from_strings(["a " * 40]))])
    assert (result.status, len(result.hypotheses[0].tokens)) == ("ok", 40)


def test_repeated_labels_score_the_best_path_and_an_epsilon_is_no_word(run):
    Path("L.txt").write_text("0 1 4 1.0\n0 2 4 2.0\n1 3 6 3.0\n2 4 0 0.0\n4 3 6 0.5\n3\n")
    assert run(f"{IDS} --outputs nbest --nbest 0")[1] == "0 ||| 4 6 ||| fst= -2.500000 ||| -2.500000\n"


@pytest.mark.parametrize("options", [{"beam": 1}, {"search": "greedy"}, {}])
def test_a_list_at_weight_0_still_forbids(options):
    lattice = Lattice.from_strings(["a", "b"], [0, -5])
    [result] = decode([Fst(lattice, push="none"), ForcedList([[("b", -1.0)]])], [1, 0], **options)
    assert [(each.text, each.score) for each in result.hypotheses] == [("b", -5)]


@pytest.mark.parametrize("nbest", [1, 2])
def test_hypotheses_are_normalised_before_the_list_is_cut(nbest):
    lattice = Lattice.from_strings(["a", "b c d"], [-2, -3])
    [result] = decode([Fst(lattice, push="none")], nbest=nbest, combination_scheme="length_norm")
    assert [each.score for each in result.hypotheses] == [-0.75, -1][:nbest]


def test_a_config_file_takes_the_values_of_the_command_line(run):
    Path("run.ini").write_text("postprocessing: word\n")
    for extra in ("--postprocessing word", "--config_file run.ini"):
        assert run(f"{WORDS} --range 1 {extra}")[:2] == (0, "Hund .\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{WORDS} --preprocessing id", "line 1: 'a' is not an id; for text, leave out --preprocessing id"),
        (f"{IDS} --weights 1_1", "not a list of numbers"),
        (f"{IDS} --weights 1e308", "size below"),
        (f"{IDS} --per_sentence_predictor_weights true", "its own --weights"),
        (f"{IDS} --remove_eos false", "never printed"),
        (f"{IDS} --outputs sfst --output_path out/%d.fst", "leave `%d` out"),
        (f"{WORDS} --output_path lats/1.txt", "would destroy the input"),
        ("--predictors forced --trg_test one.txt --indexing_scheme t2t", "--indexing_scheme has no effect"),
        ("--predictors forced,ngramc --trg_test one.txt --ngramc_path %d --fst_path L.txt", "--fst_path has no effect"),
        (f"{IDS} --predictors fst,ngramc --ngramc_path %d --fst_scale2 3", "--fst_scale2 has no effect"),
        ("--predictors forced,forced --trg_test -", "must be a file, not a pipe"),
        ("--predictors forced --trg_test - --src_test -", "only one input can be standard input"),
    ],
)
def test_what_would_be_misread_or_ignored_is_refused(run, line, cause):
    status, output, log = run(line)
    assert (status, output, log.count("\n")) == (2, "", 1)
    assert cause in log


def test_references_of_ids_are_read_through_the_word_map(run, tiny_t5):
    Path("ids.txt").write_text("5 6\n")
    for predictors in ("forced", "forced,fst --fst_path L.txt", f"forced,nmt --nmt_path {tiny_t5}"):
        assert run(f"--preprocessing id --trg_test ids.txt --trg_wmap wmap --predictors {predictors}")[1] == "Hund.\n"
    Path("ids.txt").write_text("5 9\n")
    assert (
        "id 9 is not in the word map" in run("--predictors forced --preprocessing id --trg_test ids.txt --wmap wmap")[2]
    )


def test_our_own_outputs_read_back_with_their_failures(run):
    run(f"{WORDS} --outputs jsonl,nbest --output_path out/%s")
    for line in ("forced --trg_test out/jsonl", "forcedlst --trg_test out/nbest --use_nbest_weights false"):
        assert run(f"--src_test two.txt --predictors {line}")[:2] == (1, "Hund.\n\n")
    Path("out/jsonl").rename("records")
    for path, remedy in (("out/nbest", "use the predictor forcedlst"), ("records", "end its name in .jsonl")):
        status, _, log = run(f"--src_test two.txt --predictors forced --trg_test {path}")
        assert status == 2 and remedy in log


def test_a_later_decoder_changes_nothing_in_an_earlier_one(tiny_t5):
    fst = Fst(Lattice.from_strings(["Hund ."]))
    decoders = [Decoder(each, threads=1) for each in ([fst], [fst, Nmt(tiny_t5)], [fst, WordCount()])]
    best = [next(decoder.decode(["x"])).hypotheses[0] for decoder in decoders]
    assert [each.text for each in best] == ["Hund."] * 3
    assert best[0].tokens == best[2].tokens == ["Hund", "."] != best[1].tokens


@pytest.mark.parametrize("search", ["beam", "astar"])
def test_a_neighbour_with_large_scores_does_not_change_the_expansions(search):
    quiet, loud = Lattice.from_strings(["a", "b c d e"], [0, -9]), Lattice.from_strings(["f g"], [50])
    rewarded = [Lattice.from_strings(["z"]), Lattice.from_strings(["f g"])]
    predictors = [Fst([quiet, loud], push="none"), NgramRewards(lattices=rewarded)]
    alone, together = (decode(predictors, sources=["x", "y"], search=search, batch_size=size) for size in (1, 2))
    assert alone == together


def test_equal_states_of_a_simple_predictor_are_recombined():
    merged, apart = (
        decode([Table(3, longest=4, restricts=True, memory=1)], beam=300, early_stopping=False, hypo_recombination=flag)
        for flag in (True, False)
    )
    assert merged[0].hypotheses == apart[0].hypotheses
    assert (merged[0].expansions, apart[0].expansions) == (1 + 4 * 3, 1 + 3 + 9 + 27 + 81)


def test_a_sentences_lattice_is_read_or_refused():
    sentence, other = Sentence("x", Lattice.from_strings(["own"])), Lattice.from_strings(["other"])
    assert decode([Fst()], sources=[sentence])[0].text == "own"
    assert decode([Forced(["own"]), NgramRewards()], sources=[sentence])[0].hypotheses[0].scores["ngramc"] > 0
    for predictors in ([Forced(["other"])], [Fst(other)]):
        with pytest.raises(SetupError, match="no predictor reads"):
            decode(predictors, sources=[sentence])


def test_sources_from_python_are_read_as_those_from_a_file():
    sources = ["Ärzte\r\n", Sentence(unicodedata.normalize("NFD", "Ärzte"))]
    feed = Decoder([Forced(["a", "b"])]).feed(sources)
    assert [line.sentence.text for line in next(feed.windows(2))] == ["Ärzte"] * 2


@pytest.mark.parametrize(
    ("predictors", "sources"),
    [
        ("nmt,fst", ["x"]),
        ([Fst], ["x"]),
        ([Fst()], Path("src.en")),
        ([Fst()], [None]),
        ([Fst()], [b"x"]),
        ([Fst()], ["\ud800"]),
    ],
)
def test_python_objects_of_the_wrong_kind_are_named(predictors, sources):
    with pytest.raises(SetupError, match=r"list of objects|sentences themselves|should be a string"):
        decode(predictors, sources=sources)


def test_a_huge_length_factor_is_no_limit():
    [result] = decode([Forced(["a b"], prefix=True)], sources=["x y"], max_len_factor=1e308)
    assert (result.status, result.text) == ("ok", "a b")


def test_open_search_lists_a_text_once_however_the_model_spells_it(tiny_t5):
    class Speller(SimplePredictor):
        restricts = True

        def start(self, source):
            return ""

        def advance(self, state, token):
            return state + token

        def score(self, state, token):
            return 0.0

        def propose(self, state):
            return {"": ["▁", "Ω", "Ж"], "▁": ["Ω"]}.get(state, ["</s>"])

    [result] = decode([Nmt(tiny_t5), Speller()], nbest=0, search="dfs")
    assert sorted(each.text for each in result.hypotheses) == ["Ω", "Ж"]
