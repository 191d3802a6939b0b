"""N-best lists of Moses, cdec and Marian: `id ||| text ||| features ||| total`, where the last two are optional."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, repeat, starmap
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import LineFile, read_lines
from sgnmt_py.lattices.labels import ID, fields_of, filled_lines
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.running_text import is_running_text

MAX_SKIPPED_IDS = 1_000_000
_LINES_TO_JUDGE = 1000
_SOURCE_SPAN = re.compile(r"\|[0-9]+-[0-9]+\|")
_Line = tuple[int, int, str]  # the id, the line's number, and all that follows the id


@dataclass(slots=True)
class Entry:
    id: int
    line: int
    fields: list[str]
    """The text, the features, the total and whatever follows, as far as the line has them."""

    @property
    def words(self) -> list[str]:
        text = self.fields[0]
        return fields_of(_SOURCE_SPAN.sub("", text) if "|" in text else text)

    def feature(self, name: str) -> list[str] | None:
        """The values after `name=` or `name:`, up to the next name, if the entry has that feature."""
        pattern = rf"(?:^|\s){re.escape(name)}[=:]((?:\s*[^\s=:]+(?=\s|$))+)"
        match = re.search(pattern, self.fields[1]) if len(self.fields) > 1 else None
        return match[1].split() if match else None

    def score(self, feature: str | None) -> float:
        """The total, or the sum of a feature's values. A plain list scores 0, and so does an absent feature."""
        values = self.fields[1:3][-1:] if feature is None else self.feature(feature) or []
        try:
            if math.isfinite(score := sum(map(float, values))):
                return score
        except ValueError:
            pass
        wanted = "its total, after the features," if feature is None else f"feature {feature}"
        raise InputError(f"line {self.line}: {wanted} must be a finite number such as -0.5")


class NbestList(NamedTuple):
    """One sentence's entries, not yet parsed."""

    name: str
    lines: list[_Line]
    bare_ids: bool
    verbatim: bool | None = None
    """Whether its file holds running text, if the first entries show that."""

    @property
    def entries(self) -> list[Entry]:
        return list(starmap(_entry, self.lines))

    def lattice(self, feature: str | None = None, use_weights: bool = True) -> Lattice:
        entries = self.entries
        try:
            if not (first := entries[0]).words and first.fields[-1].strip() == "-inf":
                raise InputError(f"line {first.line} marks a sentence that failed when the list was made")
            scores = [entry.score(feature) for entry in entries] if use_weights else None
            tree = Lattice.from_strings([entry.words for entry in entries], scores)
            if not self.bare_ids or tree.words is None:
                return tree
            if not all(map(ID.fullmatch, tree.words)):
                raise InputError(f"the list begins with integer ids, but has words from line {first.line}")
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        return replace(tree, labels=np.array(list(map(int, tree.words)), np.int64)[tree.labels], words=None)


@dataclass(frozen=True)
class NbestFile(LineFile):
    """Yields the list of each id from 0 in turn, and None for an id that is skipped."""

    def __iter__(self) -> Iterator[NbestList | None]:
        return self.lists(read_lines(self.path))

    def lists(self, text: Iterable[str]) -> Iterator[NbestList | None]:
        """From the lines of this file, for a caller that has begun to read them."""
        lines = self._lines(text)
        first_lines = list(islice(lines, _LINES_TO_JUDGE))
        first = [entry.words for entry in starmap(_entry, first_lines)]
        bare_ids = any(first) and all(map(ID.fullmatch, chain.from_iterable(first)))
        verbatim = is_running_text(first)
        expected = 0
        for number, group in groupby(chain(first_lines, lines), itemgetter(0)):
            listed = list(group)
            place = f"{self}, line {listed[0][1]}: id {number}"
            if number < expected:
                raise SetupError(
                    f"{place} is out of order; ids count source lines from 0, so sort the list with `sort -s -n -k1,1`"
                )
            if number - expected > MAX_SKIPPED_IDS:
                raise SetupError(
                    f"{place} skips {number - expected:,} ids, over the limit of {MAX_SKIPPED_IDS:,}; "
                    "number the entries by their source lines, from 0"
                )
            yield from repeat(None, number - expected)
            yield NbestList(str(self), listed, bare_ids, verbatim)
            expected = number + 1

    def entries(self) -> Iterator[Entry]:
        return starmap(_entry, self._lines(read_lines(self.path)))

    def _lines(self, text: Iterable[str]) -> Iterator[_Line]:
        entry_id = 0
        last_field = None
        try:
            for number, line in filled_lines(text):
                field, separator, rest = line.partition("|||")
                if field != last_field or not separator:
                    if not separator or not ID.fullmatch(field.strip()):
                        raise InputError(f"line {number} of {self} should begin `id ||| text`, with ids from 0")
                    entry_id = int(field)
                    last_field = field
                yield entry_id, number, rest
        except InputError as error:
            raise SetupError(f"the n-best list: {error}") from None


def _entry(entry_id: int, number: int, rest: str) -> Entry:
    fields = rest.split("|||")
    return Entry(entry_id, number, _with_features_joined(fields) if len(fields) > 3 else fields)


def _with_features_joined(fields: list[str]) -> list[str]:
    """Marian puts alignments and word scores in fields of their own, before the features. A total has no `=`."""
    end = 2
    while end + 1 < len(fields) and "=" in fields[end]:
        end += 1
    return fields if end == 2 else [fields[0], " ".join(fields[1:end]), *fields[end:]]
