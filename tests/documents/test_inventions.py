"""A stock sentence that the model writes for a word or two is searched again."""

import pytest

from sgnmt_py import Constraints, Decoder, Glossary, Nmt, Sentence, Tm

INVENTED = {
    "Doc.": "Präsident",
    "AD": "Präsident",
    "Bad request.": "Personal",
    "Expire Group": "Fraktion",
    "Attribution-NonCommercial-ShareAlike License": "Schäden",
}


@pytest.fixture(scope="module")
def t5(t5_small):
    return Nmt(t5_small, device="cpu", precision="float32")


def translated(predictors, source, **options):
    [result] = Decoder(predictors, **options).decode([source])
    return result


@pytest.mark.parametrize(("source", "invention"), INVENTED.items())
def test_an_invention_is_replaced_unless_mending_is_off(t5, source, invention):
    assert invention in translated([t5], source, split_sentences=False).text
    result = translated([t5], source)
    assert result.status == "ok"
    assert result.text and invention not in result.text


@pytest.mark.parametrize(("source", "language"), [("ECJ", "de"), ("EP", "de"), ("MEPs", "fr"), ("Pets", "fr")])
def test_a_long_translation_that_follows_from_its_source_stays(t5_small, source, language):
    model = Nmt(t5_small, "en", language, device="cpu", precision="float32")
    assert translated([model], source).text == translated([model], source, split_sentences=False).text


def test_an_ensemble_of_one_model_chooses_as_that_does(t5):
    assert translated([t5, t5], "Mrs").text == translated([t5], "Mrs").text


def test_its_list_is_in_the_order_of_the_models_own_scores(t5):
    result = translated([t5], "Expire Group", nbest=3)
    assert result.text == translated([t5], "Expire Group").text
    scores = [each.score for each in result.hypotheses]
    assert len(scores) == 3 and scores == sorted(scores, reverse=True)
    assert scores == pytest.approx([each.scores["nmt"] / (len(each.tokens) + 1) for each in result.hypotheses])


def test_the_choice_does_not_depend_on_the_scale_of_the_weights(t5):
    options = {"search_rules": "none", "combination_scheme": "length_norm"}
    texts = {translated([t5], "Expire Group", weights=[weight], **options).text for weight in (0.1, 1, 10)}
    assert len(texts) == 1 and "Fraktion" not in texts.pop()


def test_predictors_with_nothing_to_say_change_nothing(t5, tmp_path):
    memory = tmp_path / "memory.tsv"
    memory.write_text("The house is small.\tDas Haus ist klein.\n", encoding="utf-8")
    expected = translated([t5], "Expire Group").text
    assert translated([t5, Tm(memory)], "Expire Group").text == expected
    assert (
        translated([t5], "Expire Group", constraints=Constraints(glossary=Glossary({"dog": "Hund"}))).text == expected
    )


def test_a_long_required_phrase_stays(t5):
    phrase = "Allgemeine Geschäftsbedingungen"
    assert phrase in translated([t5], Sentence("GTC", constraints=[phrase]), constraints=Constraints()).text
    assert phrase in translated([t5], "GTC", constraints=Constraints(glossary=Glossary({"GTC": phrase}))).text
