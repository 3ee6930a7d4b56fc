"""How an estimate's intervals closed in, over its checkpoints."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.interval import Interval
from qbound.report.chart import Scale
from qbound.results.estimate import Estimate
from qbound.results.wording import label

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's


@dataclass(frozen=True)
class Trace:
    """One pair's q, lower and upper end at each checkpoint."""

    name: str
    colour: str
    steps: Floats
    figures: Floats  # three rows


@dataclass(frozen=True)
class History:
    """The traces of the table's first rows, against a logarithmic count of sweeps."""

    traces: list[Trace]
    scale: Scale
    first: int
    last: int

    @classmethod
    def of(cls, result: Estimate) -> Self | None:
        """None without checkpoints."""
        if (table := result.history()).is_empty():
            return None
        names, traces = table.columns[1:-3], []
        shown = table.select(names).unique(maintain_order=True).head(len(COLOURS))
        rows = table.join(shown, on=names, maintain_order="left")
        groups = rows.partition_by(names, as_dict=True).items()
        for colour, (key, own) in zip(COLOURS, groups, strict=False):
            name = " · ".join(label(part, 20) for part in key)
            traces.append(Trace(name, colour, own["steps"].to_numpy(), own[:, -3:].to_numpy().T))
        scale = Scale.around(Interval(*row) for row in rows[:, -3:].iter_rows())
        return cls(traces, scale, table["steps"][0], table["steps"][-1])

    def line(self, trace: Trace) -> str:
        """The points of its q, in an SVG box of 100 by 100."""
        return self._points(trace.steps, trace.figures[0])

    def band(self, trace: Trace) -> str:
        """Likewise those that go round its intervals."""
        steps, (_, lower, upper) = trace.steps, trace.figures
        return self._points(np.append(steps, steps[::-1]), np.append(lower, upper[::-1]))

    def _points(self, steps: Floats, values: Floats) -> str:
        across = 100 * np.log(steps / self.first) / (np.log(self.last / self.first) or 1)
        points = zip(across, values, strict=True)
        return " ".join(f"{x:.2f},{100 - self.scale.at(value):.2f}" for x, value in points)
