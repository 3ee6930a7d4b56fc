"""Cutting segments into chunks, at places that depend on the rows alone and not on their files."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from qbound.core.arrays import Ints
from qbound.core.cases import Cases, HeldPart, Part
from qbound.core.hashing import hashed
from qbound.core.pairs import CENSORED, END, Pairs
from qbound.io.formats.table import rows_within
from qbound.io.sort.segments import Segment
from qbound.io.sort.spill import Arrays, Spilled, SpillStore

CHUNK_ROWS = 1 << 20


def cut_into_parts(
    segments: Sequence[Segment],
    pairs: Pairs,
    carried: Sequence[str],
    new_codes: Ints | None,
    store: SpillStore,
) -> tuple[Part, ...]:
    """A chunk every so many rows, moved back to its episode's start unless that is too far."""
    log, size = _EndToEnd(segments), rows_within(CHUNK_ROWS, len(carried))
    cuts = [log.cut_near(row, size) for row in range(0, log.offsets[-1], size)]
    successors = (
        None if new_codes is None else np.append(new_codes, [CENSORED, END]).astype(np.int32)
    )
    label, action = pairs.state.astype(np.int32), pairs.action.astype(np.int32)
    codes = store.put({"label": label, "action": action})
    parts = [
        _Gathered(
            log.spans(start, stop),
            start,
            *log.episode_at(start),
            carried,
            log.carried_at(stop),
            successors,
            codes,
            store,
        )
        for start, stop in pairwise([*cuts, log.offsets[-1]])
    ]
    return tuple(parts if store.folder else (HeldPart(part()) for part in parts))


class _EndToEnd:
    """The segments as one log."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self.offsets, self.episodes, self.starts = [0], [0], [0]  # as each segment begins
        for segment in segments:
            offset = self.offsets[-1]
            self.starts.append(offset + segment.last_stop if segment.episodes else self.starts[-1])
            self.episodes.append(self.episodes[-1] + segment.episodes)
            self.offsets.append(offset + segment.rows)

    def episode_at(self, row: int) -> tuple[int, int]:
        """The number of a row's episode, and the row's step in it."""
        i = int(np.searchsorted(self.offsets, row, "right")) - 1
        stops = self.segments[i].spilled.get()["stops"]
        ended = int(stops.searchsorted(row - self.offsets[i], "right"))
        start = self.offsets[i] + stops[ended - 1] if ended else self.starts[i]
        return self.episodes[i] + ended, int(row - start)

    def carried_at(self, row: int) -> list[float]:
        """The carried columns of a row, if the log has it and its episode began before it."""
        if row == self.offsets[-1] or not self.episode_at(row)[1]:
            return []
        ((spilled, start, _),) = self.spans(row, row + 1)
        return [float(value) for value in spilled.get()["carried"][start]]

    def cut_near(self, row: int, size: int) -> int:
        step = self.episode_at(row)[1]
        return row - step if step < size else row

    def spans(self, start: int, stop: int) -> list[tuple[Spilled, int, int]]:
        """The part of each segment that lies in a range of rows."""
        return [
            (segment.spilled, max(start - offset, 0), min(stop - offset, segment.rows))
            for segment, offset in zip(self.segments, self.offsets, strict=False)
            if offset < stop and start < offset + segment.rows
        ]


@dataclass(frozen=True, eq=False)
class _Gathered:
    """A chunk that is fetched from its segments."""

    spans: Sequence[tuple[Spilled, int, int]]
    first_row: int
    first_episode: int
    first_step: int
    carried: Sequence[str]
    beyond: Sequence[float]
    successors: Ints | None  # the final code of each successor, where they have changed
    codes: Spilled  # the label and the action of each of the sort's pairs
    store: SpillStore  # held so that its folder outlives the log's other references

    def __call__(self) -> Cases:
        slices, rows = [], 0
        for i, (spilled, start, stop) in enumerate(self.spans, 1):
            slices.append(_slice(spilled.get(), start, stop, rows, last=i == len(self.spans)))
            rows += stop - start
        arrays = {name: _joined([some[name] for some in slices]) for name in slices[0]}
        successor, stops, codes = arrays["successor"], arrays["stops"], self.codes.get()
        if (episode := arrays.get("episode")) is None:
            episode = hashed(pl.Series(self.first_episode + np.arange(len(stops))))
        pair = arrays["pair"].astype(np.intp)
        return Cases(
            label=codes["label"].take(pair, mode="clip"),
            action=codes["action"].take(pair, mode="clip"),
            reward=arrays["reward"],
            successor=successor if self.successors is None else self.successors[successor],
            bounds=np.append(0, stops),
            episode=episode,
            unit=arrays.get("unit", episode),
            first_row=self.first_row,
            first_step=self.first_step,
            columns=dict(zip(self.carried, arrays["carried"].T, strict=True)),
            stated=dict(zip(self.carried, arrays["stated"].T, strict=False)),
            beyond=dict(zip(self.carried, self.beyond, strict=False)),
        )


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """End to end, and with each column of a table in one piece."""
    joined = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype, order="F")
    return np.concatenate(parts, out=joined)


def _slice(
    segment: Arrays, start: int, stop: int, offset: int, last: bool
) -> dict[str, NDArray[Any]]:
    """Some rows and the episodes that stop in them. In a chunk's last, its last episode stops."""
    stops = segment["stops"]
    first = stops.searchsorted(start, "right")
    end = stops.searchsorted(stop) + 1 if last else len(stops)
    arrays = {
        name: values[first:end] if name in ("episode", "unit") else values[start:stop]
        for name, values in segment.items()
    }
    local = np.append(stops[first : end - 1], stop) if last else stops[first:]
    return arrays | {"stops": local + (offset - start)}
