"""Opens the source that the options name, as text, ids, fairseq's lines or JSON Lines."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from sgnmt_py.cli.declared.terms import INLINE
from sgnmt_py.cli.fingerprint import input_paths
from sgnmt_py.cli.options import Options
from sgnmt_py.constraints.inputs import SourceFile, is_record
from sgnmt_py.errors import SetupError
from sgnmt_py.files import STANDARD_STREAM, LineFile, read_lines
from sgnmt_py.sentence import Sentence

Source = Iterable[str | Sentence]

_CATALOGUE_NAME = re.compile(r"\.(pot?|xlf|\w*xliff)(\.gz)?$", re.IGNORECASE)
_CATALOGUE_LINE = re.compile(r'msgstr(\[0\])? "|\s*(<\?xml[^>]*>\s*)?<xliff\b')
_OPENING_LINES = 200  # within which a PO or XLIFF file shows what it is


@dataclass(frozen=True)
class _Text(LineFile):
    """`started` has all the lines of a stream whose first line has been looked at."""

    is_declared: bool = False
    started: Iterator[str] | None = None

    def lines(self) -> Iterator[str]:
        lines = self.started or read_lines(self.path)
        return lines if self.is_declared else chain(self._opening(lines), lines)

    def __iter__(self) -> Iterator[str]:
        return self.lines()

    def _opening(self, lines: Iterator[str]) -> Iterator[str]:
        for line in islice(lines, _OPENING_LINES):
            if _CATALOGUE_LINE.match(line):
                raise _catalogue_error(self)
            yield line


class _Ids(_Text):
    def __iter__(self) -> Iterator[str]:
        for number, line in enumerate(self.lines(), 1):
            if text := next((field for field in line.split() if not (field.isascii() and field.isdigit())), None):
                raise SetupError(
                    f"{self}, line {number}: {text!r:.60} is not an id; for text, leave out --preprocessing id"
                )
            yield line


class _FairseqLines(SourceFile):
    is_json = False


@dataclass(frozen=True)
class Records(SourceFile):
    """JSON Lines, whatever the file's name."""

    started: Iterator[str] | None = None
    is_json = True

    def lines(self) -> Iterator[str]:
        return self.started or read_lines(self.path)


def open_source(options: Options) -> Source:
    """No stream is read yet, so without --input_format one is taken for text. `recognised` looks at it."""
    default_source = not options.src_test and options.input_method != "dummy"
    if input_paths(options).count(STANDARD_STREAM) + default_source > 1:
        raise SetupError("only one input can be standard input, which the source is without --src_test: name files")
    if options.input_method in ("stdin", "dummy") and options.src_test:
        raise SetupError(f"--src_test has no effect with --input_method {options.input_method}: drop one of them")
    if options.input_method == "dummy":
        if not options.range or options.is_neural:
            raise SetupError("--input_method dummy needs --range, and predictors that do not read the source")
        return ("0" for _ in range(options.range[1]))

    path, declared = options.src_test or STANDARD_STREAM, options.input_format
    if not declared and _CATALOGUE_NAME.search(os.fspath(path)):
        raise _catalogue_error(LineFile(path))
    if declared == "jsonl" or (not declared and SourceFile(path).is_json):
        return Records(path)
    if options.constraints == INLINE:
        return _FairseqLines(path)
    return (_Ids if options.preprocessing == "id" else _Text)(path, bool(declared))


def recognised(source: Source) -> Source:
    """Waits for the first line of a stream whose format is open, and goes by that."""
    if type(source) is not _Text or source.is_declared or not source.is_stream:
        return source
    rest = read_lines(source.path)
    first = list(islice(rest, 1))
    lines = chain(first, rest)
    return Records(source.path, lines) if any(map(is_record, first)) else _Text(source.path, False, lines)


def format_of(source: Source) -> str:
    """As --input_format names it."""
    return "jsonl" if isinstance(source, Records) else "text"


def _catalogue_error(source: LineFile) -> SetupError:
    return SetupError(
        f"{source} is a PO or XLIFF file: fill it in with sgnmt translate FILE --out FILE, "
        "or give --input_format text to translate its lines as they are"
    )
