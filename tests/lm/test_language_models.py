"""Word-level models on their own: ARPA and binary files against KenLM and against the definition of back-off."""

import csv
import gzip
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lm_tools import LN_10, log_probability, random_ngrams, reward, sentence_score, write_arpa, write_rewards

from sgnmt_py import Decoder, Forced, Lattice, NgramRewards, Nmt
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.lm import arpa
from sgnmt_py.lm.arpa import read_arpa
from sgnmt_py.lm.ngrams import Ngrams
from sgnmt_py.lm.rewards import read_rewards
from sgnmt_py.predictors.kenlm import KenLm

WORDS = ["a", "ab", "b", "größer", ":"]
SMALL = (
    "\\data\\\nngram 1=4\nngram 2=1\n\n\\1-grams:\n-99\t<s>\t-0.5\n-1\t</s>\n-2\t<unk>\n-1\tgrößer\t-0.25\n\n"
    "\\2-grams:\n-0.125\t<s> größer\n\n\\end\\\n"
)
seeds, sentences = st.integers(0, 10**6), st.lists(st.sampled_from([*WORDS, "unseen"]), max_size=12)


def last_score(model, words):
    contexts, ids = Ngrams.batch([model]), model.words.ids(words)
    root = np.zeros(1, np.int64)
    context = contexts.score(root, ids[:-1], np.array([len(ids) - 1]))[1]
    return contexts.score(context, ids[-1:])[0][0]


def test_the_scores_that_kenlm_expects(data):
    model = read_arpa(data / "formats/kenlm/test.arpa")
    with open(data / "formats/kenlm/expected.tsv") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    assert len(rows) == 31
    scores = [last_score(model, [*row["context"].split(), row["word"]]) / LN_10 for row in rows]
    assert scores == pytest.approx([float(row["log10prob"]) for row in rows], abs=1e-5)


@pytest.mark.parametrize(
    "name", ["hiero-lattices/lm.de.arpa.gz", "formats/kenlm/test_nounk.arpa", "formats/joshua/bn-en/hiero/lm.gz"]
)
def test_random_sentences_agree_with_kenlm(data, name):
    theirs, ours = pytest.importorskip("kenlm").Model(str(data / name)), read_arpa(data / name)
    rng, names, nodes = random.Random(0), ours.words.names, ours.nodes
    contexts = Ngrams.batch([ours])
    for _ in range(300):
        words, context = [], contexts.starts
        for _ in range(rng.randrange(20)):  # mostly words that the context lists, so that long n-grams are met
            listed = nodes["label"][nodes["first"][context[0]] : nodes["end"][context[0]]]
            word = rng.choice(listed) if len(listed) and rng.random() < 0.8 else rng.randrange(len(names))
            words.append(names[word] if word > 2 and rng.random() < 0.95 else "unheard-of")
            context = contexts.score(context, ours.words.ids(words[-1:]))[1]
        expected = LN_10 * sum(score for score, _, _ in theirs.full_scores(" ".join(words)))
        assert sentence_score(ours, words) == pytest.approx(expected, abs=1e-4)


@given(seeds, st.integers(1, 8), sentences)
def test_any_order_with_missing_contexts_backs_off_by_the_definition(tmp_path, seed, order, words):
    ngrams = random_ngrams(seed, WORDS, order)
    model = read_arpa(write_arpa(tmp_path / "lm", ngrams))
    assert sentence_score(model, words) == pytest.approx(log_probability(ngrams, words))


@given(seeds, st.integers(1, 4), st.lists(sentences, max_size=4), st.booleans())
def test_whole_models_in_any_order_of_lines_score_many_sentences(tmp_path, seed, order, texts, repeats):
    """With all contexts listed, the trie is built in place. Composing a word's accent makes it a repeat."""
    ngrams = random_ngrams(seed, WORDS, order)
    ngrams = {ngram[:end]: (-1.5, -0.5) for ngram in ngrams for end in range(1, len(ngram))} | ngrams
    lines = [*ngrams.items(), *[(("gro\u0308ßer",), (-50, -1))] * repeats]
    random.Random(seed).shuffle(lines)
    scores = read_arpa(write_arpa(tmp_path / "lm", dict(lines))).sentence_scores(list(map(" \t".join, texts)))
    assert scores == pytest.approx([log_probability(ngrams, words) for words in texts], abs=1e-4)


def test_a_sentence_to_score_is_one_line(data):
    with pytest.raises(InputError, match="line break"):
        read_arpa(data / "formats/kenlm/test.arpa").sentence_scores(["a\nlittle"])


@given(seeds)
def test_the_look_ahead_sums_its_words_and_highest_bounds_them(tmp_path, seed):
    model = read_arpa(write_arpa(tmp_path / "lm", random_ngrams(seed, WORDS)))
    contexts, every = Ngrams.batch([model]), np.arange(len(model.nodes))
    scores = np.array([contexts.score(every, every * 0 + word)[0] for word in range(len(model.words.names))])
    assert np.delete(scores, 1, axis=0).max() <= model.highest + 1e-9
    for low, high in [(3, 4), (3, 5), (4, 8)]:
        ahead = contexts.look_ahead(every, every * 0 + low, every * 0 + high)
        assert ahead == pytest.approx(np.logaddexp.reduce(scores[low:high]))


@given(seeds, st.sampled_from([None, 1, 2]), sentences, st.booleans())
def test_rewards_add_each_ngram_once_or_unclipped_every_time(tmp_path, seed, order, words, clip):
    values = {ngram: score + 2 for ngram, (score, _) in random_ngrams(seed, WORDS).items()}
    model = read_rewards(write_rewards(tmp_path / "1.txt", values), order, clip=clip)
    kept = {ngram: value for ngram, value in values.items() if order in (None, len(ngram))}
    budgets = kept if clip else dict.fromkeys(kept, np.inf)
    assert sentence_score(model, words) == pytest.approx(reward(kept, words, budgets))


def test_contexts_forget_words_that_cannot_matter(data):
    model = read_arpa(data / "formats/kenlm/test.arpa")
    words = model.words.ids(["looking", "on", "a", "little", "more", "loin", "to", "watch", "i", "would", "watch"])
    _, contexts = Ngrams.batch([model]).score(np.zeros(2, np.int64), words, np.array([8, 3]))
    assert contexts[0] == contexts[1]


@pytest.mark.parametrize(
    "content",
    [
        SMALL.encode(),
        gzip.compress(SMALL.encode()),
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        SMALL.replace("\t", "  ").replace("\n", " \n\n").strip().encode(),
        SMALL.replace("ö", "o\u0308").replace("<unk>", "<UNK>").replace("-99", "-inf").encode(),
        f"Made by SRILM, whose \\data\\ follows.\n{SMALL}and a remark".encode(),
    ],
)
@pytest.mark.parametrize("chunk", [7, 1 << 20])
def test_arpa_files_as_people_save_them(tmp_path, monkeypatch, content, chunk):
    monkeypatch.setattr(arpa, "_CHUNK_BYTES", chunk)
    (tmp_path / "50%.arpa").write_bytes(content)
    assert sentence_score(KenLm(tmp_path / "50%.arpa").model, ["größer", "x"]) == pytest.approx(-3.375 * LN_10)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\end\\\n", "", "cut short"),
        ("\\data\\", "", "neither an ARPA"),
        (SMALL, "", "neither an ARPA"),
        ("2=1", "2=2", "the 2 2-grams"),
        ("1=4", "1=3", "the 3 1-grams"),
        ("1=4", "1=4000000000", "limit of 100,000,000"),
        ("<s> größer", "<s> kleiner", "line 12: the word 'kleiner'"),
        ("<s> größer", "<s>", "line 12: not an ARPA 2-gram"),
        ("-0.125", "-0,125", "line 12: not an ARPA 2-gram"),
        ("-0.125", "0.125", "line 12: .* at most 0"),
        ("-0.25", "nan", "line 9"),
        ("\t</s>", "\tend", "lacks <s> or </s>"),
        ("größer\t", "gr\udcf6\t", "line 9: not UTF-8"),
        ("\\data\\", "iARPA\n\n\\data\\", "IRSTLM's own formats"),
    ],
)
def test_a_broken_arpa_file_is_named_with_its_fault(tmp_path, old, new, message):
    (tmp_path / "lm").write_bytes(SMALL.replace(old, new).encode(errors="surrogateescape"))
    with pytest.raises(SetupError, match=message):
        KenLm(tmp_path / "lm")


@pytest.mark.parametrize(
    "changes",
    [
        {"größer": "form\ffeed"},
        {"-2\t<unk>": "-100\t<unk>"},
        {"<s> größer": "größer <UNK>"},
        {"<s> größer": "größer <unk>", "\t<unk>": "\t<UNK>"},
    ],
)
def test_odd_arpa_files_score_as_in_kenlm(tmp_path, changes):
    text, words = SMALL, [changes.get("größer", "größer"), "x", "y"]
    for old, new in changes.items():
        text = text.replace(old, new)
    (tmp_path / "lm").write_text(text)
    kenlm = pytest.importorskip("kenlm")
    theirs, states = kenlm.Model(str(tmp_path / "lm")), [kenlm.State() for _ in range(5)]
    theirs.BeginSentenceWrite(states[0])
    expected = LN_10 * sum(map(theirs.BaseScore, states, [*words, "</s>"], states[1:]))
    assert sentence_score(read_arpa(tmp_path / "lm"), words) == pytest.approx(expected)


def test_mutated_arpa_files_load_or_are_refused(tmp_path):
    rng, outcomes = random.Random(0), set()
    for _ in range(400):
        content = bytearray(SMALL.encode())
        for place in rng.sample(range(len(content) - 3), 2):
            content[place : place + rng.randrange(2)] = bytes([rng.choice(b"\n\t \\-0129e\xff")])
        (tmp_path / "lm").write_bytes(content)
        try:
            outcomes.add(bool(np.isfinite(sentence_score(read_arpa(tmp_path / "lm"), ["größer", "x"]))))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    "line", ["a b", "a b 0.5", ": 0.5", "a : much", "a : inf", "a : 0,5", "a : 1\rb : 1", "a " * 21 + ": 1"]
)
def test_a_broken_reward_is_named_with_its_line(tmp_path, line):
    (tmp_path / "1.txt").write_text(f"a : 1\n\n{line}\n")
    with pytest.raises(InputError, match=r"1\.txt, line 3"):
        read_rewards(tmp_path / "1.txt")


def test_an_empty_reward_file_rewards_nothing(tmp_path):
    assert sentence_score(read_rewards(write_rewards(tmp_path / "1.txt", {})), ["a"]) == 0


@pytest.mark.skipif(not shutil.which("build_binary"), reason="needs KenLM's build_binary on the PATH")
@pytest.mark.parametrize("structure", ["probing", "trie"])
def test_binary_files_score_as_their_arpa_file(data, tmp_path, structure):
    source, binary = data / "formats/kenlm/test.arpa", tmp_path / "lm.bin"
    subprocess.run(["build_binary", structure, source, binary], check=True, capture_output=True)
    expected, model, rng = read_arpa(source), KenLm(binary).model, random.Random(0)
    assert model.words.names == expected.words.names
    for words in (rng.choices([*model.words.names[3:], "unseen"], k=9) for _ in range(100)):
        assert sentence_score(model, words) == pytest.approx(sentence_score(expected, words), abs=1e-4)

    binary.write_bytes(binary.read_bytes()[:500])
    with pytest.raises(SetupError, match="build it again"):
        KenLm(binary)
    subprocess.run(["build_binary", "-v", structure, source, binary], check=True, capture_output=True)
    with pytest.raises(SetupError, match="without -v"):
        KenLm(binary)


@pytest.mark.skipif(not shutil.which("build_binary"), reason="needs KenLM's build_binary on the PATH")
def test_a_word_that_ends_in_unk_hides_none_of_a_binary_file(tmp_path):
    unigrams = "".join(f"-1\t{word}\t0\n" for word in ("<unk>", "<s>", "</s>", "a", "Pi<unk>", "b"))
    text = f"\\data\\\nngram 1=6\nngram 2=1\n\n\\1-grams:\n{unigrams}\n\\2-grams:\n-0.5\ta b\n\n\\end\\\n"
    (tmp_path / "lm").write_text(text)
    subprocess.run(["build_binary", tmp_path / "lm", tmp_path / "lm.bin"], check=True, capture_output=True)
    assert sentence_score(KenLm(tmp_path / "lm.bin").model, ["a", "b"]) == pytest.approx(-2.5 * np.log(10))


def test_a_binary_file_without_the_module_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "lm.bin").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0")
    monkeypatch.setitem(sys.modules, "kenlm", None)
    with pytest.raises(SetupError, match="the extra `kenlm`"):
        KenLm(tmp_path / "lm.bin")


def test_a_lattice_whose_words_are_all_numbers_is_not_taken_for_ids(tiny_t5):
    rewards = NgramRewards(lattices=[Lattice.from_strings(["2019"])], order=1)
    decoder = Decoder([Nmt(tiny_t5), Forced(["2019"]), rewards], threads=1)
    assert next(decoder.decode(["2019"])).hypotheses[0].scores["ngramc"] == pytest.approx(2)  # the word and the end
