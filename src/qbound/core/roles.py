"""What a user has said of a log, beyond which of its columns plays which role."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Roles:
    """The keywords of `read_log` that bear on the rows or the estimate. Rewards are as logged."""

    randomized: bool = False  # every row had the same chances of the actions
    minimize: bool = False  # a smaller reward is better
    costs: Mapping[str, float] = field(default_factory=dict)  # by the text of the log's actions
    follow_up: float | None = None  # the span of a time to an event
    accept: tuple[str, ...] = ()  # the codes of the warnings that have been judged
    even_steps: bool = False  # duration="": every row is one step, whatever the gaps in time
    one_step: bool = False  # no episode, time, next state or ending, so γ may be left out as 0
    missing: bool = False  # some values mean "not recorded", so a reward may be censored
    ends: str | None = None  # "terminal" or "truncated", where no column says which
    time_format: str | None = None
    duration: bool = False  # a column says how long steps last: their own, or the time
    state: tuple[str, ...] = ()  # the columns that were named as the state, as they were spelled
