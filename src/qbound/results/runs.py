"""The saved form of a run of averaged Q-learning, from which it can be continued."""

import numpy as np
import polars as pl

from qbound.core.arrays import groups_of, offsets_of
from qbound.qstar.run import Run
from qbound.qstar.tally import COLUMNS, OutcomeCounts
from qbound.results.archive import Contents


def pack_run(run: Run) -> Contents:
    """The last iterate, the sum of the iterates at each mark, and any tally."""
    sums = {f"sum_{mark}": total for mark, total in zip(run.marks, run.sums, strict=True)}
    tables = {"run/iterates": pl.DataFrame({"last": run.last, **sums})}
    if (tally := run.tally) is not None:
        rows = {"pair": groups_of(tally.offsets), "successor": tally.successor}
        tables["run/tally"] = pl.DataFrame(rows | dict(zip(COLUMNS, tally.sums.T, strict=True)))
    return Contents({"run": {"seed": run.seed, "marks": run.marks}}, tables)


def unpack_run(contents: Contents) -> Run:
    """The inverse of `pack_run`."""
    fields, iterates = contents.fields["run"], contents.tables["run/iterates"]
    sums = tuple(np.array(iterates[f"sum_{mark}"]) for mark in fields["marks"])
    tally = None
    if (rows := contents.tables.get("run/tally")) is not None:
        offsets = offsets_of(rows["pair"].to_numpy(), iterates.height)
        tally = OutcomeCounts(
            offsets, np.array(rows["successor"]), np.array(rows[COLUMNS], order="C")
        )
    return Run(fields["seed"], np.array(iterates["last"]), tuple(fields["marks"]), sums, tally)
