"""How the decode command tells text from JSON Lines, and from files that are not for it."""

import json
import os
import sys
from pathlib import Path

import pytest

from sgnmt_py.cli.main import main

RECORDS = [{"text": "a", "constraints": ["nichts"]}, {"id": 7, "text": "b"}, {"text": "c", "avoid": ["eins"]}]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
PO = '# A comment\nmsgid "Open"\nmsgstr ""\n'
XLIFF = '<?xml version="1.0"?>\n<xliff version="1.2">\n</xliff>\n'


@pytest.fixture
def decode(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for number in (1, 2, 3):
        Path(f"{number}.txt").write_text("0 1 eins 1\n0 1 nichts 2\n1\n")

    def decode(content, arguments="", name=None):
        reading, writing = os.pipe()
        with open(writing if name is None else name, "w") as stream:
            stream.write(content)
        arguments += f" --src_test {name}" if name else ""
        with open(reading) as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            status = main(f"decode --threads 1 --predictors fst --fst_path %d.txt {arguments}".split())
        if name:
            os.close(writing)
        return status, *capfd.readouterr()

    return decode


@pytest.mark.parametrize("name", [None, "source.txt"])
@pytest.mark.parametrize("arguments", ["", "--input_format jsonl", "--constraint_bonus 5", "--decoder grid"])
def test_records_are_read_as_records_whatever_the_name(decode, arguments, name):
    assert decode(JSON_LINES, arguments, name)[:2] == (0, "nichts\neins\nnichts\n")


@pytest.mark.parametrize("name", [None, "source.jsonl"])
def test_records_are_text_on_request(decode, name):
    assert decode(JSON_LINES, "--input_format text", name)[:2] == (0, "eins\neins\neins\n")


@pytest.mark.parametrize("first", ["{name} has a text:", "", '{"key": 1} is an object'])
def test_only_a_first_line_that_is_a_record_makes_a_stream_json_lines(decode, first):
    status, output, _ = decode(f"{first}\n{json.dumps(RECORDS[0])}\n")
    assert (status, output.splitlines()[1]) == (0, "eins")


def test_a_broken_record_is_named(decode):
    status, _, log = decode('{"text": "a", "constraints": [}\n')
    assert status == 2
    assert "standard input, line 1: not valid JSON" in log


@pytest.mark.parametrize(("content", "name"), [("", "de.PO"), ("", "a.sdlxliff"), (PO, "a.txt"), (XLIFF, None)])
def test_a_po_or_xliff_file_is_sent_to_its_command(decode, content, name):
    status, _, log = decode(content, name=name)
    assert status == 2
    assert "sgnmt translate FILE --out FILE" in log


def test_a_po_file_is_text_on_request(decode):
    assert decode(PO, "--input_format text", "de.po")[:2] == (0, "eins\neins\neins\n")


def test_a_wrong_set_up_is_refused_without_reading_standard_input(monkeypatch, capfd):
    monkeypatch.setattr(sys, "stdin", None)
    assert main(["decode", "--predictors", "fst", "--weights", "1,2"]) == 2
    assert "--weights has 2" in capfd.readouterr().err
