"""The steps from a log's tables to its coded rows."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

from qbound.core.errors import InputError
from qbound.core.log import CaseLog
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.core.text import listing, shorten
from qbound.io.columns import argument
from qbound.io.guards import Refusal
from qbound.io.guards.copies import copied_steps
from qbound.io.sort.caveats import log_caveats
from qbound.io.sort.chunks import cut_into_parts
from qbound.io.sort.pieces import Piece, SortOptions, SortPlan, pieces_of, read_each
from qbound.io.sort.runs import SortedRun, make_runs
from qbound.io.sort.segments import Segment, Totals, key_ranges, make_segment
from qbound.io.sort.spill import SpillStore
from qbound.io.sort.vocabulary import Codes, LabelSet, Vocabulary


def sort_log(
    tables: Sequence[Piece], options: SortOptions, on_disk: bool, executor: Executor | None
) -> CaseLog:
    """Check, sort and code every row."""
    plan = SortPlan.of(tables, options, executor)
    store = SpillStore(on_disk)
    try:
        return _sorted(pieces_of(tables), plan, store, executor)
    except BaseException:
        store.clear()
        raise


def _sorted(
    pieces: Sequence[Piece], plan: SortPlan, store: SpillStore, executor: Executor | None
) -> CaseLog:
    runs, seen = _runs(pieces, plan, store, executor)
    vocabulary, plan = Vocabulary.of(seen), replace(plan, latest=max(run.latest for run in runs))
    segments, totals = _segments(runs, plan, vocabulary.codes, store, executor)
    if totals.reward_range[0] > totals.reward_range[1]:
        raise InputError(
            f"Every reward in '{shorten(plan.reward_name)}' is listed as missing. Name another "
            "column, or list fewer values."
        )
    pairs, new_codes = vocabulary.final(totals.reached, plan)
    rows, labelled = sum(run.rows for run in runs), "episode" in plan.roles
    declared = plan.options.ends is not None or "terminated" in plan.roles
    found = log_caveats(pairs, seen, totals, rows, plan)
    log = CaseLog(
        actions=pairs.actions,
        parts=cut_into_parts(segments, pairs, plan.carried, new_codes, store),
        held=store.folder is None,
        columns=plan.columns,
        labels=pairs.states if plan.label_names else None,
        state_names=tuple(plan.state_names),
        edges={},
        rows=rows,
        transitions=totals.transitions,
        episodes=sum(segment.episodes for segment in segments),
        reward_range=totals.reward_range,
        labelled=labelled,
        clustered="cluster" in plan.roles,
        breaks=0 if labelled or plan.options.ends == "terminal" else totals.unflagged,
        undeclared_ends=totals.unflagged > 0 and not declared,
        warnings=tuple(each for each in found if plan.guarded or not isinstance(each, Refusal)),
        unordered=totals.tie or _unordered(plan),
    )
    copies = copied_steps(log) if plan.guarded and plan.recurring else ()
    return replace(log, warnings=(*log.warnings, *copies))


def _unordered(plan: SortPlan) -> str | None:
    """The refusal to take steps in the order of a source that promises none."""
    if "time" in plan.roles or all(origin.ordered for origin in plan.origins):
        return None
    return (
        "The lazy frame has a join or a grouping, after which Polars need not keep the order of "
        "the rows, and no column says in which order the steps came. Name one with "
        f"{argument('time')}, end the query with a sort, or collect it yourself if it keeps order."
    )


def _runs(
    pieces: Sequence[Piece], plan: SortPlan, store: SpillStore, executor: Executor | None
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
    plan: SortPlan,
    codes: Codes,
    store: SpillStore,
    executor: Executor | None,
) -> tuple[list[Segment], Totals]:
    spans = key_ranges(runs, len(plan.carried))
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
