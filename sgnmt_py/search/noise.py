"""Random numbers that are hashes of what they are for, so that none depends on the batch or on what was drawn before.

A key stands for one draw, and gives each token its own Gumbel noise. The token with the highest logit plus noise is a
sample from the softmax of the logits.

Gumbel noise is minus the log of an exponential waiting time. Such times have no memory, so a block of tokens can be
given its least time first, and its other tokens a further wait. Looking for much noise then skips most blocks.
"""

import hashlib
import math

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, inlined

_BITS = 52
_BLOCK = 32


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
def _uniform(key: int, value: int) -> float:
    return (np.int64(_hash(key, value) >> np.uint64(64 - _BITS)) + 0.5) / 2**_BITS


@inlined
def _block_uniform(key: int, block: int) -> float:
    return _uniform(key, 3 * block)


@inlined
def _first_wait(key: int, block: int) -> float:
    """The least of a block's waiting times."""
    return -math.log(_block_uniform(key, block)) / _BLOCK


@inlined
def _first_token(key: int, block: int) -> int:
    return block * _BLOCK + int(_uniform(key, 3 * block + 1) * _BLOCK)


@inlined
def _further_uniform(key: int, token: int) -> float:
    """Minus its log is how much longer than the block's first token another one waits."""
    return _uniform(key, 3 * token + 2)


@inlined
def gumbel(key: int, token: int) -> float:
    block = token // _BLOCK
    further = 0.0 if token == _first_token(key, block) else -math.log(_further_uniform(key, token))
    return -math.log(_first_wait(key, block) + further)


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
        longest_wait = math.exp(-floors[index])
        least_for_block = math.exp(-longest_wait * _BLOCK)
        for block in range(-(-tokens // _BLOCK)):
            if _block_uniform(key, block) < least_for_block:
                continue
            first = _first_token(key, block)
            least_uniform = math.exp(_first_wait(key, block) - longest_wait)
            for token in range(block * _BLOCK, min((block + 1) * _BLOCK, tokens)):
                if token == first or _further_uniform(key, token) >= least_uniform:
                    indices.append(index)
                    found.append(token)
    return np.array(indices, np.int64), np.array(found, np.int64)
