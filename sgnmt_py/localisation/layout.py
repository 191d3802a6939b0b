"""A string's white space: its margins, indentation and columns, and lines that were wrapped within a sentence."""

import regex

from sgnmt_py.errors import InputError
from sgnmt_py.localisation.shortcuts import text_only

_GAP = regex.compile(r"( *[\t\r\n][ \t\r\n]*|  +)")
_CONTINUATION = regex.compile(r"\p{Ll}(?![^\n]*\w  +\w)")
_SHORTEST_WRAPPED_LINE = 40


def with_margins_of(source: str, translation: str) -> str:
    """The translation between the white space that starts and ends its source."""
    if not source.strip():
        return source
    return source[: -len(source.lstrip())] + translation.strip() + source[len(source.rstrip()) :]


class Layout:
    """`text` has a line for each stretch that can be translated alone, since the decoder keeps line ends."""

    def __init__(self, source: str) -> None:
        pieces = _GAP.split(source)  # text, gap, text, ...
        self._gaps: list[str] = []  # between the stretches
        self._wraps: list[list[str]] = [[]]  # the line ends within each stretch
        self.text = pieces[0]
        end = len(pieces[0])
        for gap, following in zip(pieces[1::2], pieces[2::2], strict=True):
            if _is_wrap(source, end, gap):
                self._wraps[-1].append(gap)
                self.text += f" {following}"
            else:
                self._gaps.append(gap)
                self._wraps.append([])
                self.text += f"\n{following}"
            end += len(gap) + len(following)

    def applied_to(self, translation: str) -> str:
        lines = [line.strip(" ") for line in translation.split("\n")]
        if len(lines) != len(self._wraps):
            raise InputError("its translation lost a line end")
        stretches = zip(["", *self._gaps], lines, self._wraps, strict=True)
        return "".join(gap + _broken(line, wraps) for gap, line, wraps in stretches)


def _is_wrap(source: str, start: int, gap: str) -> bool:
    """Whether a long line breaks off, and one without columns goes on in lower case."""
    if gap.count("\n") != 1:
        return False
    before = source[source.rfind("\n", 0, start) + 1 : start]
    goes_on = _CONTINUATION.match(source, start + len(gap))
    return len(before) >= _SHORTEST_WRAPPED_LINE and (before[-1].isalpha() or before[-1] == ",") and bool(goes_on)


def _broken(line: str, wraps: list[str]) -> str:
    """Into lines of about equal length, and never inside a tag."""
    if not wraps:
        return line
    characters = list(line)
    spaces = [match.start() for match in regex.finditer(" ", text_only(line))]
    for number, wrap in enumerate(wraps[: len(spaces)], 1):
        ideal = number * len(line) / (len(wraps) + 1)
        nearest = min(spaces, key=lambda place: abs(place - ideal))
        spaces.remove(nearest)
        characters[nearest] = wrap
    return "".join(characters)
