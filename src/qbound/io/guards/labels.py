"""What is amiss in the distinct labels of a state, an action or a category."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from qbound.core.arrays import Floats
from qbound.core.column import Column
from qbound.core.errors import Caveat
from qbound.core.log import CaseLog
from qbound.core.text import listing, shorten
from qbound.io.cells import EMPTY_MARKS, MISSING_REMEDY, bare_integers, flags_in
from qbound.io.guards import Refusal
from qbound.io.guards.batches import SCIENTIFIC, rounded_labels
from qbound.io.guards.codes import code_apart
from qbound.io.numbers import spelled_numbers
from qbound.states.bins import quantile_edges, range_labels

MANY_AMOUNTS = 20  # more numbers than this are measurements, and no list of labels
_MANY_VALUES = 50
_ROWS_A_VALUE = 3  # with fewer, labels hardly repeat
_ROWS_A_DECIMAL = 30
_SUGGESTED_BINS = 4
ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid))$|[a-z]I[dD]$")
_UNRECORDED = (
    *EMPTY_MARKS,
    "?",
    ".",
    "unknown",
    "missing",
    "not recorded",
    "n.a.",
    "(blank)",
    "(null)",
)


def spellings(labels: pl.Series, several_files: bool, acted_on: bool) -> Iterator[Caveat]:
    """One label in two spellings. In a column that no policy reads, they only split a group."""
    for found in chain(_letter_case(labels), _numbers(labels, several_files), _flags(labels)):
        yield Refusal(found.code, found.message) if acted_on else found
    if len(long := labels.filter(labels.str.contains(SCIENTIFIC))):
        yield rounded_labels(labels.name, long[0])


def whole_numbers(name: str, texts: pl.Series) -> Iterator[Caveat]:
    """A note on text such as 1 and 1.0, which is read as one label."""
    if shown := _alike(labels := texts.unique().sort(), bare_integers(labels)):
        yield Caveat(
            "label-number",
            f"'{shorten(name)}' spells whole numbers in two ways: {shown}. They count as one "
            "label. If they are different codes, rename one.",
        )


def looks(labels: pl.Series) -> pl.Series:
    """The text of each, less its letter case and whatever else hardly shows."""
    look = pl.first().str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    look = look.str.replace_all(r"\p{Cf}", "").str.replace(r"(\p{L}{2})\.$", "$1")
    look = look.str.replace_all(r"(\p{L}{2})[_-](\p{L})", "$1 $2")
    look = look.str.replace(r"^(\p{L})-(\p{L}{4,})$", "$1$2").str.replace(
        r"^([\d.]+) (\p{L}+)$", "$1$2"
    )
    return labels.to_frame().select(look).to_series()


def _letter_case(labels: pl.Series) -> Iterator[Caveat]:
    if shown := _alike(labels, looks(labels)):
        yield Caveat(
            "label-case",
            f"'{shorten(labels.name)}' has labels that differ only in letter case, or in ways that "
            f"hardly show: {shown}. They would count as different; if they mean the same, spell "
            "them alike.",
        )


def _numbers(labels: pl.Series, several_files: bool) -> Iterator[Caveat]:
    """1.1 and 1.10 may be two versions in one file, but are likely one number from two."""
    if not labels.str.contains(r"[.,+]\d").any():
        return
    look = labels.str.replace(r"^(-?\d+),(\d+)$", "$1.$2").str.replace(r"^(-?\d+)\.0+$", "$1")
    look = look.str.replace(r"^\+(\d+(?:\.\d+)?)$", "$1").str.replace(r"^(-?)\.(\d+)$", "${1}0.$2")
    if several_files:
        look = look.str.replace(r"^(-?\d+\.\d*[1-9])0+$", "$1")
    if shown := _alike(labels, look):
        yield _two_spellings(labels.name, shown)


def _flags(labels: pl.Series) -> Iterator[Caveat]:
    """Such as yes, no, 1 and 0."""
    if len(labels) > 2 and not (flags := flags_in(labels)).has_nulls():
        yield _two_spellings(labels.name, _alike(labels, flags))


def _two_spellings(name: str, shown: str) -> Caveat:
    return Caveat(
        "label-number",
        f"'{shorten(name)}' seems to spell one value in two ways: {shown}. They would count as "
        "different labels. If they mean the same, give the column one type in every file.",
    )


def _alike(labels: pl.Series, look: pl.Series) -> str:
    """The first few groups of labels that have one look, as a message lists them."""
    if look.n_unique() == len(look):
        return ""
    frame = pl.DataFrame({"label": labels, "look": look}).filter(pl.col("look").is_duplicated())
    groups = frame.group_by("look", maintain_order=True).all()["label"]
    shown = [" and ".join(f"'{shorten(label)}'" for label in g[:3]) for g in groups.head(3)]
    return listing(shown, len(groups))


def empty_marks(labels: pl.Series) -> Iterator[Caveat]:
    """A state or category such as NA. It was known beforehand, so it serves like any other."""
    if len(marks := labels.filter(labels.is_in(EMPTY_MARKS))):
        yield Caveat(
            "missing-label",
            f"'{shorten(labels.name)}' holds '{marks[0]}', which counts as a label like any other. "
            f"{MISSING_REMEDY}",
        )


def action_faults(labels: pl.Series) -> Iterator[Caveat]:
    """An action that was not recorded, and actions that are amounts."""
    name = shorten(labels.name)
    amounts = _amounts(labels)
    marks = labels.filter(labels.str.to_lowercase().is_in([mark.lower() for mark in _UNRECORDED]))
    code = code_apart(amounts, np.ones(len(amounts), np.int64))
    if len(marks) or code is not None:
        yield Refusal(
            "missing-label" if len(marks) else "missing-code",
            f"'{name}' holds '{marks[0] if len(marks) else f'{code:.12g}'}', which seems to mean "
            "that the action is missing, but would be advised like any other. Fill those actions "
            "in, or remove their episodes.",
        )
    if len(amounts) > MANY_AMOUNTS and (amounts % 1).any():
        cut = quantile_edges(amounts, _SUGGESTED_BINS)
        edges = [label.rpartition(" ")[2] for label in range_labels(cut)[:-1]]
        yield Refusal(
            "many-amounts",
            f"The action '{name}' has {len(amounts):,} different amounts, from {amounts[0]:g} to "
            f"{amounts[-1]:g}, and each would be an action of its own. Cut them into ranges, as "
            f"with --bins {name}={','.join(edges)} (bins={{'{name}': [{', '.join(edges)}]}} in "
            "Python), or check that the action and the reward are not swapped.",
        )


def _amounts(labels: pl.Series) -> Floats:
    """The distinct numbers among some labels, in order."""
    digits = labels.filter(labels.str.contains(r"^\D{0,4}\d[\d.,e+\-\s]*\D{0,4}$"))
    if (numbers := digits.cast(pl.Float64, strict=False)).has_nulls():
        numbers = max(spelled_numbers(digits).values(), key=pl.Series.count)
    return np.unique(numbers.drop_nulls().to_numpy())


def too_fine(labels: pl.Series, rows: int) -> Iterator[Caveat]:
    """A warning on a state column whose labels hardly recur."""
    numbers = labels.str.replace(",", ".").cast(pl.Float64, strict=False)
    fractional = not numbers.has_nulls() and 2 * (numbers != numbers.round()).sum() > len(labels)
    needed = _ROWS_A_DECIMAL if fractional else _ROWS_A_VALUE
    if len(labels) >= _MANY_VALUES and rows < needed * len(labels):
        name = shorten(labels.name)
        yield Caveat(
            "fine-state",
            f"The state column '{name}' has {len(labels):,} different values in {rows:,} rows, so "
            "it looks like an id or a measurement, and few states recur. Leave an id out of the "
            f"state; cut a measurement into ranges with --bins {name}=5 (bins= in Python).",
        )


def id_features(log: CaseLog, ids: Sequence[str], clocks: Sequence[str]) -> Iterator[Caveat]:
    """Warnings on features that are the `ids` of episodes, or look like ids in the first chunk."""
    features = [c for c in log.columns if c.role == "feature" and c.name not in clocks]
    chunk = log.parts[0]() if features else None
    for column in features:
        assert chunk is not None
        values = chunk.columns[column.name]
        samples = values, values[chunk.bounds[:-1]]
        if column.name in ids or any(_is_id(column, sample) for sample in samples):
            yield Caveat(
                "id-feature",
                f"The feature '{shorten(column.name)}' looks like an id. Rules on an id say "
                "nothing of new cases, so leave it out of the features.",
            )


def _is_id(column: Column, values: Floats) -> bool:
    """Labels that hardly repeat, or integers that never do, where a measurement's would."""
    if not (column.categories or column.whole):
        return False
    values = values[~np.isnan(values)]
    if len(distinct := np.unique(values)) < _MANY_VALUES:
        return False
    if column.kind == "date" or ID_NAME.search(column.name):
        return column.kind != "date"
    if column.categories:
        return 2 * len(distinct) > len(values)
    expected_ties = len(values) ** 2 / (2 * (distinct[-1] - distinct[0]))
    one_width = distinct[0] >= 10**6 and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    serial = np.array_equal(distinct, values)
    return len(distinct) == len(values) and bool(expected_ties > 5 or one_width or serial)
