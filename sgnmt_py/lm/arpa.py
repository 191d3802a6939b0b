"""Reads ARPA language models a few megabytes at a time, with no Python statement run for each line."""

import codecs
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from sgnmt_py.arrays import Floats, Ints, offsets_of
from sgnmt_py.errors import InputError
from sgnmt_py.files import MAX_LINE_BYTES, PathLike, composed, open_bytes
from sgnmt_py.lm.model import LN_10
from sgnmt_py.lm.ngrams import Ngrams
from sgnmt_py.lm.words import RESERVED, UNKNOWN, Rename

MAX_NGRAMS = 100_000_000
_CHUNK_BYTES = 1 << 22
_LOWEST = -100.0  # log10: KenLM's score for a missing `<unk>`. Far lower ones would vanish from sums of probabilities.
_HIGHEST_BACKOFF = 9.9
_UNKNOWN_SPELLINGS = (b"<unk>", b"<UNK>")
_FIELD = re.compile(rb"[^ \t\r\n]+")
_IRSTLM = re.compile(rb"\s*(?:[iq]ARPA|Q?blmt)\b")
_HEADING = re.compile(rb"\\(data\\|end\\|\d{1,3}-grams:)[ \t\r]*$", re.MULTILINE)
_COUNT = re.compile(rb"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})")


def read_arpa(path: PathLike, rename: Rename = list) -> Ngrams:
    reader = _Reader(path)
    for heading, number, text in _sections(path):
        if number == 1 and not heading and _IRSTLM.match(text):  # An iARPA file looks the same, with other numbers.
            raise InputError(f"{path} is in one of IRSTLM's own formats; make it ARPA with `compile-lm --text=yes`")
        if heading == b"end\\" and reader.announced:
            return reader.model(rename)
        if heading == b"data\\":
            reader.announce(text)
        elif heading and reader.announced:
            reader.add(int(heading.partition(b"-")[0]), number, text)
    if reader.announced:
        raise InputError(f"{path} is cut short: it has no \\end\\ line; copy or build the model again")
    raise InputError(f"{path} is neither an ARPA language model, which has a \\data\\ section, nor a KenLM binary file")


def _sections(path: PathLike) -> Iterator[tuple[bytes, int, bytes]]:
    """Runs of whole lines, each with the heading that it comes under and its first line's number."""
    heading, number = b"", 1
    with open_bytes(path) as stream:
        while chunk := stream.read(_CHUNK_BYTES) + stream.readline(MAX_LINE_BYTES):
            if len(chunk) == _CHUNK_BYTES + MAX_LINE_BYTES:
                raise InputError(f"{path} has a line that is longer than the limit of {MAX_LINE_BYTES:,} bytes")
            chunk, start = chunk.removeprefix(codecs.BOM_UTF8), 0
            for match in _HEADING.finditer(chunk):
                if not chunk[chunk.rfind(b"\n", 0, match.start()) + 1 : match.start()].strip():
                    yield heading, number, chunk[start : match.start()]
                    heading, number, start = match[1], number + chunk.count(b"\n", start, match.end()), match.end()
            yield heading, number, chunk[start:]
            number += chunk.count(b"\n", start)


class _Reader:
    def __init__(self, path: PathLike) -> None:
        self._path = path
        self.announced: dict[int, int] = {}
        self._found: dict[int, int] = {}
        # Longer n-grams may hold the unknown word in either spelling, even if the 1-grams lack it.
        self._names = [RESERVED[UNKNOWN]]
        self._ids = dict.fromkeys(_UNKNOWN_SPELLINGS, 0)
        self._parts: list[tuple[Ints, Ints, Floats, Floats]] = []

    def announce(self, text: bytes) -> None:
        self.announced |= {int(order): int(size) for order, size in _COUNT.findall(text)}
        if sum(self.announced.values()) > MAX_NGRAMS:
            raise InputError(
                f"{self._path} has more than the limit of {MAX_NGRAMS:,} n-grams for an ARPA file; "
                "convert it with KenLM's build_binary"
            )

    def add(self, order: int, number: int, text: bytes) -> None:
        try:
            self._parts.append(self._parse(order, text))
        except (ValueError, KeyError):
            for line_number, line in enumerate(text.split(b"\n"), number):
                self._check(order, line_number, line)
            raise
        self._found[order] = self._found.get(order, 0) + len(self._parts[-1][1])
        if not order or self._found[order] > self.announced.get(order, 0):
            raise self._miscounted(order)

    def _parse(self, order: int, text: bytes) -> tuple[Ints, Ints, Floats, Floats]:
        split: Any = _FIELD.findall if b"\f" in text or b"\v" in text else bytes.split  # These two can be in a word.
        widths = np.fromiter(map(len, map(split, text.split(b"\n"))), np.int64)
        widths = widths[widths > 0]
        if ((widths <= order) | (widths > order + 2)).any():
            raise ValueError(f"expected a log probability, {order} words and perhaps a back-off")
        fields, starts = np.array(split(text), object), offsets_of(widths)[:-1]
        scores, backoffs, backs_off = fields[starts].astype(float), np.zeros(len(starts)), widths == order + 2
        backoffs[backs_off] = fields[starts[backs_off] + order + 1].astype(float)
        if not ((scores <= 0) & (backoffs < _HIGHEST_BACKOFF)).all():
            raise ValueError(f"a log probability must be at most 0, and a back-off below {_HIGHEST_BACKOFF}")
        names = fields[(starts[:, None] + np.arange(1, order + 1)).ravel()].tolist()
        if order == 1:
            self._names += [composed(name.decode()) for name in names]
            self._ids.update(zip(names, count(len(self._names) - len(names))))
        words = np.fromiter(map(self._ids.__getitem__, names), np.int64, len(names))
        return words, np.full(len(starts), order), np.maximum(scores, _LOWEST), np.maximum(backoffs, _LOWEST)

    def _check(self, order: int, number: int, line: bytes) -> None:
        try:
            self._parse(order, line)
            return
        except UnicodeDecodeError:
            cause = "not UTF-8 text; save the file as UTF-8"
        except KeyError as error:
            cause = f"the word {error.args[0].decode(errors='replace')[:50]!r} is not among the 1-grams; add it there"
        except ValueError as error:
            cause = f"not an ARPA {order}-gram: {str(error)[:100]}"
        raise InputError(f"{self._path}, line {number}: {cause}")

    def _miscounted(self, order: int) -> InputError:
        return InputError(
            f"{self._path} does not hold the {self.announced.get(order, 0):,} {order}-grams that its \\data\\ section "
            "announces; correct that count, or build the model again"
        )

    def model(self, rename: Rename) -> Ngrams:
        for order, size in self.announced.items():
            if self._found.get(order, 0) != size:
                raise self._miscounted(order)
        names = rename([RESERVED[UNKNOWN] if name == "<UNK>" else name for name in self._names])
        if not set(RESERVED[1:]) <= set(names):
            raise InputError(f"{self._path} lacks <s> or </s> among its 1-grams; train it with sentence boundaries")
        if RESERVED[UNKNOWN] not in names[1:]:
            self._parts.append((np.array([0]), np.array([1]), np.array([_LOWEST]), np.zeros(1)))
        words, lengths, scores, backoffs = map(np.concatenate, zip(*self._parts, strict=True))
        self._parts.clear()
        return Ngrams(names, words, lengths, scores * LN_10, backoffs * LN_10)
