"""The commands on a known model."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import qbound
from qbound.cli.flags import (
    Encoding,
    Gamma,
    Output,
    argument,
    given,
    option,
)
from qbound.cli.terminal import present, working

Model = Annotated[
    str,
    argument(
        "A built-in problem such as river-swim, a Gymnasium id, module:object, or a table of "
        "state, action, next_state, probability and reward.",
        "MODEL",
    ),
]


@dataclass(frozen=True)
class Acting:
    """A policy on a model."""

    policy: Annotated[
        str | None, option("A result's folder, or a policy's table.", "POLICY", "--policy")
    ] = None
    fallback: Annotated[
        str | None, option("The policy that acts where --policy abstains.", "POLICY")
    ] = None


def solve(
    model: Model, gamma: Gamma, acting: Acting, output: Output, encoding: Encoding = "utf-8"
) -> None:
    """Solve a known model exactly, or find the exact values of --policy.

    For example: qbound solve machine-replacement --gamma 0.95
    """
    with working(output):
        result = qbound.solve(model_named(model, gamma, encoding), **asdict(acting))
    present(with_names(result, model=model, **given(**asdict(acting))), output)


def model_named(model: str, gamma: float | None, encoding: str) -> Any:
    from qbound.cli.model_names import read_model

    return read_model(model, gamma=gamma, encoding=encoding)


def with_names(result: Any, **names: str) -> Any:
    """The result with the names of its inputs among its settings, for the report's command."""
    return replace(result, settings={**result.settings, **names})
