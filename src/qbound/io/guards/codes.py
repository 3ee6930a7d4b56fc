"""Numbers such as -999 that stand for "not recorded", told from real ones by their neighbours."""

from collections.abc import Iterator

import numpy as np

from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.errors import Caveat
from qbound.core.text import shorten
from qbound.io.guards import Refusal

# What statistics packages and surveys use. The second kind are codes only beside one of the first.
_NINES = [10**n - last for n in range(2, 10) for last in (1, 0.1, 0.01)]
_REPEATED = [666, 777, 888, 998, 999.25, 6666, 7777, 8888, 9998]
_LIMITS = [2.0**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)]  # of integer types
_CODES = np.append(np.outer([-1, 1], [*_NINES, *_REPEATED, *_LIMITS]), [-66, -77, -88, -97, -98])
_FILL = 1e12  # times all the other values: the fill value of a float, such as 1e20 or 3.4e38
_COMPANIONS = np.outer([-1, 1], [77, 88, 97, 98, 997, 9997, 99997, 99998]).ravel()
_SMALL = np.array(
    [-9, -1, 9, 77, 88, 98, 255]
)  # so often real that only the widest gap makes them codes
_HEAPS = (-999, -9999, -99999)  # no real amounts heap up on these, as prices do on 999

_MANY = 20  # so many distinct values show how closely a column's values lie
_OUTERMOST = 10  # the values whose spacing says where the next one would lie
_SPACINGS = 10  # an exponential gap is over this many medians once in a thousand times
_SPANS = 3  # or a gap is so many times the range of all the other values
_REPEATS = 5  # a value that is rarer may be a lone outlier
_HEAP_SHARE = 0.02


def stray_codes(name: str, values: Floats) -> Iterator[Caveat]:
    """The refusal of a code among a column's values."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    enough = max(_MANY, _HEAP_SHARE * len(values))
    heaps = [c for c in _HEAPS if low < c < high and np.count_nonzero(values == c) >= enough]
    if not (
        heaps
        or max(-low, high) > _FILL
        or _among(np.array([low, high]), np.append(_CODES, _SMALL)).any()
    ):
        return
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    heaped = (code for code in heaps if _is_heap(counts, int(distinct.searchsorted(code))))
    if (code := code_apart(distinct, counts) or next(heaped, None)) is not None:
        others = distinct[distinct != code]
        yield Refusal(
            "missing-code",
            f"'{shorten(name)}' holds {code:.12g}, which stands apart from its other values "
            f"({others[0]:g} to {others[-1]:g}) as a code for 'not recorded' does. If it is one, "
            f"list it with --missing {code:.12g} (missing=[{code:.12g}] in Python).",
        )


def code_apart(distinct: Floats, counts: Ints) -> float | None:
    """The lowest or highest of some sorted values, if it is a code that lies far from the rest."""
    for end, rest in ((0, distinct[1:]), (-1, distinct[:-1])) if len(distinct) > 2 else ():
        code, share = float(distinct[end]), counts[end] / counts.sum()
        if _is_small_code(code, rest, share) or abs(code) / _FILL > max(np.abs(rest).max(), 1):
            return code
    plain = distinct[~_among(distinct, _CODES)]
    alone = plain[~_among(plain, _COMPANIONS)]
    # Beside 0 and -1, the values 99 and 98 are a price without and with a cost.
    others = alone if len(alone) > 3 else plain
    if len(others) < 2:
        return None
    for end, outward in ((0, -others[::-1]), (-1, others)):
        code = float(distinct[end])
        gap = (code if end else -code) - outward[-1]
        if gap > 0 and _among(distinct[[end]], _CODES)[0] and not _are_prices(others, code):
            if gap > _SPANS * (others[-1] - others[0]):
                return code
            spacing = np.median(np.diff(outward[-_OUTERMOST:]))
            unlike = gap > _SPACINGS * spacing or code < 0 <= others[0]
            if unlike and len(others) >= _MANY and counts[end] >= _REPEATS:
                return code
    return None


def _is_small_code(code: float, rest: Floats, share: float) -> bool:
    """Beside the `rest`, none of which is negative. Without a 0, -1 is not the cost of no sale."""
    if code not in _SMALL or rest[0] < 0:
        return False
    gap, many = max(rest[0] - code, code - rest[-1]), len(rest) >= _MANY
    if code < 0 and many and rest[0] > _SPACINGS and share < 1 / 2:
        return bool(gap > _SPACINGS * np.median(np.diff(rest[:_OUTERMOST])))
    enough = many or (code != -1 and (code < 10 or len(rest) > 2))
    return bool(enough and gap > (1 if code == -9 else _SPANS) * np.ptp(rest))


def _among(values: Floats, codes: Floats) -> Mask:
    return np.isin(values.clip(-1e12, 1e12).round(6), codes.round(6))


def _are_prices(others: Floats, code: float) -> bool:
    """Beside 9 and 19, 99 is one more price, and so is 99.99 beside 4.99."""
    paid = others[others > 0]
    alike = (np.floor(paid) % 10 == 9) | (code % 1 > 0) & np.isclose(paid % 1, code % 1)
    return bool(code > 0 and len(paid) and alike.all())


def _is_heap(counts: Ints, at: int) -> bool:
    """Whether a value is far commoner than any of the many that lie round it."""
    near = np.append(counts[:at][-_OUTERMOST:], counts[at + 1 :][:_OUTERMOST])
    return len(counts) > _MANY and bool(counts[at] > _SPACINGS * near.max())
