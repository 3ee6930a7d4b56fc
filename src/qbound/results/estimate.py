"""What `estimate` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from qbound.core.arrays import Floats, groups_of, offsets_of
from qbound.core.errors import Caveat
from qbound.core.interval import Interval
from qbound.core.pairs import Pairs
from qbound.policies.policy import Policy
from qbound.qstar.averaged_q import Run
from qbound.qstar.bands import Bands
from qbound.qstar.outcome_counts import COLUMNS, OutcomeCounts
from qbound.results.archive import Contents, pack_pairs, pack_policy, unpack_pairs
from qbound.results.base import Saved, as_json
from qbound.results.estimate_summary import EstimateSummary
from qbound.results.states import state_table


class Subject(NamedTuple):
    """What a result keeps of its model."""

    pairs: Pairs
    start: Floats
    fingerprint: str  # so that a run is continued only on the model that it began on


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Saved):
    """Q*, V* and the greedy policy, with intervals. Pass it to `estimate` as `resume` to go on."""

    kind = "estimate"

    warnings: tuple[Caveat, ...]

    # "command", "gamma", and the call's "steps", "precision", "max_samples", "level",
    # "simultaneous", "seed" and "method" (AveragedQ's settings), all as JSON values.
    settings: Mapping[str, Any]
    _subject: Subject
    _run: Run
    _bands: Bands

    @property
    def steps(self) -> int:
        """The sweeps that were run. Each took one sample of every pair."""
        return self._run.sweeps

    @property
    def q(self) -> Floats:
        """That column of `table()`, without the cost of a table."""
        return self._bands.q

    @cached_property
    def policy(self) -> Policy:  # type: ignore[override]
        """The greedy policy."""
        return Policy.over(self._subject.pairs, self._bands.chosen.astype(np.float64))

    @property
    def value(self) -> Interval:
        """V* from the start distribution: the weighted mean of the states' own ends."""
        pairs, start, _ = self._subject
        counted = self._bands.chosen & (start[pairs.state] > 0)
        weights = start[pairs.state[counted]]
        estimate, lower, upper = (float(weights @ v[counted]) for v in self._state_ends().values())
        level, simultaneous = self.settings["level"], self.settings["simultaneous"]
        return Interval(estimate, lower, upper, level, simultaneous=simultaneous)

    def table(self) -> pl.DataFrame:
        """`state`, `action`, `q`, `lower` and `upper`: one row a pair."""
        bands = self._bands
        return self._subject.pairs.table(q=bands.q, lower=bands.lower, upper=bands.upper)

    def values(self) -> pl.DataFrame:
        """`state`, its greedy `action`, `value`, `lower`, `upper`, and whether it is `settled`.

        An action is settled when the intervals of the differences show that no other is better.
        """
        pairs, bands = self._subject.pairs, self._bands
        return state_table(pairs, bands.chosen, **self._state_ends(), settled=bands.settled)

    def iterates(self) -> pl.DataFrame:
        """`state`, `action`, the uncorrected `average` and the `last` iterate, for comparison."""
        return self._subject.pairs.table(average=self._run.average(), last=self._run.last)

    def _state_ends(self) -> dict[str, Floats]:
        pairs, bands = self._subject.pairs, self._bands
        upper = pairs.largest(bands.upper)[pairs.state]
        return {"value": bands.q, "lower": bands.value_lower, "upper": upper}

    def to_dict(self) -> dict[str, Any]:
        """What `qbound estimate --json` prints."""
        pairs = self._subject.pairs
        return as_json(
            {
                **{name: self.settings[name] for name in ("gamma", "level", "simultaneous")},
                "states": len(pairs.states),
                "actions": len(pairs.actions),
                "pairs": len(pairs),
                "steps": self.steps,
                "samples": self.steps * len(pairs),
                "half_width": self._bands.widest,
                "value": self.value.to_dict(),
                "values": self.values().to_dicts(),
                "table": self.table().to_dicts(),
                "warnings": [asdict(warning) for warning in self.warnings],
            }
        )

    def __str__(self) -> str:
        return str(EstimateSummary(self))

    def _contents(self) -> Contents:
        pairs, start, fingerprint = self._subject
        warnings = [asdict(warning) for warning in self.warnings]
        own = Contents(
            {"settings": self.settings, "warnings": warnings, "fingerprint": fingerprint},
            {"start": pl.DataFrame({"start": start}), "bands": pl.DataFrame(self._bands._asdict())},
        )
        return pack_policy(self.policy) | pack_pairs(pairs, "model") | _pack_run(self._run) | own

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        fields, tables = contents.fields, contents.tables
        start = np.array(tables["start"]["start"])
        return cls(
            tuple(Caveat(**warning) for warning in fields["warnings"]),
            fields["settings"],
            Subject(unpack_pairs(contents, "model"), start, fields["fingerprint"]),
            _unpack_run(contents),
            Bands(*(np.array(tables["bands"][name]) for name in Bands._fields)),
        )


def _pack_run(run: Run) -> Contents:
    """The last iterate, the sum of the iterates at each mark, and any counts."""
    sums = {f"sum_{mark}": total for mark, total in zip(run.marks, run.sums, strict=True)}
    tables = {"run/iterates": pl.DataFrame({"last": run.last, **sums})}
    if (counts := run.counts) is not None:
        rows = {"pair": groups_of(counts.offsets), "successor": counts.successor}
        tables["run/tally"] = pl.DataFrame(rows | dict(zip(COLUMNS, counts.sums.T, strict=True)))
    return Contents({"run": {"seed": run.seed, "marks": run.marks}}, tables)


def _unpack_run(contents: Contents) -> Run:
    """The inverse of `_pack_run`."""
    fields, iterates = contents.fields["run"], contents.tables["run/iterates"]
    sums = tuple(np.array(iterates[f"sum_{mark}"]) for mark in fields["marks"])
    counts = None
    if (rows := contents.tables.get("run/tally")) is not None:
        offsets = offsets_of(rows["pair"].to_numpy(), iterates.height)
        counts = OutcomeCounts(
            offsets, np.array(rows["successor"]), np.array(rows[COLUMNS], order="C")
        )
    return Run(fields["seed"], np.array(iterates["last"]), tuple(fields["marks"]), sums, counts)
