"""The mixing function of SplitMix64 (Steele, Lea and Flood, 2014).

Labels' hashes, the split and the sweeps' samples all rest on it, so it must never change.
"""

from typing import TypeVar

from numpy import uint64

from qbound.core.arrays import Keys
from qbound.core.compiled import kernel

GOLDEN = uint64(0x9E3779B97F4A7C15)  # the generator's increment

Bits = TypeVar("Bits", uint64, Keys)


@kernel
def mixed(z: Bits) -> Bits:
    """A shuffle of the 64-bit numbers, for one or for an array of them."""
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))
