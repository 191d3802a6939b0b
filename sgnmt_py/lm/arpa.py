"""Reads ARPA language models a chunk at a time, with no Python statement run for each line."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints
from sgnmt_py.errors import InputError
from sgnmt_py.files import MAX_LINE_BYTES, PathLike, composed, open_bytes
from sgnmt_py.lm.fields import Fields, Spellings
from sgnmt_py.lm.levels import Levels
from sgnmt_py.lm.model import LN_10
from sgnmt_py.lm.ngrams import Ngrams
from sgnmt_py.lm.words import RESERVED, UNKNOWN, Rename, WordList

MAX_NGRAMS = 100_000_000
_CHUNK_BYTES = 1 << 16
_LOWEST = -100.0  # log10: KenLM's score for a missing `<unk>`. Far lower ones would vanish from sums of probabilities.
_HIGHEST_BACKOFF = 9.9
_MISSING = -1
_IRSTLM = re.compile(rb"\s*(?:[iq]ARPA|Q?blmt)\b")
_HEADING = re.compile(rb"\\(data\\|end\\|\d{1,3}-grams:)[ \t\r]*$", re.MULTILINE)
_COUNT = re.compile(rb"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})")


def read_arpa(path: PathLike, rename: Rename = list) -> Ngrams:
    reader = _Reader(path, rename)
    for heading, number, text in _sections(path):
        if number == 1 and not heading and _IRSTLM.match(text):  # An iARPA file looks the same, with other numbers.
            raise InputError(f"{path} is in one of IRSTLM's own formats; make it ARPA with `compile-lm --text=yes`")
        if heading == b"end\\" and reader.announced:
            return reader.model()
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
            number += int(np.count_nonzero(np.frombuffer(chunk, np.uint8, offset=start) == ord("\n")))


class _Lines(NamedTuple):
    """Those of one order. Scores are natural logs."""

    words: Ints  # [lines, order]: ids, or for 1-grams the numbers of their fields
    scores: Floats
    backoffs: Floats


class _Growing(NamedTuple):
    """A model whose words are known."""

    words: WordList
    spellings: Spellings  # as the file has them
    levels: Levels


class _Reader:
    """The words get their ids once all 1-grams are in, and from then on the n-grams go straight into the trie."""

    def __init__(self, path: PathLike, rename: Rename) -> None:
        self._path = path
        self._rename = rename
        self.announced: dict[int, int] = {}
        self._found: dict[int, int] = {}
        self._unigrams: list[_Lines] = []
        self._spelled = bytearray()  # their words, a line each
        self._growing: _Growing | None = None

    def announce(self, text: bytes) -> None:
        if self._growing:
            raise InputError(f"{self._path} has a second \\data\\ section; give one model")
        self.announced |= {int(order): int(size) for order, size in _COUNT.findall(text)}
        if sum(self.announced.values()) > MAX_NGRAMS:
            raise InputError(
                f"{self._path} has more than the limit of {MAX_NGRAMS:,} n-grams for an ARPA file; "
                "convert it with KenLM's build_binary"
            )

    def add(self, order: int, number: int, text: bytes) -> None:
        if not order:
            raise self._miscounted(order)
        try:
            fields = Fields.of(text)
            lines = self._parse(order, fields)
        except (ValueError, KeyError):
            for line_number, line in enumerate(text.split(b"\n"), number):
                self._check(order, line_number, line)
            raise
        self._found[order] = self._found.get(order, 0) + len(lines.scores)
        if self._found[order] > self.announced.get(order, 0):
            raise self._miscounted(order)
        if order == 1:
            self._unigrams.append(lines)
            self._spelled += b"\n".join([*fields.spelled(lines.words.ravel()), b""])
        else:
            self._started().levels.add(*lines)

    def _parse(self, order: int, fields: Fields) -> _Lines:
        widths = np.diff(fields.offsets)
        starts = fields.offsets[:-1][widths > 0]
        widths = widths[widths > 0]
        if ((widths <= order) | (widths > order + 2)).any():
            raise ValueError(f"expected a log probability, {order} words and perhaps a back-off")
        scores = fields.numbers(starts)
        backoffs = np.zeros(len(starts))
        backs_off = widths == order + 2
        backoffs[backs_off] = fields.numbers(starts[backs_off] + order + 1)
        if not ((scores <= 0) & (backoffs < _HIGHEST_BACKOFF)).all():
            raise ValueError(f"a log probability must be at most 0, and a back-off below {_HIGHEST_BACKOFF}")
        if not any(size for higher, size in self.announced.items() if higher > order):
            backoffs[:] = 0
        words = self._words(order, fields, (starts[:, None] + np.arange(1, order + 1)).ravel())
        return _Lines(words.reshape(-1, order), *LN_10 * np.maximum([scores, backoffs], _LOWEST))

    def _words(self, order: int, fields: Fields, which: Ints) -> Ints:
        if order == 1:
            fields.text.tobytes().decode()  # refuses what is not UTF-8
            return which
        ids = self._started().spellings.ids(fields, which)
        if _MISSING in ids:
            raise KeyError(fields.spelled(which[ids == _MISSING])[0])
        return ids

    def _check(self, order: int, number: int, line: bytes) -> None:
        try:
            self._parse(order, Fields.of(line))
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

    def _started(self) -> _Growing:
        if not self._growing:
            self._check_count(1)
            self._growing = self._start()
            self._spelled.clear()
            self._unigrams.clear()
        return self._growing

    def _start(self) -> _Growing:
        names = composed(self._spelled.decode()).split("\n")[:-1]
        names = self._rename([RESERVED[UNKNOWN] if name == "<UNK>" else name for name in names])
        if not set(RESERVED[1:]) <= set(names):
            raise InputError(f"{self._path} lacks <s> or </s> among its 1-grams; train it with sentence boundaries")
        words = WordList(names)
        ids = words.ids(names)
        levels = Levels(sum(self.announced.values()) + 1, len(words.names))
        _, scores, backoffs = map(np.concatenate, zip(*self._unigrams, strict=True))
        levels.add(ids[:, None], scores, backoffs)
        if UNKNOWN not in ids:
            levels.add(np.array([[UNKNOWN]]), np.array([_LOWEST * LN_10]), np.zeros(1))
        # Longer n-grams may hold the unknown word in either spelling, even if the 1-grams lack it.
        spellings = Spellings(bytes(self._spelled) + b"<unk>\n<UNK>", np.append(ids, [UNKNOWN, UNKNOWN]), _MISSING)
        return _Growing(words, spellings, levels)

    def _check_count(self, order: int) -> None:
        if self._found.get(order, 0) != self.announced.get(order, 0):
            raise self._miscounted(order)

    def model(self) -> Ngrams:
        for order in self.announced:
            self._check_count(order)
        growing = self._started()
        return Ngrams(growing.words, growing.levels.trie())
