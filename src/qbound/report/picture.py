"""Policies side by side, cell by cell, ready for a page or a plot to draw."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, sum_by
from qbound.core.labels import UNKNOWN
from qbound.core.pairs import Pairs
from qbound.policies.policy import Policy
from qbound.report.layout import Layout, caption
from qbound.results.wording import label, percent

# Tints of Okabe and Ito's palette. Every cell also names its action, so colour is only an aid.
COLOURS = ("#cfe6f5", "#f8d9a0", "#bfe8d6", "#ecd0e2", "#f6f0b0", "#f5c8b0", "#c9d0f2")
OTHER_COLOUR = "#e2e5e9"


@dataclass(frozen=True)
class Key:
    """How an action is drawn."""

    name: str
    symbol: str
    colour: str


@dataclass(frozen=True)
class Cell:
    """What one policy does in one state."""

    caption: str
    key: Key | None  # its likeliest action; None where it abstains
    share: float
    marked: bool

    @property
    def mixed(self) -> bool:
        """Whether other actions are taken too."""
        return 0 < self.share < 1 - 1e-9

    @property
    def description(self) -> str:
        """The cell in words."""
        action = f"{self.key.name} ({percent(self.share)})" if self.key else "abstains"
        return f"{self.caption}: {action}"


@dataclass(frozen=True)
class Picture:
    """Panels of rows of cells, with None in an empty place."""

    layout: Layout
    panels: Mapping[str, list[list[Cell | None]]]
    keys: list[Key]
    mark: str  # what an outline means

    @classmethod
    def of(
        cls,
        policies: Mapping[str, Policy],
        *,
        weight: Floats | None = None,
        marked: pl.DataFrame | None = None,
        mark: str = "",
    ) -> "Picture":
        """The policies on the first one's states. The last has its `marked` states outlined."""
        pairs = next(iter(policies.values())).pairs
        states = pairs.states
        likeliest = {title: _likeliest(policy, pairs) for title, policy in policies.items()}
        layout = Layout.of(states, np.ones(len(states)) if weight is None else weight)
        shown = layout.state[layout.state != UNKNOWN]
        keys = _keys([a for actions, _ in likeliest.values() for a in actions[shown]], layout.room)
        outlined = set() if marked is None else set(states.find(marked).tolist())

        def cell(title: str, state: int) -> Cell | None:
            if state == UNKNOWN:
                return None
            actions, shares = likeliest[title]
            is_marked = title == list(policies)[-1] and state in outlined
            return Cell(caption(states, state), keys.get(actions[state]), shares[state], is_marked)

        places = layout.state.tolist()
        panels = {title: [[cell(title, s) for s in row] for row in places] for title in policies}
        return cls(layout, panels, list(keys.values()), mark)

    @property
    def cells(self) -> list[Cell]:
        """Every cell of every panel."""
        return [cell for rows in self.panels.values() for row in rows for cell in row if cell]

    @property
    def characters(self) -> int:
        """The length of the longest text on a tile."""
        return max([4, *(len(k.symbol) for k in self.keys), *(len(c.caption) for c in self.cells)])


def _likeliest(policy: Policy, pairs: Pairs) -> tuple[pl.Series, Floats]:
    """For each state of `pairs`, the policy's likeliest action as text, and its probability."""
    own, states = policy.pairs, len(pairs.states)
    state, _ = own.codes_in(pairs)
    best = np.flatnonzero(own.best(policy.probability) & (state != UNKNOWN))
    actions = pl.repeat(None, states, dtype=pl.String, eager=True)
    actions = actions.scatter(state[best], own.actions.text[own.action[best]])
    return actions, sum_by(state[best], policy.probability[best], states)


def _keys(drawn: list[str | None], room: int) -> dict[str, Key]:
    """A key for each action, commonest first: its name if that fits, or its initial or rank."""
    actions = [action for action, _ in Counter(drawn).most_common() if action is not None]
    names = [label(action) for action in actions]
    symbols = [str(number) for number in range(1, len(names) + 1)]
    for short in ([name[:1].upper() for name in names], names):
        if len(set(short)) == len(short) and all(0 < len(s) <= room for s in short):
            symbols = short
    colours = [*COLOURS, *[OTHER_COLOUR] * len(actions)]
    return {a: Key(*key) for a, *key in zip(actions, names, symbols, colours, strict=False)}
