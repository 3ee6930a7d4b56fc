"""Continuing earlier results of `estimate`, which keep their model, method and question."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from qbound.core.errors import InputError, check_whole
from qbound.io.models.names import as_given
from qbound.policies.policy import Policy
from qbound.qstar.averaged_q import AveragedQ, own_step_sizes
from qbound.qstar.job import Job
from qbound.qstar.replicate import Replicate
from qbound.results.estimate import Estimate
from qbound.results.load import load
from qbound.simulators.discovery import explored
from qbound.simulators.functions import FunctionSampler
from qbound.simulators.spelling import restored
from qbound.simulators.streams import MOST_SEED, generator
from qbound.simulators.sweeps import Sampler
from qbound.simulators.tabular import TableSampler
from qbound.workflows.asking import Asked

# The settings that a run keeps, each with the value that stands for leaving it out.
KEPT = {"horizon": None, "criterion": "discounted", "common_random_numbers": False}
MAYBE_FUNCTIONS = "policy", "baseline", "terminal_reward"  # and so may not have been saved


def is_several(value: Any) -> bool:
    """Whether `seed` or `resume` asks for a list of results."""
    return isinstance(value, Iterable) and not isinstance(value, str)


def seeds_of(seed: Any) -> list[int]:
    """`seed`, checked."""
    seeds = [check_whole("seed", one, 0) for one in _listed("seed", seed)]
    if max(seeds) > MOST_SEED:
        raise InputError(f"seed is {max(seeds)}; give one below 2⁶⁴.", "seed")
    return seeds


def earlier_results(resume: Any) -> list[Estimate]:
    """`resume`, opened and checked."""
    results = [_opened(one) for one in _listed("resume", resume)]
    for name in ("method", *KEPT, *MAYBE_FUNCTIONS):
        if any(result.settings.get(name) != results[0].settings.get(name) for result in results):
            raise InputError(f"The results in resume have different {name}s; continue them apart.")
    return results


def inherited(keywords: dict[str, Any], earlier: list[Estimate]) -> dict[str, Any]:
    """The keywords of a call, with those that it leaves out as the `earlier` results had them."""
    first, keywords = earlier[0], dict(keywords)
    settings = first.settings
    for name, unset in KEPT.items():
        if keywords[name] not in (unset, own := settings.get(name, unset)):
            raise _changed(name)
        keywords[name] = own
    for name in MAYBE_FUNCTIONS:
        if keywords[name] is None:
            keywords[name] = (first._sampled.given or {}).get(name, _saved(first, name))
        elif name not in settings and name != "terminal_reward":
            raise _changed(name)
    for name in ("checkpoints", "reward_range"):
        keywords[name] = settings.get(name) if keywords[name] is None else keywords[name]
    if keywords["until"] is None and keywords["steps"] is None and "until" in settings:
        keywords["until"] = settings["until"]
        if keywords["precision"] is None:
            keywords["precision"] = settings["precision"]
    seeds = [result.settings["seed"] for result in earlier]
    if keywords["seed"] is not None and seeds_of(keywords["seed"]) != seeds:
        raise _changed("seed and method")
    return keywords | {"method": _method(keywords["method"], earlier)}


def continued(job: Job, asked: Asked, earlier: list[Estimate]) -> list[Replicate]:
    """The replicates of `earlier`, if this is their model and their question."""
    own, replicates = model_checksum(job.sampler), []
    for result in earlier:
        if result._subject.fingerprint != own:
            gamma, pairs = result.settings["gamma"], len(result._subject.pairs)
            discount = "" if gamma is None else f"gamma {gamma:g} and "
            raise InputError(
                f"The run in resume began on another model, with {discount}{pairs:,} pairs. "
                "Give that same model and gamma, or start afresh."
            )
        replicate = _with_states(job.sampler, result)
        _check_question(asked, job.sampler_of(replicate), result)
        replicates.append(replicate)
    return replicates


def model_checksum(sampler: Sampler) -> str:
    """A checksum of the discount, the pairs and, where they are known, their outcomes."""
    model, pairs = sampler.model, sampler.model.pairs
    labels = "\n".join([repr(float(model.gamma)), *pairs.states.text, *pairs.actions.text])
    labels += "\ntimed" * model.timed
    checksum = zlib.crc32(labels.encode())
    arrays: list[Any] = [pairs.state.astype(np.int64), pairs.action.astype(np.int64)]
    if isinstance(sampler, TableSampler):
        arrays += [*sampler.table[1:], sampler.deviation, sampler.model.outcomes.duration]
    elif getattr(model, "_discovers", False):
        arrays.append(model.start)
    for array in arrays:
        checksum = zlib.crc32(b"" if array is None else np.ascontiguousarray(array).data, checksum)
    return f"{checksum:08x}"


def step_sample(method: AveragedQ, sweeps: int) -> tuple[float, ...]:
    """A few of a user's step sizes, by which a saved run knows the function again."""
    if method.step is None:
        return ()
    return tuple(own_step_sizes(method.step, [1, (sweeps + 1) // 2, sweeps]).tolist())


def _listed(name: str, value: Any) -> list[Any]:
    values = list(value) if is_several(value) else [value]
    if not values:
        raise InputError(f"{name} is empty; give at least one.")
    return values


def _opened(source: Any) -> Estimate:
    result = load(Path(source)) if isinstance(source, str | PathLike) else source
    if not isinstance(result, Estimate):
        raise InputError(
            f"resume is a {type(result).__name__}; give a result of estimate, or its folder."
        )
    if result._sampled.replicate is None:
        raise InputError("The result in resume is from a log, which has no more samples to give.")
    return result


def _changed(name: str) -> InputError:
    return InputError(f"A resumed run keeps its own {name}; leave that out, or start afresh.", name)


def _saved(result: Estimate, name: str) -> Any:
    """A part of the question, as far as it was saved: a function has become a table."""
    if name == "terminal_reward":
        if isinstance(paid := result.settings.get(name), str):
            raise InputError(
                "A function is not saved, so give the run's terminal_reward again.",
                "terminal_reward",
            )
        return paid
    probability = result._bands.probability if name == "policy" else result._bands.baseline
    return None if probability is None else Policy.over(result._rows, probability)


def _method(given: Any, earlier: list[Estimate]) -> AveragedQ:
    first = earlier[0]
    own = {name: value for name, value in first.settings["method"].items() if name != "step"}
    step = (first._sampled.given or {}).get("step")
    has_own_step = "step" in first.settings["method"]
    if has_own_step and (step := getattr(given, "step", None) or step) is None:
        raise InputError("A function is not saved, so give the run's method, with its step, again.")
    method = AveragedQ(**own, step=step)
    same = np.allclose(step_sample(method, first.steps), first._sampled.step_sizes, 1e-12, 0)
    if given not in (None, method) or not same:
        raise _changed("seed and method")
    return method


def _with_states(sampler: Sampler, result: Estimate) -> Replicate:
    """The result's replicate, with a sampler over the states that it had found."""
    replicate, subject = result._sampled.replicate, result._subject
    assert replicate is not None
    if not (isinstance(sampler, FunctionSampler) and sampler.model._discovers):
        return replicate
    states = as_given(subject.pairs.states)
    if subject.spellings is not None:
        plain = not any("{" in spelling for spelling in subject.spellings)
        examples = [] if plain else explored(sampler, sampler.model._states, generator(0))._states
        states = restored(subject.spellings, examples)
    found = sampler.model._over(states)
    if not np.array_equal(found.pairs.action, subject.pairs.action):
        raise InputError(
            "The run in resume began on another model, whose states had other actions."
        )
    return replace(replicate, sampler=replace(sampler, model=found))


def _check_question(asked: Asked, sampler: Sampler, result: Estimate) -> None:
    if asked.terminal_reward is not None:
        paid = asked.settings(sampler.model.pairs.states).get("terminal_reward")
        if paid != result.settings.get("terminal_reward"):
            raise _changed("terminal_reward")
    if asked.is_given_policy:
        question, bands = asked.laid(sampler.model)[0], result._bands
        for name, now, then in (
            ("policy", question.policy, bands.probability),
            ("baseline", question.baseline, bands.baseline),
        ):
            if now is not None and then is not None and not np.allclose(now, then, 0, 1e-9):
                raise _changed(name)
