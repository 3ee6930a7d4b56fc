"""The other flags of `fit` and `evaluate`: what is asked, how to learn, and within which limits."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import qbound
from qbound.cli.flags import given, option
from qbound.cli.imports import imported_function, names_code
from qbound.cli.reading import ReadFlags
from qbound.cli.values import limits_of, shares_of, start_of
from qbound.core.errors import InputError

VALUING, TESTING, LEARNING, LIMITS = "What a value is", "The test", "Learning", "Limits"
GAMMAS = "0 if each decision stands alone, and up to 1 to look ahead"

Baseline = Annotated[
    str | None, option("Measure the gain over this policy, not practice.", "POLICY", panel=TESTING)
]
Anytime = Annotated[
    bool, option("Intervals that hold however often you look.", None, "--anytime", panel=TESTING)
]


def gamma_option(default: str = "") -> Any:
    """--gamma, with what stands in for it."""
    return option(f"The discount of each step: {GAMMAS}. {default}", "G", panel=VALUING)


@dataclass(frozen=True)
class Valuing:
    """The keywords that `fit` and `evaluate` share."""

    horizon: Annotated[
        int | None, option("Count only an episode's first N steps.", "N", panel=VALUING)
    ] = None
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
    level: Annotated[float, option("The level of the two-sided intervals.", "P", panel=TESTING)] = (
        0.95
    )
    confounding: Annotated[
        float | None,
        option(
            "Allow for an unlogged factor that multiplies an action's odds by up to this.",
            "FACTOR",
            panel=TESTING,
        ),
    ] = None

    def keywords(self, reading: ReadFlags) -> dict[str, Any]:
        """The flags as Python has them."""
        return given(**asdict(self) | {"start": start_of(self.start, len(reading.state or "1"))})


@dataclass(frozen=True)
class FitFlags:
    """The keywords of `fit` alone, and those of its methods."""

    max_rules: Annotated[
        int | None, option("With --features, the most rules; by default 16.", "N", panel=LEARNING)
    ] = None
    samples: Annotated[
        int | None,
        option("With a model, the most steps; by default a million.", "N", panel=LEARNING),
    ] = None
    method: Annotated[
        str,
        option("auto, lcb-q, vr-lcb-q, vi-lcb, spibb or module:function.", "NAME", panel=LEARNING),
    ] = "auto"
    constants: Annotated[
        str | None, option("For lcb-q and vr-lcb-q: practical or paper.", "FORM", panel=LEARNING)
    ] = None
    c_b: Annotated[
        float | None, option("For lcb-q and vr-lcb-q: scales the penalty.", "C", panel=LEARNING)
    ] = None
    seed: Annotated[int, option("Fixes every random choice.", "N", panel=LEARNING)] = 0
    holdout: Annotated[
        float | None,
        option("Test on this share, and not on half or in stages.", "SHARE", panel=TESTING),
    ] = None
    holdout_after: Annotated[
        str | None, option("Learn on the past, and test on the rest.", "DATE", panel=TESTING)
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The flags as Python has them."""
        flags = asdict(self)
        if settings := given(constants=flags.pop("constants"), c_b=flags.pop("c_b")):
            if self.method not in ("lcb-q", "vr-lcb-q"):
                raise InputError("--constants and --c-b need --method lcb-q or --method vr-lcb-q.")
            flags["method"] = (qbound.LCBQ if self.method == "lcb-q" else qbound.VRLCBQ)(**settings)
        elif names_code(self.method):
            flags["method"] = imported_function(self.method)
        return given(**flags)


@dataclass(frozen=True)
class Limits:
    """What a learned policy may not do."""

    at_most: Annotated[
        list[str] | None,
        option("Cap an outcome's value: cost=40 or cost=practice.", "OUTCOME=LIMIT", panel=LIMITS),
    ] = None
    at_least: Annotated[
        list[str] | None,
        option("A floor under it: orders=practice.", "OUTCOME=LIMIT", panel=LIMITS),
    ] = None
    max_share: Annotated[
        list[str] | None,
        option("Cap an action's share of decisions: visit=0.3.", "ACTION=SHARE", panel=LIMITS),
    ] = None
    allowed: Annotated[
        str | None,
        option("A table of the actions that may be advised, and where.", "FILE", panel=LIMITS),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The flags as Python has them."""
        return given(
            at_most=limits_of("--at-most", self.at_most),
            at_least=limits_of("--at-least", self.at_least),
            max_share=shares_of(self.max_share),
            allowed=self.allowed,
        )
