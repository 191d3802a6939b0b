import json

import pytest
import sacrebleu

from sgnmt_py.cli.main import main

FILES = {
    "source": ["The council meets on Monday in town.", "A dog runs through the big park."] * 10,
    "reference": ["Der Rat tagt am Montag in der Stadt.", "Ein Hund läuft durch den großen Park."] * 10,
    "poor": ["Das Rathaus tagt am Montag in einem Ort.", "Ein Hund rennt durch den großen Park."] * 10,
    "good": ["Der „Rat“ tagt am Montag in der Stadt.", "Ein Hund la\u0308uft durch den großen Park."] * 10,
    "terms": ["Rat\ttagt", "läuft\tHund\tHund"] * 10,
    "glossary": ["council;Rat", "runs;läuft", "runs;rennt"],
    "source.jsonl": ['{"text": "a", "constraints": [{"stem": "Rat"}]}', '{"text": "b", "avoid": ["rennt"]}'] * 10,
    "short": ["Ein Hund."],
    "empty": [],
}


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, lines in (FILES | {"twin": [*FILES["poor"], ""]}).items():
        (tmp_path / name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")

    def run(arguments, status=0):
        assert main(["evaluate", *arguments.split()]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in arguments else printed.out

    return run


def test_scores_and_signatures_are_sacrebleus(evaluate):
    report = evaluate("poor -r reference --json")
    for metric in (sacrebleu.BLEU(), sacrebleu.CHRF(), sacrebleu.TER()):
        score = metric.corpus_score(FILES["poor"], [FILES["reference"]])
        assert report["outputs"][0]["metrics"][score.name] == pytest.approx(score.score)
        assert report["signatures"][score.name] == str(metric.get_signature())


def test_outputs_are_compared_with_the_first(evaluate):
    poor, good, twin = evaluate("poor good twin -r reference --metrics chrf --json")["outputs"]
    assert not poor["p_values"]
    assert good["p_values"]["chrF2"] < 0.01
    assert twin["p_values"]["chrF2"] == 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--constraints terms", [(20, 50, 0), (40, 50, 0)]),
        ("--src_test source --glossary glossary", [(10, 20, 0), (20, 20, 0)]),
        ("--src_test source --glossary glossary --term_forms exact", [(10, 20, 0), (20, 20, 0)]),
        ("--src_test source.jsonl", [(10, 10, 10), (10, 10, 0)]),
    ],
)
def test_term_use(evaluate, arguments, expected):
    uses = [output["terms"] for output in evaluate(f"poor good {arguments} --json")["outputs"]]
    assert [(use["used"], use["required"], use["avoided_but_used"]) for use in uses] == expected


def test_the_table(evaluate):
    heading, poor, good, _, signature = evaluate(
        "poor good -r reference --metrics bleu --constraints terms"
    ).splitlines()
    assert heading.split() == ["output", "BLEU", "terms", "used"]
    assert poor.endswith("20/50 (40.0%)")
    assert "(p=" in good
    assert signature.startswith("BLEU|nrefs:1|")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("poor", "nothing to score against"),
        ("short -r reference", "reference has 20 lines but short has 1"),
        ("empty -r reference", "empty is empty"),
        ("missing -r reference", "cannot read missing"),
        ("poor --glossary glossary", "give --src_test"),
        ("poor -r reference --trg_lang de", "need the source"),
        ("poor -r reference --metrics comet", "choose --metrics"),
    ],
)
def test_a_wrong_set_up_is_one_line(evaluate, arguments, message):
    error = evaluate(arguments, status=2)
    assert message in error
    assert error.count("\n") == 1


@pytest.mark.parametrize(("option", "required"), [("", 1), ("--constraints", 2)])
def test_a_tab_in_a_glossarys_source_is_read_as_in_decoding(evaluate, tmp_path, option, required):
    (tmp_path / "tabbed").write_text("A dog runs.\tHund\n")
    scores = evaluate(f"short --src_test tabbed --glossary glossary {option} --json")
    assert scores["outputs"][0]["terms"]["required"] == required


def test_a_source_alone_is_enough_to_find_damage(evaluate, tmp_path):
    (tmp_path / "strings").write_text("Hello.\nDelete @name@ and 12 files?\n")
    (tmp_path / "damaged").write_text("Hallo.\nAlle 21 Dateien entfernen?\n")
    (tmp_path / "patterns").write_text("@\\w+@\n")
    heading, row, _, *findings = evaluate("damaged --src_test strings --copy_patterns patterns").splitlines()
    assert dict(zip(heading.split(), row.split(), strict=True)) == {
        "output": "damaged",
        "placeholders": "1",
        "tags": "0",
        "numbers": "1",
        "omissions": "0",
    }
    assert findings == ["damaged:2: placeholder: lost @name@", "damaged:2: number: lost 12"]
    (output,) = evaluate("damaged --src_test strings --json")["outputs"]
    assert output["findings"] == [{"line": 2, "check": "number", "message": "lost 12"}]


def test_a_termbases_terms_count_in_any_form_and_as_often_as_their_source(evaluate, tmp_path):
    rows = "de;en;status\nSprühdüse;nozzle;\nDüse;nozzle;forbidden\n"
    (tmp_path / "termbase").write_text(rows, encoding="utf-8")
    (tmp_path / "manual").write_text("Clean the <b>nozzles</b>.\nPut nozzle on nozzle.\n")
    (tmp_path / "out").write_text("Die <b>Sprühdüsen</b> reinigen.\nSprühdüsen auf Düsen setzen.\n", encoding="utf-8")
    arguments = "out --src_test manual --glossary termbase --src_lang en --trg_lang de --json"
    (output,) = evaluate(arguments)["outputs"]
    assert output["terms"] == {"required": 3, "used": 2, "avoided": 2, "avoided_but_used": 1, "lines_at_fault": [2]}
    messages = [finding["message"] for finding in output["findings"]]
    assert messages == ["lacks 'Sprühdüse' for 'nozzle'", "has 'Düsen' for 'nozzle'"]
    assert evaluate(f"{arguments} --term_forms exact")["outputs"][0]["terms"]["used"] == 0
