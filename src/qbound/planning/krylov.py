"""(I − γP)x = b for a large sparse chain: BiCGSTAB, with symmetric Gauss–Seidel as preconditioner.

With each row divided by its diagonal entry, the system is I − L − U. BiCGSTAB solves
(I − L)⁻¹(I − L − U)(I − U)⁻¹ y = (I − L)⁻¹b, and x = (I − U)⁻¹y. In Eisenstat's form (1981) a
product with that matrix is one pass over the entries, like a plain one, and far fewer are needed.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from qbound.core.arrays import Floats, Ints
from qbound.core.compiled import kernel

MOST_STEPS = 300

# A triangle's rows, columns and entries, in an order in which they can be substituted.
Triangle = tuple[NDArray[np.uint32], NDArray[np.uint32], Floats]


class Splitting(NamedTuple):
    """I − γP, as `diagonal` × (I − `lower` − `upper`)."""

    diagonal: Floats
    lower: Triangle
    upper: Triangle

    @classmethod
    def of(cls, step: sp.csr_array, gamma: float) -> "Splitting":
        """That of a chain with this P."""
        offsets, target = (
            each.astype(np.int64, copy=False) for each in (step.indptr, step.indices)
        )
        diagonal = 1 - gamma * step.diagonal()
        return cls(diagonal, *_triangles(offsets, target, step.data, gamma / diagonal))

    def solve(self, right: Floats, guess: Floats, transposed: bool, tolerance: float) -> Floats:
        """x, once the residual's length is about that share of b's, or else the last iterate."""
        lower, upper, error = self.lower, self.upper, tolerance * float(np.linalg.norm(right))
        if transposed:
            lower, upper, guess = _flipped(upper), _flipped(lower), guess * self.diagonal
        else:
            right = right / self.diagonal
        right, start = _substituted(lower, right.copy()), _applied(upper, guess)
        solution = _bicgstab(lower, upper, right, start, _shadow(len(right)), error)
        solution = _substituted(upper, solution)
        return solution / self.diagonal if transposed else solution


@lru_cache(maxsize=1)
def _shadow(size: int) -> Floats:
    """The usual one, the first residual, breaks down where it is sparse, as a start often is."""
    return np.cos(np.arange(size, dtype=np.float64))


def _flipped(triangle: Triangle) -> Triangle:
    rows, columns, entries = triangle
    return columns[::-1].copy(), rows[::-1].copy(), entries[::-1].copy()


@kernel
def _triangles(
    offsets: Ints, target: Ints, chance: Floats, scale: Floats
) -> tuple[Triangle, Triangle]:
    """The lower one fills the arrays from the front, and the upper one from the back."""
    size = len(target)
    rows, columns, entries = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size)
    front, back = 0, size
    for row in range(len(scale)):
        for i in range(offsets[row], offsets[row + 1]):
            column = target[i]
            if column != row:
                place = np.uint64(back - 1 + (column < row) * (front - back + 1))
                rows[place], columns[place], entries[place] = row, column, scale[row] * chance[i]
                front, back = front + (column < row), back - (column > row)
    lower = rows[:front], columns[:front], entries[:front]
    return lower, (rows[back:], columns[back:], entries[back:])


@kernel
def _bicgstab(
    lower: Triangle, upper: Triangle, right: Floats, y: Floats, shadow: Floats, error: float
) -> Floats:
    """Van der Vorst's (1992) method, from y and in place. A breakdown ends it with NaN."""
    size = len(y)
    r, p, v, t, spare = right.copy(), np.zeros(size), np.zeros(size), np.empty(size), np.empty(size)
    _add(r, -1.0, _product(lower, upper, y, t, spare))
    rho = alpha = omega = 1.0
    for _ in range(MOST_STEPS):
        if not np.dot(r, r) > error**2:
            break
        before, rho = rho, np.dot(shadow, r)
        beta = rho / before * alpha / omega
        for i in range(size):
            p[i] = r[i] + beta * (p[i] - omega * v[i])
        alpha = rho / np.dot(shadow, _product(lower, upper, p, v, spare))
        _add(y, alpha, p)
        _add(r, -alpha, v)
        if not np.dot(r, r) > error**2:
            break
        omega = np.dot(_product(lower, upper, r, t, spare), r) / np.dot(t, t)
        _add(y, omega, r)
        _add(r, -omega, t)
    return y


@kernel
def _product(lower: Triangle, upper: Triangle, y: Floats, out: Floats, spare: Floats) -> Floats:
    """x + (I − L)⁻¹(y − x), for x = (I − U)⁻¹y."""
    for i in range(len(y)):
        spare[i] = y[i]
    _substituted(upper, spare)
    for i in range(len(y)):
        out[i] = y[i] - spare[i]
    _add(_substituted(lower, out), 1.0, spare)
    return out


@kernel
def _add(x: Floats, factor: float, other: Floats) -> None:
    for i in range(len(x)):
        x[i] += factor * other[i]


@kernel
def _substituted(triangle: Triangle, x: Floats) -> Floats:
    """(I − T)⁻¹x, in place. One flat loop has no short rows, whose ends the processor misjudges."""
    rows, columns, entries = triangle
    for i in range(len(entries)):
        x[rows[i]] += entries[i] * x[columns[i]]
    return x


@kernel
def _applied(triangle: Triangle, x: Floats) -> Floats:
    """(I − T)x."""
    rows, columns, entries = triangle
    product = x.copy()
    for i in range(len(entries)):
        product[rows[i]] -= entries[i] * x[columns[i]]
    return product
