"""From a policy and today's cases to the action for each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from qbound.core.errors import InputError
from qbound.core.labels import UNKNOWN, spelled_like
from qbound.core.text import listing, shorten
from qbound.io.cells import as_labels, numbers_in
from qbound.io.formats.table import Batch, Cells, simplified
from qbound.io.keyed import Naming
from qbound.io.policies import read_policy
from qbound.io.tables import SmallTable, read_table
from qbound.policies.policy import Policy
from qbound.results.load import policy_in
from qbound.states.bins import binned, range_labels

ADDED = ("recommended", "recommended_status")


def recommend(
    policy: Any, states: Any, *, state: str | Sequence[str] | None = None, encoding: str = "utf-8"
) -> pl.DataFrame:
    """The rows of `states`, in order, with the columns `recommended` and `recommended_status`.

    The status is "decided", or "likeliest" where the policy draws among several actions. With any
    other, `recommended` is null: "abstains" (keep current practice), "unseen" (the policy does not
    know the state) or "missing" (a state column is empty).

    Args:
        policy: A result or its folder, a `Policy`, a policy's table or its file, or a dict.
        states: A frame or file with the state columns, and any others. A binned column holds the
            raw measurement.
        state: The state columns of `states`, in the policy's order, where their names differ.
        encoding: That of a text file of `states`.
    """
    names = [state] if isinstance(state, str) else list(state or ())
    policy = _read(policy_in(policy), names)
    own = policy.pairs.states.names
    if len(names := names or own) != len(own):
        raise InputError(
            f"The policy's state is {listing([shorten(name) for name in own])}. "
            "Name one state column for each of those."
        )
    cases = SmallTable.open(states, names, encoding)
    if cases.optional(ADDED[0]) or cases.optional(ADDED[1]):
        raise InputError(
            f"{cases.table.origin} already has a column '{ADDED[0]}' or '{ADDED[1]}'. "
            "Rename or remove it."
        )
    columns = cases.states(names, "Add it, or name the state with --state (state= in Python).")
    labels = {name: _labels(cells, policy, name) for name, cells in zip(own, columns, strict=True)}
    return cases.frame().hstack(_advice(policy, pl.DataFrame(labels)))


def _read(source: Any, names: list[str]) -> Policy:
    if isinstance(source, Policy):
        return source
    if isinstance(source, Mapping):
        return read_policy(source, Naming(names or ["state"]))
    header = read_table(source, expected=["action"]).columns
    before_action = list(takewhile(lambda name: simplified(name) != "action", header))
    return read_policy(source, Naming(before_action or ["state"]))


def _labels(cells: Cells, policy: Policy, name: str) -> pl.Series:
    """One state column of the cases, as the text that the policy has for it."""
    cells = _tidied(cells)
    values, known = as_labels(cells, "state", optional=True), policy.pairs.states.frame[name]
    text = values.cast(pl.String)
    if name in policy.encoder.edges:
        return _ranges(cells, text, policy.encoder.edges[name])
    return spelled_like(text, known) if values.dtype.is_float() or known.dtype.is_float() else text


def _tidied(cells: Cells) -> Cells:
    """Without stray spaces, and with null for an empty cell. Every row stays."""
    kept = pl.repeat(True, len(cells.rows), eager=True)
    return Batch(cells.origin, cells.rows, {0: cells.values, 1: kept}).tidy()[0]


def _ranges(cells: Cells, text: pl.Series, edges: Sequence[float]) -> pl.Series:
    """The bin of each measurement. A value that is already a bin's label stays."""
    is_label = text.is_in(range_labels(edges)).fill_null(False)
    measured = numbers_in(
        replace(cells, values=text.set(is_label, None)) if is_label.any() else cells
    )
    cells.check(
        text.is_not_null() & ~is_label & pl.Series(~np.isfinite(measured)),
        "is '{}', which is not a finite number",
        "The policy cuts this column into ranges: correct the cell, or leave it empty.",
    )
    return text.zip_with(is_label, binned(measured, edges).cast(pl.String))


def _advice(policy: Policy, labels: pl.DataFrame) -> pl.DataFrame:
    """The two added columns, for cases whose states are `labels`."""
    pairs = policy.pairs
    best = pairs.best(policy.probability)
    decisions = pl.DataFrame(
        {
            "state": pairs.state[best].astype(np.int64),
            "action": pairs.actions.frame.to_series()[pairs.action[best]],
            "certain": np.diff(pairs.offsets)[pairs.state[best]] == 1,
        }
    )
    missing = labels.select(missing=pl.any_horizontal(pl.all().is_null()))
    cases = missing.with_columns(state=pairs.states.find(labels))
    status = (
        pl.when("missing").then(pl.lit("missing"))
        .when(state=UNKNOWN).then(pl.lit("unseen"))
        .when(pl.col("action").is_null()).then(pl.lit("abstains"))
        .when("certain").then(pl.lit("decided"))
        .otherwise(pl.lit("likeliest"))
    )  # fmt: skip
    advised = cases.join(decisions, on="state", how="left", maintain_order="left")
    return advised.select(pl.col("action").alias(ADDED[0]), status.alias(ADDED[1]))
