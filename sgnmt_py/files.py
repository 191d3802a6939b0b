"""Reading users' files: UTF-8 with or without a BOM, perhaps gzipped, with lines that end in LF or CRLF."""

import gzip
import io
import os
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any, cast

from sgnmt_py.errors import InputError

PathLike = str | os.PathLike[str]
STANDARD_STREAM = "-"
MAX_LINE_BYTES = 1 << 26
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
        with ExitStack() as stack:
            source = sys.stdin.fileno() if path == STANDARD_STREAM else path
            stream: Any = stack.enter_context(open(source, "rb", closefd=path != STANDARD_STREAM))
            if cast(io.BufferedReader, stream).peek(2).startswith(_GZIP_MAGIC):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def split_lines(stream: IO[bytes], name: PathLike, allow_cr: bool = False) -> Iterator[str]:
    """The stream's lines as composed text, without their ends. Lines that all end in CR would be read as one."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"{name}, line {number}: longer than the limit of {MAX_LINE_BYTES:,} bytes")
        if number == 1 and not (allow_cr or line.endswith(b"\n")) and b"\r" in line.rstrip():
            raise InputError(f"{name}: its lines end in a carriage return alone; save it with LF or CRLF line ends")
        try:
            text = line.removesuffix(b"\n").removesuffix(b"\r").decode().removeprefix("\ufeff")
        except UnicodeDecodeError:
            raise InputError(f"{name}, line {number}: not UTF-8 text; save the file as UTF-8") from None
        yield composed(text)


def read_lines(path: PathLike, allow_cr: bool = False) -> Iterator[str]:
    with open_bytes(path) as stream:
        yield from split_lines(stream, path, allow_cr)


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
    folder, rest = split_pattern(pattern)
    return folder + _LINE_NUMBER.sub(lambda field: field[0] % number, rest)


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
