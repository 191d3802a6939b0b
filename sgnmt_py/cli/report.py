"""What the decode command says on standard error: progress, sentences that went wrong, and the closing line."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

from numba.core import event

from sgnmt_py.cli.terms import no_terms_warning
from sgnmt_py.sentence import Result, Status


class Report:
    def __init__(self, quiet: bool, shows_output: bool, glossary: str | None = None) -> None:
        self._glossary = glossary
        self._terms = 0
        self._quiet, self._wants_bar = quiet, not quiet and not shows_output and sys.stderr.isatty()
        self._bar: Any = None
        self.sentences = self.expansions = 0
        self._statuses: Counter[str] = Counter()
        if not quiet:
            event.register("numba:compile", _FirstCompilation())

    @contextmanager
    def running(self, total: int | None) -> Iterator[None]:
        self._started = time.perf_counter()
        if self._wants_bar:
            from rich import console, progress

            columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
            terminal = console.Console(stderr=True)
            self._bar = progress.Progress(*columns, console=terminal, transient=True, redirect_stdout=False)
            self._task = self._bar.add_task("", total=total)
            self._bar.start()
        try:
            yield
        finally:
            if self._bar:
                self._bar.stop()

    def advance(self, done: int) -> None:
        if self._bar:
            self._bar.advance(self._task, done)

    def note(self, message: str) -> None:
        if not self._quiet:
            print(message, file=sys.stderr)

    def count(self, result: Result) -> None:
        self.sentences += 1
        self.expansions += result.expansions
        self._terms += len(result.terms)
        self._statuses[result.status] += 1
        if result.status != "ok":
            severity = "error" if result.status == "failed" else "warning"
            print(f"{severity}: line {result.id}: {result.message}", file=sys.stderr)

    def close(self, runs_on: str) -> None:
        seconds = time.perf_counter() - self._started
        parts = [
            f"{self.sentences} sentence{'s' * (self.sentences != 1)} in {seconds:.2f} s",
            f"{self.sentences / seconds:.1f} sentences/s",
            f"{self.expansions} expansions ({self.expansions / max(self.sentences, 1):.1f} a sentence)",
            runs_on,
            f"{self._terms} glossary term{'s' * (self._terms != 1)} matched" if self._glossary or self._terms else "",
            *(f"{count} {what}" for what in get_args(Status) if what != "ok" and (count := self._statuses[what])),
        ]
        if self._glossary and self.sentences and not self._terms:
            print(no_terms_warning(self._glossary), file=sys.stderr)
        self.note(", ".join(filter(None, parts)))


class _FirstCompilation(event.Listener):
    said = False

    def on_start(self, compilation: Any) -> None:
        if not _FirstCompilation.said:
            _FirstCompilation.said = True
            print("compiling the inner loops for this processor; later runs skip this", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass
