"""Opens the source that the options name."""

from collections.abc import Iterable, Iterator

from sgnmt_py.cli.declared.terms import INLINE
from sgnmt_py.cli.fingerprint import input_paths
from sgnmt_py.cli.options import Options
from sgnmt_py.constraints.inputs import SourceFile
from sgnmt_py.errors import SetupError
from sgnmt_py.files import STANDARD_STREAM, LineFile
from sgnmt_py.sentence import Sentence


class _IdFile(LineFile):
    def __iter__(self) -> Iterator[str]:
        for number, line in enumerate(super().__iter__(), 1):
            if text := next((field for field in line.split() if not (field.isascii() and field.isdigit())), None):
                raise SetupError(
                    f"{self}, line {number}: {text!r:.60} is not an id; for text, leave out --preprocessing id"
                )
            yield line


def open_source(options: Options) -> Iterable[str | Sentence]:
    default_source = not options.src_test and options.input_method != "dummy"
    if input_paths(options).count(STANDARD_STREAM) + default_source > 1:
        raise SetupError("only one input can be standard input, which the source is without --src_test: name files")
    if options.input_method in ("stdin", "dummy") and options.src_test:
        raise SetupError(f"--src_test has no effect with --input_method {options.input_method}: drop one of them")
    if options.input_method == "dummy":
        if not options.range or options.is_neural:
            raise SetupError("--input_method dummy needs --range, and predictors that do not read the source")
        return ("0" for _ in range(options.range[1]))
    source = SourceFile(options.src_test or STANDARD_STREAM)
    if source.is_json or options.constraints == INLINE:
        return source
    return (_IdFile if options.preprocessing == "id" else LineFile)(source.path)
