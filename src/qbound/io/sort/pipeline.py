"""The steps from a log's pieces to its coded rows."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

from qbound.core.errors import InputError
from qbound.core.log import EncodedLog
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.core.text import listing
from qbound.io.sort.caveats import caveats_of
from qbound.io.sort.chunks import cut_into_parts
from qbound.io.sort.episodes import Totals
from qbound.io.sort.pieces import Piece, Plan, read_each
from qbound.io.sort.runs import SortedRun, make_runs
from qbound.io.sort.segments import Segment, fences, make_segment
from qbound.io.sort.sightings import LabelSet
from qbound.io.sort.spill import SpillStore
from qbound.io.sort.vocabulary import Codes, Vocabulary


def code_rows(
    pieces: Sequence[Piece], plan: Plan, store: SpillStore, executor: Executor | None
) -> EncodedLog:
    """Check, sort and code every row."""
    runs, seen = _runs(pieces, plan, store, executor)
    vocabulary = Vocabulary.of(seen)
    segments, totals = _segments(runs, plan, vocabulary.codes, store, executor)
    pairs, new_codes = vocabulary.final(totals.reached, plan)
    rows, labelled = sum(run.rows for run in runs), "episode" in plan.roles
    declared = plan.ends is not None or "terminated" in plan.roles
    return EncodedLog(
        pairs=pairs,
        parts=cut_into_parts(segments, new_codes, store),
        edges=plan.edges,
        rows=rows,
        transitions=totals.transitions,
        episodes=sum(segment.episodes for segment in segments),
        reward_range=totals.reward_range,
        labelled=labelled,
        clustered="cluster" in plan.roles,
        breaks=0 if labelled or plan.ends == "terminal" else totals.unflagged,
        undeclared_ends=totals.unflagged > 0 and not declared,
        warnings=caveats_of(pairs, totals, rows, plan),
    )


def _runs(
    pieces: Sequence[Piece], plan: Plan, store: SpillStore, executor: Executor | None
) -> tuple[list[SortedRun], LabelSet]:
    runs, seen = [], LabelSet()
    for more, sightings in read_each("Reading", partial(make_runs, plan, store), pieces, executor):
        runs += more
        seen = seen.merged(sightings)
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
    spans = fences(runs)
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
