"""The model that a command's MODEL names."""

import copy
import inspect
import re
import sys
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from qbound import problems
from qbound.core.errors import InputError, check_number
from qbound.core.mdp import SparseMDP
from qbound.core.text import printable, shorten
from qbound.io.formats.table import simplified
from qbound.io.models.mdp import MDP
from qbound.io.models.table import REQUIRED, parts_of_table
from qbound.simulators.model import Model
from qbound.simulators.simulator import Simulator

BUILT_IN = [name.replace("_", "-") for name in problems.__all__]
KINDS = (
    f"Give a built-in problem ({', '.join(BUILT_IN)}), a Gymnasium id such as FrozenLake-v1, a "
    f"table file of {', '.join(REQUIRED)}, or module:object."
)
UNUSED_GAMMA = 0.9  # where the caller has no use for a discount, as `simulate` has none


def read_model(name: str, *, gamma: float | None = None, encoding: str = "utf-8") -> Model:
    """A built-in problem, a table file, `module:object` or a Gymnasium id, tried in that order.

    `gamma` replaces any discount that the model has of its own.
    """
    model = _named(name, encoding)
    if gamma is None:
        return model
    gamma = check_number("gamma", gamma, 0, 1)
    if isinstance(model, SparseMDP):
        return replace(model, gamma=gamma)
    model = copy.copy(model)
    model.gamma = gamma
    return model


def _named(name: str, encoding: str) -> Model:
    for problem in problems.__all__:
        if simplified(problem) == simplified(name):
            built_in: MDP = getattr(problems, problem)()
            return built_in
    if re.fullmatch(r"([\w.]+|.+\.py):[\w.]+", name) and not Path(name).is_file():
        return _imported(name)
    if re.fullmatch(r"([\w.]+:)?[\w-]+(/[\w-]+-v\d+)?", name) and not Path(name).is_file():
        return _environment(name)
    if name.endswith(".py"):
        raise InputError(f"Name the object in {printable(name)}, as in {printable(name)}:NAME.")
    return MDP(*parts_of_table(name, None, None, encoding), UNUSED_GAMMA)


def _imported(name: str) -> Model:
    """A Simulator, an MDP or an environment in the user's module, or a function that makes one."""
    module, _, path = name.rpartition(":")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).expanduser().resolve().parent, Path(module).stem
    if str(folder) not in sys.path:  # as `python -m` has it; a console script does not
        sys.path.insert(0, str(folder))
    try:
        found: Any = import_module(module)
        for attribute in path.split("."):
            found = getattr(found, attribute)
        if callable(found) and _needs_nothing(found):
            found = found()
    except Exception as error:
        cause = printable(f"{type(error).__name__}: {error}")
        raise InputError(
            f"Cannot load {printable(name)} ({cause}). The module is looked for in "
            f"{printable(str(folder))} and among the installed packages."
        ) from error
    return _as_model(name, found)


def _needs_nothing(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


def _as_model(name: str, found: Any) -> Model:
    if isinstance(found, MDP | Simulator):
        return found
    if hasattr(found, "unwrapped"):
        return MDP.from_gymnasium(found, gamma=UNUSED_GAMMA)
    raise InputError(
        f"{printable(name)} is a {type(found).__name__}. Name a qbound.Simulator(step, states=..., "
        "actions=..., gamma=...), an MDP, a Gymnasium environment, or a function of no arguments "
        "that returns one."
    )


def _environment(name: str) -> MDP:
    unknown = f"There is no model '{shorten(name)}'"
    try:
        import gymnasium
    except ImportError:
        raise InputError(
            f"{unknown}. {KINDS} A Gymnasium id needs: pip install 'qbound[gymnasium]'."
        ) from None
    try:
        env = gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"{unknown} (Gymnasium says: {printable(str(error))}). {KINDS}") from None
    with closing(env):
        return MDP.from_gymnasium(env, gamma=UNUSED_GAMMA)
