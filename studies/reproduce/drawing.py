"""Figures that can be read in grey: each series has its own marker and dashes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from numpy.typing import ArrayLike

COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00"
MARKERS = "os^Dvx"
DASHES = "-", "--", "-.", ":", (0, (6, 2, 1, 2, 1, 2)), (0, (8, 3))


def panels(columns: int, rows: int = 1) -> tuple[Figure, np.ndarray]:
    """A figure, and its grid of plots."""
    figure = Figure(figsize=(10, 1 + 2.8 * rows), dpi=90, layout="constrained")
    grid = figure.subplots(rows, columns)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def series(axes: Axes, index: int, x: ArrayLike, y: ArrayLike, label: str) -> None:
    """One curve, in the style that `index` has in every panel."""
    style = {"color": COLOURS[index], "marker": MARKERS[index], "linestyle": DASHES[index]}
    marks = {"markersize": 5, "markerfacecolor": "none", "markevery": max(len(x) // 6, 1)}
    axes.plot(x, y, label=label, linewidth=1.2, **style, **marks)


def guide(axes: Axes, x: ArrayLike, y: ArrayLike, label: str) -> None:
    """What theory says, as a broad pale line behind the curves."""
    axes.plot(x, y, label=label, color="0.8", linewidth=4, zorder=0)


def log_log(axes: Axes, x: str, y: str, ticks: Sequence[float] = ()) -> None:
    """Name the axes and make both logarithmic. A short x axis needs its own `ticks`."""
    axes.set(xscale="log", xlabel=x, ylabel=y)
    axes.set_yscale("log", nonpositive="mask")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter("{x:,g}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
    if len(ticks):
        axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])


def legend(figure: Figure, columns: int) -> None:
    """One key under all the panels."""
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_lines()}
    style = {"frameon": False, "handlelength": 4}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, **style)
