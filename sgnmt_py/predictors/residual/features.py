"""The features of a token, and how their weights are learned and summed. A feature is a hashed slot of one table.

A token has one feature for each of its n-grams. It also has a *trigger* (Rosenfeld 1996) for each piece of the
source, which tells apart whether the output has had the token already.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgnmt_py.arrays import Int32s, Ints, compiled, inlined, int64
from sgnmt_py.hashing import first_slot, mix

Singles = NDArray[np.float32]
Steps = NDArray[np.int16]

STEP = 1 / 1024  # a stored weight is a whole number of these
_ORDER = 4
_NGRAM, _TRIGGER, _SPENT_TRIGGER = 1, 2, 3
_START = -1
# Chosen on the dev sets of captions and software text.
_TRIGGERS_NORM = 1.8  # of all of a token's triggers together, where an n-gram has 1
_LEARNING_RATE = 0.15
_FIRST_ENERGY = 0.05
_LEAST_PROBABILITY = 0.01  # a token that the model finds less likely teaches too little


class Readings(NamedTuple):
    """Sentence pairs in pieces, with the model's likeliest tokens at each place of the translations."""

    sources: Ints  # end to end
    source_offsets: Ints
    targets: Ints  # end to end, each with its end token
    target_offsets: Ints
    rivals: Int32s  # [target tokens, width]
    probabilities: Singles  # [target tokens, width]


@inlined
def _list_slots(source: Ints, prefix: Ints, token: int, size: int, slots: Ints) -> None:
    """Those of the n-grams, and then those of the triggers."""
    context = _NGRAM
    for order in range(_ORDER):
        slots[order] = first_slot(mix(context, token), size)
        context = mix(context, prefix[-1 - order] if order < len(prefix) else _START)
    kind = _TRIGGER
    for earlier in prefix:
        kind = _SPENT_TRIGGER if earlier == token else kind
    for place, piece in enumerate(source):
        slots[_ORDER + place] = first_slot(mix(mix(mix(0, kind), piece), token), size)


@inlined
def _value(feature: int, source: Ints) -> float:
    return 1.0 if feature < _ORDER else _TRIGGERS_NORM / math.sqrt(len(source))


@inlined
def score(weights: Singles | Steps, source: Ints, prefix: Ints, token: int, slots: Ints) -> float:
    """`slots` needs the `room_for` the source, and is left holding the token's features."""
    _list_slots(source, prefix, token, len(weights), slots)
    total = 0.0
    for feature in range(_ORDER + len(source)):
        total += weights[slots[feature]] * _value(feature, source)
    return total


@compiled
def room_for(source: Ints) -> Ints:
    return np.empty(_ORDER + len(source), np.int64)


@compiled
def learn(weights: Singles, energies: Singles, readings: Readings, order: Ints) -> None:
    """One pass of AdaGrad, in which logistic regression tells the corpus's tokens from the model's.

    The best score for that is the log of the ratio of their probabilities, so decoding has nothing to normalise.
    """
    for pair in order:
        source = readings.sources[readings.source_offsets[pair] : readings.source_offsets[pair + 1]]
        slots = room_for(source)
        first, end = readings.target_offsets[pair : pair + 2]
        for place in range(first, end):
            prefix = readings.targets[first:place]
            right = readings.targets[place]
            right_probability = 0.0
            for rank, rival in enumerate(readings.rivals[place]):
                probability = readings.probabilities[place, rank]
                if rival == right:
                    right_probability = probability
                elif probability >= _LEAST_PROBABILITY:
                    belief = _sigmoid(score(weights, source, prefix, int64(rival), slots))
                    _update(weights, energies, source, slots, -probability * belief)
            belief = _sigmoid(score(weights, source, prefix, right, slots))
            _update(weights, energies, source, slots, 1 - belief - right_probability * belief)


@inlined
def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@inlined
def _update(weights: Singles, energies: Singles, source: Ints, slots: Ints, slope: float) -> None:
    for feature, slot in enumerate(slots):
        gradient = slope * _value(feature, source)
        energies[slot] += gradient * gradient
        weights[slot] += _LEARNING_RATE * gradient / math.sqrt(_FIRST_ENERGY + energies[slot])
