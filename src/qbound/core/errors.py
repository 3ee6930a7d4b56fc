"""How qbound refuses input, and how it qualifies an answer."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from qbound.core.text import did_you_mean, shorten

# The warnings that a log or an environment can draw, which `accept` may therefore name.
ACCEPTABLE = (
    # reading
    *("copied-rows", "fine-state", "id-feature", "label-case", "label-number", "many-amounts"),
    *("missing-code", "missing-label", "mixed-column", "next-state-mismatch", "one-trajectory"),
    *("rounded-id", "time-gaps", "totals-row"),
    # testing a policy
    *("biased-estimate", "constant-reward", "drift", "endless-loop", "few-episodes", "in-sample"),
    *("leaky-feature", "limit-broken", "not-markov", "poor-overlap", "uneven-dropout"),
    *("unseen-transition", "unsupported"),
    *("cluster-confounds", "episode-confounds", "false-propensity", "telling-feature"),
    *("time-confounds", "uneven-steps", "unnamed-episode", "unnamed-id", "confounded-counts"),
    # learning one
    *("forbidden-practice", "no-floor", "unknown-labels", "vacuous-floor"),
    # models
    *("dead-ends", "table-disagrees"),
)


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy.

    Example:
        >>> try:
        ...     qbound.problems.inventory(gamma=1.5)
        ... except qbound.InputError as error:
        ...     print(error)
        gamma is 1.5; give a number in [0, 1].
    """

    def __init__(self, message: str = "", *keywords: str) -> None:
        """`keywords` stand in the message, as `name` or `name=value`. The command shows flags."""
        super().__init__(message)
        self._keywords = keywords


@dataclass(frozen=True)
class Caveat:
    """A warning on a result. `code` is stable; `message` is for a person and may change.

    One that is `accepted` was named in `accept`, so it neither refused the log nor blocked its
    verdict.

    Example:
        >>> result = qbound.estimate(qbound.problems.inventory(), steps=50)
        >>> "few-sweeps" in [warning.code for warning in result.warnings]
        True
    """

    code: str
    message: str
    accepted: bool = False

    def judged(self, accept: Collection[str]) -> "Caveat":
        """This warning, marked as accepted if `accept` has its code."""
        return replace(self, accepted=True) if self.code in accept else self

    def or_refuse(self, accept: Collection[str]) -> "Caveat":
        """This warning if it is accepted, and otherwise the refusal of the input."""
        if self.code not in accept:
            raise InputError(
                f"{self.message} If the input is right as it stands, say so with --accept "
                f'{self.code} (accept=["{self.code}"] in Python).'
            )
        return self.judged(accept)


def check_accept(accept: object) -> tuple[str, ...]:
    """The warning codes in a list, or in one text such as "a,b"."""
    given = [] if accept is None else [accept] if isinstance(accept, str) else accept
    texts: list[Any] = list(given) if isinstance(given, Collection) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise InputError(
            f"accept is {shorten(repr(accept))}; give a list of warning codes, such as "
            "['copied-rows']."
        )
    codes = {code.strip() for text in texts for code in text.split(",")} - {""}
    for code in sorted(codes.difference(ACCEPTABLE)):
        hint = did_you_mean(code, ACCEPTABLE)
        raise InputError(
            f"accept has '{shorten(code)}', which is not the code of a warning on a log{hint}. "
            "Give the code that the warning or the refusal names."
        )
    return tuple(sorted(codes))


def check_number(name: str, value: object, low: float, high: float, ends: str = "[]") -> float:
    """`value` as a float in the range from `low` to `high`; `ends` holds its two brackets."""
    hint = ""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below and math.isfinite(number):
            return number
        if high == 1 and 2 <= number <= 100:
            hint = f" As a share, {number:g}% is {number / 100:g}."
    message = f"{name} is {value!r}; give {_numbers_between(low, high, ends)}.{hint}"
    raise InputError(message, name.partition(" for ")[0])  # as in "max_share for 'visit'"


def check_range(name: str, ends: Any, largest: float = math.inf) -> tuple[float, float]:
    """`ends` as a lowest and a highest number, each smaller in size than `largest`."""
    listed = list(ends) if isinstance(ends, Iterable) and not isinstance(ends, str) else []
    if len(listed) != 2:
        raise InputError(f"{name} is {ends!r}; give two numbers, the lowest and the highest.", name)
    low, high = (check_number(f"An end of {name}", end, -largest, largest, "()") for end in listed)
    if low > high:
        raise InputError(f"{name} runs from {low:g} down to {high:g}; give the lowest first.", name)
    return low, high


def check_whole(name: str, value: object, least: int) -> int:
    """`value` as an integer of at least `least`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise InputError(f"{name} is {value!r}; give a whole number of at least {least}.", name)


def _numbers_between(low: float, high: float, ends: str) -> str:
    """'a number in [0, 1]', and in words where an end is left out."""
    if ends == "[]":
        return f"a number in [{low:g}, {high:g}]"
    words = {"[": "at least", "(": "above", "]": "at most", ")": "below"}
    sides = zip(ends, (low, high), strict=True)
    bounds = [f"{words[bracket]} {end:g}" for bracket, end in sides if math.isfinite(end)]
    return f"a number that is {' and '.join(bounds) or 'finite'}"
