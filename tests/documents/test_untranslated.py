"""English that the model only copies is searched again."""

import pytest

from sgnmt_py import Constraints, Decoder, Glossary, Nmt, Sentence, Tm
from sgnmt_py.documents.untranslated import copied_pairs

COPIED = "Count of errors that could be recovered using hardware ECC."


@pytest.fixture(scope="module")
def t5(t5_small):
    return Nmt(t5_small, device="cpu")


def translated(model, source, **options):
    [result] = Decoder([model], **options).decode([source])
    assert result.status == "ok"
    return result


def test_the_pairs_of_a_copied_run_are_listed_but_not_one_that_ends_in_a_name():
    pairs = copied_pairs('"We are here in Berlin," he said.', '"We are here in Berlin", sagte er.')
    assert [pair.text for pair in pairs] == ["We are", "are here", "here in"]


@pytest.mark.parametrize(
    "kept",
    [
        "Lord of the Rings",
        "c'est la vie, mon ami",
        "rar, zip, tar, gzip",
        "drag and drop",
        "X1 of X2 in X3",
        "Er hat in der Stadt ein Haus",
        "ik weet niet of het waar is",
        '"delete all my data"',
        "'ip route add default to unicast'",
    ],
)
def test_titles_commands_codes_short_phrases_and_other_languages_may_stay(kept):
    assert copied_pairs(f"He wrote {kept} today.", f"Er schrieb {kept} heute.") == []


def test_a_copied_sentence_is_translated_unless_mending_is_off(t5):
    assert translated(t5, COPIED, split_sentences=False).text == COPIED
    result = translated(t5, f"Stop. {COPIED}", nbest=3)
    assert all("Fehler" in each.text and "could be" not in each.text for each in result.hypotheses)
    assert list(result.hypotheses[0].scores) == ["nmt"]


def test_a_retry_that_only_joins_the_words_is_dropped(t5):
    source = "Customize the appearance of your desktop"
    assert translated(t5, source, search="greedy").text == source


def test_a_copy_does_not_replace_what_a_memory_steered(t5, tmp_path):
    memory = tmp_path / "memory.tsv"
    match = COPIED.replace("recovered", "corrected")
    memory.write_text(
        f"{match}\tAnzahl der Fehler, die mit Hardware-ECC korrigiert werden konnten.\n", encoding="utf-8"
    )
    [result] = Decoder([t5, Tm(memory)]).decode([COPIED.replace("errors", "%d errors")])
    assert "%d" in result.text and "could be" not in result.text


def test_it_still_gets_its_terms_and_keeps_to_its_own_phrases(t5):
    with_term = translated(t5, COPIED, constraints=Constraints(glossary=Glossary({"error": "Störung"}))).text
    assert "Störung" in with_term and "could be" not in with_term
    avoiding = translated(t5, Sentence(COPIED, avoid=["Hardware"]), constraints=Constraints()).text
    assert "Hardware" not in avoiding and "could be" not in avoiding


def test_a_required_phrase_may_stay_in_english(t5):
    phrase = "keep all of the files"
    source = Sentence(f'Choose "{phrase}" in the menu.', constraints=[phrase])
    assert phrase in translated(t5, source, constraints=Constraints()).text
