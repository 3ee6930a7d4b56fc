"""What a study returns."""

from collections.abc import Iterable
from typing import NamedTuple

from matplotlib.figure import Figure


class Claim(NamedTuple):
    """A row of the table. The verdict is computed, never written in."""

    claim: str
    paper: str
    ours: str
    verdict: str


class Findings(NamedTuple):
    """A study's rows, and its figure if it has one."""

    claims: list[Claim]
    figure: Figure | None = None


def holds(condition: bool) -> str:
    """The verdict on a claim that is either met or not."""
    return "holds" if condition else "**does not hold**"


def markdown(claims: Iterable[Claim]) -> str:
    """The table."""
    rows = [("Claim", "Paper", "Ours", "Verdict"), ("---",) * 4, *claims]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
