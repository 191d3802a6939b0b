"""Random numbers that are hashes of what they are for, so that none depends on the batch or on what was drawn before.

A key stands for one draw, and gives each token its own Gumbel noise. The token with the highest logit plus noise is a
sample from the softmax of the logits.
"""

import hashlib
import math

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, inlined

_BITS = 53
_BLOCK = 64  # tokens whose hashes are first looked at together, in vector registers


def key_of(seed: int, text: str) -> int:
    digest = hashlib.blake2b(f"{seed} {text}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@inlined
def _hash(key: int, value: int) -> np.uint64:
    """SplitMix64: output number `value` of the generator that `key` seeds."""
    code = np.uint64(key) + (np.uint64(value) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    code = (code ^ code >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    code = (code ^ code >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return code ^ code >> np.uint64(31)


@inlined
def _uniform(key: int, token: int) -> np.int64:
    """From 0 to `2 ** _BITS`. The lower it is, the higher the noise."""
    return np.int64(_hash(key, token) >> np.uint64(64 - _BITS))


@inlined
def gumbel(key: int, token: int) -> float:
    return -math.log(-math.log1p(-(_uniform(key, token) + 0.5) / 2**_BITS))


@compiled
def gumbels(keys: Ints, tokens: Ints) -> Floats:
    noise = np.empty(len(keys))
    for index, key in enumerate(keys):
        noise[index] = gumbel(key, tokens[index])
    return noise


@compiled
def subkeys(keys: Ints, values: Ints) -> Ints:
    """An independent key for each pair."""
    derived = np.empty(len(keys), np.int64)
    for index, key in enumerate(keys):
        derived[index] = np.int64(_hash(key, values[index]))
    return derived


@compiled
def noisier_than(keys: Ints, floors: Floats, tokens: int) -> tuple[Ints, Ints]:
    """Each pair of a key's index and one of the first `tokens` whose noise is above that key's floor."""
    indices = []
    found = []
    for index, key in enumerate(keys):
        ceiling = np.int64(-math.expm1(-math.exp(-floors[index])) * 2**_BITS)
        for start in range(0, tokens, _BLOCK):
            hits = 0
            for offset in range(_BLOCK):
                hits += _uniform(key, start + offset) <= ceiling
            for token in range(start, min(start + _BLOCK, tokens) if hits else 0):
                if _uniform(key, token) <= ceiling:
                    indices.append(index)
                    found.append(token)
    return np.array(indices, np.int64), np.array(found, np.int64)
