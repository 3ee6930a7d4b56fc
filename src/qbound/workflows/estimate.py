"""Q* with intervals, from a model or a simulator."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, SupportsIndex, TypedDict, Unpack, overload

from qbound.core.errors import InputError, check_number, check_whole
from qbound.core.mdp import SparseMDP
from qbound.core.parallel import as_executor
from qbound.planning.optimal import optimise
from qbound.qstar.averaged_q import AveragedQ
from qbound.qstar.bands import miss_rate
from qbound.qstar.caveats import caveats
from qbound.qstar.job import Job, Sweeping
from qbound.results.estimate import Estimate, Subject
from qbound.simulators.model import Model, check_model
from qbound.simulators.sweeps import FunctionSampler, Sampler
from qbound.simulators.tabular import TableSampler
from qbound.workflows.resuming import fingerprint, starting_point

MAX_SAMPLES_OF_MDP = 10**9
MAX_SAMPLES_OF_SIMULATOR = 10**7
MOST_STEPS = 10**15

Earlier = Estimate | str | Path
Seeds = Iterable[SupportsIndex]


class Keywords(TypedDict, total=False):
    """Those of `estimate` that do not decide whether it returns one result or a list."""

    steps: int | None
    precision: float | None
    max_samples: int | None
    method: AveragedQ | None
    level: float
    simultaneous: bool
    executor: Any


@overload
def estimate(  # type: ignore[overload-overlap]  # a str is one folder, though it is a Sequence
    model: Model,
    *,
    seed: int | None = None,
    resume: Earlier | None = None,
    **keywords: Unpack[Keywords],
) -> Estimate: ...
@overload
def estimate(
    model: Model, *, seed: Seeds, resume: None = None, **keywords: Unpack[Keywords]
) -> list[Estimate]: ...
@overload
def estimate(
    model: Model,
    *,
    seed: Seeds | None = None,
    resume: Sequence[Earlier],
    **keywords: Unpack[Keywords],
) -> list[Estimate]: ...
def estimate(
    model: Model,
    *,
    steps: int | None = None,
    precision: float | None = None,
    max_samples: int | None = None,
    method: AveragedQ | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    seed: int | Seeds | None = None,
    resume: Earlier | Sequence[Earlier] | None = None,
    executor: Any = None,
) -> Estimate | list[Estimate]:
    """Q*, V* and the greedy policy, by averaged Q-learning, as an `Estimate`.

    Give `steps`, the number of sweeps over every pair, or `precision`: sample until no half-width
    is larger, within `max_samples` (10⁹ for an MDP and 10⁷ for a Simulator). The intervals hold one
    by one or, if `simultaneous`, all at once.

    `seed` is 0 by default. A sequence of seeds gives a list of replicates, each equal to the single
    run with its seed. `resume` continues a result, its folder or a list of them, to `steps` in all,
    as if it had never stopped. `executor` runs a Simulator's samples, or the replicates.

    After Ctrl-C or an error, the exception's `partial_result` holds the finished sweeps.
    """
    model, level = check_model(model), check_number("level", level, 0, 1, "()")
    sampler: Sampler = (
        TableSampler.of(model) if isinstance(model, SparseMDP) else FunctionSampler(model)
    )
    subject = Subject(model.pairs, model.start, fingerprint(model, sampler))
    runs, method, several = starting_point(subject, method, seed, resume)
    goal = _goal(model, steps, precision, max_samples, max(run.sweeps for run in runs))
    _check_discount(model, method)
    most = goal["steps"] or goal["max_samples"] // len(model.pairs)
    miss = miss_rate(level, len(model.pairs), simultaneous)
    job = Job(model.pairs, model.gamma, sampler, method, most, goal["precision"], miss)
    settings = {"command": "estimate", "gamma": model.gamma, **goal, "method": asdict(method)}
    settings |= {"level": level, "simultaneous": bool(simultaneous)}
    sweeping = Sweeping(job, runs, as_executor(executor))
    try:
        sweeping.finish()
    except (Exception, KeyboardInterrupt) as error:
        _attach(error, _results(sweeping, subject, settings), several)
        raise
    results = _results(sweeping, subject, settings)
    return results if several else results[0]


def _goal(model: Model, steps: Any, precision: Any, max_samples: Any, done: int) -> dict[str, Any]:
    """`steps`, `precision` and `max_samples`, checked, and with the cap's default filled in."""
    if (steps is None) == (precision is None):
        raise InputError("Give either steps, a number of sweeps, or precision, a half-width.")
    if steps is not None:
        if max_samples is not None:
            raise InputError("max_samples caps a run to a precision; with steps, leave it out.")
        if (steps := check_whole("steps", steps, 1)) < done:
            raise InputError(f"steps counts all sweeps, and {done:,} are done; give at least that.")
        check_number("steps", steps, 1, MOST_STEPS)
        return {"steps": steps, "precision": None, "max_samples": None}
    if max_samples is None:
        max_samples = (
            MAX_SAMPLES_OF_MDP if isinstance(model, SparseMDP) else MAX_SAMPLES_OF_SIMULATOR
        )
    return {
        "steps": None,
        "precision": check_number("precision", precision, 0, float("inf"), "()"),
        "max_samples": check_whole("max_samples", max_samples, len(model.pairs)),
    }


def _check_discount(model: Model, method: AveragedQ) -> None:
    if model.gamma == 1 and (method.rescaled or not method.correction):
        raise InputError("correction=False and rescaled=True need a gamma below 1.")
    if model.gamma == 1 and isinstance(model, SparseMDP):
        optimise(model)  # refuses episodes that do not end


def _results(sweeping: Sweeping, subject: Subject, settings: dict[str, Any]) -> list[Estimate]:
    """A result for each run that has had a sweep."""
    job, results = sweeping.job, []
    for index, run in enumerate(sweeping.runs):
        if run.sweeps:
            bands = sweeping.answers.get(index) or job.bands(run)
            own = settings | {"seed": run.seed}
            results.append(Estimate(caveats(job, run, bands), own, subject, run, bands))
    return results


def _attach(error: BaseException, results: list[Estimate], several: bool) -> None:
    """Hand the finished sweeps back on the error, which keeps its own type."""
    vars(error)["partial_result"] = results if several else next(iter(results), None)
    if results:
        error.add_note("The finished sweeps are in this error's partial_result; resume takes it.")
