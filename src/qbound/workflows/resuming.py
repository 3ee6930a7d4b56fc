"""Where the runs of an `estimate` begin: at their seeds, or where earlier results stopped."""

import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from qbound.core.errors import InputError, check_whole
from qbound.qstar.averaged_q import AveragedQ, Run
from qbound.results.estimate import Estimate, Subject
from qbound.results.load import load
from qbound.simulators.model import Model
from qbound.simulators.streams import MOST_SEED
from qbound.simulators.sweeps import Sampler
from qbound.simulators.tabular import TableSampler


def starting_point(
    subject: Subject, method: Any, seed: Any, resume: Any
) -> tuple[list[Run], AveragedQ, bool]:
    """The runs, their method, and whether the caller asked for a list of results."""
    if method is not None and not isinstance(method, AveragedQ):
        raise InputError(f"method is {method!r}; give qbound.AveragedQ(...), or leave it out.")
    seeds = None if seed is None else [_checked(one) for one in _listed("seed", seed)]
    if resume is None:
        method = method or AveragedQ()
        blank = Run.fresh(0, subject.pairs, method)
        return [Run(one, *blank[1:]) for one in seeds or [0]], method, _is_several(seed)
    earlier = [_earlier(one, subject) for one in _listed("resume", resume)]
    own = earlier[0].settings["method"]
    if any(result.settings["method"] != own for result in earlier):
        raise InputError("The results in resume have different methods; continue them apart.")
    runs = [result._run for result in earlier]
    if method not in (None, AveragedQ(**own)) or seeds not in (None, [run.seed for run in runs]):
        raise InputError("A resumed run keeps its own seed and method; leave them out.")
    return runs, AveragedQ(**own), _is_several(resume)


def fingerprint(model: Model, sampler: Sampler) -> str:
    """A checksum of the discount, the pairs and, where they are known, their outcomes."""
    pairs = model.pairs
    labels = "\n".join([repr(float(model.gamma)), *pairs.states.text, *pairs.actions.text])
    checksum = zlib.crc32(labels.encode())
    arrays: list[Any] = [pairs.state.astype(np.int64), pairs.action.astype(np.int64)]
    if isinstance(sampler, TableSampler):
        arrays += [*sampler.table[1:], sampler.deviation]
    for array in arrays:
        checksum = zlib.crc32(b"" if array is None else np.ascontiguousarray(array).data, checksum)
    return f"{checksum:08x}"


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _listed(name: str, value: Any) -> list[Any]:
    values = list(value) if _is_several(value) else [value]
    if not values:
        raise InputError(f"{name} is empty; give at least one.")
    return values


def _checked(seed: Any) -> int:
    if check_whole("seed", seed, 0) > MOST_SEED:
        raise InputError(f"seed is {seed}; give one below 2⁶⁴.")
    return int(seed)


def _earlier(source: Any, subject: Subject) -> Estimate:
    result = load(Path(source)) if isinstance(source, str | PathLike) else source
    if not isinstance(result, Estimate):
        raise InputError(
            f"resume is a {type(result).__name__}; give a result of estimate, or its folder."
        )
    if result._subject.fingerprint != subject.fingerprint:
        raise InputError(
            f"The run in resume began on another model, with gamma {result.settings['gamma']:g} "
            f"and {len(result.q):,} pairs. Give that same model and gamma, or start afresh."
        )
    return result
