"""Where each format goes. Paths are checked at once, but nothing is replaced until there is a result to write."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from sgnmt_py.errors import SetupError
from sgnmt_py.files import STANDARD_STREAM, has_line_number, split_pattern
from sgnmt_py.outputs import lines, per_sentence
from sgnmt_py.outputs.progress import Progress, load_progress
from sgnmt_py.outputs.record_file import RecordFile, is_file
from sgnmt_py.saving import refuse_overwriting, refuse_unwritable, write_file
from sgnmt_py.sentence import Result

_DEFAULT_PATH = "sgnmt-out.%s"
_SENTENCES_BETWEEN_MARKS = 100


class Destination:
    def __init__(self, formats: Sequence[str], path: str | None, inputs: Sequence[str]) -> None:
        """`inputs` are the files and folders that the run reads."""
        known = [*lines.FORMATS, *per_sentence.FORMATS]
        if unknown := [name for name in formats if name not in known]:
            raise SetupError(f"there is no output {unknown[0]!r}; choose from {', '.join(known)}")
        self.has_folders = any(name in per_sentence.FORMATS for name in formats)
        several = len(set(formats)) > 1
        path = path or (_DEFAULT_PATH if several or self.has_folders else STANDARD_STREAM)
        folder, rest = split_pattern(path)
        if several and "%s" not in rest:
            raise SetupError(f"several outputs would all go to {path}: put %s in --output_path, as in out.%s")
        if self.has_folders and has_line_number(path):
            raise SetupError("--output_path names a folder, in which the files are numbered: leave `%d` out of it")
        self._paths = {name: folder + rest.replace("%s", name) for name in formats}
        for name, each in self._paths.items():
            refuse_unwritable(each, "--output_path", is_folder=name in per_sentence.FORMATS)
        refuse_overwriting(self._paths.values(), inputs)
        self.is_terminal = path == STANDARD_STREAM and sys.stdout.isatty()
        self.can_resume = all(os.path.isdir(each) or is_file(each) for each in self._paths.values())
        self._progress_path = (
            folder + rest.replace("%s", "progress") if "%s" in rest else f"{path.rstrip('/')}.progress"
        )
        self.progress = Progress({})
        self._files: dict[str, RecordFile] | None = None
        self._closing, self._standard_output = ExitStack(), sys.stdout.buffer

    def keep_progress(self, fingerprint: dict[str, str], resume: bool) -> None:
        """Note the progress as the run goes. With `resume`, go on from an earlier run's note, if there is one."""
        self.progress = Progress(fingerprint)
        if resume and os.path.exists(self._progress_path):
            self.progress = load_progress(self._progress_path, fingerprint)
            for name in self._paths.keys() & lines.FORMATS:
                RecordFile.check(self._paths[name], *self.progress.files.get(name, (0, 0)))

    def write(self, result: Result, style: lines.Style, settings: per_sentence.OutputSettings) -> None:
        with self._explaining_errors():
            # A first result that cannot be written must leave an earlier output alone.
            records = {name: lines.FORMATS[name](result, style) for name in self._paths.keys() & lines.FORMATS}
            files = self._open()
            for name, path in self._paths.items():
                if name in files:
                    files[name].write(records[name].encode())
                else:
                    suffix, render = per_sentence.FORMATS[name]
                    write_file(os.path.join(path, f"{result.id}{suffix}"), [render(result, settings)])
            self.progress.failed += result.status == "failed"
            if result.id % _SENTENCES_BETWEEN_MARKS == 0:
                self.progress.last_id, self.progress.files = result.id, {name: files[name].mark() for name in files}
                self._save_progress()

    def finish(self) -> None:
        with self._explaining_errors():
            for file in self._open().values():  # an empty source still replaces an older output
                file.mark()
        if self.can_resume:
            with suppress(FileNotFoundError):
                os.remove(self._progress_path)

    def close(self) -> None:
        with self._explaining_errors():
            self._closing.close()

    def _open(self) -> dict[str, RecordFile]:
        if self._files is None:
            self._save_progress()
            self._files = {
                name: self._closing.enter_context(
                    closing(RecordFile(path, self._standard_output, *self.progress.files.get(name, ())))
                )
                for name, path in self._paths.items()
                if name in lines.FORMATS
            }
        return self._files

    def _save_progress(self) -> None:
        if self.progress.fingerprint:
            self.progress.save(self._progress_path)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            remedy = "; mend that, then run again with --resume" if self.progress.fingerprint else ""
            raise SetupError(f"cannot write {', '.join(self._paths.values())}: {error.strerror}{remedy}") from None
