"""Ordering rows by a hash and then by time."""

import numpy as np

from qbound.core.arrays import Floats, Ints, Keys
from qbound.core.compiled import kernel

_FEW = 32  # up to here an insertion sort is the quicker


def order_by(key: Keys, time: Floats) -> Ints:
    """The stable order by `key` and then `time`.

    NumPy sorts plain integers with vector instructions, ten times as fast as any sort on two keys.
    So each row's number replaces the low bits of its hash, and a kernel settles what that leaves.
    """
    low = np.uint64((1 << len(key).bit_length()) - 1)
    packed = key & ~low
    packed |= np.arange(len(key), dtype=np.uint64)
    packed.sort()
    order = (packed & low).view(np.int64)
    for start, stop in _settle_short_groups(order, packed, low, key, time):
        rows = order[start:stop]
        rows[:] = rows[np.lexsort((time[rows], key[rows]))]
    return order


@kernel
def _settle_short_groups(
    order: Ints, packed: Keys, low: np.uint64, key: Keys, time: Floats
) -> list[tuple[int, int]]:
    """Sort the rows that share their high bits, and return the long groups that still need it."""
    unsettled, start, disordered = [], 0, False
    for i in range(1, len(order) + 1):
        if i == len(order) or packed[i] ^ packed[start] > low:
            if disordered:
                unsettled.append((start, i))
            start, disordered = i, False
            continue
        row, place = order[i], i
        while place > start and not disordered:
            before = order[place - 1]
            if (key[before], time[before]) <= (key[row], time[row]):
                break
            order[place], place = before, place - 1
            disordered = i - place > _FEW
        order[place] = row
    return unsettled
