"""How qbound refuses input, and how it qualifies an answer."""

import math
from dataclasses import dataclass
from numbers import Integral, Real


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy.

    Example:
        >>> try:
        ...     qbound.load("no-such-folder")
        ... except qbound.InputError as error:
        ...     print(error)
    """


@dataclass(frozen=True)
class Caveat:
    """A warning on a result. `code` is stable; `message` is for a person and may change.

    Example:
        >>> result = qbound.estimate(qbound.problems.inventory(), steps=50)
        >>> "few-sweeps" in [warning.code for warning in result.warnings]
    """

    code: str
    message: str


def check_number(name: str, value: object, low: float, high: float, ends: str = "[]") -> float:
    """`value` as a float in the range from `low` to `high`; `ends` holds its two brackets."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below and math.isfinite(number):
            return number
    span = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
    raise InputError(f"{name} is {value!r}; give a number in {span}.")


def check_whole(name: str, value: object, least: int) -> int:
    """`value` as an integer of at least `least`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise InputError(f"{name} is {value!r}; give a whole number of at least {least}.")
