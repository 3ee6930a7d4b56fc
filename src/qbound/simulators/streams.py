"""Random bits as a pure function of (seed, sweep, pair).

With no generator state to carry, a sample is the same whichever thread, block or worker draws it,
and a saved run continues from its count of sweeps alone. A sweep's two keys come from SplitMix64.
A pair's bits take only 32-bit multiplications, which AVX2 does eight at a time.
"""

import ctypes
from typing import Any

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from qbound.core.arrays import Floats, Ints, Keys
from qbound.core.compiled import kernel
from qbound.core.hashing import GOLDEN, mixed

Words = NDArray[np.uint32]

MOST_SEED = 2**64 - 1


@kernel
def stream_of(seed: uint64) -> uint64:
    """Where a seed's stream starts. Neighbouring seeds start far apart."""
    return mixed(seed + GOLDEN)


@kernel
def sweep_keys(stream: uint64, sweep: int) -> tuple[uint32, uint32]:
    """The two keys from which all the bits of a sweep are made."""
    key = mixed(stream + uint64(sweep) * GOLDEN)
    return uint32(key), uint32(key >> uint64(32))


@kernel
def keys_of_sweeps(seed: uint64, first: int, count: int) -> tuple[Words, Words]:
    """`sweep_keys` for `count` sweeps of one run."""
    low, high, stream = np.empty(count, np.uint32), np.empty(count, np.uint32), stream_of(seed)
    for t in range(count):
        low[t], high[t] = sweep_keys(stream, first + t)
    return low, high


@kernel
def streams_of(seeds: Keys) -> Keys:
    """`stream_of` each seed."""
    return np.array([stream_of(seed) for seed in seeds])


@kernel
def bits(low: uint32, high: uint32, pair: int) -> np.int32:
    """A uniform int32 for one pair in the sweep with these keys."""
    x = uint32(low + uint32(pair * 0x9E3779B9))
    x = uint32(uint32(x ^ (x >> uint32(16))) * uint32(0x21F0AAAD))
    x = uint32(uint32(uint32(x ^ (x >> uint32(15))) + high) * uint32(0x735A2D97))
    x = uint32(uint32(x ^ (x >> uint32(15))) * uint32(0x846CA68B))
    return np.int32(x ^ (x >> uint32(16)))


def cuts_of(cumulative: Floats) -> Ints:
    """For each cumulative probability c, the int32 that `bits` exceeds with chance 1 − c."""
    return (np.ceil(cumulative * 2.0**32) - (2.0**31 + 1)).astype(np.int32)


def derived_seed(seed: int, *key: int) -> int:
    """The seed of another stream, which is independent of this seed's for every `key`."""
    return int(np.random.SeedSequence(seed, spawn_key=[*key, 0]).generate_state(1, uint64)[0])


def generator(seed: int, *key: int, source: Any = np.random.PCG64) -> np.random.Generator:
    """What a user's step draws from, for the sweeps that `key` names."""
    return np.random.Generator(source(np.random.SeedSequence(seed, spawn_key=key)))


def restartable(seed: int, *key: int) -> tuple[np.random.Generator, Keys]:
    """A generator, and a view of its state through which compiled code can `restart` it.

    SFC64's state is four words, and a fifth for half a word that it has drawn and not yet used.
    The view is valid for as long as the generator is held.
    """
    source = np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key))
    state = (ctypes.c_uint64 * 5).from_address(source.ctypes.state_address)
    return np.random.Generator(source), np.ctypeslib.as_array(state)


@kernel
def restart(state: Keys, seed: uint64, sweep: int) -> None:
    """Put a `restartable` generator where the numbers of this sweep begin."""
    key = mixed(stream_of(seed) + uint64(sweep) * GOLDEN)
    for word in range(3):
        key += GOLDEN
        state[word] = mixed(key)
    state[3], state[4] = 1, 0
