"""English that the model only copies is searched again."""

import pytest

from sgnmt_py import Constraints, Decoder, Glossary, Nmt, Sentence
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
    pairs = copied_pairs('"We live here in Berlin," he said.', '"We live here in Berlin", sagte er.')
    assert [pair.text for pair in pairs] == ["We live", "live here", "here in"]


@pytest.mark.parametrize(
    "kept", ["Lord of the Rings", "c'est la vie, mon ami", "rar, zip, tar, gzip", "drag and drop", "X1 of X2 in X3"]
)
def test_titles_codes_short_phrases_and_other_languages_may_stay(kept):
    assert copied_pairs(f"He wrote {kept} today.", f"Er schrieb {kept} heute.") == []


def test_a_copied_sentence_is_translated_unless_mending_is_off(t5):
    assert translated(t5, COPIED, split_sentences=False).text == COPIED
    result = translated(t5, f"Stop. {COPIED}", nbest=3)
    assert all("Fehler" in each.text and "could be" not in each.text for each in result.hypotheses)
    assert list(result.hypotheses[0].scores) == ["nmt"]


def test_it_still_gets_its_terms_and_keeps_to_its_own_phrases(t5):
    with_term = translated(t5, COPIED, constraints=Constraints(glossary=Glossary({"error": "Störung"}))).text
    assert "Störung" in with_term and "could be" not in with_term
    avoiding = translated(t5, Sentence(COPIED, avoid=["Hardware"]), constraints=Constraints()).text
    assert "Hardware" not in avoiding and "could be" not in avoiding


def test_a_required_phrase_may_stay_in_english(t5):
    phrase = "keep all of the files"
    source = Sentence(f'Choose "{phrase}" in the menu.', constraints=[phrase])
    assert phrase in translated(t5, source, constraints=Constraints()).text
