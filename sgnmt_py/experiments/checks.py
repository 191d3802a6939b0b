"""Checks that need no reference: what a translation has lost of its source."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Literal, NamedTuple

from sgnmt_py.documents.markup import Atom, Kind, Markup, reading
from sgnmt_py.documents.splitting import is_positional, sentences

Check = Literal["placeholder", "tag", "number", "omission", "term", "forbidden"]

# Shares of the length that is expected, chosen on newstest2013 in German and French.
_LEAST_SHARE = 0.6
_LEAST_SHARE_WITH_FEWER_SENTENCES = 0.85
_LETTERS_FORGIVEN = 8
_LINES_OF_EQUAL_LENGTH = 10  # are assumed, so that a few short outputs cannot set the usual ratio
_LEAST_USUAL_RATIO = 0.8
_LETTERS_IN_A_WIDE_CHARACTER = 3

_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*(?P<afternoon> ?p\.?m\b)?", re.IGNORECASE)
_THOUSANDS_MARK = re.compile(r"(?<=\d)[.,'’](?=\d{3}(?!\d))")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)\s(?=\d{3}(?!\d))")
_WORD_FOR_A_PLACEHOLDER = "xxx"


class Finding(NamedTuple):
    line: int
    check: Check
    message: str


class _Line(NamedTuple):
    atoms: list[Atom]
    text: str
    prose: str  # without what is copied

    @classmethod
    def of(cls, text: str, markup: Markup) -> "_Line":
        atoms = markup.atoms(text)
        words = [Atom(_WORD_FOR_A_PLACEHOLDER) if atom.kind is Kind.PLACEHOLDER else atom for atom in atoms]
        return cls(atoms, text, reading(words))

    @property
    def length(self) -> int:
        """In letters of an alphabet, of which a Chinese character is worth several."""
        wide = 0 if self.prose.isascii() else sum(unicodedata.east_asian_width(each) == "W" for each in self.prose)
        return len(self.prose.strip()) + (_LETTERS_IN_A_WIDE_CHARACTER - 1) * wide


def check(
    sources: Sequence[str], outputs: Sequence[str], markup: Markup, src_lang: str | None, trg_lang: str | None
) -> list[Finding]:
    """In the order of the lines."""
    pairs = [(_Line.of(each, markup), _Line.of(output, markup)) for each, output in zip(sources, outputs, strict=True)]
    ratios = [output.length / source.length for source, output in pairs if source.length]
    usual_ratio = max(median(ratios + [1.0] * _LINES_OF_EQUAL_LENGTH), _LEAST_USUAL_RATIO)
    findings = []
    for line, (source, output) in enumerate(pairs, 1):
        messages: dict[Check, Iterator[str]] = {
            "placeholder": _placeholders(source, output),
            "tag": _tags(source, output),
            "number": _numbers(source.prose, output.prose),
            "omission": _omission(source, output, usual_ratio, src_lang or "en", trg_lang or "en"),
        }
        findings += [Finding(line, name, message) for name in messages for message in messages[name]]
    return findings


def _placeholders(source: _Line, output: _Line) -> Iterator[str]:
    differences = list(_lost_and_added(source, output, (Kind.PLACEHOLDER, Kind.EMOJI)))
    yield from differences
    in_source, in_output = ([atom.text for atom in line.atoms if is_positional(atom)] for line in (source, output))
    if not differences and in_source != in_output:
        yield f"{' '.join(in_source)} are filled in turn, but come as {' '.join(in_output)}"


def _tags(source: _Line, output: _Line) -> Iterator[str]:
    differences = list(_lost_and_added(source, output, (Kind.OPEN, Kind.CLOSE, Kind.POINT)))
    yield from differences
    in_source, in_output = (
        sum(atom.kind is Kind.CLOSE and bool(atom.text) and atom.text[0] == "<" for atom in line.atoms)
        for line in (source, output)
    )
    if not differences and in_output < in_source:
        yield "tags cross, or close before they open"


def _lost_and_added(source: _Line, output: _Line, kinds: tuple[Kind, ...]) -> Iterator[str]:
    """The other line is searched as text, since what stands beside a thing can change what it is taken for."""
    for verb, line, other in (("lost", source, output), ("added", output, source)):
        counts = Counter(atom.text for atom in line.atoms if atom.kind in kinds and atom.text.strip())
        other_counts = Counter(atom.text for atom in other.atoms)
        for text, count in counts.items():
            if other_counts[text] < count and other.text.count(text) < line.text.count(text):
                yield f"{verb} {text}"


def _numbers(source: str, output: str) -> Iterator[str]:
    """Separators may change: `1,000.50` is kept by `1 000,50`, and `8:00 pm` by `20 Uhr`."""
    kept = Counter(_digit_groups(output)) | Counter(_digit_groups(_THOUSANDS_SPACE.sub("", output)))
    for number in _NUMBER.finditer(_THOUSANDS_SPACE.sub(",", source)):
        groups = _digit_groups(number[0])
        readings = [Counter(groups), Counter(_digit_groups(number[0].replace(",", "-")))]
        if number["afternoon"] and len(groups[0]) <= 2:
            readings.append(Counter([str(int(groups[0]) + 12), *groups[1:]]))
        if found := next((each for each in readings if each <= kept), None):
            kept -= found
        else:
            yield f"lost {number[0]}"


def _digit_groups(text: str) -> list[str]:
    """In ASCII digits, without the zeros that only fill a place."""
    groups = []
    for number in _NUMBER.finditer(_THOUSANDS_MARK.sub("", text)):
        whole, *parts = ("".join(str(int(digit)) for digit in run) for run in re.findall(r"\d+", number[0]))
        if len(parts) > 1:  # a date, and no fraction
            parts = [part.lstrip("0") for part in parts]
        groups += [whole.lstrip("0") or "0", *(part for part in parts if part.strip("0"))]
    return groups


def _omission(source: _Line, output: _Line, usual_ratio: float, src_lang: str, trg_lang: str) -> Iterator[str]:
    if not source.length:
        return
    if not output.length:
        yield "the translation is empty"
        return
    expected = usual_ratio * source.length
    share = (output.length + _LETTERS_FORGIVEN) / expected
    if share >= _LEAST_SHARE_WITH_FEWER_SENTENCES:
        return
    in_source = len(sentences([Atom(source.prose)], src_lang))
    in_output = len(sentences([Atom(output.prose)], trg_lang))
    shortness = f"{output.length / expected:.0%} of the usual length"
    if in_output < in_source:
        yield f"{in_output} of {in_source} sentences, and {shortness}"
    elif share < _LEAST_SHARE:
        yield shortness
