"""A model held as dense or sparse arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from qbound.core.arrays import Floats, Mask, groups_of
from qbound.core.errors import InputError
from qbound.core.labels import Labels
from qbound.core.mdp import Outcomes
from qbound.core.pairs import Pairs
from qbound.io.models.checks import Parts, checked
from qbound.io.models.names import labels_of, numbers, terminal_mask

Names = Iterable[Any] | None


def parts_of_arrays(
    transitions: Any,
    rewards: Any,
    reward_variance: Any,
    labels: tuple[Names, Names],
    start: Any,
    terminal: Any,
) -> Parts:
    """See `MDP.from_arrays`."""
    matrix = _pairs_by_states(transitions)
    shape = matrix.shape[1], matrix.shape[0] // matrix.shape[1]
    states, actions = _labels("state", labels[0], shape[0]), _labels("action", labels[1], shape[1])
    reward, offered = _rewards(rewards, matrix, shape)
    variance = _by_outcome(_variances(reward_variance, shape), matrix)
    if not offered.all():
        kept = np.repeat(offered, np.diff(matrix.indptr))
        matrix, reward, variance = matrix[np.flatnonzero(offered)], reward[kept], variance[kept]
    pairs = Pairs(states, actions, *np.divmod(np.flatnonzero(offered), shape[1]))
    offsets, successor = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    outcomes = Outcomes(offsets, successor, matrix.data, reward, variance)
    return checked(pairs, outcomes, start, terminal_mask(states, terminal))


def _array(name: str, values: Any) -> Any:
    return values if sp.issparse(values) else numbers(name, values)


def _pairs_by_states(transitions: Any) -> sp.csr_array:
    array = _array("transitions", transitions)
    shape = array.shape
    cube = len(shape) == 3 and shape[0] == shape[2]
    if 0 in shape or not (cube or (len(shape) == 2 and shape[0] % shape[1] == 0)):
        raise InputError(
            f"transitions has the shape {list(shape)}; give [S, A, S] (state, action, next state), "
            "or a sparse matrix [S·A, S]."
        )
    return sp.csr_array(array.reshape((-1, shape[-1])) if cube else array).astype(np.float64)


def _labels(name: str, given: Names, count: int) -> Labels:
    labels = Labels.numbered(name, count) if given is None else labels_of(name, given)
    if len(labels) != count:
        raise InputError(f"{name}s has {len(labels):,} labels, but transitions needs {count:,}.")
    return labels


def _rewards(rewards: Any, matrix: sp.csr_array, shape: tuple[int, int]) -> tuple[Floats, Mask]:
    """The reward of each outcome, and whether each pair is offered."""
    array = _array("rewards", rewards)
    if array.shape in (shape, matrix.shape[:1]):
        flat = (
            (array if isinstance(array, np.ndarray) else array.toarray()).ravel().astype(np.float64)
        )
        return _by_outcome(flat, matrix), flat != -np.inf
    if array.shape not in ((*shape, shape[0]), matrix.shape):
        raise InputError(
            f"rewards has the shape {list(array.shape)}; give {list(shape)} (state, action) or "
            f"{[*shape, shape[0]]} (state, action, next state)."
        )
    table, at = array.reshape(matrix.shape), (groups_of(matrix.indptr), matrix.indices)
    if isinstance(table, np.ndarray):
        return table[at], table.max(axis=1) != -np.inf
    return np.ravel(table.tocsr()[at]).astype(np.float64), np.ones(matrix.shape[0], np.bool_)


def _variances(reward_variance: Any, shape: tuple[int, int]) -> Floats:
    variance = numbers("reward_variance", reward_variance)
    if variance.shape not in ((), shape):
        raise InputError(f"reward_variance must be one number, or have the shape {list(shape)}.")
    return np.broadcast_to(variance, shape).ravel()


def _by_outcome(values: Floats, matrix: sp.csr_array) -> Floats:
    return np.repeat(values, np.diff(matrix.indptr)) if values.any() else np.zeros(matrix.nnz)
