"""Constraints and glossaries as people write them."""

import pytest

from sgnmt_py.constraints.glossary import Glossary
from sgnmt_py.constraints.inputs import SourceFile, required_of, sentence_from_json, sentence_from_tabs
from sgnmt_py.constraints.phrases import Phrase
from sgnmt_py.errors import InputError
from sgnmt_py.sentence import Sentence


def texts(constraints):
    return [[phrase.text for phrase in constraint] for constraint in constraints]


def test_fairseq_lines():
    sentence = sentence_from_tabs("The council meets.\tRat\t\t tritt  zusammen \tRat")
    assert sentence.text == "The council meets."
    assert texts(required_of(sentence)) == [["Rat"], ["tritt zusammen"], ["Rat"]]
    assert not sentence_from_tabs("No phrases.").constraints


def test_json_records():
    sentence = sentence_from_json(
        '{"id": 7, "text": "A", "constraints": ["Rat", ["tagt", {"stem": "europa\\u0308isch"}]], "avoid": ["Konzil"]}'
    )
    assert required_of(sentence) == [(Phrase("Rat"),), (Phrase("europäisch", stem=True), Phrase("tagt"))]
    assert texts(sentence.avoid) == [["Konzil"]]
    assert sentence_from_json(" ") == Sentence("")
    assert not sentence_from_json('{"text": "A", "constraints": null}').constraints


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": "A"', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"text": "\\ud800"}', "not valid JSON"),
        ('"A"', "needs the source"),
        ('{"text": 3}', "needs the source"),
        ('{"text": "A", "Constraint": ["a"]}', 'write "constraints"'),
        ('{"text": "A", "constraints": "Rat"}', "must be a list"),
        ('{"text": "A", "avoid": [" "]}', '"avoid" holds an empty phrase'),
        ('{"text": "A", "constraints": [[]]}', "empty list of alternatives"),
        ('{"text": "A", "constraints": [{"stam": "a"}]}', "holds {'stam': 'a'}"),
        ('{"text": "A", "constraints": [[["a"]]]}', "holds ['a']"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_record_is_named_by_its_line(tmp_path, line, message):
    (tmp_path / "in.jsonl").write_text('{"text": "fine"}\n' + line)
    with pytest.raises(InputError, match=r"in\.jsonl, line 2") as error:
        list(SourceFile(tmp_path / "in.jsonl"))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("a\t" * 1_000_000, "limit of 20,000 phrases"),
        ([["a"] * 15_000] * 2, "limit of 20,000 phrases"),
        (["Rat\ud800"], "half of a surrogate pair"),
        ([{"stem": "\udc80"}], "half of a surrogate pair"),
    ],
    ids=["line", "alternatives", "phrase", "stem"],
)
def test_unusable_phrases_are_refused(item, message):
    with pytest.raises(InputError, match=message):
        required_of(Sentence("A"), item)


def targets(glossary, text):
    return [list(match.targets) for match in glossary.matches(text)]


def test_terms_are_whole_words_and_the_longest_wins():
    glossary = Glossary(
        [
            ("council", "Rat"),
            ("board", "Rat"),
            ("European Council", "Europäischer Rat"),
            ("new European", "neueuropäisch"),
            ("meets", "tagt"),
            ("meets", "tritt zusammen"),
            ("US", "USA"),
            ("café", "Café"),
            ("理事会", "Gremium"),
        ]
    )
    assert targets(glossary, "The new European  Council meets.") == [
        ["Europäischer Rat"],
        ["tagt", "tritt zusammen"],
    ]
    assert targets(glossary, 'Council, "council" and board') == [["Rat"]] * 3
    assert targets(glossary, "Councillors tell us.") == []
    assert targets(glossary, "A US-based cafe\u0301") == [["USA"], ["Café"]]
    assert targets(glossary, "欧洲理事会开会") == [["Gremium"]]


def test_a_large_glossary():
    glossary = Glossary({f"term {number}": f"Begriff {number}" for number in range(100_000)})
    assert targets(glossary, "See term 99999, not term 100000.") == [["Begriff 99999"]]


@pytest.mark.parametrize(
    "content",
    [
        'council,Rat\n"one, two","eins, zwei"',
        "council\tRat\rone, two\teins, zwei\r",
        "\ufeffSOURCE;Target\r\n\r\ncouncil;Rat\r\n;\r\none, two;eins, zwei\r\nuntranslated;\r\n",
        'sep=;\nEnglish;German\n"council";"Rat"\none, two;"eins,\nzwei"\n',
        'Our terms,,\n,,\nNote,Target term,Source term\nx,Rat,council\n,"eins, zwei","one, two"\n',
        'Terms, spring\nsource, target\ncouncil, Rat\n"one, two", "eins, zwei"\n',
        "id\ten-US\tde_DE\n1\tcouncil\tRat\n2\tone, two\teins, zwei\n",
        "\tcouncil\tRat\t\n\tone, two\teins, zwei\t\n",
    ],
)
def test_spreadsheet_exports(tmp_path, content):
    (tmp_path / "terms.csv").write_bytes(content.encode())
    found = targets(Glossary.read(tmp_path / "terms.csv"), "The untranslated English source council: one, two")
    assert found == [["Rat"], ["eins, zwei"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no terms"),
        ("council Rat\n", "has no terms"),
        ("source,target\n", "has no terms"),
        ("council\tRat\nboard Vorstand\n", "line 2: expected 2 columns but found 1"),
        ("council,Rat\none, two,eins\n", "line 2: expected 2 columns but found 3"),
        ("1,council,Rat\n", "cannot tell which of 3 columns"),
        ("en,de,fr\ncouncil,Rat,conseil\n", "has text in en, de, fr; choose two"),
        ('council,Rat\n"board,Vorstand\n', "check its quotes"),
        ("a" * 1001 + ",b\n", "limit of 1,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_doubtful_glossary_is_refused(tmp_path, content, message):
    (tmp_path / "terms.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        Glossary.read(tmp_path / "terms.csv").for_languages(None, None)
