"""A fit on raw columns with ten times the rows, or columns, and so on, in CPU time.

The peer is the smaller fit, counted ten times. So 1 × is linear growth, and 0.83 × is the limit of
twelve times as long.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl

import qbound
from benchmarks.timing import Comparison, seconds

SMALLER = {
    "rows": 4_000,
    "columns": 8,
    "actions": 3,
    "categories": 10,
    "clusters": 50,
    "outcomes": 2,
}


def fitting(
    rows: int = 4_000,
    columns: int = 4,
    actions: int = 2,
    categories: int = 0,
    clusters: int = 0,
    outcomes: int = 0,
) -> Callable[[], object]:
    """A fit of single decisions. One column sways practice, and another says which action pays."""
    rng = np.random.default_rng(0)
    x, side = rng.normal(size=(rows, columns)), np.linspace(-1, 1, actions)
    action = (np.outer(x[:, 0], side) / 2 + rng.gumbel(size=(rows, actions))).argmax(axis=1)
    reward = rng.normal(x[:, 0] + np.sign(x[:, 1]) * side[action] / 2)
    frame = pl.DataFrame(x, [f"x{i}" for i in range(columns)])
    for name, count in (("kind", categories), ("site", clusters)):
        if count:
            label = rng.integers(count, size=rows)
            reward += rng.normal(0, 0.3, count)[label]
            frame = frame.with_columns(pl.Series(name, [f"{name} {each}" for each in label]))
    more = {f"outcome{i}": rng.normal(reward) for i in range(outcomes)}
    read = partial(
        qbound.read_log,
        frame.with_columns(action=action, reward=reward, **more),
        features=frame.drop("site", strict=False).columns,
        cluster="site" if clusters else None,
        outcomes=list(more) or None,
    )
    return lambda: qbound.fit(read(), gamma=0)


def comparisons() -> Iterator[Comparison]:
    """The larger fit is timed once, and the smaller before it and after it."""
    for name, size in SMALLER.items():
        small, large = (fitting(**{name: each}) for each in (size, 10 * size))
        before, ours, after = (seconds(each, time.process_time) for each in (small, large, small))
        work, peer = f"Raw columns to a verdict, {10 * size:,} {name}, CPU", f"ten fits of {size:,}"
        yield Comparison(work, ours, peer, 10 * min(before, after), 0)
