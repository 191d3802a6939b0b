import gzip
import random
from collections import Counter
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgnmt_py.alignment.text import Text
from sgnmt_py.cli.main import main
from sgnmt_py.lm.arpa import read_arpa
from sgnmt_py.lm.kneser_ney import KneserNey
from sgnmt_py.saving import write_file


@pytest.mark.parametrize(
    ("sentences", "order", "max_ngrams"),
    [(1, 2, None), (1, 6, None), (5, 3, None), (300, 2, None), (300, 6, None), (300, 4, 700), (300, 6, 40)],
)
def test_kenlm_loads_the_file_and_each_distribution_sums_to_one(tmp_path, sentences, order, max_ngrams):
    kenlm = pytest.importorskip("kenlm")
    rng, words = random.Random(order), [f"w{number}" for number in range(60)]
    lines = [rng.choices(words, [1 / n**1.5 for n in range(1, 61)], k=rng.randrange(1, 9)) for _ in range(sentences)]
    ours, path = KneserNey(Text.of([[], *lines]), order, max_ngrams), str(tmp_path / "lm.arpa")
    write_file(path, ours.arpa())
    model = kenlm.Model(path)
    for history in [*lines[:20], *(rng.choices([*words, "unseen"], k=3) for _ in range(20))]:
        state = kenlm.State()
        model.BeginSentenceWrite(state)
        for word in history:
            total = sum(10 ** model.BaseScore(state, each, kenlm.State()) for each in ours.names if each != "<s>")
            assert total == pytest.approx(1, abs=1e-5)
            model.BaseScore(state, word, state := kenlm.State())
    direct, read = ours.model().nodes, read_arpa(path).nodes
    assert np.array_equal(direct["label"], read["label"])
    assert np.allclose(direct["score"], read["score"], atol=1e-5)
    assert np.allclose(direct["backoff"], read["backoff"], atol=1e-5)


def listed(model):
    """Each n-gram's line of the ARPA file, without its back-off."""
    rows = (line.split("\t") for line in b"".join(model.arpa()).decode().splitlines())
    return {tuple(row[1].split()): float(row[0]) for row in rows if len(row) > 1}


@given(st.lists(st.text("aaabbcd", min_size=1, max_size=8), min_size=1, max_size=30), st.integers(1, 60))
def test_pruning_keeps_the_most_frequent_ngrams_whatever_the_shards(lines, max_ngrams):
    padded = [("<s>", *line, "</s>") for line in lines]
    counts = Counter(line[at : at + n] for line in padded for n in (2, 3, 4) for at in range(len(line) - n + 1))
    choices = ({ngram for ngram, times in counts.items() if times + (len(ngram) == 2) > floor} for floor in count())
    whole = listed(KneserNey(Text.of(lines), 4, max_ngrams))
    assert {ngram for ngram in whole if len(ngram) > 1} == next(kept for kept in choices if len(kept) <= max_ngrams)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sgnmt_py.alignment.shards._PLACES", 3)
        assert listed(KneserNey(Text.of(lines), 4, max_ngrams)) == whole


def test_the_command_prunes(tmp_path):
    (tmp_path / "text").write_text("a b\na b\na c\n")
    out = tmp_path / "lm.arpa"
    assert (
        main(["lm", "train", "--text", str(tmp_path / "text"), "--tokenised", "--out", str(out), "--max_ngrams=7"]) == 0
    )
    assert "ngram 2=3\n\n" in out.read_text()


def test_the_model_of_multi30k_is_the_one_behind_the_cdec_lattices(data, tmp_path):
    path = tmp_path / "lm.arpa"
    assert main(["lm", "train", "--text", str(data / "multi30k/train.de"), "--lang", "de", "--out", str(path)]) == 0
    ours, theirs = read_arpa(path), read_arpa(data / "hiero-lattices/lm.de.arpa.gz")
    assert ours.words.names == theirs.words.names
    assert np.array_equal(ours.nodes["label"], theirs.nodes["label"])
    assert np.allclose(ours.nodes["score"], theirs.nodes["score"], atol=1e-4)
    assert np.allclose(ours.nodes["backoff"], theirs.nodes["backoff"], atol=1e-4)


def test_the_command_tokenises_and_gzips(tmp_path):
    (tmp_path / "text").write_text("Ein Hund, der bellt.\n")
    out = tmp_path / "lm.arpa.gz"
    assert main(["lm", "train", "--text", str(tmp_path / "text"), "--lang", "de", "--out", str(out)]) == 0
    assert "\tHund , der bellt\n" in gzip.decompress(out.read_bytes()).decode()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("\n", [], "no text"),
        ("a\n\nb </s>\n", [], "line 3 of the text has the word </s>"),
        ("a\n", ["--order", "7"], "between 2 and 6"),
        ("a\n", ["--out", "text"], "would destroy the input"),
    ],
)
def test_the_command_explains_bad_input(tmp_path, monkeypatch, capsys, text, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text(text)
    assert main(["lm", "train", "--text", "text", "--tokenised", "--out", "lm", *options]) == 2
    assert message in capsys.readouterr().err
