"""Matplotlib figures of what the report draws. Labels are never read as mathematics."""

import io
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Rectangle

from qbound.core.presentation import Displayed
from qbound.report.answer_view import PlayView
from qbound.report.chart import Chart, Scale
from qbound.report.curves import Curve
from qbound.report.effects_view import Balance, EffectsView
from qbound.report.history import History
from qbound.report.model_view import EstimateView
from qbound.report.picture import Cell, Picture
from qbound.report.result_view import ResultView
from qbound.report.solution_view import SolutionView
from qbound.report.summary.decisions import RuleRow
from qbound.report.survival import SurvivalCurves
from qbound.report.views import PolicyView, View, view_of
from qbound.results.wording import TextTable

INK, TONE, BLANK = "#17212b", "#2f5d8a", "#eef1f4"
MOST_RULES = 32
ROW_INCHES = 0.36


class NotebookFigure(Figure):
    """A figure that a notebook shows although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def figure_of(shown: Displayed) -> Figure:
    """A result's intervals, above its policy, above its curves."""
    view = view_of(shown)
    rows = _rows_of(view)
    width = 5.5 * max([1.3, *(row.panels for row in rows)])
    heights = [row.inches for row in rows]
    with mpl.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = NotebookFigure(figsize=(width, sum(heights) + 0.3), layout="constrained")
        figure.suptitle(view.title, fontsize=12)
        parts = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
        for part, row in zip(parts, rows, strict=True):
            row.draw(part)
    return figure


class _Row(NamedTuple):
    """One band of a figure."""

    inches: float
    panels: int
    draw: Callable[[FigureBase], None]


def _rows_of(view: View) -> list[_Row]:
    if isinstance(view, EffectsView):
        rows = [_charts_row([chart]) for chart in view.charts]
        if balance := view.balance:
            rows.append(_row(0.22 * len(balance.rows) + 1.1, _draw_balance, [balance]))
    else:
        rows = [*[_charts_row(view.charts)] * bool(view.charts), *_policy_rows(view)]
    if isinstance(view, EffectsView | ResultView) and view.survival:
        rows.append(_row(3.2, _draw_survival, [view.survival]))
    if isinstance(view, ResultView) and (curves := view.curves[:2]):
        rows.append(_row(2.6, _draw_curve, curves))
    if isinstance(view, EstimateView) and view.history:
        rows.append(_row(3.2, _draw_history, [view.history]))
    return rows


def _row(inches: float, draw: Callable[[Axes, Any], None], items: Sequence[Any]) -> _Row:
    return _Row(inches, len(items), partial(_side_by_side, draw, items))


def _charts_row(charts: Sequence[Chart]) -> _Row:
    longest = max((len(chart.intervals) for chart in charts), default=0)
    return _row(ROW_INCHES * longest + 0.8, _draw_intervals, charts)


def _policy_rows(
    view: ResultView | PlayView | EstimateView | SolutionView | PolicyView,
) -> list[_Row]:
    """One row, or none for a function that has no log."""
    if isinstance(view, ResultView) and view.summary.decisions.by_rule:
        rules = view.summary.decisions.rules[:MOST_RULES]
        return [_Row(ROW_INCHES * len(rules) + 1, 2, partial(_draw_rules, rules, view.colours))]
    if isinstance(view, PolicyView | PlayView) and view.rules and view.rules.rows:
        listed = view.rules.head(MOST_RULES)
        return [_Row(0.2 * len(listed.rows) + 0.6, 2, partial(_draw_table, listed))]
    if not (picture := view.picture):
        return []
    inches = ROW_INCHES * len(picture.layout.state) + 1.2
    return [_Row(inches, len(picture.panels), partial(_draw_picture, picture))]


def _draw_balance(axes: Axes, balance: Balance) -> None:
    names, before, after = zip(*balance.rows, strict=True)
    places, clip = range(len(names)), balance.scale.clip
    axes.plot(
        list(map(clip, before)), places, "o", color=INK, mfc="white", label="before weighting"
    )
    axes.plot(list(map(clip, after)), places, "o", color=TONE, label="after")
    axes.axvline(balance.bound, color=INK, linestyle="--", linewidth=1)
    axes.set_yticks(places, names)
    axes.set(xlim=(0, balance.scale.high), ylim=(len(names) - 0.5, -0.5), title="Balance")
    axes.set_xlabel("size of the standardised difference")
    axes.legend(loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_survival(axes: Axes, curves: SurvivalCurves) -> None:
    for line in curves.lines:
        times, chances = zip(*line.points, strict=True)
        axes.plot(times, chances, color=line.colour, dashes=line.dashes)
    axes.legend(axes.lines, [line.name for line in curves.lines], frameon=False)
    _write_ticks(axes.yaxis, curves.y)
    axes.set(xlim=(0, curves.x.high), ylim=(0, 1.02), title=curves.title, xlabel=curves.across)
    axes.spines[["top", "right"]].set_visible(False)


def _write_ticks(axis: Axis, scale: Scale) -> None:
    ticks = scale.ticks()
    axis.set_ticks([place for place, _ in ticks], [text for _, text in ticks])


def _draw_history(axes: Axes, history: History) -> None:
    for trace in history.traces:
        q, lower, upper = trace.figures.clip(history.scale.low, history.scale.high)
        axes.fill_between(trace.steps, lower, upper, color=trace.colour, alpha=0.15, linewidth=0)
        axes.plot(trace.steps, q, ".-", color=trace.colour)
    axes.legend(axes.lines, [trace.name for trace in history.traces], fontsize=8, ncols=2)
    axes.set(xscale="log", xlabel="sweeps", ylabel="q", title="The intervals at each checkpoint")
    axes.spines[["top", "right"]].set_visible(False)


def _side_by_side(
    draw: Callable[[Axes, Any], None], items: Sequence[Any], part: FigureBase
) -> None:
    for place, item in enumerate(items, 1):
        draw(part.add_subplot(1, len(items), place), item)


def _draw_rules(
    rules: Sequence[RuleRow], colours: Mapping[str | None, str], part: FigureBase
) -> None:
    axes = part.add_subplot()
    fills = [colours.get(rule.action, BLANK) for rule in rules]
    bars = axes.barh(range(len(rules)), [100 * rule.share for rule in rules], color=fills)
    axes.bar_label(bars, [rule.advice for rule in rules], padding=4)
    texts = [textwrap.fill(rule.text, 70, max_lines=2, placeholder=" …") for rule in rules]
    axes.set_yticks(range(len(rules)), texts)
    axes.set(ylim=(len(rules) - 0.5, -0.5), xlabel="share of the cases, in %", title="Policy")
    axes.margins(x=0.15)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_table(table: TextTable, part: FigureBase) -> None:
    part.text(0.01, 0.5, str(table), family="monospace", va="center")


def _draw_curve(axes: Axes, curve: Curve) -> None:
    x, gains = zip(*curve.points, strict=True)
    axes.plot(x, [gain.estimate for gain in gains], color=TONE)
    if curve.banded:
        lower, upper = (
            [curve.y.clip(getattr(gain, end)) for gain in gains] for end in ("lower", "upper")
        )
        axes.fill_between(x, lower, upper, color=TONE, alpha=0.2, linewidth=0)
    axes.axhline(0, color=INK, linestyle="--", linewidth=1)
    for mark, style in zip(curve.marks, (":", "-."), strict=False):
        axes.axvline(mark.x, color=INK, linestyle=style, linewidth=1, label=f" {mark.text}")
    if curve.marks:
        axes.legend(frameon=False)
    axes.set_xticks([tick.x for tick in curve.ticks], [tick.text for tick in curve.ticks])
    _write_ticks(axes.yaxis, curve.y)
    axes.set(ylim=(curve.y.low, curve.y.high), title=curve.title, xlabel=curve.across)
    axes.spines[["top", "right"]].set_visible(False)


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
    _write_ticks(axes.xaxis, scale)
    axes.set(xlim=(scale.low, scale.high), ylim=(len(chart.intervals) - 0.5, -0.5))
    axes.set_title(chart.title)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _draw_picture(picture: Picture, part: FigureBase) -> None:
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
    colour = cell.key.colour if cell.key else BLANK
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
