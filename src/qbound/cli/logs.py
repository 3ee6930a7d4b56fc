"""The commands that read a log: `fit` and `evaluate`."""

from dataclasses import asdict, dataclass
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
)
from qbound.cli.scheduler import connected
from qbound.cli.terminal import note_edits, present, working
from qbound.cli.values import bins_of, start_of
from qbound.core.errors import InputError

if TYPE_CHECKING:
    from qbound.core.log import Log

READING, VALUING, LEARNING = "Reading the log", "Values and intervals", "Learning"


def _column(text: str) -> Any:
    return option(text, "COLUMN", panel=READING)


@dataclass(frozen=True)
class Reading:
    """The keywords of `read_log`."""

    episode: Annotated[str | None, _column("Whose history a row is part of.")] = None
    time: Annotated[str | None, _column("What orders an episode's rows.")] = None
    state: Annotated[list[str] | None, _column("What was known. Repeat for several.")] = None
    action: Annotated[str | None, _column("What was decided.")] = None
    reward: Annotated[str | None, _column("What came of it; a cost is negative.")] = None
    next_state: Annotated[list[str] | None, _column("By default, the next row's state.")] = None
    terminated: Annotated[str | None, _column("Marks a row with no future.")] = None
    truncated: Annotated[str | None, _column("Marks a row whose future was not logged.")] = None
    cluster: Annotated[str | None, _column("Groups episodes that are not independent.")] = None
    ends: Annotated[
        str | None,
        option("What an episode that just stops is: terminal or truncated.", "KIND", panel=READING),
    ] = None
    bins: Annotated[
        list[str] | None,
        option("Cut a numeric state column: age=5 or age=40,60,80.", "COLUMN=BINS", panel=READING),
    ] = None
    encoding: Encoding = "utf-8"

    def read(self, files: list[str]) -> "Log":
        """The log in those files."""
        log: Log = qbound.read_log(files, **given(**asdict(self) | {"bins": bins_of(self.bins)}))
        return log


@dataclass(frozen=True)
class Valuing:
    """The keywords that `fit` and `evaluate` share."""

    level: Level = 0.95
    start: Annotated[
        list[str] | None,
        option("Where values start: first, all, or STATE=WEIGHT repeated.", "WHERE", panel=VALUING),
    ] = None
    reward_range: Annotated[
        tuple[float, float] | None,
        option("What a reward can be; by default, as logged.", "LO HI", panel=VALUING),
    ] = None
    return_range: Annotated[
        tuple[float, float] | None,
        option("What a state never seen can be worth.", "LO HI", panel=VALUING),
    ] = None

    def keywords(self, reading: Reading) -> dict[str, Any]:
        """The flags as Python has them."""
        return given(**asdict(self) | {"start": start_of(self.start, len(reading.state or "1"))})


@dataclass(frozen=True)
class Learning:
    """The keywords of `fit` alone, and those of its methods."""

    method: Annotated[
        str, option("auto, lcb-q, vr-lcb-q, vi-lcb or spibb.", "NAME", panel=LEARNING)
    ] = "auto"
    holdout: Annotated[
        float, option("The share of episodes kept for the test.", "SHARE", panel=LEARNING)
    ] = 0.5
    allowed: Annotated[
        str | None, option("A table of the pairs that may be recommended.", "FILE", panel=LEARNING)
    ] = None
    constants: Annotated[
        str | None, option("For lcb-q and vr-lcb-q: practical or paper.", "FORM", panel=LEARNING)
    ] = None
    c_b: Annotated[
        float | None, option("For lcb-q and vr-lcb-q: scales the penalty.", "C", panel=LEARNING)
    ] = None
    seed: Seed = 0

    def keywords(self) -> dict[str, Any]:
        """The flags as Python has them."""
        method: Any = self.method
        if settings := given(constants=self.constants, c_b=self.c_b):
            if method not in ("lcb-q", "vr-lcb-q"):
                raise InputError("--constants and --c-b need --method lcb-q or --method vr-lcb-q.")
            method = (qbound.LCBQ if method == "lcb-q" else qbound.VRLCBQ)(**settings)
        return given(method=method, holdout=self.holdout, allowed=self.allowed, seed=self.seed)


Files = Annotated[
    list[str], argument("CSV, TSV, Excel, Parquet or JSON Lines files, or a glob.", "LOG")
]


def fit(
    files: Files,
    gamma: Gamma,
    reading: Reading,
    learning: Learning,
    valuing: Valuing,
    output: Output,
    scheduler: Scheduler = None,
) -> None:
    """Learn a policy from a log of decisions, and test it against current practice.

    A column needs no flag if it has the flag's name. For example:

    qbound fit visits.csv --episode patient --time day --state risk --state dose --action change --reward outcome --ends truncated --gamma 0.95 --out run
    """  # noqa: E501
    with working(output), connected(scheduler) as executor:
        keywords = learning.keywords() | valuing.keywords(reading)
        result = qbound.fit(reading.read(files), gamma=gamma, executor=executor, **keywords)
    present(result, output)


def evaluate(
    policy: Annotated[
        str, argument("A result's folder, or a table of state, action and probability.", "POLICY")
    ],
    files: Files,
    gamma: Gamma,
    reading: Reading,
    valuing: Valuing,
    output: Output,
    baseline: Annotated[
        str | None, option("Measure the gain over this policy instead.", "POLICY")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Test any policy against current practice, on a log that it did not learn from.

    A column needs no flag if it has the flag's name. For example:

    qbound evaluate run new_visits.csv --ends truncated --gamma 0.95
    """
    with working(output), connected(scheduler) as executor:
        keywords = valuing.keywords(reading) | given(baseline=baseline, executor=executor)
        result = qbound.evaluate(policy, reading.read(files), gamma=gamma, **keywords)
    note_edits(policy, baseline)
    present(result, output)
