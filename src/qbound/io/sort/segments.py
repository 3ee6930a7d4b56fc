"""Merging runs into segments of the sorted log: where episodes stop, and what follows each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.column import CASE_ROLES
from qbound.core.errors import Caveat, InputError
from qbound.core.pairs import CENSORED, END
from qbound.core.text import shorten
from qbound.io.columns import argument
from qbound.io.formats.table import rows_within
from qbound.io.guards.batches import Findings
from qbound.io.guards.codes import stray_codes
from qbound.io.sort.pieces import SortPlan
from qbound.io.sort.runs import TERMINATED, TRUNCATED, UNREADABLE, SortedRun, in_order, order_by
from qbound.io.sort.shuffle import shuffle_keys
from qbound.io.sort.spill import Arrays, Spilled, SpillStore
from qbound.io.sort.vocabulary import Codes
from qbound.io.times import FORMAT_REMEDY

SEGMENT_ROWS = 1 << 20
STEP_SHIFT = 48  # a time step is counted under its float's leading bits: to within a sixteenth
_SCREENED_ROWS = 1 << 16

Splitter = tuple[np.uint64, float] | None  # a sort key and time; None for an end of the log


@dataclass(frozen=True, eq=False)
class Segment:
    """Coded rows in the store. An episode may run on into the next segment.

    Beside a chunk's arrays with one entry a row, it has `stops`: the row after each episode that
    ends here. `episode` and `unit` have an entry for each of those, and then one for its last row.
    """

    spilled: Spilled
    rows: int
    episodes: int
    last_stop: int  # 0 if no episode ends here


@dataclass(frozen=True, eq=False)
class Totals:
    """What some rows add to the totals of a log."""

    transitions: int
    unflagged: int  # episodes that stop with neither flag set
    mismatches: int  # rows whose next_state is not the state in their episode's next row
    reward_range: tuple[float, float]  # of those that were recorded; (inf, -inf) for none
    reached: Mask  # for each state, whether it follows a row
    steps: Ints  # for each reading of the times, a histogram of the steps within episodes
    tie: str | None  # the refusal of the first rows that share a time, where some may
    findings: Findings

    def __add__(self, other: "Totals") -> "Totals":
        lows, highs = zip(self.reward_range, other.reward_range, strict=True)
        return Totals(
            self.transitions + other.transitions,
            self.unflagged + other.unflagged,
            self.mismatches + other.mismatches,
            (min(lows), max(highs)),
            self.reached | other.reached,
            self.steps + other.steps,
            self.tie or other.tie,
            self.findings.merged(other.findings),
        )


def key_ranges(runs: Sequence[SortedRun], columns: int) -> list[tuple[Splitter, Splitter]]:
    """Ranges of sort keys that each hold about a segment's rows, and never none."""
    key = np.concatenate([run.key for run in runs])
    time = np.concatenate([run.time for run in runs])
    order = np.lexsort((time, key))
    count = -(-sum(run.rows for run in runs) // rows_within(SEGMENT_ROWS, columns))
    splitters = sorted({(key[i], time[i]) for i in order[np.arange(count) * len(order) // count]})
    return list(pairwise([None, *splitters[1:], None]))


def make_segment(
    plan: SortPlan,
    codes: Codes,
    store: SpillStore,
    runs: Sequence[Spilled],
    span: tuple[Splitter, Splitter],
) -> tuple[Segment, Totals]:
    """The rows from one splitter up to the next."""
    rows, count = _merged(runs, *span)
    if plan.alone and not (plan.shuffled and store.folder):
        rows = _shuffled(rows, count, plan, codes)
    coded, totals = link(rows, count, plan, codes)
    if plan.options.placed:
        coded = {**coded, "reward": rows["place"][:count]}
    stops = coded["stops"]
    return Segment(store.put(coded), count, len(stops), stops[-1] if len(stops) else 0), totals


def _merged(runs: Sequence[Spilled], low: Splitter, high: Splitter) -> tuple[Arrays, int]:
    """The rows in the range and the one after them, if any; and how many are in the range."""
    cuts = [_cut(run.get(), low, high) for run in runs]
    count, filled = sum(stop - start for start, stop, _ in cuts), 0
    size = sum(end - start for start, _, end in cuts)
    rows = {n: np.empty((size, *v.shape[1:]), v.dtype) for n, v in runs[0].get().items()}
    for run, (start, _, end) in zip(runs, cuts, strict=True):  # one file is open at a time
        for name, values in run.get().items():
            rows[name][filled : filled + end - start] = values[start:end]
        filled += end - start
    order = order_by(rows["key"], rows["time"])[: count + 1]
    return in_order(rows, order), count


def _shuffled(rows: Arrays, count: int, plan: SortPlan, codes: Codes) -> Arrays:
    """Rows that stand alone, in an order of their own wherever no time gives them one."""
    own = {name: values[:count] for name, values in rows.items()}
    if not plan.shuffled and np.diff(own["time"]).all():
        return rows
    order = order_by(shuffle_keys(own, codes.pair(own["pair"]), plan), np.zeros(count))
    if not plan.shuffled:
        order = order[order_by(own["key"][order], own["time"][order])]
    order = np.append(order, np.arange(count, len(rows["key"])))
    return in_order(rows, order)


def _cut(run: Arrays, low: Splitter, high: Splitter) -> tuple[int, int, int]:
    """Where the range starts and stops in a run, and where the row after it ends."""
    start = 0 if low is None else _rows_before(run, *low)
    stop = len(run["key"]) if high is None else _rows_before(run, *high)
    return start, stop, min(stop + 1, len(run["key"]))


def _rows_before(run: Arrays, key: np.uint64, time: float) -> int:
    start, stop = run["key"].searchsorted(key), run["key"].searchsorted(key, "right")
    return int(start + run["time"][start:stop].searchsorted(time))


def link(rows: Arrays, count: int, plan: SortPlan, codes: Codes) -> tuple[Arrays, Totals]:
    """The arrays of a segment, from its `count` sorted rows and the one after them, if any."""
    view = _Neighbours(rows, count, plan)
    pair = codes.pair(rows["pair"])
    state_after = view.after(codes.state_of_pair[pair])
    stated = view.stated(codes) if "next" in rows else None
    differs = view.differs(stated, state_after)
    stops = view.stops(differs)
    successor = view.successors(stops, stated, state_after)
    coded = {"pair": pair[:count], "reward": view.own("reward"), "successor": successor}
    coded |= {**view.carried(stated, stops), **view.episodes(stops)}
    reached = np.zeros(codes.state_count - CENSORED, np.bool_)
    reached[successor] = True  # END and CENSORED fall on the two spare entries
    return coded, Totals(
        transitions=int(np.count_nonzero(successor != CENSORED)),
        unflagged=int(np.count_nonzero(stops & view.unflagged)),
        mismatches=0 if stated is None else int(np.sum(differs & ~stops & (stated != CENSORED))),
        reward_range=(
            float(np.fmin.reduce(coded["reward"], initial=np.inf)),
            float(np.fmax.reduce(coded["reward"], initial=-np.inf)),
        ),
        reached=reached[:CENSORED],
        steps=view.steps(stops),
        tie=view.tie,
        findings=Findings.of(_stray_codes(coded, plan) if plan.guarded else ()),
    )


def _stray_codes(coded: Arrays, plan: SortPlan) -> Iterator[Caveat]:
    """Among the rewards and outcomes. In a case, only a code that is common can matter."""
    yield from stray_codes(plan.reward_name, coded["reward"])
    carried = coded["carried"]
    sample = np.asfortranarray(carried[:: 1 + len(carried) // _SCREENED_ROWS])
    for column in plan.columns:
        if column.kind == "number" and column.role in (*CASE_ROLES, "outcome"):
            rows = carried if column.role == "outcome" else sample
            yield from stray_codes(column.name, rows[:, plan.carried.index(column.name)])


class _Neighbours:
    """Each row of a segment beside the row after it."""

    def __init__(self, rows: Arrays, count: int, plan: SortPlan) -> None:
        self.rows, self.count, self.plan = rows, count, plan
        self.same_key = ~self.changes("key") | plan.shuffled
        self.same_key[-1] &= len(rows["key"]) > count
        self.terminated = self.own("flags") & TERMINATED > 0
        self.truncated = self.own("flags") & TRUNCATED > 0
        self.unflagged = ~(self.terminated | self.truncated)
        self.tie = self._check_times()

    def own(self, name: str) -> NDArray[Any]:
        return self.rows[name][: self.count]

    def after(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each row's neighbour's value. The log's last row stands in for its own neighbour."""
        return values[1:] if len(values) > self.count else np.concatenate([values[1:], values[-1:]])

    def changes(self, name: str) -> Mask:
        changed: Mask = self.own(name) != self.after(self.rows[name])
        return changed

    def stated(self, codes: Codes) -> Ints:
        """The code of each row's next_state, or CENSORED where any part of it is empty."""
        stated = codes.next_state(self.own("next"), CENSORED)
        for numbers in self.own("stated").T:
            stated[~np.isfinite(numbers)] = CENSORED
        return stated

    def carried(self, stated: Ints | None, stops: Mask) -> Arrays:
        """The carried columns, and where next_state has some, their values at each successor."""
        carried = self.own("carried")
        if lacking := len(self.plan.carried) - carried.shape[1]:
            carried = np.column_stack([carried, *self._clock_columns(stops)[-lacking:]])
        if stated is None:
            return {"carried": carried, "stated": np.empty((self.count, 0))}
        ahead = np.where((stated == CENSORED)[:, None], self._measured_after(), self.own("stated"))
        return {"carried": carried, "stated": ahead}

    def _clock_columns(self, stops: Mask) -> list[Floats]:
        """The time and, if it is asked for, the gap to the next row or to the log's latest time."""
        times = self.plan.clock.amounts(self.rows["time"])
        own = times[: self.count]
        if not self.plan.options.by_gaps:
            return [own]
        ended = self.terminated | self._declared_terminal(stops)
        until = np.where(ended, own, np.where(stops, self.plan.latest, self.after(times)))
        return [own, until - own]

    def _measured_after(self) -> NDArray[Any]:
        return self.after(self.rows["carried"][:, : len(self.plan.measured)])

    def differs(self, stated: Ints | None, state_after: Ints) -> Mask:
        """Whether next_state differs from the next row's state."""
        if stated is None:
            return np.zeros(self.count, np.bool_)
        differs: Mask = stated != state_after
        if self.plan.measured:
            differs |= (self.own("stated") != self._measured_after()).any(axis=1)
        return differs

    def stops(self, differs: Mask) -> Mask:
        """Marks each episode's last row."""
        new_cluster = self.changes("unit") if "unit" in self.rows else np.zeros_like(differs)
        if "episode" not in self.plan.roles:
            inferred: Mask = ~self.same_key | ~self.unflagged | differs | new_cluster
            return inferred
        self._refuse(
            self.same_key & self.terminated,
            "{own} is terminated, but its episode goes on in {after}. Mark only an episode's last "
            "row, and give each episode a label of its own.",
        )
        self._refuse(
            self.same_key & new_cluster,
            "{own} and {after} are in one episode but in different clusters. Give each episode a "
            "label of its own, and one cluster.",
        )
        for name in (column.name for column in self.plan.columns if column.role == "weight"):
            weights = self.rows["carried"][:, self.plan.carried.index(name)]
            if refusal := self._refusal(
                self.same_key & ~np.isclose(weights[: self.count], self.after(weights), atol=0),
                "{own} and {after} are in one episode, but have different weights",
            ):
                raise InputError(
                    f"{refusal} in '{shorten(name)}'. An episode is sampled whole, so give all "
                    "its rows one weight."
                )
        return ~self.same_key

    def successors(self, stops: Mask, stated: Ints | None, state_after: Ints) -> Ints:
        """For each row: END, else its next_state, else the next row's state, else CENSORED."""
        successor = np.where(stops | self.truncated, np.int32(CENSORED), state_after)
        if stated is not None:
            successor = np.where(stated == CENSORED, successor, stated)
        ended = self.terminated | self._declared_terminal(stops)
        self._refuse(
            (self.own("flags") & UNREADABLE > 0) & ~ended,
            "{own}: next_state is not a finite number, in a column that is cut into bins. "
            "Correct it, or leave it empty.",
        )
        successor[ended] = END
        return successor

    def episodes(self, stops: Mask) -> Arrays:
        """Where episodes stop, and the hashes of each and of the last row."""
        last = np.append(np.flatnonzero(stops), self.count - 1)
        arrays = {"stops": last[:-1] + 1}
        if "episode" in self.plan.roles:
            arrays["episode"] = self.rows["key"][last]
        if "unit" in self.rows:
            arrays["unit"] = self.rows["unit"][last]
        return arrays

    def steps(self, stops: Mask) -> Ints:
        """For each reading of the times, a histogram of the steps within episodes."""
        readings = (
            [self.rows["time"], *self.rows["alternative"].T] if "time" in self.plan.roles else []
        )
        histograms = np.zeros((len(readings), 1 << 63 - STEP_SHIFT), np.int64)
        for histogram, time in zip(histograms, readings, strict=True):
            steps = (self.after(time) - time[: self.count])[~stops].astype(np.float64, copy=False)
            histogram[:] = np.bincount(steps.view(np.int64) >> STEP_SHIFT, None, len(histogram))
        return histograms

    def _declared_terminal(self, stops: Mask) -> Mask:
        declared: Mask = stops & self.unflagged & (self.plan.options.ends == "terminal")
        if "terminated" in self.plan.roles:
            self._refuse(
                declared,
                "{own} is the last of its episode and is not marked as terminated, but ends is "
                '"terminal". Leave ends out to trust the column, or leave the column out with '
                f"{argument('terminated', '')}.",
            )
        return declared

    def _check_times(self) -> str | None:
        if "episode" in self.plan.roles:
            repeated = (
                "The same step is logged twice: {own} and {after} have the same episode and time. "
                "Remove one, or give finer times, or give each episode a label of its own."
            )
        else:
            repeated = (
                "{own} and {after} have the same time, and the log has no episode column. Name one "
                f"with {argument('episode')}, remove a step that is logged twice, or take the rows "
                f"in file order with {argument('time', '')}. If each row stands alone, name "
                f"that column with {argument('date')} as well."
            )
        tied = self.same_key & ~self.changes("time")
        if not self.plan.may_tie:
            self._refuse(tied, repeated)
        for alternative in self.rows["alternative"].T:
            self._refuse(
                self.same_key & ~tied & (self.after(alternative) <= alternative[: self.count]),
                "The dates could have the day or the month first, or be read in yet another way, "
                "and that decides whether {own} comes before {after}. " + FORMAT_REMEDY,
            )
        return self._refusal(tied, repeated)

    def _refuse(self, faulty: Mask, message: str) -> None:
        if refusal := self._refusal(faulty, message):
            raise InputError(refusal)

    def _refusal(self, faulty: Mask, message: str) -> str | None:
        if not faulty.any():
            return None
        row, place = faulty.argmax(), self.rows["place"]
        return message.format(
            own=self.plan.at(place[row]), after=self.plan.at(self.after(place)[row])
        )
