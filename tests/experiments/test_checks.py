import pytest

from sgnmt_py.documents.markup import Markup
from sgnmt_py.experiments.checks import check


def findings(source, output):
    return [f"{each.check}: {each.message}" for each in check([source], [output], Markup(), "en", "de")]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("", ""),
        ("Send {count} to <b>%s</b> &amp; me.", "An <b>%s</b> und mich {count} senden."),
        ("%1$s of %2$s", "%2$s, davon %1$s"),
        ("See https://example.org/a.", "Siehe „https://example.org/a“-Seite."),
        ("Open &File", "&Datei öffnen"),
        ("It costs 1,000.50 or 25000.", "Es kostet 1\u202f000,50 oder 25.000."),
        ("At 8:00 pm on 03/04/2020", "Am 4.3.2020 um 20 Uhr"),
        ("In 2010 100 came.", "Im Jahr 2010 kamen 100."),
        ("Room 12", "غرفة ١٢"),
        ("The committee will meet again on Monday morning.", "委员会将于周一上午再次开会。"),
        ("Stop. Think about it.", "Halt, denken Sie darüber nach."),
    ],
)
def test_sound_translations_pass(source, output):
    assert findings(source, output) == []


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("Copy %s to %s", "%s kopieren", ["placeholder: lost %s"]),
        ("Hello {name}", "Hallo {Name}", ["placeholder: lost {name}", "placeholder: added {Name}"]),
        ("%s has %d", "%d hat %s", ["placeholder: %s %d are filled in turn, but come as %d %s"]),
        ("Be <b>bold</b>.", "Sei <b>kühn.", ["tag: lost </b>"]),
        ("Be <b>bold</b>.", "Sei </b>kühn<b>.", ["tag: tags cross, or close before they open"]),
        ("Take 1.5 ml", "15 ml nehmen", ["number: lost 1.5"]),
        ("Take 1.05 ml", "1,5 ml nehmen", ["number: lost 1.05"]),
        ("Cut 20 by 20", "Auf 20 schneiden", ["number: lost 20"]),
        ("Hello", " ", ["omission: the translation is empty"]),
        ("Pull the trigger until water comes out.", "Abzug.", ["omission: 15% of the usual length"]),
        (
            "Let the motor cool down. Store it in a dry place.",
            "Lassen Sie den Motor abkühlen.",
            ["omission: 1 of 2 sentences, and 61% of the usual length"],
        ),
    ],
)
def test_damage_is_found(source, output, expected):
    assert findings(source, output) == expected
