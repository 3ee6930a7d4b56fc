"""Array types, and sums over the segments of a sparse row layout."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Entry = TypeVar("Entry", bound=np.generic)


def sum_by(group: Ints, values: NDArray[Any], size: int) -> Floats:
    """The sum of `values` in each of `size` groups."""
    return np.bincount(group, values, size).astype(np.float64, copy=False)


def max_by(group: Ints, values: Floats, size: int) -> Floats:
    """The largest of `values` in each of `size` groups; -inf for an empty group."""
    largest = np.full(size, -np.inf)
    # An unpickled dtype, which cached kernels return too, would make `at` thirty times as slow.
    np.maximum.at(largest, group, values.astype(np.float64))
    return largest


def ratio(top: NDArray[Any], bottom: NDArray[Any], otherwise: float = 0.0) -> Floats:
    """top / bottom, and `otherwise` where bottom is 0."""
    out = np.full(np.broadcast_shapes(top.shape, bottom.shape), otherwise)
    np.divide(top, bottom, out=out, where=bottom != 0)
    return out


def centred(group: Ints, values: Floats, weight: Floats | None = None) -> Floats:
    """The values less their group's mean, or weighted mean."""
    total = np.bincount(group, values if weight is None else weight * values)
    return values - ratio(total, np.bincount(group, weight))[group]


def offsets_of(group: Ints, size: int) -> Ints:
    """Where each of `size` groups begins in a sorted array of group numbers, and its length."""
    return np.concatenate([[0], np.cumsum(np.bincount(group, minlength=size))])


def groups_of(offsets: Ints) -> Ints:
    """The inverse of `offsets_of`: the group of each element."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def row_dot(first: Floats, second: Floats) -> Floats:
    """The dot product of each row of one matrix with the same row of another."""
    products: Floats = np.einsum("ij,ij->i", first, second)
    return products


def taken(table: NDArray[Entry], column: Ints) -> NDArray[Entry]:
    """One entry of each row, such as that of the row's own action."""
    return table[np.arange(len(column)), column]
