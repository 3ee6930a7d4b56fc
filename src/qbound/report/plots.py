"""Matplotlib figures of what the report draws. Labels are never read as mathematics."""

import io
import textwrap

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Rectangle

from qbound.display import Displayed
from qbound.report.chart import Chart
from qbound.report.picture import Cell, Picture
from qbound.report.views import view_of

INK, TONE = "#17212b", "#2f5d8a"
ROW_INCHES = 0.36


class NotebookFigure(Figure):
    """A figure that a notebook shows although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def figure_of(shown: Displayed) -> Figure:
    """The intervals of a result, where it has some, above the picture of its policy."""
    view = view_of(shown)
    charts, picture = view.charts, view.picture
    heights = [ROW_INCHES * max(len(c.intervals) for c in charts) + 0.8] if charts else []
    heights.append(ROW_INCHES * len(picture.layout.state) + 1.2)
    size = 5.5 * max(len(picture.panels), len(charts), 1.3), sum(heights) + 0.3
    with mpl.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = NotebookFigure(figsize=size, layout="constrained")
        figure.suptitle(view.title, fontsize=12)
        parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for place, chart in enumerate(charts, 1):
            _draw_intervals(parts[0].add_subplot(1, len(charts), place), chart)
        _draw_picture(parts[-1], picture)
    return figure


def _draw_intervals(axes: Axes, chart: Chart) -> None:
    scale = chart.scale
    for row, (_, interval) in enumerate(chart.intervals):
        ends = scale.clip(interval.lower), scale.clip(interval.upper)
        axes.plot(ends, [row, row], color=TONE, linewidth=3, alpha=0.6)
        axes.plot(interval.estimate, row, "o", color=TONE)
        for end, drawn, arrow in zip((interval.lower, interval.upper), ends, "<>", strict=True):
            if end != drawn:
                axes.plot(drawn, row, arrow, color=TONE, clip_on=False)
    if chart.zero:
        axes.axvline(0, color=INK, linestyle="--", linewidth=1)
    axes.set_yticks(range(len(chart.intervals)), [name for name, _ in chart.intervals])
    axes.set(xlim=(scale.low, scale.high), ylim=(len(chart.intervals) - 0.5, -0.5))
    axes.set_title(chart.title)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _draw_picture(part: FigureBase, picture: Picture) -> None:
    layout = picture.layout
    height, width = layout.state.shape
    panels = part.subplots(1, len(picture.panels), squeeze=False)[0]
    for axes, (title, rows) in zip(panels, picture.panels.items(), strict=True):
        for y, row in enumerate(rows):
            for x, cell in enumerate(row):
                if cell:
                    _draw_cell(axes, x, y, cell, captioned=layout.down is None)
        axes.set(xlim=(-0.5, width - 0.5), ylim=(max(height, 1) - 0.5, -0.5), xticks=[], yticks=[])
        axes.set(title=title, frame_on=False)
        if layout.down and layout.across:
            axes.set_yticks(range(height), layout.down.values)
            axes.set_xticks(range(width), layout.across.values, rotation=90 if width > 5 else 0)
            axes.set(ylabel=layout.down.name, xlabel=layout.across.name)
    part.supxlabel(_legend(picture), fontsize=9, wrap=False)


def _draw_cell(axes: Axes, x: int, y: int, cell: Cell, captioned: bool) -> None:
    colour = cell.key.colour if cell.key else "#f5f7f9"
    edge = INK if cell.marked else "none"
    axes.add_patch(Rectangle((x - 0.47, y - 0.46), 0.94, 0.92, fc=colour, ec=edge, linewidth=1.2))
    symbol = cell.key.symbol if cell.key else "–"
    text = f"{cell.caption}\n{symbol}" if captioned else symbol
    axes.text(x, y, text, ha="center", va="center", fontsize=7, in_layout=False)


def _legend(picture: Picture) -> str:
    entries = [f"{key.symbol}: {key.name}" for key in picture.keys if key.symbol != key.name]
    if any(cell.marked for cell in picture.cells):
        entries.append(f"outlined: {picture.mark}")
    if any(cell.key is None for cell in picture.cells):
        entries.append("–: no recommendation")
    return textwrap.fill(f"{';  '.join(entries)}   {picture.layout.omitted}", 100)
