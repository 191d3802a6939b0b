"""Training pairs in the form in which predictors see a sentence."""

import pytest

from sgnmt_py.documents.masked_pairs import masked_pair

MASKED = {
    ("copy {a} to {b}", "nach {b} {a} kopieren"): ("copy X1 to X2", "nach X2 X1 kopieren"),
    ("%s has %d of %s", "%s hat %d von %s"): ("X1 has X2 of X3", "X1 hat X2 von X3"),
    ("old %s package %s", "altes %2$s des Pakets %1$s"): ("old X1 package X2", "altes X2 des Pakets X1"),
    ("%s%s argument %s", "Argument %3$s für %1$s%2$s"): ("X1 argument X2", "Argument X2 für X1"),
    ("Click <b>Save</b> 🎉", "<i>Sichern</i> anklicken 🎉"): ("Click Save", "Sichern anklicken"),
    ("Open &File", "Datei ö&ffnen"): ("Open File", "Datei öffnen"),
    ("%1 &amp; more", "%1 &amp; mehr"): ("X1 & more", "X1 & mehr"),
    ("an X1 for %1", "für %1 ein X1"): ("an X1 for Y1", "für Y1 ein X1"),
}
AS_WRITTEN = [
    (" NO  MARKUP, 5 m² ", "Keine  Auszeichnung "),
    ("open %s", "öffnen"),
    ("open it", "%s öffnen"),
    ("hello {name}", "hallo {Name}"),
    ("<br/>", "<br/>"),
]


@pytest.mark.parametrize("pair", MASKED)
def test_both_sides_get_the_sources_stand_ins_and_lose_their_tags(pair):
    assert masked_pair(pair) == MASKED[pair]


@pytest.mark.parametrize("pair", AS_WRITTEN)
def test_a_pair_without_markup_or_with_different_placeholders_stays_as_it_is(pair):
    assert masked_pair(pair) == pair


def test_ten_stand_ins_change_places():
    names = [f"{{{number}}}" for number in range(11)]
    source, target = masked_pair((" and ".join(names), " and ".join(reversed(names))))
    assert target.split() == source.split()[::-1]
