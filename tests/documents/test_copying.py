"""Placeholders, tags, addresses and emoji arrive once each, whatever the model does with them."""

import random
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from text_toys import Scripted, by_table

from sgnmt_py import Constraints, Decoder, Forced, Glossary, Sentence, SetupError
from sgnmt_py.cli.main import main
from sgnmt_py.documents.markup import Kind, Markup

PLACEHOLDERS = [
    *["%s", "%d", "%1", "%L1", "%1$s", "%(name)s", "%.2f", "%-5d", "%lu", "%@", "%%", "%PATH%", "$HOME", "$(CC)"],
    *["{}", "{0}", "{name}", "{0:.2f}", "${date}", "{{user}}", "{{ user.name }}", "%{count}", "`sync --force`"],
    *["$1", "--force", "--no-check=all"],
    "{count, plural, one {# file} other {# files}}",
    *[
        "https://a.example/sync?lang=en&id=42",
        "https://a.example/Foo_(bar)",
        "www.a.example",
        "a.example/help?lang=en",
        "a.b+c@a.example",
    ],
    *["/etc/hosts", "~/.config/acme", "./run.sh", "src/main.py", "backup.zip", r"\\server\share"],
    *[r"C:\Users\Public", r"C:\Program Files\Acme\app.exe", '<x id="1"/>', "<code>rm all</code>", "&kde;"],
    *['<ph id="1">&lt;br/&gt;</ph>', "🎉", "❤️", "👍🏽", "👨‍👩‍👧", "🇩🇪", "1️⃣"],
]
WORDS = {"red": "rot", "car": "Auto", "big": "gross", "house": "Haus", "and": "und", "the": "das"}


def translate(model, line, **options):
    return next(Decoder([model], threads=1, **options).decode([line])).text


@pytest.mark.parametrize("placeholder", PLACEHOLDERS)
def test_the_model_never_sees_what_is_copied(placeholder):
    model = Scripted(str.upper)
    assert translate(model, f"Use {placeholder} or {placeholder}, now.") == f"USE {placeholder} OR {placeholder}, NOW."
    assert model.sources == ["Use X1 or X2, now."]


@pytest.mark.parametrize("quoted", ["„--force“", "»/etc/hosts«", "“--force”"])
def test_an_option_or_path_is_copied_after_any_opening_quote(quoted):
    assert translate(Scripted(str.upper), f"Use {quoted} now.") == f"USE {quoted} NOW."


def test_each_later_line_of_a_text_keeps_its_indentation():
    assert translate(Scripted(str.upper), "One.\n    Two.\n\n  \tSix.") == "ONE.\n    TWO.\n\n  \tSIX."
    assert translate(Scripted(str.upper), "One.\\n    Two.\n\xa0\xa0Six.") == "ONE.\\n    TWO.\n\xa0\xa0SIX."


@pytest.mark.parametrize(
    "text",
    [
        "A 10% discount, 50%off, and 5 % of it.",
        "It costs $5, or $19.99 /month, and/or 50/50 on 1/2/2020.",
        "A $1 million prize -- or $1.50, $10 and $2.",
        "If a < b and c > d, e.g. in the U.S. at AT&T or R&D.",
        "He said ``yes'' and ``no'', it`s Bob`s {in so many words}.",
    ],
)
def test_prose_is_not_taken_for_markup(text):
    assert {atom.kind for atom in Markup().atoms(text)} == {Kind.TEXT}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Von X2 nach X1 kopiert.", "Von {b} nach {a} kopiert."),
        ("X1 X1 copied to X2.", "{a} copied to {b}."),
        ("Copied X1 to X7.", "Copied {a} to {b}."),
        ("Copied to X2.", "Copied {a} to {b}."),
        ("Copied X1 to.", "Copied {a} to {b}."),
    ],
)
def test_a_stand_in_that_is_moved_repeated_miscounted_or_lost_arrives_once(written, expected):
    assert translate(Scripted(lambda source: written), "Copied {a} to {b}.") == expected


def test_a_stand_in_is_never_a_name_that_the_text_has():
    model = Scripted()
    assert translate(model, "The X1 costs %1.") == "The X1 costs %1."
    assert model.sources == ["The X1 costs Y1."]


@pytest.mark.parametrize("rules", [{"constraints": ["X1"]}, {"avoid": ["X1"]}])
def test_a_stand_in_is_never_a_name_that_a_term_has(rules):
    model = Scripted(lambda source: source.replace("laptop", "X1" if "constraints" in rules else "PC"))
    best = next(Decoder([model], constraints=Constraints()).decode([Sentence("A laptop for %s.", **rules)]))
    assert best.text == ("A X1 for %s." if "constraints" in rules else "A PC for %s.")
    assert next(Decoder([model, Forced([best.hypotheses[0].tokens])]).decode(["A laptop for %s."])).text == best.text


def test_a_line_of_placeholders_keeps_them_beside_a_required_phrase():
    line = Sentence("%s: %d", constraints=["Datei"])
    assert translate(Scripted("Datei {}".format), line, constraints=Constraints()) == "Datei %s: %d"


@pytest.mark.parametrize("line", ["<br/>", "🎉", "<b></b>"])
def test_a_required_phrase_is_written_beside_a_line_that_shows_the_model_nothing(line):
    sentence = Sentence(line, constraints=["Hallo"])
    assert translate(Scripted(lambda _: "Hallo"), sentence, constraints=Constraints()) == f"{line}Hallo"


@pytest.mark.parametrize(
    ("line", "written", "expected"),
    [
        ("I don&apos;t know.", "Ich weiss nicht.", "Ich weiss nicht."),
        ("It\\'s me.", "C'est moi.", "C\\'est moi."),
        ("Say &quot;yes&quot; now.", 'Sag "ja" nun.', "Sag &quot;ja&quot; nun."),
        ("10<sup>3</sup> t of H<sub>2</sub>O", "103 t von H2O", "10<sup>3</sup> t von H<sub>2</sub>O"),
        ("the report<a>1</a> says", "der Bericht1 sagt", "der Bericht<a>1</a> sagt"),
        ("ask <b>us</b> or R and D", "frag uns oder F&amp;E", "frag <b>uns</b> oder F&amp;E"),
    ],
)
def test_entities_and_tags_inside_words(line, written, expected):
    assert translate(Scripted(lambda _: written, {"us": "uns"}), line) == expected


def test_placeholders_that_are_filled_in_turn_keep_their_order():
    assert translate(by_table({}, reverse=True), "Copy %d files to %s") == "%d Copy %s to files"
    assert translate(by_table({}, reverse=True), "Copy %1 files to %2") == "%2 to files %1 Copy"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("the <b>red car</b> and <i>house</i>.", "<i>Haus</i> und <b>Auto rot</b> das."),
        ('<a href="x>y">the <b>red</b> car</a> and', 'und <a href="x>y">Auto <b>rot</b> das</a>'),
        ("<p>red car</p><p>big house</p>", "<p>Auto rot</p><p>Haus gross</p>"),
        ("red car<br/>big house\\nthe car\tand", "Auto rot<br/>Haus gross\\nAuto das\tund"),
        ("<b>Red car. Big house.</b> The end.", "<b>Auto Red. Haus Big.</b> end The."),
        ("<b>%1</b> red car", "Auto rot <b>%1</b>"),
        ('<bx id="1"/>red<ex id="1"/> car', 'Auto <bx id="1"/>rot<ex id="1"/>'),
        ("&red car", "Auto &rot"),
        ("Acme™ car 🎉", "Auto Acme™ 🎉"),
        ("red &amp; big", "gross &amp; rot"),
    ],
)
def test_tags_follow_the_words_that_they_enclosed(line, expected):
    assert translate(by_table(WORDS, reverse=True), line) == expected


def test_an_entity_is_kept_and_a_bare_ampersand_is_never_added_to_xml():
    assert translate(by_table({"&": "und"}), "a&nbsp;b &copy; c") == "a&nbsp;b &copy; c"
    assert translate(Scripted(lambda _: "rot und blau", {"&": "und"}), "red &amp; blue") == "rot &amp; blau"
    assert translate(Scripted(lambda _: "rot & blau", WORDS), "<b>red</b> and blue") == "<b>rot</b> &amp; blau"


def elements(children):
    return st.tuples(st.sampled_from("biu"), st.lists(children, min_size=1, max_size=3).map(" ".join)).map(
        lambda pair: f"<{pair[0]}>{pair[1]}</{pair[0]}>"
    )


LEAVES = st.sampled_from([*WORDS, "Stop.", "car,", "%1", "{a}", "&amp;", "<x/>", "<br/>", "🎉", "±"])
LINES = st.lists(st.recursive(LEAVES, elements, max_leaves=5), min_size=1, max_size=5).map(" ".join)


@settings(max_examples=300)
@given(LINES, st.integers(0, 1000), st.booleans())
def test_whatever_the_model_writes_the_markup_arrives_nested_as_it_was(line, seed, splits):
    def garble(source):
        chance = random.Random(seed)
        words = [word for word in source.split() for _ in range(chance.choice([0, 1, 1, 1, 2]))]
        return " ".join(chance.sample(words, len(words)))

    def markup(text):
        root = ElementTree.fromstring(f"<line>{text}</line>")
        nesting = Counter((parent.tag, child.tag) for parent in root.iter() for child in parent)
        return nesting, Counter(re.findall(r"%1|\{a\}|🎉", text))

    output = translate(Scripted(garble), line, split_sentences=splits)
    assert markup(output) == markup(line)
    assert output.count("&amp;") >= line.count("&amp;") and output.count("±") == line.count("±")
    assert not re.search(r"X\d|<unk>", output)


def test_a_pair_for_which_the_model_wrote_no_word_keeps_its_source():
    assert translate(Scripted(lambda _: "rot", WORDS), "<b>red</b> <i>car</i>") == "<b>rot</b> <i>car</i>"


def test_a_glossary_term_does_not_match_inside_what_is_copied():
    constraints = Constraints(glossary=Glossary({"account": "Konto", "folder": "Ordner", "b": "B"}))
    line = "See https://a.example/account or <b>{folder}</b> now."
    assert translate(Scripted(), line, constraints=constraints) == line


@pytest.mark.parametrize("phrase", ["{name}", "Hello {name}", "<b>", "🎉"])
def test_a_required_phrase_that_is_also_copied_comes_once(phrase):
    line = "Hello {name} <b>my</b> friend 🎉"
    assert translate(Scripted(), Sentence(line, constraints=[phrase]), constraints=Constraints()) == line


def test_no_tag_goes_into_a_required_phrase():
    line = Sentence("a <b>red</b> car", constraints=["rot Auto"])
    assert "rot Auto" in translate(by_table(WORDS), line, constraints=Constraints())


def test_users_can_add_patterns_and_turn_copying_off():
    assert translate(Scripted(str.upper), "Ask (jira-12) now", copy_patterns=[r"jira-\d+"]) == "ASK (jira-12) NOW"
    assert translate(Scripted(str.upper), "Use %s now", copy=False) == "USE %S NOW"
    for options in ({"copy_patterns": ["("]}, {"copy_patterns": "a"}, {"copy_patterns": ["a"], "copy": False}):
        with pytest.raises(SetupError, match="pattern"):
            Decoder([Scripted()], **options)


def test_the_command_reads_patterns_from_a_file(tmp_path, monkeypatch, tiny_t5):
    monkeypatch.chdir(tmp_path)
    Path("patterns").write_bytes("\ufeff\\[\\[\\w+\\]\\] \r\n\r\n".encode())
    Path("source").write_text("[[name]]\n")
    command = f"decode --nmt_path {tiny_t5} --src_test source --output_path out --copy_patterns patterns".split()
    assert (main(command), Path("out").read_text()) == (0, "[[name]]\n")
    Path("patterns").write_text("\n")
    assert main(command) == 2
