"""The commands that sample a model or a simulator: `estimate` and `simulate`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import qbound
from qbound.cli.flags import (
    Encoding,
    Gamma,
    Level,
    Output,
    Scheduler,
    Seed,
    given,
    option,
)
from qbound.cli.models import Acting, Model, model_named, with_names
from qbound.cli.scheduler import connected
from qbound.cli.tables import check_table_file, put_table
from qbound.cli.terminal import note, present, working
from qbound.core.errors import InputError
from qbound.core.text import plural

METHOD = "Averaged Q-learning"
SIMULATED = "episode,time,state,action,reward,next_state,terminated,truncated"


@dataclass(frozen=True)
class Goal:
    """The keywords of `estimate` that say how long it runs and what its intervals claim."""

    steps: Annotated[int | None, option("Sweeps: samples of every pair.", "T")] = None
    precision: Annotated[float | None, option("Or go on until no half-width is larger.", "E")] = (
        None
    )
    max_samples: Annotated[int | None, option("The most that --precision may take.", "N")] = None
    level: Level = 0.95
    simultaneous: Annotated[
        bool, option("Make the intervals hold all at once.", None, "--simultaneous")
    ] = False
    seed: Annotated[int | None, option("Fixes the samples; 0 by default.", "N")] = None
    resume: Annotated[str | None, option("Continue the run saved here.", "DIR")] = None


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

    def method(self) -> Any:
        """None where no flag was set, so that a resumed run keeps its own."""
        settings = given(**asdict(self))
        return qbound.AveragedQ(**settings) if settings else None


def estimate(
    model: Model,
    gamma: Gamma,
    goal: Goal,
    averaging: Averaging,
    output: Output,
    encoding: Encoding = "utf-8",
    scheduler: Scheduler = None,
) -> None:
    """Estimate Q* with intervals, by sampling a model or a simulator.

    For example: qbound estimate FrozenLake-v1 --gamma 0.99 --precision 0.01 --out lake
    """
    try:
        with working(output), connected(scheduler) as executor:
            if output.out and not goal.resume:
                _keep_unfinished(output.out)
            keywords = asdict(goal) | {"method": averaging.method(), "executor": executor}
            result = qbound.estimate(model_named(model, gamma, encoding), **keywords)
    except (Exception, KeyboardInterrupt) as error:
        if (partial := getattr(error, "partial_result", None)) is not None:
            present(with_names(partial, model=model), output)
            way_on = (
                f"Add --resume {output.out} to go on." if output.out else "--out would keep them."
            )
            note(f"Stopped early, with {plural(partial.steps, 'sweep')} finished. {way_on}")
        raise
    present(with_names(result, model=model), output)


def simulate(
    model: Model,
    rows: Annotated[int, option("How many decisions to log.", "N")],
    out: Annotated[Path, option("A .csv, .csv.gz, .tsv, .jsonl or .parquet file.", "FILE")],
    acting: Acting,
    horizon: Annotated[int | None, option("Cut each episode after this many steps.", "N")] = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
) -> None:
    """Write a log of decisions under a policy, or under random actions.

    For example: qbound simulate inventory --rows 100000 --horizon 50 --out log.csv
    """
    check_table_file(out, lambda header: ",".join(header) == SIMULATED)
    with working():
        keywords = asdict(acting) | given(rows=rows, horizon=horizon, seed=seed)
        put_table(qbound.simulate(model_named(model, None, encoding), **keywords).table(), out)
    note(f"Wrote {plural(rows, 'row')} to {out}")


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
