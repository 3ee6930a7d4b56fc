"""The saved form of a replicate of averaged Q-learning, from which it can be continued."""

import numpy as np
import polars as pl

from qbound.core.arrays import groups_of, offsets_of
from qbound.qstar.averaged_q import Run
from qbound.qstar.outcome_counts import BATCH_COLUMNS, COLUMNS, OutcomeCounts
from qbound.qstar.replicate import Checkpoint, Replicate
from qbound.results.archive import Contents

FIGURES = "q", "lower", "upper"


def pack_replicate(replicate: Replicate) -> Contents:
    """The last iterate, the sum of the iterates at each mark, and any counts and checkpoints."""
    run, history = replicate.run, replicate.history
    sums = {f"sum_{mark}": total for mark, total in zip(run.marks, run.sums, strict=True)}
    wanted = {} if replicate.wanted is None else {"wanted": replicate.wanted}
    tables = {"run/iterates": pl.DataFrame({"last": run.last, **sums, **wanted})}
    if (counts := run.counts) is not None:
        rows = {"pair": groups_of(counts.offsets), "successor": counts.successor}
        columns = dict(zip(COLUMNS + BATCH_COLUMNS, counts.sums.T, strict=False))
        tables["run/tally"] = pl.DataFrame(rows | columns)
    if history:
        figures = np.hstack([checkpoint.figures.reshape(3, -1) for checkpoint in history])
        tables["run/history"] = pl.DataFrame(dict(zip(FIGURES, figures, strict=True)))
    fields = {
        "seed": run.seed,
        "marks": run.marks,
        "epoch": replicate.epoch,
        "echo": replicate.echo,
    }
    return Contents({"run": fields | {"checkpoints": [c.sweeps for c in history]}}, tables)


def unpack_replicate(contents: Contents) -> Replicate:
    """The inverse of `pack_replicate`."""
    fields, iterates = contents.fields["run"], contents.tables["run/iterates"]
    sums = tuple(np.array(iterates[f"sum_{mark}"]) for mark in fields["marks"])
    counts, history = None, []
    if (rows := contents.tables.get("run/tally")) is not None:
        offsets = offsets_of(rows["pair"].to_numpy(), iterates.height)
        columns = rows[[name for name in COLUMNS + BATCH_COLUMNS if name in rows.columns]]
        counts = OutcomeCounts(offsets, np.array(rows["successor"]), np.array(columns, order="C"))
    if noted := fields.get("checkpoints"):
        figures = np.array(contents.tables["run/history"][FIGURES]).T
        by_checkpoint = figures.reshape(3, len(noted), -1, iterates.height).swapaxes(0, 1)
        history = list(map(Checkpoint, noted, by_checkpoint))
    return Replicate(
        Run(fields["seed"], np.array(iterates["last"]), tuple(fields["marks"]), sums, counts),
        epoch=fields.get("epoch", 0),
        wanted=np.array(iterates["wanted"]) if "wanted" in iterates.columns else None,
        history=tuple(history),
        echo=fields.get("echo"),
    )
