"""Finds where the two sides of a corpus have slipped against each other, as they do when one loses a line."""

import logging
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sgnmt_py.arrays import Floats, Ints
from sgnmt_py.errors import InputError

_STRETCH = 100  # lines, over which unrelated lengths correlate within about 0.1 of 0
_MAX_OFFSET = 100
_UNRELATED = 0.4
_RELATED = 0.7
_TOLERATED_SHARE = 0.05  # A corpus that was aligned by a program has a few bad stretches.


class _Shift(NamedTuple):
    start: int  # of its stretch
    offset: int  # from a source's line to that of its translation


def check_not_shifted(sources: Ints, targets: Ints, name: str) -> None:
    """Takes the length of each line. A long sentence has a long translation, so lengths correlate where lines match."""
    starts = range(0, len(sources) - _STRETCH + 1, _STRETCH)
    shifts = [shift for start in starts if (shift := _shift_at(sources, targets, start))]
    if not shifts:
        return
    offset = shifts[0].offset
    problem = (
        f"{name}: from about line {_first_line(sources, targets, shifts[0]):,}, each translation seems to stand "
        f"{abs(offset)} line{'s' * (abs(offset) > 1)} {'below' if offset > 0 else 'above'} its source, "
        f"for about {len(shifts) * _STRETCH:,} lines; look there for a line that is lost or split"
    )
    if len(shifts) > _TOLERATED_SHARE * len(starts):
        raise InputError(problem)
    logging.getLogger(__name__).warning(f"warning: {problem}")


def _shift_at(sources: Ints, targets: Ints, start: int) -> _Shift | None:
    own = _standardised(_ranks(sources[start : start + _STRETCH]))
    if own @ _standardised(_ranks(targets[start : start + _STRETCH])) > _UNRELATED:
        return None
    first = max(start - _MAX_OFFSET, 0)
    nearby = _ranks(targets[first : start + _STRETCH + _MAX_OFFSET])
    correlations = _standardised(sliding_window_view(nearby, _STRETCH)) @ own  # [offsets]
    offset = first + int(correlations.argmax()) - start
    return _Shift(start, offset) if offset and correlations.max() > _RELATED else None


def _first_line(sources: Ints, targets: Ints, shift: _Shift) -> int:
    """The line before which lengths agree best as they stand, and after which they do at the offset."""
    lines = np.arange(max(-shift.offset, 0), shift.start + _STRETCH)
    as_they_stand = np.log1p(targets[lines]) - np.log1p(sources[lines])
    at_offset = np.log1p(targets[lines + shift.offset]) - np.log1p(sources[lines])
    usual = np.median(at_offset[-_STRETCH:])
    gains = abs(as_they_stand - usual) - abs(at_offset - usual)
    best = gains[::-1].cumsum()[::-1].argmax()
    return int(lines[best]) + min(shift.offset, 0) + 1


def _ranks(lengths: Ints) -> Ints:
    """So that a few very long or empty lines do not decide."""
    return np.sort(lengths).searchsorted(lengths)


def _standardised(values: Ints) -> Floats:
    """The product of two such rows is their correlation."""
    centred = values - values.mean(-1, keepdims=True)
    scaled: Floats = centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1)
    return scaled
