"""A PO file's text. Only entries that changed are written anew, since the toolkit drops and reorders some comments."""

import codecs
import io
from contextlib import suppress
from itertools import pairwise
from typing import Any

import regex
from translate.storage.pypo import pofile

from sgnmt_py.errors import InputError

# In the header, which is the entry with an empty `msgid`.
_CHARSET = regex.compile(r'(?im)^msgid\s+""\s+msgstr\s+(?:"[^\r\n]*+\s+)*?"[^\r\n]*charset= *\K[\w-]+')


class PoText:
    """`store` has the entries, which may be changed."""

    def __init__(self, content: bytes) -> None:
        self._mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        text, self._charset = _decoded(content.removeprefix(self._mark))
        # The toolkit misreads other charsets unless the header itself has such a letter, and mixed line ends.
        lines = io.StringIO(_CHARSET.sub("UTF-8", text, count=1), newline="").readlines()
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        try:
            self.store = pofile("".join(line.rstrip("\r\n") + "\n" for line in lines).encode(), noheader=True)
        except ValueError as error:
            raise InputError(f"neither PO nor XLIFF ({error!s:.200}); for plain text, use decode.py") from None

        # Both by an entry's first line.
        self._as_parsed = {unit.line_number: str(unit) for unit in self.store.units}
        spans = pairwise([*self._as_parsed, len(lines) + 1])
        self._as_written = {start: "".join(lines[start - 1 : end - 1]) for start, end in spans}

    def content(self) -> bytes:
        """In UTF-8 if the file's own charset lacks a letter."""
        text = "".join(map(self._entry, self.store.units))
        with suppress(UnicodeError):
            return self._mark + _CHARSET.sub(self._charset, text, count=1).encode(self._charset)
        return self._mark + text.encode()

    def _entry(self, unit: Any) -> str:
        """With the blank lines after it."""
        written = self._as_written.get(unit.line_number, self._line_end * 2)
        if str(unit) == self._as_parsed.get(unit.line_number):
            return written
        return str(unit).rstrip().replace("\n", self._line_end) + written[len(written.rstrip()) :]


def _decoded(content: bytes) -> tuple[str, str]:
    """The text, and the charset that its header names."""
    declared = _CHARSET.search(content.decode("latin1"))
    charset = declared[0] if declared and declared[0] != "CHARSET" else "UTF-8"  # as a template has it
    try:
        text = content.decode(charset)
    except (UnicodeError, LookupError):
        raise InputError(f"it cannot be read as {charset}: save it as UTF-8, and say so in its header") from None
    with suppress(UnicodeError):
        if content.decode() != text:  # filling it in would mix two encodings
            raise InputError(f"it is saved as UTF-8, but its header says {charset}: write charset=UTF-8 there")
    return text, charset
