"""Values with intervals, from a model, a simulator or a log."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, SupportsIndex, TypedDict, Unpack, overload

from qbound.core.errors import InputError, check_number, check_whole
from qbound.core.log import Log
from qbound.core.mdp import SparseMDP
from qbound.core.parallel import as_executor
from qbound.core.scalars import check_switch
from qbound.io.models.names import listed
from qbound.qstar.averaged_q import AveragedQ
from qbound.qstar.bands import Bands
from qbound.qstar.caveats import caveats
from qbound.qstar.job import Goal, Job
from qbound.qstar.replicate import Replicate
from qbound.qstar.sweeping import Sweeping
from qbound.results.estimate import Estimate, Sampled, Subject
from qbound.simulators.model import Model, check_model, with_gamma
from qbound.simulators.samplers import sampler_of
from qbound.workflows import resuming
from qbound.workflows.asking import Asked
from qbound.workflows.estimate_log import estimate_log

MAX_SAMPLES_OF_MDP = 10**9
MAX_SAMPLES_OF_SIMULATOR = 10**7
MOST_SWEEPS = 10**15
MOST_HISTORY_ROWS = 50_000_000  # over all replicates

QUESTION = "policy", "baseline", "horizon", "terminal_reward", "criterion", "reward_range"
SAMPLING = "steps", "precision", "until", "max_samples", "method", "seed", "resume", "checkpoints"

Earlier = Estimate | str | Path
Seeds = Iterable[SupportsIndex]


class Keywords(TypedDict, total=False):
    """Those of `estimate` that do not decide whether it returns one result or a list."""

    steps: int | None
    precision: float | None
    until: Literal["settled", "value"] | None
    max_samples: int | None
    policy: Any
    baseline: Any
    gamma: float | None
    horizon: int | None
    terminal_reward: Any
    criterion: Literal["discounted", "average"]
    method: AveragedQ | None
    common_random_numbers: bool
    checkpoints: Iterable[SupportsIndex] | None
    reward_range: tuple[float, float] | None
    level: float
    simultaneous: bool
    executor: Any


@overload
def estimate(  # type: ignore[overload-overlap]  # a str is one folder, though it is a Sequence
    model: Model | Log,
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
    model: Model | Log,
    *,
    steps: int | None = None,
    precision: float | None = None,
    until: Literal["settled", "value"] | None = None,
    max_samples: int | None = None,
    policy: Any = None,
    baseline: Any = None,
    gamma: float | None = None,
    horizon: int | None = None,
    terminal_reward: Any = None,
    criterion: Literal["discounted", "average"] = "discounted",
    method: AveragedQ | None = None,
    common_random_numbers: bool = False,
    checkpoints: Iterable[SupportsIndex] | None = None,
    reward_range: tuple[float, float] | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    seed: int | Seeds | None = None,
    resume: Earlier | Sequence[Earlier] | None = None,
    executor: Any = None,
) -> Estimate | list[Estimate]:
    """Q*, V* and the greedy policy with intervals, by averaged Q-learning; or a `policy`'s values.

    Give `steps`, the number of sweeps over every pair; or `precision`, to sample until no
    half-width is larger. With `until="value"` only the headline figure needs that precision: the
    improvement, the average reward, or the value from the start. `until="settled"` samples where it
    decides the policy, until each action is the best or within `precision` of it. These stop at
    `max_samples` (10⁹ for an MDP and 10⁷ for a Simulator). A log needs only `gamma`.

    With a `baseline`, the result has the policy's paired `improvement`. `horizon`,
    `terminal_reward` and `criterion` are as in `solve`. `common_random_numbers` gives all pairs of
    a sweep the same ones. `checkpoints` are the sweeps that `history()` shows. `reward_range` lets
    the intervals allow for outcomes that were never sampled. They hold one by one or, if
    `simultaneous`, all at once.

    `seed` is 0 by default. A sequence of seeds gives a list of replicates, each equal to the single
    run with its seed. `resume` continues a result, its folder or a list of them, to `steps` in all,
    as if it had never stopped. `executor` runs a Simulator's samples, or the replicates.
    After Ctrl-C or an error, the exception's `partial_result` holds the finished sweeps.

    Example:
        >>> machine = qbound.problems.machine_replacement()
        >>> best = qbound.estimate(machine, until="settled", precision=0.1)
        >>> never = qbound.always("keep")
        >>> qbound.estimate(machine, steps=1_000, policy=best, baseline=never).improvement
    """
    keywords = dict(locals())
    for name in ("seed", "checkpoints"):  # an iterator can be read only once
        if resuming.is_several(keywords[name]):
            keywords[name] = list(keywords[name])
    keywords["level"] = check_number("level", level, 0, 1, "()")
    if isinstance(model, Log):
        return _of_log(model, keywords)
    earlier = [] if resume is None else resuming.earlier_results(resume)
    call = _Call.of(
        check_model(model), resuming.inherited(keywords, earlier) if earlier else keywords
    )
    several = resuming.is_several(seed if resume is None else resume)
    sweeping = Sweeping(call.job, call.replicates(earlier), as_executor(executor, may_fork=True))
    try:
        sweeping.finish()
    except (Exception, KeyboardInterrupt) as error:
        _attach(error, call.partial_results(sweeping), several)
        raise
    results = [
        call.result(one, sweeping.answers[i], True) for i, one in enumerate(sweeping.replicates)
    ]
    return results if several else results[0]


def _of_log(log: Log, keywords: dict[str, Any]) -> Estimate:
    for name in (*SAMPLING, "common_random_numbers"):
        if keywords[name] is not None and keywords[name] is not False:
            raise InputError(f"A log brings its own samples, so leave out {name}.", name)
    asked = Asked(**{name: keywords[name] for name in QUESTION})
    gamma, level, simultaneous = (keywords[name] for name in ("gamma", "level", "simultaneous"))
    return estimate_log(log, asked, gamma, level, simultaneous, as_executor(keywords["executor"]))


@dataclass(frozen=True, eq=False)
class _Call:
    """A call's checked keywords: where its replicates begin, and how they become results."""

    job: Job
    asked: Asked
    seeds: list[int]
    checksum: str  # of the model

    @classmethod
    def of(cls, model: Model, keywords: dict[str, Any]) -> "_Call":
        model = with_gamma(model, 1 if keywords["criterion"] == "average" else keywords["gamma"])
        asked = Asked(**{name: keywords[name] for name in QUESTION}).about(model)
        goal, method = _goal(model, keywords), _checked_method(keywords["method"])
        _check_together(model, asked, goal, method)
        common = check_switch("common_random_numbers", keywords["common_random_numbers"])
        sampler = sampler_of(model, common)
        seeds = resuming.seeds_of(0 if keywords["seed"] is None else keywords["seed"])
        job = Job(sampler, method, goal, asked.portable())
        return cls(job, asked, seeds, resuming.model_checksum(sampler))

    def replicates(self, earlier: list[Estimate]) -> list[Replicate]:
        goal, blank = self.job.goal, self.job.fresh(0)
        replicates = resuming.continued(self.job, self.asked, earlier) or [
            Replicate(blank.run._replace(seed=seed)) for seed in self.seeds
        ]
        rows = sum(self.asked.rows(len(one.run.last)) for one in replicates) * len(goal.checkpoints)
        if rows > MOST_HISTORY_ROWS:
            raise InputError(
                f"The history would have {rows:,} rows, and the limit is {MOST_HISTORY_ROWS:,}. "
                "Give fewer checkpoints or seeds."
            )
        for replicate in replicates:
            _check_continues(replicate, goal)
        return replicates

    def result(self, replicate: Replicate, bands: Bands, finished: bool) -> Estimate:
        job, run, model = self.job, replicate.run, self.job.sampler_of(replicate).model
        given = {
            name: getattr(self.asked, name)
            for name in resuming.MAYBE_FUNCTIONS
            if self.asked.discovers
        }
        sampled = Sampled(
            replicate.samples(),
            run.sweeps if replicate.is_even else int(replicate.visits().min()),
            replicate if replicate.sampler is None else replace(replicate, sampler=None),
            resuming.step_sample(job.method, run.sweeps),
            given | {"step": job.method.step},
        )
        subject = Subject(
            model.pairs,
            model.start,
            self.checksum,
            self.asked.discovers,
            isinstance(model, SparseMDP),
        )
        warnings = caveats(job, replicate, bands, finished)
        return Estimate(warnings, self._settings | {"seed": run.seed}, subject, sampled, bands)

    def partial_results(self, sweeping: Sweeping) -> list[Estimate]:
        """A result for each replicate that has had a sweep, unless its question is at fault."""
        results = []
        for index, replicate in enumerate(sweeping.replicates):
            with suppress(Exception):
                if replicate.run.sweeps:
                    answer = sweeping.answers.get(index) or self.job.look(replicate)[1]
                    bands = answer or self.job.bands(replicate)
                    results.append(self.result(replicate, bands, answer is not None))
        return results

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """Those of the question and of the optional ways of sampling are there only if given."""
        goal, method, model = self.job.goal, self.job.method, self.job.sampler.model
        averaging = {name: value for name, value in vars(method).items() if name != "step"}
        averaging |= {} if method.step is None else {"step": "<function>"}
        optional = {
            "until": goal.until,
            "timed": model.timed,
            "common_random_numbers": self.job.sampler.common,
            "checkpoints": list(goal.checkpoints),
        }
        return {
            "command": "estimate",
            "gamma": None if self.asked.criterion == "average" else model.gamma,
            **{name: getattr(goal, name) for name in ("steps", "precision", "max_samples")},
            "method": averaging,
            "level": goal.level,
            "simultaneous": goal.simultaneous,
            **self.asked.settings(model.pairs.states),
            **{name: value for name, value in optional.items() if value},
        }


def _goal(model: Model, keywords: dict[str, Any]) -> Goal:
    """When to stop, checked, and with the cap's default filled in."""
    steps, precision, until, cap = (keywords[name] for name in SAMPLING[:4])
    if until not in (None, "settled", "value"):
        raise InputError(
            f"until is {until!r}; give 'settled' or 'value', or leave it out.", "until"
        )
    if until == "value" and precision is None:
        raise InputError(
            "until='value' stops at a precision; give precision=E, a half-width.",
            "until='value'",
            "precision=E",
        )
    if (steps is None) == (precision is None and until is None):
        raise InputError(
            "Give either steps=N, a number of sweeps; or precision=E, a half-width; or "
            "until='settled'.",
            "steps=N",
            "precision=E",
            "until='settled'",
        )
    if steps is not None and cap is not None:
        raise InputError(
            "max_samples caps a run to a precision; with steps, leave it out.", "max_samples"
        )
    if steps is not None:
        check_number("steps", steps := check_whole("steps", steps, 1), 1, MOST_SWEEPS)
    elif cap is None:
        cap = MAX_SAMPLES_OF_MDP if isinstance(model, SparseMDP) else MAX_SAMPLES_OF_SIMULATOR
    marks = {check_whole("A checkpoint", mark, 1) for mark in listed(keywords["checkpoints"])}
    return Goal(
        steps,
        None if precision is None else check_number("precision", precision, 0, float("inf"), "()"),
        None if cap is None else check_whole("max_samples", cap, len(model.pairs)),
        until,
        keywords["level"],
        bool(keywords["simultaneous"]),
        tuple(sorted(marks)),
    )


def _checked_method(method: Any) -> AveragedQ:
    if method is not None and not isinstance(method, AveragedQ):
        raise InputError(f"method is {method!r}; give qbound.AveragedQ(...), or leave it out.")
    return method or AveragedQ()


def _check_together(model: Model, asked: Asked, goal: Goal, method: AveragedQ) -> None:
    """Refuse keywords that cannot be had at once."""
    counting = [*asked.settings(model.pairs.states), *["until"] * bool(goal.until)]
    counting += ["A timed model"] * model.timed
    if counting and not method.correction:
        raise InputError(
            f"{counting[0]} needs the counted transitions; leave out correction=False.",
            counting[0],
            "correction=False",
        )
    if goal.settle and asked.is_given_policy:
        raise InputError(
            "until='settled' looks for the best policy; with policy, give a precision, perhaps "
            "with until='value'.",
            "until='settled'",
            "until='value'",
        )
    if goal.until and goal.checkpoints:
        raise InputError(
            f"checkpoints count even sweeps, which until={goal.until!r} does not make.",
            f"until={goal.until!r}",
        )
    if model.gamma == 1 and (method.rescaled or not method.correction):
        raise InputError(
            "correction=False and rescaled=True need a gamma below 1.",
            "correction=False",
            "rescaled=True",
        )
    if model.gamma == 1 and isinstance(model, SparseMDP):  # refuses episodes that do not end
        question = asked.question(model)
        question.solved(model)
        if question.baseline is not None:
            question.criterion.follow(model, question.baseline)


def _check_continues(replicate: Replicate, goal: Goal) -> None:
    done, noted = replicate.run.sweeps, {checkpoint.sweeps for checkpoint in replicate.history}
    if replicate.wanted is not None and not goal.until:
        raise InputError("The run in resume has uneven samples; continue it with until.")
    if goal.steps is not None and goal.steps < done:
        raise InputError(f"steps counts all sweeps, and {done:,} are done; give at least that.")
    if missed := [mark for mark in goal.checkpoints if mark < done and mark not in noted]:
        raise InputError(
            f"The checkpoint {missed[0]:,} has passed: {done:,} sweeps are done. Give later ones."
        )


def _attach(error: BaseException, results: list[Estimate], several: bool) -> None:
    """Hand the finished sweeps back on the error, which keeps its own type."""
    vars(error)["partial_result"] = results if several else next(iter(results), None)
    if results:
        error.add_note("The finished sweeps are in this error's partial_result; resume takes it.")
