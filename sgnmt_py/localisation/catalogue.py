"""The Python API for PO and XLIFF files."""

import codecs
import os
from contextlib import suppress
from dataclasses import dataclass, field

from sgnmt_py.decoder import Decoder
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import LineFile, PathLike, open_bytes, printable
from sgnmt_py.localisation.exact_matches import ExactMatch, exact_match
from sgnmt_py.localisation.languages import agree
from sgnmt_py.localisation.message import Format, Message
from sgnmt_py.localisation.shortcuts import marks_in_use
from sgnmt_py.localisation.strings import Attempt
from sgnmt_py.runtime.scheduler import OnDone
from sgnmt_py.saving import write_file
from sgnmt_py.sentence import Result

MAX_BYTES = 1 << 28


@dataclass
class Filling:
    """What was done. Each entry of a list names a string and says what is wrong."""

    filled: int = 0
    terms: int = 0  # of a glossary, that those strings had
    doubtful: list[str] = field(default_factory=list)  # filled, but perhaps cut short
    left: list[str] = field(default_factory=list)  # still untranslated


class Catalogue:
    """A PO or XLIFF file. `languages` has each pair in which it lacks translations, with None for one not named."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        with open_bytes(path) as stream:
            content = stream.read(MAX_BYTES + 1)
        try:
            self._format = _parsed(content)
        except InputError as error:
            raise InputError(printable(f"{path}: {error}")) from None
        self.languages = self._format.languages()

    def fill(self, decoder: Decoder, on_done: OnDone = lambda count: None) -> Filling:
        """Translates what is untranslated in the decoder's languages, and marks it for review."""
        messages = self._untranslated(decoder)
        marks = self._format.shortcut_mark or marks_in_use(self._format.sources())
        filling = Filling()
        messages = _fill_exact_matches(messages, decoder, on_done, filling)
        # A form whose number the model spelled out or lost is tried again with its placeholder.
        for shows_count in (True, False):
            attempts = [Attempt(message, marks, shows_count) for message in messages]
            results = _translations(decoder, [attempt.text for attempt in attempts], on_done)
            again = []
            for message, attempt in zip(messages, attempts, strict=True):
                try:
                    _fill(message, attempt, results[attempt.text], filling)
                except InputError as error:
                    if shows_count and message.count:
                        again.append(message)
                    else:
                        filling.left.append(f"{message.name} is left untranslated: {error}")
            messages = again
        for pair in self.languages:
            if pair not in self._pairs_of(decoder):
                filling.left.append(f"the part {pair_name(*pair)} is left untranslated: run again on the output")
        return filling

    def content(self) -> bytes:
        return self._format.content()

    def check_replaces_no_work(self, path: PathLike) -> None:
        """Translators review the output of a run, and the same command once more would undo that."""
        if not os.path.isfile(path) or LineFile(path).is_stream:
            return
        with suppress(InputError):  # what is no catalogue has no translations
            if lost := Catalogue(path)._format.human_translations() - self._format.human_translations():
                raise SetupError(
                    f"{path} has translations that {self.path} lacks, such as {min(lost)!r:.60}: "
                    "give that file as the input, or write to another"
                )

    def write(self, path: PathLike) -> None:
        self.check_replaces_no_work(path)
        write_file(os.fspath(path), [self.content()])

    def _pairs_of(self, decoder: Decoder) -> list[tuple[str | None, str | None]]:
        """Those of the file's that the decoder translates."""
        model = decoder.vocabulary
        return [pair for pair in self.languages if agree(pair[0], model.src_lang) and agree(pair[1], model.trg_lang)]

    def _untranslated(self, decoder: Decoder) -> list[Message]:
        if reader := next((each for each in decoder.predictors if each.inputs is not None), None):
            raise SetupError(f"the predictor {reader.name} has an input for each line, but {self.path} has no lines")
        src_lang, trg_lang = decoder.vocabulary.src_lang, decoder.vocabulary.trg_lang
        pairs = self._pairs_of(decoder)
        if not all(agree(one, other) for pair in pairs for one, other in zip(pair, pairs[0], strict=True)):
            raise SetupError(f"{self.path} has several languages, and the model does not name its own: split the file")
        if not pairs:
            raise SetupError(
                f"{self.path} is {pair_name(*self.languages[0])}, but the model translates "
                f"{pair_name(src_lang, trg_lang)}: choose another model, or correct the file's languages"
            )
        try:
            return self._format.untranslated(src_lang, trg_lang)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None


def pair_name(src_lang: str | None, trg_lang: str | None) -> str:
    return printable(" ".join(f"{word} {code}" for word, code in (("from", src_lang), ("into", trg_lang)) if code))


def _parsed(content: bytes) -> Format:
    if len(content) > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES:,} bytes: split it")
    try:
        from sgnmt_py.localisation.po import Po
        from sgnmt_py.localisation.xliff import Xliff
    except ImportError:
        raise SetupError("PO and XLIFF files need translate-toolkit: install the extra localise") from None
    start = content[:1000].lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16 + b"\0 \t\r\n")
    return Xliff(content) if start.startswith(b"<") else Po(content)


def _translations(decoder: Decoder, texts: list[str], on_done: OnDone) -> dict[str, Result]:
    """A text that recurs is translated once."""
    distinct = list(dict.fromkeys(texts))
    results = decoder.decode_feed(decoder.feed(distinct), on_done)
    return dict(zip(distinct, results, strict=True))


def _fill_exact_matches(messages: list[Message], decoder: Decoder, on_done: OnDone, filling: Filling) -> list[Message]:
    """Returns the messages that are still to be translated."""
    memories = [each for each in decoder.predictors if each.is_memory]
    matches = [exact_match(message, memories) for message in messages]
    results = _translations(decoder, [match.text for match in matches if match], on_done)
    others = []
    for message, match in zip(messages, matches, strict=True):
        if match:
            with suppress(InputError):
                _fill(message, match, results[match.text], filling)
                continue
        others.append(message)
    return others


def _fill(message: Message, attempt: Attempt | ExactMatch, result: Result, filling: Filling) -> None:
    if result.status == "failed":
        raise InputError(result.message)
    message.fill(attempt.finished(result.text))
    filling.filled += 1
    filling.terms += len(result.terms)
    if result.status != "ok":
        filling.doubtful.append(f"{message.name}: {result.message}")
