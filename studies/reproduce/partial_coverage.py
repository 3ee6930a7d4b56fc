"""P's point: plain Q-learning needs every pair covered, and a pessimist only the optimal policy's.

Plain Q-learning is `LCBQ(c_b=0)`. It has the same rows, steps, replays and starting values as the
practical Algorithm 1, and it too chooses among logged actions only, so the penalty is the whole
difference. The best action is not the commonest, so copying the log does not win. Uniform coverage
is the control: there plain Q-learning should do well.
"""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import qbound
from qbound import LCBQ, MDP
from studies.reproduce import drawing
from studies.reproduce.findings import Claim, Findings, holds
from studies.reproduce.fitting import over_seeds
from studies.reproduce.losses import PRACTICAL, SMALL_PENALTY, loss, losses, whole_epochs

STATES, ACTIONS, BEST = 10, 16, 1
METHODS = {**SMALL_PENALTY, "Plain Q-learning": LCBQ(c_b=0), **PRACTICAL}
PLAIN = list(METHODS).index("Plain Q-learning")
LENGTHS = [whole_epochs(epochs) for epochs in range(5, 10)]

# Each action is half as common as the one before, so that at any T some have a row or two.
HALVING = np.tile(0.5 ** np.arange(ACTIONS) / (2 - 0.5 ** (ACTIONS - 1)), (STATES, 1))
UNIFORM = np.full((STATES, ACTIONS), 1 / ACTIONS)


def lotteries() -> MDP:
    """The even states pay 1. The best action leads to one with chance 0.7, the others with 0.5."""
    pays = np.arange(STATES) % 2 == 0
    chance = np.where(np.arange(ACTIONS) == BEST, 0.7, 0.5)[:, None]
    reached = np.where(pays, chance, 1 - chance) / (STATES / 2)
    rewards = np.outer(pays, np.ones(ACTIONS))
    return MDP.from_arrays(np.tile(reached, (STATES, 1, 1)), rewards, gamma=0.5)


def run(quick: bool) -> Findings:
    """The losses against T, under each behaviour."""
    mdp, seeds = lotteries(), 4 if quick else 16
    partial, uniform = (_losses(mdp, behaviour, seeds) for behaviour in (HALVING, UNIFORM))
    figure, (left, right) = drawing.panels(2)
    _draw(left, "Partial coverage", partial.mean(axis=0))
    _draw(right, "Uniform coverage", uniform.mean(axis=0))
    drawing.legend(figure, 3)
    return Findings(list(_claims(partial[..., -1], uniform[..., -1])), figure)


def _losses(mdp: MDP, behaviour: np.ndarray, seeds: int) -> np.ndarray:
    """Seeds × methods × T, as shares of the worst policy's loss."""
    found = np.empty((seeds, len(METHODS), len(LENGTHS)))
    for seed, index in np.ndindex(seeds, len(LENGTHS)):
        log = qbound.simulate(mdp, behaviour, rows=LENGTHS[index], seed=seed)
        found[seed, :, index] = losses(mdp, behaviour, log, METHODS.values())
    return found / loss(mdp, dict.fromkeys(range(STATES), 0))


def _claims(partial: np.ndarray, uniform: np.ndarray) -> Iterator[Claim]:
    plain = partial[:, PLAIN]
    for name, own in zip(METHODS, partial.T, strict=True):
        if name != "Plain Q-learning":
            lead = over_seeds(float, plain - own)
            yield Claim(
                f"P: loss under partial coverage, beside plain Q-learning's. {name}",
                "lower",
                f"{over_seeds(float, own)} beside {over_seeds(float, plain)}",
                holds(lead.value > lead.margin),
            )
    control = str(over_seeds(float, uniform[:, PLAIN]))
    yield Claim("P: loss of plain Q-learning under uniform coverage", "", control, "control")


def _draw(axes: Axes, title: str, means: np.ndarray) -> None:
    for index, (name, mean) in enumerate(zip(METHODS, means, strict=True)):
        drawing.series(axes, index, LENGTHS, mean, name)
    axes.set(title=title, xscale="log", xlabel="T", ylim=(-0.04, 1.04))
    axes.set_ylabel("Loss, as a share of the worst")
