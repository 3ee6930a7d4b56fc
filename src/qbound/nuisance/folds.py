"""Cross-fitting: each row is predicted by models that its own unit did not teach."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qbound.core.arrays import Floats, Ints, Keys, Mask
from qbound.core.hashing import mixed
from qbound.nuisance.regressions import Encoding, Inputs, Regression
from qbound.nuisance.rows import Rows

LISTED_UNITS = 4_096  # up to so many are dealt out in turn, and more by their hashes


@dataclass(frozen=True, eq=False)
class Folds:
    """Deals units out to `count` folds, whatever the seed."""

    count: int
    listed: Keys  # the hashes of the units, in order, where they are few
    by_segment: bool  # the units are fewer than the folds, and so are cut up

    @classmethod
    def of(cls, rows: Rows, count: int) -> "Folds":
        """For a sample of the log."""
        by_segment = len(np.unique(rows.unit)) < count
        keys = np.unique(mixed(rows.segment if by_segment else rows.unit))
        return cls(
            min(count, len(keys)), keys[: len(keys) * (len(keys) <= LISTED_UNITS)], by_segment
        )

    def __call__(self, rows: Rows) -> Ints:
        keys = mixed(rows.segment if self.by_segment else rows.unit)
        number = self.listed.searchsorted(keys) if len(self.listed) else keys >> np.uint64(1)
        return number.astype(np.int64) % self.count


@dataclass(frozen=True, eq=False)
class CrossFit:
    """For each fold, the same kinds of regression."""

    encoding: Encoding
    kinds: Sequence[Sequence[Regression]]

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        x: Floats,
        weight: Floats,
        fold: Ints,
        count: int,
        fit: Callable[[Inputs, Mask], Sequence[Regression]],
    ) -> tuple["CrossFit", Floats]:
        """With its predictions at `x`. `fit` is given all the inputs, and those to learn from."""
        inputs = encoding(x)._replace(weight=weight)
        fitted = cls(encoding, [fit(inputs, others(fold == k)) for k in range(count)])
        return fitted, fitted._predicted(inputs, fold)

    def __call__(self, x: Floats, fold: Ints) -> Floats:
        """Kinds × cases × actions."""
        return self._predicted(self.encoding(x), fold)

    def of_every_fold(self, x: Floats) -> Floats:
        """Folds × kinds × cases × actions."""
        inputs = self.encoding(x)
        return np.array([[kind(inputs) for kind in kinds] for kinds in self.kinds])

    def _predicted(self, inputs: Inputs, fold: Ints) -> Floats:
        parts = [
            [kind(own) for kind in self.kinds[k]]
            for k, own in ((k, inputs.some(fold == k)) for k in np.unique(fold))
        ]
        predictions = np.concatenate(parts, axis=1)
        return predictions[:, np.argsort(np.argsort(fold, kind="stable"), kind="stable")]


def others(own: Mask) -> Mask:
    """The rows that teach a fold. In a log too small to have any others, its own do."""
    return own if own.all() else ~own
