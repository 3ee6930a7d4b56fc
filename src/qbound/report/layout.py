"""Which states a picture of a policy shows, and where."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, Ints
from qbound.core.labels import UNKNOWN, Labels
from qbound.results.wording import label

MOST_TILES = 96
MOST_ACROSS = 20
MOST_DOWN = 24
LEAST_FILLED = 0.2  # a map with fewer of its places taken says less than a list
CHARACTERS_ACROSS = 48  # what one line of a narrow panel holds
LONGEST_SYMBOL = 14


@dataclass(frozen=True)
class Axis:
    """One state column along one side of a map."""

    name: str
    values: list[str]


@dataclass(frozen=True, eq=False)
class Layout:
    """States in rows and columns: a map where there are two axes, and else captioned tiles."""

    state: Ints  # rows × columns; UNKNOWN for an empty place
    omitted: str  # says which states are left out, if any
    down: Axis | None = None
    across: Axis | None = None

    @classmethod
    def of(cls, states: Labels, weight: Floats) -> "Layout":
        """A map of two state columns, or else tiles for the states of the greatest `weight`."""
        if len(states.names) == 2 and len(states) > 0:
            drawn = _map(states)
            if (drawn.state != UNKNOWN).mean() >= LEAST_FILLED:
                return drawn
        return _tiles(states, weight)

    @property
    def room(self) -> int:
        """The characters that fit in a cell."""
        columns: int = self.state.shape[1] if self.across else 1
        return min(max(CHARACTERS_ACROSS // columns - 1, 2), LONGEST_SYMBOL)


def caption(states: Labels, state: int, width: int = 24) -> str:
    """A state's label on one line."""
    return " · ".join(label(value, width) for value in states.frame.row(state))


def _tiles(states: Labels, weight: Floats) -> Layout:
    shown = np.sort(np.argsort(-weight, kind="stable")[:MOST_TILES])
    width = max([8, *(len(caption(states, int(state))) for state in shown)])
    columns = max(1, min(len(shown), 64 // width))
    places = np.append(shown, np.full(-len(shown) % columns, UNKNOWN))
    which = "first" if len(np.unique(weight)) <= 1 else "most common"
    omitted = f"The {len(shown)} {which} of {len(states):,} states are shown."
    return Layout(places.reshape(-1, columns), omitted if len(shown) < len(states) else "")


def _map(states: Labels) -> Layout:
    """The first column runs down and the second across, each thinned evenly to fit."""
    values = [Labels.of(states.frame.select(pl.nth(i)))[0].frame for i in range(2)]
    steps = [math.ceil(v.height / n) for v, n in zip(values, (MOST_DOWN, MOST_ACROSS), strict=True)]
    down, across = (v.gather_every(step) for v, step in zip(values, steps, strict=True))
    places = states.find(down.join(across, how="cross", maintain_order="left_right"))
    omitted = " ".join(
        f"For {label(name)}, 1 value in {step:,} is shown."
        for name, step in zip(states.names, steps, strict=True)
        if step > 1
    )
    return Layout(places.reshape(down.height, across.height), omitted, _axis(down), _axis(across))


def _axis(values: pl.DataFrame) -> Axis:
    return Axis(label(values.columns[0]), [label(value, 20) for value in values.to_series()])
