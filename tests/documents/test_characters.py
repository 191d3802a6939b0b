"""No output has an unknown token, and what the default model used to lose now arrives."""

import re

import pytest
from text_toys import Scripted

from sgnmt_py import Constraints, Decoder, Forced, Fst, Glossary, KenLm, Lattice, NgramRewards, Nmt, Sentence, WordCount


def best(predictors, line, **options):
    return next(Decoder(predictors, threads=1, **options).decode([line])).hypotheses[0]


@pytest.mark.parametrize(
    ("source", "written", "expected"),
    [
        ("Erdoğan met Núz", "Núz traf Erdoğan", "Núz traf Erdoğan"),
        ("Peña won", "Peña, ja Peña", "Peña, ja Peña"),
        ("from 3 × 4 → 12", "von 3 × 4 → 12", "von 3 × 4 → 12"),
        ("oil and doctors", "Öl und Ärzte", "Öl und Ärzte"),
        ("doctors ± oil", "Ärzte ± Öl", "Ärzte ± Öl"),
        ("doctors ± oil", "Ärzte Öl", "Ärzte ± Öl"),
        ("so it is", "so ∞ ist es", "so ist es"),
    ],
)
def test_an_unknown_token_is_spelled_from_the_source_or_as_the_letter_that_makes_a_word(source, written, expected):
    model = Scripted(lambda _: written, {"oil": "Öl", "doctors": "Ärzte"})
    found = best([model], source)
    assert found.text == expected
    forced = best([model, Forced([found.tokens])], source)
    assert (forced.text, forced.scores["toy"]) == (found.text, found.scores["toy"])


def test_a_reference_keeps_its_own_unknown_token():
    assert best([Scripted(), Forced(["a <unk>l"])], "the oil").text == "a <unk>l"


def test_an_avoided_word_does_not_come_back_by_being_spelled_out():
    model = Scripted(lambda _: "das Öl da", {"oil": "Öl"})
    assert "Öl" not in best([model], Sentence("the oil there", avoid=["Öl"]), constraints=Constraints()).text.split()


@pytest.fixture(scope="module")
def t5(t5_small):
    return Nmt(t5_small, device="cpu")


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("Austria and Egypt export oil.", ["Österreich", "Ägypten", "Öl"]),
        ("Lech Wałęsa met Recep Tayyip Erdoğan in São Paulo.", ["Wałęsa", "Erdoğan", "São"]),
        ("The area is 10² times larger than 102 m².", ["10²", "102 m²"]),
        ("Acme™ filters remove particles ≥ 50 µm from a ½ inch hose…", ["Acme™", "≥ 50 µm", "½", "…"]),
        ("The tank holds 10\u00a0kg of CO₂.", ["10\u00a0kg", "CO₂"]),
        ("Click <b>Save</b> to apply the settings.", ["<b>Speichern</b>"]),
        ("He bought a <i>red</i> car for his <b>mother</b>.", ["<i>rotes</i>", "<b>Mutter</b>"]),
        ("Caution! Hot surface. Wear suitable shoes. Keep the work area clean.", ["Oberfläche", "Schuhe", "sauber"]),
    ],
)
def test_the_default_model_loses_nothing(t5, source, wanted):
    text = best([t5], source).text
    assert [each for each in wanted if each not in text] == []


def test_french_gets_its_own_letters_and_room_for_its_pieces(t5_small):
    sources = [
        "At the end of the war, my sister went to Israel.",
        "Visitors and holidaymakers arrive mostly from Russia, Italy, Germany, England, Spain, Austria and Ukraine.",
    ]
    first, second = Decoder([Nmt(t5_small, trg_lang="fr", device="cpu")]).decode(sources)
    assert first.text.startswith("À la fin") and "Israël" in first.text
    assert (second.status, second.text.endswith("Ukraine.")) == ("ok", True)


@pytest.mark.parametrize(
    ("source", "term", "wanted"),
    [
        ("The doctors thanked {name}.", "{name}", "Die Ärzte"),
        ("The changes were made in Łódź.", "Łódź", "Die Änderungen"),
        ("The doctors thanked Mr Dvořák.", "Dvořák", "Die Ärzte"),
        ("The flat has 25 m².", "m²", "hat 25 m²."),
        ("You get a 10% discount today.", "% Nachlass", "10"),
        ("We offer a 50% discount on shoes.", "% Rabatt", "50"),
    ],
)
def test_a_term_harms_no_other_word(t5, source, term, wanted):
    text = best([t5], Sentence(source, constraints=[term]), constraints=Constraints()).text
    assert text.count(term) == 1 and wanted in text


def test_a_word_model_scores_the_spelled_out_text(t5, tmp_path):
    (tmp_path / "lm").write_text(
        "\\data\\\nngram 1=4\n\n\\1-grams:\n-2\t<unk>\n-99\t<s>\n-1\t</s>\n-0.5\tÖl\n\n\\end\\\n", encoding="utf-8"
    )
    predictors, source = [t5, KenLm(tmp_path / "lm")], "Austria and Egypt export oil."
    found = best(predictors, source)
    assert "Öl" in found.text
    assert found.scores == pytest.approx(_forced_scores(predictors, source, found.text), abs=0.05)
    assert found.score == pytest.approx(found.scores["nmt"] + 0.1 * found.scores["kenlm"])


def _forced_scores(predictors, source, text):
    scores = best([*predictors, Forced([text])], source).scores
    return {name: total for name, total in scores.items() if name != "forced"}


def test_default_weights_suit_the_other_predictors(tmp_path):
    (tmp_path / "lm").write_text("\\data\\\nngram 1=3\n\n\\1-grams:\n-2\t<unk>\n-99\t<s>\n-1\t</s>\n\n\\end\\\n")
    lattices, lm = [Lattice.from_strings(["a"])], KenLm(tmp_path / "lm")
    beside_a_model = Decoder([Scripted(), Fst(lattices), lm, NgramRewards(lattices=lattices), WordCount()])
    assert list(beside_a_model.weights.values()) == [1, 1, 0.1, 0.7, -0.2]
    assert list(Decoder([Forced(["a"]), lm, WordCount()]).weights.values()) == [1, 1, 1]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("TECHNICAL DATA", "TECHNISCHE DATEN"),
        ("AUSTRIA AND EGYPT EXPORT OIL.", "ÖSTERREICH UND ÄGYPTEN EXPORTIEREN ÖL."),
        ("OPEN %s AND THE <b>WINDOW</b>", "ÖFFNEN SIE %s UND DAS <b>FENSTER</b>"),
        ("PEN", "PEN"),
        ("ACCOUNT_FIELD_VALUE", "ACCOUNT_FIELD_VALUE"),
    ],
)
def test_a_sentence_in_capitals_is_translated_into_capitals_and_a_code_is_not(t5, line, expected):
    [found] = Decoder([t5]).decode([line])
    [forced] = Decoder([t5, Forced([found.hypotheses[0].tokens])]).decode([line])
    assert found.text == forced.text == expected


def test_a_glossary_sees_the_capitals_and_its_terms_stay_as_they_are(t5):
    constraints = Constraints(glossary=Glossary({"US": "Vereinigten Staaten"}), term_forms="exact")
    [result] = Decoder([t5], constraints=constraints).decode(["SOLD IN THE US ONLY"])
    assert "Vereinigten Staaten" in result.text
    assert result.text.replace("Vereinigten Staaten", "").isupper()


def test_a_term_in_capitals_comes_once_in_a_sentence_in_capitals(t5):
    sentence = Sentence("CLOSE THE WINDOW.", constraints=["FENSTER"])
    assert best([t5], sentence, constraints=Constraints()).text == "SCHLIESSEN SIE DAS FENSTER."
    sentence = Sentence("CLOSE THE WINDOW.", constraints=["FENSTER", "Fenster"])
    assert {"FENSTER", "Fenster"} <= set(re.findall(r"\w+", best([t5], sentence, constraints=Constraints()).text))


@pytest.mark.parametrize("line", ["请把 HTTPS 设备连接到计算机。", "无法打开文件 %s，请稍后再试。", "تعذر فتح %s"])
def test_a_script_without_case_is_not_in_capitals(line):
    assert "Please try again" in best([Scripted(lambda _: "Please try again, and then try once more")], line).text
