"""`sgnmt constraints` and its word table."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgnmt_py.cli.main import main
from sgnmt_py.constraints.scenarios import WordTable, is_in, rarest, words_of

FILES = {
    "train.en": "the dog runs.\nthe dog sleeps.\nthe dog runs.\nthe cat sleeps.\n",
    "train.de": "der Hund läuft.\nder Hund schläft.\nder Köter rennt.\ndie Katze schläft.\n",
    "links": "0-0 1-1 2-2\n" * 4,
    "test.en": "the dog runs.\n\nthe cat yawns.\n",
    "test.de": "der Hund läuft.\n\ndie Katze gähnt.\n",
}
TEST = "--src_test test.en --trg_test test.de"
TRAIN = "--src_train train.en --trg_train train.de --alignments links"


@pytest.fixture
def constraints(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(options, status=0):
        assert main(["constraints", "--scenario", *options.split()]) == status
        return capsys.readouterr()

    return run


def test_perfect_constraints_are_the_rarest_words_of_each_reference(constraints):
    assert constraints("perfect --trg_test test.de --trg_train train.de --count 1").out == "läuft\n\ngähnt\n"
    assert constraints("perfect --trg_test test.de").out == "Hund\tder\tläuft\n\nKatze\tdie\tgähnt\n"


def test_noise_is_another_translation_of_the_same_source_word(constraints):
    result = constraints(f"noisy {TEST} {TRAIN} --count 2 --noise_count 2")
    assert result.out.splitlines()[0] == "Köter\trennt"
    clean = constraints(f"noisy {TEST} {TRAIN} --count 2 --noise_rate 0")
    assert clean.out == "Hund\tläuft\n\ndie\tgähnt\n"
    assert "0.0% are not in the reference" in clean.err


def test_automatic_constraints_come_from_the_source_and_a_saved_table_gives_the_same(constraints):
    made = constraints(f"auto {TEST} {TRAIN} --count 2 --save_word_table words")
    assert made.out == "Hund\tläuft\n\nKatze\tder\n"
    assert "25.0% are not in the reference" in made.err
    assert constraints("auto --src_test test.en --word_table words --count 2").out == made.out


def test_fuzzy_hints_are_what_the_matches_agree_on_and_never_come_from_the_sentence_itself(constraints):
    corpus = "--src_train train.en --trg_train train.de"
    assert constraints(f"fuzzy {TEST} {corpus}").out.splitlines()[:2] == ["Hund\tder\tschläft", ""]
    assert "Katze" not in constraints(f"fuzzy --src_test train.en {corpus}").out.splitlines()[3]
    assert "give --src_train" in constraints(f"fuzzy {TEST}", status=2).err


def test_the_aligner_finds_the_translations_in_captions(data):
    sides = ((data / f"multi30k/val.{language}").read_text().splitlines()[:500] for language in ("en", "de"))
    table = WordTable.aligned(list(zip(*sides, strict=True)), ("en", "de"), (), 5)
    assert table.automatic("man, woman, dog") == ["Frau", "Hund", "Mann"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("perfect --src_test test.en", "give --trg_test"),
        (f"noisy {TEST}", "needs --word_table"),
        (f"noisy {TEST} {TRAIN} --noise_rate 60", "from 0 to 1"),
        (f"noisy {TEST} {TRAIN} --noise_count 6", "from 0 to --count"),
        (f"auto {TEST} {TRAIN} --seed 2", "no effect"),
        (f"auto {TEST} --word_table test.de", "test.de, line 1: expected"),
        (f"auto --src_test train.en --trg_test test.de {TRAIN}", "they must match"),
        ("perfect --trg_test test.de --output_path test.de", "would destroy"),
    ],
)
def test_refusals(constraints, options, message):
    assert message in constraints(options, status=2).err


@given(st.text("ab1 -'.,ä़_", max_size=30))
def test_every_word_is_a_constraint_that_its_text_meets(text):
    assert all(is_in(word, text) for word in words_of(text))


@given(st.integers(0, 3), st.integers(0, 1000))
def test_exactly_the_chosen_number_is_wrong(wrong, seed):
    table = WordTable((source, f"{source}{number}", number + 1) for source in "abc" for number in range(3))
    reference = "a0 b1 new"
    words = table.with_mistakes(rarest(reference, {}, 3), wrong, "a b c", reference, Random(seed))
    assert len(set(words)) == 3
    assert sum(not is_in(word, reference) for word in words) == wrong
