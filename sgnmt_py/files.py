"""Reading users' files: UTF-8 with or without a BOM, perhaps gzipped, with lines that end in LF or CRLF."""

import gzip
import io
import os
import re
import stat
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import IO, Any, cast

from isal import igzip, isal_zlib

from sgnmt_py.errors import InputError

PathLike = str | os.PathLike[str]
STANDARD_STREAM = "-"
OWN_FOLDER = "${folder}"  # in a config file
MAX_LINE_BYTES = 1 << 26
_BLOCK_BYTES = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_LINE_NUMBER = re.compile(r"%(0\d+)?d")


def composed(text: str) -> str:
    """The form in which all text is compared, so that composed and decomposed accents match."""
    return unicodedata.normalize("NFC", text)


def printable(text: str) -> str:
    """Control characters would steer a terminal, break a row, or make an SVG file invalid."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def is_text(value: object) -> bool:
    """A string from Python can hold half of a surrogate pair, which no tokeniser or file takes."""
    return isinstance(value, str) and not _SURROGATE.search(value)


@contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file, or standard input for `-`, and undo gzip. Trouble in reading it becomes an InputError."""
    try:
        source = sys.stdin.fileno() if path == STANDARD_STREAM else path
        with io.FileIO(source, closefd=path != STANDARD_STREAM) as file, _unpacked(file) as stream:
            yield stream
    except (OSError, EOFError, zlib.error, isal_zlib.error) as error:  # type: ignore[misc]  # its stub is wrong
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _unpacked(file: io.FileIO) -> Any:
    """A small file is read at once, since setting up a stream would take longer. ISA-L takes half of zlib's time."""
    status = os.fstat(file.fileno())
    if stat.S_ISREG(status.st_mode) and status.st_size <= _BLOCK_BYTES:
        content = file.readall()
        if content.startswith(_GZIP_MAGIC):
            content = igzip.decompress(content)
        return io.BufferedReader(cast(io.RawIOBase, io.BytesIO(content)))
    stream = io.BufferedReader(file)
    return gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(_GZIP_MAGIC) else stream


def split_lines(stream: IO[bytes], name: PathLike, allow_cr: bool = False) -> Iterator[str]:
    """The stream's lines as composed text, without their ends. Lines that all end in CR would be read as one."""
    return chain.from_iterable(block.split("\n")[:-1] for block in _blocks_of_lines(stream, name, allow_cr))


def _blocks_of_lines(stream: IO[bytes], name: PathLike, allow_cr: bool) -> Iterator[str]:
    """It decodes all that has arrived at once, and never waits for more than the rest of a line."""
    number = 1
    while block := cast(io.BufferedIOBase, stream).read1(_BLOCK_BYTES):
        if not block.endswith(b"\n"):
            end = block.rfind(b"\n") + 1
            yield from _decoded(block[:end], name, number)
            number += block.count(b"\n")
            block = block[end:] + stream.readline(MAX_LINE_BYTES + 1 - (len(block) - end))
            if len(block) > MAX_LINE_BYTES:
                raise InputError(f"{name}, line {number}: longer than the limit of {MAX_LINE_BYTES:,} bytes")
            if number == 1 and not (allow_cr or block.endswith(b"\n")) and b"\r" in block.rstrip():
                raise InputError(f"{name}: its lines end in a carriage return alone; save it with LF or CRLF line ends")
            block = block.removesuffix(b"\n") + b"\n"
        yield from _decoded(block, name, number)
        number += block.count(b"\n")


def _decoded(block: bytes, name: PathLike, first_number: int) -> Iterator[str]:
    """Whole lines. Those before a faulty one are still given."""
    try:
        text = block.decode()
    except UnicodeDecodeError as error:
        sound = block[: block.rfind(b"\n", 0, error.start) + 1]
        yield from _decoded(sound, name, first_number)
        number = first_number + sound.count(b"\n")
        raise InputError(f"{name}, line {number}: not UTF-8 text; save the file as UTF-8") from None
    if "\r" in text or "\ufeff" in text:  # Looking for one character is far faster than for two.
        text = text.replace("\r\n", "\n").removeprefix("\ufeff").replace("\n\ufeff", "\n")
    yield composed(text)


def read_lines(path: PathLike, allow_cr: bool = False) -> Iterator[str]:
    with open_bytes(path) as stream:
        yield from split_lines(stream, path, allow_cr)


def read_text(path: PathLike) -> str:
    """All that `read_lines` gives, with a line feed after each."""
    with open_bytes(path) as stream:
        return "".join(_blocks_of_lines(stream, path, allow_cr=False))


def split_pattern(pattern: PathLike) -> tuple[str, str]:
    """The folders that exist as they are written, such as `100%done/`, and the rest, which may hold fields."""
    path = os.fspath(pattern)
    end = path.rfind(os.sep) + 1
    while end and not os.path.isdir(path[:end]):
        end = path.rfind(os.sep, 0, end - 1) + 1
    return path[:end], path[end:]


def has_line_number(pattern: PathLike) -> bool:
    return bool(_LINE_NUMBER.search(split_pattern(pattern)[1]))


def numbered_path(pattern: PathLike, number: int) -> str:
    """Fill in `%d` or `%04d`. Any other per cent sign is part of the name."""
    return numbered_paths(pattern, [number])[0]


def numbered_paths(pattern: PathLike, numbers: Iterable[int]) -> list[str]:
    folder, rest = split_pattern(pattern)
    template = _as_template(rest)
    return [folder + template.format(number) for number in numbers]


@lru_cache(16)
def _as_template(pattern: str) -> str:
    """For `str.format`."""
    return _LINE_NUMBER.sub(r"{0:\1d}", pattern.replace("{", "{{").replace("}", "}}"))


@dataclass(frozen=True)
class LineFile:
    """A file with one item for each source line. Subclasses override `__iter__` to parse the lines."""

    path: PathLike

    def __iter__(self) -> Iterator[Any]:
        return read_lines(self.path)

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_STREAM else os.fspath(self.path)

    @property
    def is_stream(self) -> bool:
        """A pipe can be read only once, so its length cannot be checked beforehand."""
        return self.path == STANDARD_STREAM or (os.path.exists(self.path) and not os.path.isfile(self.path))
