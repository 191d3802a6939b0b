"""A glossary's terms go where their source is translated, and the result says where that is."""

import json

import pytest
from text_toys import Scripted

from sgnmt_py import Constraints, Decoder, Glossary, Nmt
from sgnmt_py.constraints.terms import terms_in
from sgnmt_py.documents.gaps import Draft, gaps_in
from sgnmt_py.documents.markup import Atom
from sgnmt_py.documents.segment import Segment
from sgnmt_py.documents.words import Attention, SourceWords
from sgnmt_py.outputs.lines import FORMATS, Style


@pytest.fixture(scope="module")
def t5(t5_small):
    return Nmt(t5_small)


def translated(model, entries, source, **options):
    [result] = Decoder([model], constraints=Constraints(glossary=Glossary(entries)), **options).decode([source])
    return result


def test_the_gap_is_at_the_occurrence_that_lacks_the_term():
    source, draft = "dog meets hound", "Köter trifft Bello"
    model = Scripted(words={"dog": "Köter", "meets": "trifft", "hound": "Bello"})
    tokens = model.own_vocabulary.encode(draft)
    sizes = [len(model.own_vocabulary.surface(token).strip()) for token in tokens]
    attention = Attention(model.align([(source, tokens)])[0], sizes)
    terms = terms_in(source, Glossary({"dog": "Köter", "hound": "Köter"}))
    gaps = gaps_in(Draft(draft, SourceWords(Segment([Atom(source)], source)), attention, "de"), terms)
    assert [draft[slice(*gap.span)] for gap in gaps] == ["Bello"]


@pytest.mark.parametrize(
    ("entries", "source", "wanted"),
    [
        ({"trigger": "Abzugshebel"}, "Pull the trigger.", "Sie den Abzugshebel."),
        ({"cover": "Abdeckung", "housing": "Gehäuse"}, "Remove the cover of the housing.", "Abdeckung des Gehäuses"),
        ({"cancel": "abbrechen", "transfer": "Übertragung"}, "Cancel the transfer.", "Brechen Sie die Übertragung ab."),
        ({"seal": "Ring"}, "Bring the seal to the dealer.", " Ring"),
        ({"component": "Teil"}, "The advantage of this component is its price.", " Teil"),
        ({"garden hose": "Gartenschlauch", "pipe": "Schlauch"}, "Connect the garden hose to the pipe.", " Schlauch"),
        ({"place": "Ort"}, "Favorites, applications, computer places and desktop sessions", "Computer-Orte"),
        ({"legislation": "Gesetz"}, "I believe this legislation is a step in the right direction.", " dieses Gesetz "),
        ({"disk": "Medium"}, "Data does not fit on disk.", " Medium"),
        ({"trigger": "Abzugshebel"}, "Pull the trigger to start the pump.", "Sie den Abzugshebel"),
        ({"oil": "Öl"}, "The oil pump is broken.", "Ölpumpe"),
        ({"check": "Prüfung"}, "Enterprise Edition check:", "Prüfung"),
        ({"folder": "Mappe"}, "OPEN THE FOLDER NOW", "MAPPE"),
        ({"folder": "Verzeichnis"}, "Select the folder.", " das Verzeichnis "),
        ({"file": "Dokument"}, "Please select a file to display", " ein Dokument aus, das "),
        ({"file": "Dokument"}, "Show the file system", "system"),
        ({"line": "Strang"}, "A line for every tic.", "Ein Strang für"),
        ({"button": "Bedienelement"}, "Click this button to accept the invitation.", " dieses Bedienelement,"),
        ({"server": "Anlage"}, "The original message is deleted from the server after x days", "Anlage gelöscht"),
    ],
)
def test_the_sentence_survives_its_terms(t5, entries, source, wanted):
    assert wanted in translated(t5, entries, source).text


def test_the_article_follows_the_gender_that_the_termbase_states(t5, tmp_path):
    (tmp_path / "terms.csv").write_text("device,Apparat (m.)\n")
    decoder = Decoder([t5], constraints=Constraints(glossary=tmp_path / "terms.csv"))
    [result] = decoder.decode(["Failed to write to the device"])
    assert " den Apparat " in result.text


def test_a_translation_that_has_its_terms_is_left_alone(t5):
    source = "The doctors thanked the council."
    [free] = Decoder([t5]).decode([source])
    result = translated(t5, {"doctor": "Arzt", "council": "Rat"}, source)
    assert result.text == free.text


def test_every_entry_of_a_list_has_the_terms_and_the_first_is_the_same(t5):
    for entries in ({"council": "Ausschuss"}, {"meet": "tagen"}):
        best, listed = (translated(t5, entries, "The council meets on Monday.", nbest=size) for size in (1, 5))
        assert listed.text == best.text
        stem = next(iter(entries.values()))[:3].lower()
        assert all(stem in each.text.lower() for each in listed.hypotheses)


def test_line_breaks_stay_in_a_record_but_not_in_a_line_of_text(t5):
    result = translated(t5, {"folder": "Mappe"}, "Open the folder.\r\n  Close the window.")
    style = Style(["nmt"], "text", t5.own_vocabulary)
    first, second = json.loads(FORMATS["jsonl"](result, style))["hypotheses"][0]["text"].split("\r\n  ")
    assert FORMATS["text"](result, style) == f"{first} {second}\n"


def test_spans_count_in_the_lines_with_their_tags(t5):
    source = "Open <b>the folder</b> %s. Close the folder."
    result = translated(t5, {"folder": "Mappe"}, source)
    terms = json.loads(FORMATS["jsonl"](result, Style(["nmt"], "text", t5.own_vocabulary)))["terms"]
    assert [term["source_span"] for term in terms] == [[12, 18], [37, 43]]
    assert [result.text[slice(*term["target_span"])] for term in terms] == ["Mappe", "Mappe"]
    assert terms[0]["target_span"] < terms[1]["target_span"]


def test_an_unknown_letter_cannot_lengthen_a_whole_word(t5_small):
    constraints = Constraints(glossary=Glossary({"dog": "toutou"}), term_forms="exact")
    for result in Decoder([Nmt(t5_small, "en", "fr")], constraints=constraints).decode(["The dog", "The dog barks."]):
        assert "<unk>" not in result.text
        assert result.terms[0].target == "toutou"


def test_a_line_whose_terms_cannot_all_be_used_fails(t5):
    result = translated(t5, {"file": "Akte"}, "file, " * 70 + "file")
    assert result.status == "failed" and "62" in result.message
