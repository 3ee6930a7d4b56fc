"""Columns that have no role, but may be ids that group the rows. Guards test them as codes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from qbound.core.errors import InputError
from qbound.io.formats.table import may_be_id
from qbound.io.guards.labels import ID_NAME
from qbound.io.sort import Piece

MOST_CARRIED = 8  # of the columns without a role, to be checked as ids
MOST_READ, MOST_CELLS = 64, 1 << 21  # so a longer log has fewer of its columns looked at
_FEWEST_GROUPS = 10
_REPEATED = 0.05  # the least share of the rows that repeat another's value
_FRACTION = r"^-?\d*[.,]\d*[1-9]\d*(?:[eE][-+]?\d+)?$"


def held_with_ids(pieces: Sequence[Piece]) -> list[Piece]:
    """The pieces in memory, with the role "unused" for columns that have many small groups."""
    if names := _candidates(pieces):
        with suppress(pl.exceptions.PolarsError, InputError):  # no unused column may stop a read
            wide = [_with_unused(piece, names).held() for piece in pieces]
            groups = {name: _groups(wide, name) for name in names}
            ranked = sorted(filter(groups.get, names), key=lambda n: (_is_unlike_id(n), -groups[n]))
            return [_with_unused(piece, ranked[:MOST_CARRIED]).held() for piece in wide]
    return [piece.held() for piece in pieces]


def _candidates(pieces: Sequence[Piece]) -> list[str]:
    """The unused columns that every table has once, beginning with those named like ids."""
    if pieces[0].table.origin.generated:
        return []
    names = pieces[0].unused_names()
    for piece in pieces:
        counts, unused = Counter(piece.table.names), set(piece.unused_names())
        usable = unused - piece.table.origin.unlabelled
        names = [name for name in names if name in usable and counts[name] == 1]
    rows = sum(piece.table.height for piece in pieces)
    return sorted(names, key=_is_unlike_id)[: min(MOST_READ, MOST_CELLS // max(rows, 1))]


def _is_unlike_id(name: str) -> bool:
    return not ID_NAME.search(name)


def _with_unused(piece: Piece, names: Sequence[str]) -> Piece:
    roles = {**piece.roles, "unused": tuple(map(piece.table.names.index, names))}
    return replace(piece, roles={role: columns for role, columns in roles.items() if columns})


def _groups(pieces: Sequence[Piece], name: str) -> int:
    """How many values a column has, or 0 unless they are labels that are many and repeat."""
    places = ((piece.table, piece.table.names.index(name)) for piece in pieces)
    parts = [b[i].tidy().values.to_frame() for table, i in places for b in table.batches([i])]
    if not parts:
        return 0
    values = pl.concat(parts, how="vertical_relaxed").to_series().drop_nulls()
    if not may_be_id(values.dtype):
        return 0
    labels = values.unique()
    many = _FEWEST_GROUPS <= len(labels) <= (1 - _REPEATED) * len(values)
    return len(labels) if many and not _are_measured(labels) else 0


def _are_measured(labels: pl.Series) -> bool:
    return 2 * labels.cast(pl.String).str.contains(_FRACTION).sum() > len(labels)
