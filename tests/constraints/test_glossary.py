import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgnmt_py import Glossary


def found(entries, text, languages=("en", "de")):
    return [text[match.start : match.end] for match in Glossary(entries).for_languages(*languages).matches(text)]


@pytest.mark.parametrize(
    ("source", "target", "matched", "passed_over"),
    [
        ("nozzle", "Düse", ["nozzles", "NOZZLE"], ["nozzleless"]),
        ("webhook", "Webhook", ["Webhooks"], []),
        ("child process", "Kindprozess", ["child processes", "child-process"], ["child - process", "child, process"]),
        ("settings", "Einstellungen", ["Settings"], ["setting", "set"]),
        ("trigger", "Abzug", ["triggers"], ["triggered", "triggering"]),
        ("sign in", "anmelden", ["signed in", "signing in"], []),
        ("Save", "Speichern", ["saved"], []),
        ("user's guide", "Handbuch", ["user’s guide", "userʼs guides"], []),
        ("O-ring", "O-Ring", ["O\u2011rings", "o ring", "O–ring"], []),
        ("e-mail", "E-Mail", ["email", "E-mails"], []),
        ("email", "E-Mail", ["e-mail"], []),
        ("housing", "Gehäuse", ["hous\xading"], ["house"]),
        ("Spare Part", "Ersatzteil", ["spare parts"], []),
        ("US", "USA", ["US"], ["us", "Us"]),
        ("API key", "API-Schlüssel", ["API Keys"], ["api key"]),
        ("API", "API", ["APIs"], ["apis"]),
        ("May", "Mai", ["May", "MAY"], ["may"]),
        ("Windows", "Windows", ["Windows"], ["windows"]),
        ("C++", "C++", ["C++"], ["C"]),
        ("C", "C", ["C"], ["C++", "C#"]),
        ("I/O", "E/A", ["I/O"], ["I"]),
        ("Type A", "Typ A", ["type A"], ["Type a name"]),
        ("mounting plate", "Montageplatte", ["mounting plates"], ["Mount plates"]),
        ("spare parts", "Ersatzteile", ["spare part"], []),
        ("5 mm", "5 mm", ["5 mm", "5-mm"], ["1.5 mm"]),
        ("1,5", "1.5", ["1,5"], ["1, 5", "1,55"]),
        ("15", "fünfzehn", ["15"], ["1-5"]),
        (".log", ".log", [".log"], ["Wait. Log in"]),
    ],
)
def test_forms_of_a_term(source, target, matched, passed_over):
    for form in matched:
        assert found({source: target}, f"A  ({form}).") == [form]
    for form in passed_over:
        assert found({source: target}, f"A ({form}).") == []


def test_each_word_of_a_german_phrase_may_inflect():
    entries = {"Europäischer Rat": "European Council", "Essen": "food"}
    assert found(entries, "Gäste des Europäischen Rates essen", ("de", "en")) == ["Europäischen Rates"]


def test_a_language_without_lemmas_matches_as_written():
    assert found({"손가락": "finger"}, "그 손가락 하나", ("ko", "en")) == ["손가락"]


@pytest.mark.parametrize("languages", [("de_DE", "en_XX"), ("deu_Latn", "eng_Latn"), ("DE", "en-GB")])
def test_a_models_own_codes_choose_the_lemmas(languages):
    assert found({"Rat": "council"}, "des Rates", languages) == ["Rates"]
    assert Glossary({}).for_languages(*languages).target_language == "en"


def test_a_verb_form_needs_a_translation_that_is_known_for_a_verb():
    assert found({"trigger": "курок", "save": "сохранить"}, "triggered and saved", ("en", "ru")) == ["saved"]
    assert found({"trigger": "liipaisin"}, "triggered", ("en", "fi")) == []


def test_a_noun_does_not_match_where_only_a_verb_can_stand():
    verbs = ["Cover the pump.", "It doesn't cover frost.", "Stop. Please cover your eyes.", "Use it to cover a hole."]
    nouns = ["Remove the cover.", "Cover of the pump", "Go to cover 2.", "Give the cover a push.", "It is not cover."]
    assert [text for text in verbs + nouns if found({"cover": "Abdeckung"}, text)] == nouns
    for language, verb in [("de", "abdecken"), ("de", "Abdecken"), ("ja", "覆う")]:
        assert found({"cover": verb}, verbs[0], ("en", language)) == ["Cover"]


@pytest.mark.parametrize(
    "text",
    [
        "It won't cover frost.",
        "It may not cover frost.",
        "COVER THE PUMP.",
        "So you can't cover it?",
        "Note: Cover all pumps.",
    ],
)
def test_a_verb_is_known_in_any_spelling(text):
    assert found({"cover": "Abdeckung"}, text) == []


@pytest.mark.parametrize(
    ("source", "target", "text"),
    [
        ("user", "Anwender", "Users the administrator has blocked cannot log in."),
        ("report", "Bericht", "Reports the server sent are lost."),
        ("support", "Kundendienst", "Why can't support log in?"),
        ("support", "Kundendienst", "Support this quarter was slow."),
        ("support", "Kundendienst", "Support all over the world"),
        ("clipboard", "Zwischenablage", "Copy to clipboard the selected text"),
        ("manually", "händisch", "You can manually start the pump."),
        ("by default", "standardmäßig", "By default the file is kept."),
        ("Zoom", "Zoom", "Zoom the company was founded in 2011."),
        ("download", "herunterladen…", "Download the file"),
    ],
)
def test_what_only_stands_where_a_verb_could_still_matches(source, target, text):
    assert len(found({source: target}, text)) == 1


def test_a_verb_may_be_translated_by_an_inflected_one():
    assert found({"click": "cliquez sur"}, "Click the button.", ("en", "fr")) == ["Click"]


def test_a_script_without_spaces():
    assert found({"喷嘴": "nozzle", "USB端口": "USB port"}, "把喷嘴插入USB端口。", ("zh", "en")) == ["喷嘴", "USB端口"]


def test_the_entry_closest_to_the_text_wins_at_each_occurrence():
    glossary = Glossary({"service": "Dienst", "services": "Leistungen", "council": "Rat", "Council": "Ministerrat"})
    matches = glossary.matches("services, service, Councils, councils, service")
    assert [match.targets[0] for match in matches] == ["Leistungen", "Dienst", "Ministerrat", "Rat", "Dienst"]


def test_a_headwords_translation_may_lose_its_capital():
    glossary = Glossary({"Save": "Speichern", "Nozzle": "Düse"}).for_languages("en", "de")
    assert [match.targets for match in glossary.matches("save the nozzle")] == [("speichern", "Speichern"), ("Düse",)]


def test_what_another_term_needs_is_not_forbidden(tmp_path):
    rows = "en;de;status\ntrigger;Auslöser;forbidden\nshutter;Auslöser;\n"
    (tmp_path / "terms.csv").write_text(rows, encoding="utf-8")
    glossary = Glossary.read(tmp_path / "terms.csv")
    assert glossary.matches("the trigger")[0].forbidden == ("Auslöser",)
    assert glossary.matches("the trigger and the shutter")[0].forbidden == ()


PHRASES = st.lists(st.sampled_from(["qx", "qy", "qzz"]), min_size=1, max_size=8).map(" ".join)


@given(st.sets(PHRASES, max_size=6), PHRASES)
def test_matches_are_those_of_brute_force(terms, text):
    spans = [(start, start + len(term)) for term in terms for start in range(len(text)) if text.startswith(term, start)]
    kept = []
    for start, end in sorted(spans, key=lambda span: (span[0] - span[1], span[0])):
        if all(end <= other_start or other_end <= start for other_start, other_end in kept):
            kept.append((start, end))
    assert [match[:2] for match in Glossary(dict.fromkeys(terms, "x")).matches(text)] == sorted(kept)


def test_the_terms_of_wmt25_are_found(data):
    lines = (data / "terminology" / "wmt25" / "full_data.ende.jsonl").read_text(encoding="utf-8").splitlines()
    records = list(map(json.loads, lines))
    hits = [bool(found([pair], record["en"])) for record in records for pair in record["proper"].items()]
    assert sum(hits) >= 0.97 * len(hits)


def test_the_terms_of_wmt25_are_found_among_their_sentences_other_terms(data):
    """An entry may give way to a longer or closer one, but then that one's translation holds its own."""
    lines = (data / "terminology" / "wmt25" / "full_data.ende.jsonl").read_text(encoding="utf-8").splitlines()
    hits = []
    for record in map(json.loads, lines):
        matches = Glossary(record["proper"]).for_languages("en", "de").matches(record["en"])
        required = "\n".join(target for match in matches for target in match.targets)
        hits += [term[0].upper() + term[1:] in required or term in required for term in record["proper"].values()]
    assert sum(hits) >= 0.97 * len(hits)
