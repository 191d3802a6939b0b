"""The forms in which a glossary's term counts."""

import pytest

from sgnmt_py import Constraints, Glossary, Sentence
from sgnmt_py.constraints.forms import forms_of
from sgnmt_py.constraints.phrases import count_met, occurrences
from sgnmt_py.constraints.terms import terms_in
from sgnmt_py.errors import SetupError


@pytest.mark.parametrize(
    ("term", "text", "counts"),
    [
        ("Gehäuse", "die Abdeckung des Gehäuses", True),
        ("Schlauch", "ein Gartenschlauch", True),
        ("Schlauch", "die Schlauchkupplung", True),
        ("Hochdruckschlauch", "zwei Hochdruckschläuche", True),
        ("O-Ring", "auf den O-Ringen", True),
        ("Rat", "die Räte", True),
        ("Rat", "die Ratte im Apparat", False),
        ("US", "die USA", False),
        ("teilen", "Teilen Sie es", True),
        ("ermöglichen", "Ermöglicht es", True),
        ("Einstellungen", "die Grundeinstellungen", True),
        ("Einstellungen", "die Grundeinstellung", True),
        ("Freigabe", "die Freigaben", True),
        ("teilen", "hat es geteilt", True),
        ("teilen", "die Teile verteilen", False),
        ("autorisierter Kundendienst", "beim autorisierten Kundendienst", True),
        ("freigeben", "ein freigegebener Ordner", True),
        ("freigeben", "Geben Sie den Ordner frei.", True),
        ("freigeben", "Er gibt ihn frei und geht", True),
        ("freigeben", "Geben Sie auf. Er ist frei.", False),
        ("anmelden", "Melden Sie es an die Entwickler.", False),
    ],
)
def test_german_forms(term, text, counts):
    assert occurrences(forms_of(term, "de"), text) == int(counts)


def test_without_a_dictionary_a_term_may_only_go_on_and_take_a_capital():
    assert count_met([forms_of("toutou", None)] * 2, "Toutou et toutous") == 2
    assert occurrences(forms_of("toutou", None), "matoutou") == 0


def test_a_term_is_required_as_often_as_its_source_occurs_but_not_on_top_of_a_constraint():
    constraints = Constraints(glossary=Glossary({"dog": "Köter"}), term_forms="exact")
    for own in ([], ["Köter"]):
        required, _ = constraints.gather(Sentence("dog meets dog", constraints=own))
        assert [[phrase.text for phrase in each] for each in required] == [["Köter"], ["Köter"]]


def test_a_forbidden_term_is_avoided_in_its_forms_unless_an_allowed_one_holds_it(tmp_path):
    path = tmp_path / "terms.csv"
    rows = ["en,de,status", "nozzle,Sprühkopf,preferred", "nozzle,Düse,forbidden"]
    path.write_text("\n".join([*rows, "council,Europäischer Rat,preferred", "council,Rat,forbidden"]), encoding="utf-8")
    nozzle, council = terms_in("the nozzle of the council", Glossary.read(path).for_languages("en", "de"))
    assert occurrences(nozzle.forbidden, "die Düsen") == 1
    assert occurrences(council.forbidden, "des Europäischen Rates") == 0


def test_unknown_term_forms_are_refused():
    with pytest.raises(SetupError, match="inflected, exact"):
        Constraints(term_forms="loose")
