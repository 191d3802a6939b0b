"""The ways to write a sentence's constraints: tab-separated phrases, fairseq's lines and JSON Lines."""

import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from sgnmt_py.constraints.phrases import MAX_PHRASES, Constraint, is_over_limit, parse_constraints
from sgnmt_py.constraints.scenarios import WordTable
from sgnmt_py.errors import InputError
from sgnmt_py.files import LineFile, composed, read_lines
from sgnmt_py.sentence import Sentence

PHRASE_FIELDS = ("constraints", "avoid")


class SourceFile(LineFile):
    """Source sentences with their constraints: JSON Lines if the name or the first line says so, else fairseq's."""

    @cached_property
    def is_json(self) -> bool:
        if os.fspath(self.path).lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json")):
            return True
        return not self.is_stream and is_record(next(filter(str.strip, self.lines()), ""))

    def lines(self) -> Iterator[str]:
        return read_lines(self.path)

    def __iter__(self) -> Iterator[Sentence]:
        parse = sentence_from_json if self.is_json else sentence_from_tabs
        for number, line in enumerate(self.lines(), 1):
            try:
                sentence = parse(line)
            except InputError as error:
                raise InputError(f"{self}, line {number}: {error}") from None
            yield sentence


def is_record(line: str) -> bool:
    """Whether the line is meant as JSON Lines, even if it is not valid."""
    return bool(re.match(r'\s*\{(?=\s*").*"text"\s*:', line))


def split_phrases(line: str) -> list[str]:
    """The phrases in a line of a constraints file, as far as the first that is over the limit."""
    fields = (field[0] for field in re.finditer("[^\t]+", line))
    return list(islice(filter(str.strip, fields), MAX_PHRASES + 1))


def sentence_from_tabs(line: str) -> Sentence:
    """Read fairseq's form: the source, then each phrase after a tab."""
    text, _, phrases = line.partition("\t")
    return Sentence(text, constraints=split_phrases(phrases))


def sentence_from_json(line: str) -> Sentence:
    """Read a JSON Lines record. A blank line is an empty sentence."""
    if not line.strip():
        return Sentence("")
    return sentence_from_record(parse_json(line, "write one record on each line"))


def parse_json(text: str, remedy: str) -> Any:
    try:
        value = json.loads(text)
        # JSON can escape half of a surrogate pair, which is no text.
        json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({getattr(error, 'msg', error)}); {remedy}") from None
    return value


def sentence_from_record(record: Any) -> Sentence:
    if not isinstance(record, dict) or not isinstance(record.get("text"), str):
        raise InputError('a record needs the source as a string, as in {"text": "The council meets."}')
    for key in record:
        check_spelling(key)
    constraints = _phrases_of(record, "constraints")
    avoid = _phrases_of(record, "avoid")
    return Sentence(composed(record["text"]), constraints=constraints, avoid=avoid)


def check_spelling(key: str) -> None:
    """Other fields are the user's own, but one that is nearly ours would silently lose its phrases."""
    for field in PHRASE_FIELDS:
        if key != field and key.strip().lower().rstrip("s") == field.rstrip("s"):
            raise InputError(f'unknown field {json.dumps(key)}; write "{field}"')


def _phrases_of(record: dict[str, Any], field: str) -> list[Any]:
    """Too many phrases are left to be refused with their sentence, which then fails alone."""
    values: list[Any] | None = record.get(field)
    if values is None:
        return []
    return values if is_over_limit(values) else parse_constraints(values, field)


def required_of(sentence: Sentence, item: Any = None, table: WordTable | None = None) -> list[Constraint]:
    """All that a sentence requires: its own constraints, its line or list of further ones, and the word table's."""
    required = parse_constraints(sentence.constraints)
    if item is not None:
        required += parse_constraints(split_phrases(item) if isinstance(item, str) else item)
    if table is not None:
        required += [constraint for constraint in table.find(sentence.text) if constraint not in required]
    return required
