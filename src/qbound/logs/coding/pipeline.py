"""The steps from a log's pieces to its coded rows."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

from qbound.core.errors import InputError
from qbound.core.log import Rows
from qbound.core.parallel import run_each
from qbound.core.progress import tracked
from qbound.core.text import listing
from qbound.logs.coding.caveats import caveats_of
from qbound.logs.coding.chunks import cut_into_parts
from qbound.logs.coding.episodes import Tally
from qbound.logs.coding.pieces import Piece, Plan, read_each
from qbound.logs.coding.runs import Run, make_runs
from qbound.logs.coding.segments import Segment, fences, make_segment
from qbound.logs.coding.shelf import Shelf
from qbound.logs.coding.sightings import Sightings
from qbound.logs.coding.vocabulary import Codes, Vocabulary


def code_rows(pieces: Sequence[Piece], plan: Plan, shelf: Shelf, executor: Executor | None) -> Rows:
    """Check, sort and code every row."""
    runs, seen = _runs(pieces, plan, shelf, executor)
    vocabulary = Vocabulary.of(seen)
    segments, tally = _segments(runs, plan, vocabulary.codes, shelf, executor)
    pairs, new_codes = vocabulary.final(tally.reached, plan)
    rows, labelled = sum(run.rows for run in runs), "episode" in plan.roles
    declared = plan.ends is not None or "terminated" in plan.roles
    return Rows(
        pairs=pairs,
        parts=cut_into_parts(segments, new_codes, shelf),
        edges=plan.edges,
        rows=rows,
        transitions=tally.transitions,
        episodes=sum(segment.episodes for segment in segments),
        reward_range=tally.reward_range,
        labelled=labelled,
        clustered="cluster" in plan.roles,
        breaks=0 if labelled or plan.ends == "terminal" else tally.unflagged,
        undeclared_ends=tally.unflagged > 0 and not declared,
        warnings=caveats_of(pairs, tally, rows, plan),
    )


def _runs(
    pieces: Sequence[Piece], plan: Plan, shelf: Shelf, executor: Executor | None
) -> tuple[list[Run], Sightings]:
    runs, seen = [], Sightings()
    for more, sightings in read_each("Reading", partial(make_runs, plan, shelf), pieces, executor):
        runs += more
        seen = seen.merged(sightings)
    if not runs:
        names = listing([str(origin) for origin in plan.origins])
        raise InputError(f"There are no rows in {names}. Give a log with a row for each decision.")
    return runs, seen


def _segments(
    runs: Sequence[Run], plan: Plan, codes: Codes, shelf: Shelf, executor: Executor | None
) -> tuple[list[Segment], Tally]:
    spans = fences(runs)
    task = partial(make_segment, plan, codes, shelf, [run.shelved for run in runs])
    segments: list[Segment] = []
    total = None
    for segment, tally in tracked("Sorting", run_each(task, spans, executor), len(spans)):
        segments.append(segment)
        total = tally if total is None else total + tally
    for run in runs:
        run.shelved.discard()
    assert total is not None
    return segments, total
