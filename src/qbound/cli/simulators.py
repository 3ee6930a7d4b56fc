"""The commands that sample a model or a simulator: `play`, `estimate` and `simulate`."""

from dataclasses import asdict, dataclass, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import qbound
from qbound.cli.flags import (
    Encoding,
    Gamma,
    Level,
    Output,
    Scheduler,
    Seed,
    argument,
    given,
    option,
    with_names,
)
from qbound.cli.imports import imported_function
from qbound.cli.models import ACTING, OBJECTIVE, POLICY_FORMS, Acting, Objective, model_named
from qbound.cli.policy_names import policy_named
from qbound.cli.reading import ReadFlags
from qbound.cli.scheduler import connected
from qbound.cli.tables import check_table_file, put_table
from qbound.cli.terminal import note, present, working
from qbound.core.errors import InputError
from qbound.core.text import plural, shorten

STOPPING, SAMPLING, CLAIM = "When to stop", "How to sample", "What the intervals claim"
METHOD, LOG = "Averaged Q-learning", "The log"
MODELS = "A built-in problem such as river-swim, a Gymnasium id, module:object, a model's table"
UNCOUNTED = (
    *("features", "adjust", "categories", "outcomes", "propensity", "date", "cluster"),
    *("weight", "event", "follow_up", "costs", "minimize"),
)

if TYPE_CHECKING:
    LogColumns = ReadFlags
else:  # the flags that read a log, less those for columns that `estimate` has no use for
    LogColumns = make_dataclass(
        "LogColumns",
        [(f.name, f.type, f.default) for f in fields(ReadFlags) if f.name not in UNCOUNTED],
    )


@dataclass(frozen=True)
class Sampling:
    """The keywords of `estimate` that say how it samples, for how long, and what it then claims."""

    steps: Annotated[int | None, option("Sweeps: samples of every pair.", "T", panel=STOPPING)] = (
        None
    )
    precision: Annotated[
        float | None, option("Or go on until no half-width is larger.", "E", panel=STOPPING)
    ] = None
    until: Annotated[
        str | None,
        option(
            "settled: until each action is the best, or within --precision. value: until the "
            "headline figure has --precision.",
            "WHAT",
            panel=STOPPING,
        ),
    ] = None
    max_samples: Annotated[
        int | None, option("The most that those two may take.", "N", panel=STOPPING)
    ] = None
    seed: Annotated[int | None, option("Fixes the samples; 0 by default.", "N", panel=SAMPLING)] = (
        None
    )
    resume: Annotated[str | None, option("Continue the run saved here.", "DIR", panel=SAMPLING)] = (
        None
    )
    common_random_numbers: Annotated[
        bool,
        option(
            "Give a sweep's pairs the same ones.", None, "--common-random-numbers", panel=SAMPLING
        ),
    ] = False
    checkpoints: Annotated[
        list[str] | None, option("Keep the table at this sweep. Repeat it.", "T", panel=SAMPLING)
    ] = None
    level: Annotated[float, option("The level of the two-sided intervals.", "P", panel=CLAIM)] = (
        0.95
    )
    simultaneous: Annotated[
        bool, option("Make the intervals hold all at once.", None, "--simultaneous", panel=CLAIM)
    ] = False
    reward_range: Annotated[
        tuple[float, float] | None,
        option("Allow for unseen outcomes with such rewards.", "LO HI", panel=CLAIM),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The flags as Python takes them."""
        marks = [mark.strip() for text in self.checkpoints or () for mark in text.split(",")]
        if odd := [mark for mark in marks if not mark.isdecimal() or mark.startswith("00")]:
            raise InputError(f"--checkpoints has '{shorten(odd[0])}'; give sweeps, as in 100,1000.")
        return asdict(self) | {"checkpoints": list(map(int, marks)) or None}


@dataclass(frozen=True)
class PolicyFlags:
    """A policy to value, and what it is compared with."""

    policy: Annotated[str | None, option(POLICY_FORMS, "POLICY", "--policy", panel=ACTING)] = None
    baseline: Annotated[
        str | None, option("Report the gain of --policy over this one.", "POLICY", panel=ACTING)
    ] = None


@dataclass(frozen=True)
class Averaging:
    """The settings of `AveragedQ`."""

    alpha: Annotated[
        float | None, option("The step is t^-A; 0.51 by default.", "A", panel=METHOD)
    ] = None
    burn_in: Annotated[
        float | None, option("Left out of the average; 0.05 by default.", "SHARE", panel=METHOD)
    ] = None
    correction: Annotated[
        bool | None,
        option("Correct the average by counted transitions, as by default.", panel=METHOD),
    ] = None
    rescaled: Annotated[
        bool | None, option("Use the step (1 + (1 - G)t)^-A.", None, "--rescaled", panel=METHOD)
    ] = None
    step: Annotated[
        str | None, option("Or your own step size, a function of t.", "MODULE:NAME", panel=METHOD)
    ] = None

    def method(self) -> Any:
        """None where no flag was set, so that a resumed run keeps its own."""
        settings = given(**asdict(self) | {"step": self.step and imported_function(self.step)})
        return qbound.AveragedQ(**settings) if settings else None


@dataclass(frozen=True)
class Playing:
    """The keywords of `play` that say what counts, and for how long it goes on."""

    gamma: Annotated[
        float | None,
        option("By default the model's own, and 1 for an environment.", "G", panel=OBJECTIVE),
    ] = None
    horizon: Annotated[int | None, option("Count this many steps.", "N", panel=OBJECTIVE)] = None
    criterion: Annotated[
        str, option("discounted, or average: the reward a step.", "NAME", panel=OBJECTIVE)
    ] = "discounted"
    episodes: Annotated[
        int | None, option("1,000 by default; with --precision, the most.", "N", panel=STOPPING)
    ] = None
    precision: Annotated[
        float | None, option("The half-width of the gain, or else the value.", "E", panel=STOPPING)
    ] = None


def play(
    model: Annotated[
        str, argument(f"{MODELS}, or any environment with discrete actions.", "MODEL")
    ],
    policy: Annotated[str, argument(POLICY_FORMS, "POLICY")],
    playing: Playing,
    output: Output,
    baseline: Annotated[
        str | None, option("Report the gain over this policy, and a verdict.", "POLICY")
    ] = None,
    level: Level = 0.95,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    scheduler: Scheduler = None,
) -> None:
    """Value a policy by running it in a model, a simulator or an environment.

    For example:

    qbound play CartPole-v1 pole.py:lean --baseline always:0

    qbound play shop.py:shop shop.py:rule --criterion average --precision 0.02
    """
    from qbound.cli.model_names import played_model

    names = given(model=model, policy=policy, baseline=baseline)
    try:
        with working(output), connected(scheduler) as executor:
            needs_gamma = playing.gamma is None and playing.criterion != "average"
            result = qbound.play(
                played_model(model, needs_gamma, encoding),
                policy_named(policy),
                baseline=policy_named(baseline),
                level=level,
                seed=seed,
                executor=executor,
                **asdict(playing),
            )
    except (Exception, KeyboardInterrupt) as error:
        if (partial := getattr(error, "partial_result", None)) is not None:
            present(with_names(partial, **names), output)
        raise
    present(with_names(result, **names), output)


def estimate(
    model: Annotated[str, argument(f"{MODELS}, or a log's file.", "MODEL")],
    gamma: Gamma,
    sampling: Sampling,
    comparing: PolicyFlags,
    objective: Objective,
    averaging: Averaging,
    columns: LogColumns,
    output: Output,
    scheduler: Scheduler = None,
) -> None:
    """Find the best policy, or value your own, with intervals: from a model, a simulator or a log.

    For example:

    qbound estimate FrozenLake-v1 --gamma 0.99 --precision 0.01 --out lake

    qbound estimate shop.py:shop --gamma 0.9 --until settled --precision 0.1
    """

    def named(result: Any) -> Any:
        names = given(model=model, **asdict(comparing))
        if averaging.step:
            names["method"] = result.settings["method"] | {"step": averaging.step}
        return with_names(result, **names)

    try:
        with working(output), connected(scheduler) as executor:
            if output.out and not sampling.resume:
                _keep_unfinished(output.out)
            keywords = sampling.keywords() | objective.keywords() | {"method": averaging.method()}
            keywords |= {name: policy_named(text) for name, text in asdict(comparing).items()}
            source = _source(model, gamma, ReadFlags(**asdict(columns)), sampling)
            result = qbound.estimate(source, gamma=gamma, executor=executor, **keywords)
    except (Exception, KeyboardInterrupt) as error:
        if (partial := getattr(error, "partial_result", None)) is not None:
            present(named(partial), output)
            way_on = (
                f"Add --resume {output.out} to go on." if output.out else "--out would keep them."
            )
            done = (partial.samples, "sample") if sampling.until else (partial.steps, "sweep")
            note(f"Stopped early, with {plural(*done)} finished. {way_on}")
        raise
    present(named(result), output)


def simulate(
    model: Annotated[
        str, argument(f"{MODELS}, or any environment with discrete actions.", "MODEL")
    ],
    rows: Annotated[int, option("How many decisions to log.", "N", panel=LOG)],
    out: Annotated[
        Path, option("A .csv, .csv.gz, .tsv, .jsonl or .parquet file.", "FILE", panel=LOG)
    ],
    acting: Acting,
    horizon: Annotated[
        int | None, option("Cut each episode after this many steps.", "N", panel=LOG)
    ] = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
) -> None:
    """Write a log of decisions under a policy, or under random actions.

    For example:

    qbound simulate inventory --rows 100000 --horizon 50 --out log.csv

    qbound simulate Blackjack-v1 --rows 200000 --out hands.parquet
    """
    check_table_file(out, _is_simulated)
    with working():
        keywords = acting.keywords() | given(rows=rows, horizon=horizon, seed=seed)
        log = qbound.simulate(model_named(model, None, encoding, stepped=True), **keywords)
        put_table(table := log.table(), out)
    note(f"Wrote {plural(rows, 'row')} to {out}")
    if features := log.source.settings.get("features"):
        note(f"Read it with --features {','.join(features)} --propensity propensity")
    elif flags := _reading_flags(table.columns):
        note(f"Read it with {flags}")


def _reading_flags(header: list[str]) -> str:
    """Those for the roles that are not looked up by name."""
    states = [name for name in header if f"next_{name}" in header]
    following = ",".join(f"next_{name}" for name in states)
    named = [f"--state {','.join(states)} --next-state {following}"] * (states != ["state"])
    return " ".join(named + ["--duration duration"] * ("duration" in header))


def _is_simulated(header: Any) -> bool:
    """Whether a file has the columns that `simulate` writes, and so may be replaced."""
    shared = {"episode", "time", "action", "reward", "terminated", "truncated"}
    rest = set(header) - shared - {"propensity", "duration"}
    states = {name for name in rest if f"next_{name}" in rest}
    return shared <= set(header) and rest in (
        states | {f"next_{name}" for name in states},
        {f"x{i}" for i in range(len(rest))},
    )


def _source(name: str, gamma: float, reading: ReadFlags, sampling: Sampling) -> Any:
    """A file is a log if a flag says how to read it, or if nothing says how long to sample it."""
    flagged = reading != ReadFlags(encoding=reading.encoding, accept=reading.accept)
    unbounded = not given(steps=sampling.steps, precision=sampling.precision, until=sampling.until)
    if flagged or (unbounded and not sampling.resume and _may_be_log(name, reading)):
        return reading.read([name])
    return model_named(name, gamma, reading.encoding, accept=reading.accept)


def _may_be_log(name: str, reading: ReadFlags) -> bool:
    from qbound.io.columns import find_column

    is_files = Path(name).exists() or "*" in name
    return is_files and find_column(reading.header([name]), "probability") is None


def _keep_unfinished(folder: Path) -> None:
    """A forgotten --resume must not replace the sweeps that it would have continued."""
    try:
        warnings = qbound.load(folder).warnings
    except InputError:
        return
    if any(warning.code == "interrupted" for warning in warnings):
        raise InputError(
            f"{folder} holds a run that was stopped early. Add --resume {folder} to go on, or "
            "choose another folder to start afresh."
        )
