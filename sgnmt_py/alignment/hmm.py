"""The HMM alignment model (Vogel et al. 1996) of one sentence pair, in one direction.

Its states are the words of one sentence, and it emits those of the other. A word may also come from the null word,
which leaves the state as it is. The first jump is from before the first state, and the last goes past the last.
"""

import numpy as np

from sgnmt_py.arrays import Floats, compiled, inlined

REACH = 6
"""A table of jumps has a weight for each distance from -REACH to REACH. Its last entry is shared by all others."""
JUMPS = 2 * REACH + 2


@compiled
def posteriors(emissions: Floats, nulls: Floats, jumps: Floats) -> Floats:
    """[words, states]: how likely each word is to come from each state. What a row lacks of 1 is the null word's.

    `emissions` has that shape too, and `nulls` has each word's emission from the null word.
    """
    words, states = emissions.shape
    size = states + 2
    far = jumps[-1] / size
    backward_taps = jumps[:-1] - far
    forward_taps = backward_taps[::-1].copy()
    padded = np.zeros(size + 2 * REACH)
    inside = padded[REACH : REACH + size]
    spread = np.empty(size)

    inside[1:] = 1.0
    _jump(padded, backward_taps, far, spread)
    norms = 1 / spread  # [size]: makes the jumps from each state sum to 1

    found = np.empty((words, states))
    scales = np.empty(words)
    forward = np.zeros(size)
    forward[0] = 1.0
    for word in range(words):
        for state in range(size):
            inside[state] = forward[state] * norms[state]
        _jump(padded, forward_taps, far, spread)
        for state in range(states):
            found[word, state] = spread[state + 1] * emissions[word, state]
        scale = scales[word] = 1 / (nulls[word] + _sum(found[word]))
        stay = nulls[word] * scale
        forward[0] *= stay
        for state in range(states):
            found[word, state] *= scale
            forward[state + 1] = forward[state + 1] * stay + found[word, state]

    inside[:] = 0.0
    inside[-1] = 1.0
    _jump(padded, backward_taps, far, spread)
    backward = spread * norms
    backward /= _sum(backward * forward)
    inside[-1] = 0.0
    for word in range(words - 1, -1, -1):
        for state in range(states):
            found[word, state] *= backward[state + 1]
            inside[state + 1] = backward[state + 1] * emissions[word, state]
        _jump(padded, backward_taps, far, spread)
        null, scale = nulls[word], scales[word]
        for state in range(size):
            backward[state] = (spread[state] * norms[state] + backward[state] * null) * scale
    return found


@inlined
def jump_of(distance: int) -> int:
    """Its entry in a table of jumps."""
    return distance + REACH if abs(distance) <= REACH else JUMPS - 1


@inlined
def _jump(padded: Floats, taps: Floats, far: float, spread: Floats) -> None:
    """All far jumps weigh the same, so this is a sum and a short convolution, not a product with a matrix."""
    everywhere = far * _sum(padded[REACH:-REACH])
    for state in range(len(spread)):
        total = everywhere
        for tap in range(2 * REACH + 1):
            total += taps[tap] * padded[state + tap]
        spread[state] = total


@inlined
def _sum(values: Floats) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total
