"""Built-in problems with known answers. Each function returns an `MDP`."""

from qbound.problems.classics import gridworld, inventory, machine_replacement, river_swim
from qbound.problems.papers import hard_instance, random_mdp

__all__ = [
    "gridworld",
    "hard_instance",
    "inventory",
    "machine_replacement",
    "random_mdp",
    "river_swim",
]
