"""A frame holds the draft with its terms in their gaps, and nothing else."""

import pytest

from sgnmt_py.constraints.compounds import compound_cuts
from sgnmt_py.constraints.forms import forms_of, is_other_word, singular_forms
from sgnmt_py.constraints.gender import Gender
from sgnmt_py.constraints.phrases import Phrase, occurrences
from sgnmt_py.documents.frames import frame_of
from sgnmt_py.documents.gaps import Gap


def strings(draft, terms, language="de"):
    spans = [(draft.index(own), draft.index(own) + len(own)) for own in terms]
    gaps = [Gap(span, forms_of(term, language), True) for span, term in zip(spans, terms.values(), strict=True)]
    return {text for text, _ in frame_of(draft, gaps, language).best_strings(100_000)}


def test_only_the_term_and_the_words_that_agree_with_it_change():
    found = strings("Sie sehen nun den neuen Ordner, der leer ist.", {"Ordner": "Mappe"})
    assert "Sie sehen nun die neue Mappe, die leer ist." in found
    assert all(text.startswith("Sie sehen nun ") and text.endswith(" leer ist.") and "Mappe" in text for text in found)


@pytest.mark.parametrize(
    ("draft", "terms", "wanted"),
    [
        ("Es ist im Ordner.", {"Ordner": "Mappe"}, "Es ist in der Mappe."),
        ("Die Aktienansicht fehlt.", {"Aktien": "Freigabe"}, "Die Freigabenansicht fehlt."),
        ("Das Gartenrohr leckt.", {"rohr": "Schlauch"}, "Der Gartenschlauch leckt."),
        ("Das Hausrohr leckt.", {"Haus": "Garten", "rohr": "Schlauch"}, "Der Gartenschlauch leckt."),
        ("um ihn „sehen“", {"sehen": "vor Ort"}, "um ihn „vor Ort“"),
        ("um ihn anzusehen", {"anzusehen": "treffen"}, "um ihn zu treffen"),
    ],
)
def test_the_sound_sentence_is_in_the_frame(draft, terms, wanted):
    assert wanted in strings(draft, terms)


def test_a_short_noun_counts_only_where_the_dictionary_cuts_a_compound():
    counts = {("Öl", "Ölpumpe"): 1, ("Öl", "Motoröl"): 1, ("Rat", "Ratssitzung"): 1, ("Rat", "Apparat"): 0}
    counts |= {("Rat", "Ratte"): 0, ("Tür", "Türkei"): 0, ("Rat", "Rat"): 1, ("Art", "Artikel"): 0}
    assert {(term, word): occurrences(forms_of(term, "de"), word) for term, word in counts} == counts


def test_a_french_article_is_elided_before_a_vowel_and_nowhere_else():
    found = strings("Ouvrez le fichier.", {"fichier": "archive"}, "fr")
    assert "Ouvrez l'archive." in found and not {"Ouvrez le archive.", "Ouvrez l'Archive."} & found
    found = strings("Nettoyez l'écran.", {"écran": "moniteur"}, "fr")
    assert "Nettoyez le moniteur." in found and "Nettoyez l'moniteur." not in found


def test_a_language_without_a_dictionary_takes_the_term_as_it_is():
    assert strings("a bcd e", {"bcd": "XY"}, None) == {"a XY e"}


def test_compounds_are_cut_where_both_sides_are_words():
    expected = {"Arbeitsplatz": (7,), "Gartenschlauch": (6,), "Vereinigung": (), "Vorteil": (), "arbeiten": ()}
    expected |= {"Benutzeroberfläche": (8, 12), "Farbauswahl": (4,)}
    assert {word: compound_cuts(word, "de") for word in expected} == expected
    assert compound_cuts("Arbeitsplatz", "fr") == ()


def test_a_derived_word_is_not_the_term():
    expected = {"Vereinigung": True, "Vereins": False, "Vereinsheim": False, "Sportverein": False, "Unverein": True}
    assert {word: is_other_word(word, forms_of("Verein", "de"), "de") for word in expected} == expected


def test_singular_forms_leave_out_what_could_be_a_plural():
    found = {form.text for form in singular_forms(forms_of("Gesetz", "de"), "de") if not form.joins}
    assert found == {"Gesetz", "Gesetzes"}


def test_a_frame_has_no_article_of_another_gender():
    draft = "Es gibt einen neu erstellten Ordner an, in dem es liegt."
    gap = Gap((draft.index("Ordner"), draft.index(" an")), (Phrase("Verzeichnis"),), True, Gender.NEUTER)
    found = {text for text, _ in frame_of(draft, [gap], "de").best_strings(100_000)}
    assert "Es gibt ein neu erstelltes Verzeichnis an, in das es liegt." in found
    assert {text.split()[2] for text in found} == {"ein", "einem", "eines"}
