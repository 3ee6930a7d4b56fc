"""The steps from a log's tables to its coded rows, and the warnings on what they find."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import polars as pl

from qbound.core.arrays import Ints
from qbound.core.errors import Caveat, InputError
from qbound.core.log import EncodedLog
from qbound.core.pairs import Pairs
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.core.text import listing, plural, shorten
from qbound.io.doubts import label_doubts, too_fine
from qbound.io.sort.chunks import cut_into_parts
from qbound.io.sort.pieces import Layout, Piece, Plan, pieces_of, read_each
from qbound.io.sort.runs import SortedRun, make_runs
from qbound.io.sort.segments import STEP_SHIFT, Segment, Totals, fences, make_segment
from qbound.io.sort.spill import SpillStore
from qbound.io.sort.vocabulary import Codes, LabelSet, Vocabulary
from qbound.states.encoder import Grid

_PARTING = ("episode", "next_state", "terminated", "truncated", "cluster")
_GAP = 1.4  # times the usual step: well past a long month, and short of one missed step


def sort_log(
    tables: Sequence[Piece], layout: Layout, on_disk: bool, executor: Executor | None
) -> EncodedLog:
    """Check, sort and code every row."""
    plan = Plan.of(tables, layout, executor)
    store = SpillStore(on_disk)
    try:
        return _sorted(pieces_of(tables), plan, store, executor)
    except BaseException:
        store.clear()
        raise


def _sorted(
    pieces: Sequence[Piece], plan: Plan, store: SpillStore, executor: Executor | None
) -> EncodedLog:
    runs, seen = _runs(pieces, plan, store, executor)
    vocabulary = Vocabulary.of(seen)
    segments, totals = _segments(runs, plan, vocabulary.codes, store, executor)
    pairs, new_codes = vocabulary.final(totals.reached, plan)
    rows, labelled = sum(run.rows for run in runs), "episode" in plan.roles
    declared = plan.ends is not None or "terminated" in plan.roles
    return EncodedLog(
        pairs=pairs,
        parts=cut_into_parts(segments, plan.carried, new_codes, store),
        held=store.folder is None,
        columns=plan.columns,
        labels=pairs.states if plan.label_names else None,
        encoder=Grid(tuple(plan.label_names)),
        rows=rows,
        transitions=totals.transitions,
        episodes=sum(segment.episodes for segment in segments),
        reward_range=totals.reward_range,
        labelled=labelled,
        clustered="cluster" in plan.roles,
        breaks=0 if labelled or plan.ends == "terminal" else totals.unflagged,
        undeclared_ends=totals.unflagged > 0 and not declared,
        warnings=(*seen.doubts, *_caveats(pairs, totals, rows, plan)),
        unordered=totals.tie,
    )


def _runs(
    pieces: Sequence[Piece], plan: Plan, store: SpillStore, executor: Executor | None
) -> tuple[list[SortedRun], LabelSet]:
    runs, seen = [], LabelSet()
    for more, labels in read_each("Reading", partial(make_runs, plan, store), pieces, executor):
        runs += more
        seen = seen.merged(labels)
    if not runs:
        names = listing([str(origin) for origin in plan.origins])
        raise InputError(f"There are no rows in {names}. Give a log with a row for each decision.")
    return runs, seen


def _segments(
    runs: Sequence[SortedRun],
    plan: Plan,
    codes: Codes,
    store: SpillStore,
    executor: Executor | None,
) -> tuple[list[Segment], Totals]:
    spans = fences(runs, len(plan.carried))
    task = partial(make_segment, plan, codes, store, [run.spilled for run in runs])
    segments: list[Segment] = []
    total = None
    for segment, totals in tracked("Sorting", run_each(task, spans, executor), len(spans)):
        segments.append(segment)
        total = totals if total is None else total + totals
    for run in runs:
        run.spilled.discard()
    assert total is not None
    return segments, total


def _caveats(pairs: Pairs, totals: Totals, rows: int, plan: Plan) -> tuple[Caveat, ...]:
    """The warnings on a whole log."""
    states = [_texts(column) for column in pairs.states.frame]
    categories = [pl.Series(column.name, column.categories, pl.String) for column in plan.columns]
    labels = [*states, _texts(pairs.actions.frame.to_series()), *filter(len, categories)]
    several = len(plan.origins) > 1 or bool(plan.origins[0].files)
    return (
        *(caveat for reader, _ in plan.readers for caveat in reader.warnings),
        *(caveat for column in labels for caveat in label_doubts(column, several)),
        *(caveat for column in states for caveat in too_fine(column, rows)),
        *_one_trajectory(plan),
        *(() if totals.tie else _gaps(totals.steps)),
        *_mismatches(totals.mismatches),
    )


def _texts(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).unique(maintain_order=True)


def _one_trajectory(plan: Plan) -> Iterator[Caveat]:
    """Where nothing can part the rows, but an unused column might."""
    if plan.unused_names and plan.roles.isdisjoint(_PARTING):
        names = listing([f"'{shorten(name)}'" for name in plan.unused_names])
        yield Caveat(
            "one-trajectory",
            "No column names the episodes, so the whole log counts as one history, with each row "
            f"following from the one before. If one of {names} says whose history a row is part "
            "of, name it with --episode (episode= in Python).",
        )


def _gaps(histograms: Ints) -> Iterator[Caveat]:
    """Only gaps that every reading of the dates shows."""
    if not histograms.any():
        return
    count, longest = min(_long_steps(histogram) for histogram in histograms)
    if count:
        yield Caveat(
            "time-gaps",
            f"Time has {plural(count, 'gap')} within episodes, the longest about "
            f"{round(longest, 1):,g} times the usual step. Each row still counts as one step. "
            "If rows are missing, add them, or start a new episode after each gap.",
        )


def _long_steps(histogram: Ints) -> tuple[int, float]:
    """How many steps are well above the median, and the ratio of the longest to it."""
    bins = np.flatnonzero(histogram)
    sizes, counts = (bins << STEP_SHIFT).view(np.float64).tolist(), histogram[bins]
    usual = sizes[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    return int(counts[np.greater(sizes, _GAP * usual)].sum()), sizes[-1] / usual


def _mismatches(count: int) -> Iterator[Caveat]:
    if count:
        yield Caveat(
            "next-state-mismatch",
            f"In {plural(count, 'row')}, next_state is not the state in the episode's next row. "
            "next_state was believed. Check that no rows are missing or out of order, and that "
            "both columns spell states alike.",
        )
