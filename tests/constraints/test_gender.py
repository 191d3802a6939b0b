import pytest

from sgnmt_py import Glossary
from sgnmt_py.constraints.gender import ANY_GENDER, Gender, disagrees, possible_genders

M, F, N = Gender.MASCULINE, Gender.FEMININE, Gender.NEUTER
TBX = """<martif><text><body><termEntry>
<langSet xml:lang="en"><tig><term>lever</term></tig></langSet>
<langSet xml:lang="de"><tig><term>Hebel</term><termNote type="grammaticalGender">masculine</termNote></tig></langSet>
</termEntry></body></text></martif>"""


def test_a_nouns_forms_show_its_gender_or_leave_it_open():
    expected = {"Verzeichnis": N, "Erlaubnis": ANY_GENDER, "Feld": N, "Dokument": N, "Schlauch": M, "Generator": M}
    expected |= {"Anleitung": F, "Signatur": F, "Sechskantmutter": F, "Hebel": M | N, "Kamera": ANY_GENDER}
    assert {noun: possible_genders(noun) for noun in expected} == expected


@pytest.mark.parametrize("noun", ["Stift", "Bleistift", "Steuer", "Leiter", "Band", "Druckluft", "Innere", "Geist"])
def test_forms_that_mislead_leave_the_gender_open(noun):
    assert possible_genders(noun) == ANY_GENDER


def test_a_neuter_adjective_disagrees_with_other_genders():
    assert [gender for gender in (M, F, N) if disagrees("Wählen Sie ein neues ", gender)] == [M, F]
    assert not disagrees("Teil dieses ", M)


def test_an_article_disagrees_only_where_the_noun_shows_its_gender():
    wrong = [("Zieh die ", "Hebel"), ("das neue ", "Anleitung"), ("Eine ", "Ersatzteil"), ("im ", "Funktion")]
    wrong += [("den ", "Verzeichnis"), ("das ", "Schlauch"), ("die neu erstellte ", "Feld"), ("dem ", "Maske")]
    sound = [("den ", "Hebel"), ("die ", "Kamera"), ("der ", "Anleitung"), ("ein ", "Kunde"), ("den ", "Ursprung")]
    sound += [("", "Hebel"), ("die den ", "Hebel"), ("das eine ", "Anleitung"), ("die Pumpe hat ", "Hebel")]
    assert [(before, noun) for before, noun in wrong + sound if disagrees(before, possible_genders(noun))] == wrong


@pytest.mark.parametrize(
    ("content", "genders"),
    [
        ("lever;Hebel (m.)\nlist;Register (n.)\n", {"Hebel": M, "Register": N}),
        ("list;Register, das\n", {"Register": N}),
        ("nozzle;Düse {f} | Mundstück (nt.)\n", {"Düse": F, "Mundstück": N}),
        ("en;de;Gender\nlever;Hebel;M\npart;Teil;m\nshare;Teil;n\n", {"Hebel": M, "Teil": M | N}),
        ("lever;Hebel (Subst., m.)\nnozzle;Düse (f., -n)\npart;Teil (m/n)\n", {"Hebel": M, "Düse": F, "Teil": M | N}),
        ("en;de;fr;Gender\ndevice;Maschine;appareil;m\n", {}),
        (TBX, {"Hebel": M}),
        ("lever;Hebel (n.)\npull;ziehen (v.)\n", {}),
        ("lever (f.);Hebel\n", {}),
    ],
)
def test_a_termbase_states_genders(tmp_path, content, genders):
    path = tmp_path / "terms"
    path.write_text(content, encoding="utf-8")
    assert Glossary.read(path).for_languages("en", "de").genders == genders
