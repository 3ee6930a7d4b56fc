"""Minari datasets with discrete spaces."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from qbound.core.errors import InputError
from qbound.io.formats.table import HeldTable, Origin, Table


def is_minari(source: Any) -> bool:
    """Whether `source` is a dataset, or the folder of one."""
    if isinstance(source, Path):
        return (source / "data" / "metadata.json").is_file()
    return hasattr(source, "iterate_episodes")


def open_minari(source: Any, number: int | None) -> Table:
    """A row for each step. An observation or action with several parts is one label: '14, 10'.

    Every dataset counts its episodes from 0, so among several sources they follow its `number`.
    """
    dataset = _loaded(source) if isinstance(source, Path) else source
    origin = Origin(f"the Minari dataset {dataset.id}", from_zero=True)
    episodes = [_steps(episode, origin) for episode in dataset.iterate_episodes()]
    if not episodes:
        raise InputError(f"{origin} has no episodes. Give a dataset with some.")
    steps = pl.concat(episodes, rechunk=True)
    if number is not None:
        steps = steps.with_columns(episode=pl.format(f"{number}/{{}}", "episode"))
    return HeldTable.of(origin, steps.get_columns())


def _loaded(folder: Path) -> Any:
    try:
        from minari import MinariDataset
    except ImportError as error:
        raise InputError(
            f"{folder} is a Minari dataset. To read it: pip install 'qbound[minari]'."
        ) from error
    return MinariDataset(folder / "data")


def _steps(episode: Any, origin: Origin) -> pl.DataFrame:
    states = _labels(episode.observations, f"{origin} has observations")
    steps = len(episode.rewards)
    if len(states) == steps:  # the last observation was not recorded
        states = states.extend_constant(None, 1)
    if {len(states) - 1, len(episode.terminations), len(episode.truncations)} != {steps}:
        raise InputError(
            f"In {origin}, episode {episode.id} does not have an observation and two flags for "
            f"each of its {steps:,} rewards. Record it again."
        )
    return pl.DataFrame(
        {
            "episode": np.full(steps, episode.id),
            "time": np.arange(steps),
            "state": states[:-1],
            "action": _labels(episode.actions, f"{origin} has actions"),
            "reward": np.asarray(episode.rewards, np.float64),
            "next_state": states[1:],
            "terminated": episode.terminations,
            "truncated": episode.truncations,
        }
    )


def _labels(values: Any, subject: str) -> pl.Series:
    parts = list(_parts(values))
    if any(part.dtype.kind == "f" for part in parts):
        raise InputError(
            f"{subject} that are not discrete. Put the steps in a frame with one column for each "
            "measurement, and cut those into ranges with `bins`."
        )
    if len(parts) == 1:
        return pl.Series(parts[0])
    return pl.select(pl.concat_str(map(pl.lit, map(pl.Series, parts)), separator=", ")).to_series()


def _parts(values: Any) -> Iterator[Any]:
    """One array, with a value a step, for each scalar in a nested space."""
    if isinstance(values, dict | tuple):
        for inner in values.values() if isinstance(values, dict) else values:
            yield from _parts(inner)
    else:
        yield from np.asarray(values).reshape(len(values), -1).T
