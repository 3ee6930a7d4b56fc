"""64-bit hashes that are the same on every machine, and tables keyed by them.

A label's hash is FNV-1a over the UTF-8 bytes of its text, then the mixing function of SplitMix64
(Steele, Lea and Flood, 2014). The split and the sweeps' samples rest on these, so they must never
change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl
from numba.extending import register_jitable
from numpy import uint64
from numpy.typing import NDArray

from qbound.core.arrays import Floats, Ints, Keys
from qbound.core.compiled import Function, kernel
from qbound.core.labels import UNKNOWN

FEW_ROWS = 1 << 15  # up to here NumPy does a kernel's work, so that a small log compiles nothing
GOLDEN = uint64(0x9E3779B97F4A7C15)  # the generator's increment

Bits = TypeVar("Bits", uint64, Keys)

_BASIS, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_MINUS, _ZERO = b"-0"
_ONE, _INFINITY = np.uint64(1), np.uint64(0x7FF << 53)  # without its sign, every NaN is above this


def _also_in_kernels(function: Function) -> Function:
    """The same plain function, which kernels may now call too."""
    register_jitable(function)
    return function


@_also_in_kernels
def mixed(z: Bits) -> Bits:
    """A shuffle of the 64-bit numbers, for one or for an array of them."""
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


def hashed(labels: pl.Series) -> Keys:
    """The hash of each label's text; an empty cell counts as empty text."""
    if isinstance(labels.dtype, pl.Enum) and not labels.has_nulls():
        return hashed(labels.dtype.categories).take(labels.to_physical().to_numpy())
    if len(labels) > FEW_ROWS and labels.dtype.is_integer() and not labels.has_nulls():
        whole = labels.cast(pl.Int64, strict=False)
        if not whole.has_nulls():
            return _hash_whole_numbers(whole.to_numpy())
    text = labels.cast(pl.String).fill_null("")
    joined = np.frombuffer(text.str.join("").cast(pl.Binary).item(), np.uint8)
    lengths = text.str.len_bytes().to_numpy()
    return (_hash_texts if len(text) > FEW_ROWS else _hash_few_texts)(joined, lengths)


def combined(keys: Sequence[Keys]) -> Keys:
    """One hash for each row of several."""
    result = keys[0]
    for key in keys[1:]:
        result = _combine(result, key) if len(key) > FEW_ROWS else mixed(result * _PRIME + key)
    return result


def row_hashes(table: Floats, columns: Sequence[int]) -> Keys:
    """One hash for each row of some columns of numbers, in whatever order the columns come."""
    places = np.array(columns, np.int64)
    if len(table) > FEW_ROWS:
        return _hash_rows(np.ascontiguousarray(table).view(np.uint64), places)
    bits = table[:, places].view(np.uint64)
    keys: Keys = mixed(np.where(bits << _ONE > _INFINITY, _INFINITY, bits) + GOLDEN).sum(axis=1)
    return keys


@dataclass(frozen=True, eq=False)
class Index:
    """The code of each hash."""

    known: Keys  # sorted
    codes: Ints

    @classmethod
    def of(cls, keys: pl.Series, codes: Ints) -> "Index":
        """The index that gives each key its code."""
        order = keys.arg_sort().to_numpy()
        return cls(keys.to_numpy()[order], codes[order].astype(np.int32))

    def __call__(self, keys: Keys | pl.Series, otherwise: int = UNKNOWN) -> Ints:
        """The codes, and `otherwise` for a hash that has none."""
        hashes = keys.to_numpy(writable=True) if isinstance(keys, pl.Series) else keys
        if len(hashes) > FEW_ROWS or not len(self.known):
            return _look_up(hashes, self.known, self.codes, otherwise)
        place = self.known.searchsorted(hashes).clip(max=len(self.known) - 1)
        return np.where(self.known[place] == hashes, self.codes[place], np.int32(otherwise))


def _hash_whole_numbers(values: NDArray[np.int64]) -> Keys:
    """Where they are small, as codes are, each is hashed once."""
    if values.min() >= 0 and (top := values.max()) < len(values) // 8:
        codes = np.arange(top + 1)
        codes.flags.writeable = values.flags.writeable  # so that one compiled form serves both
        return _hash_integers(codes)[values]
    return _hash_integers(values)


def _hash_few_texts(joined: NDArray[np.uint8], lengths: NDArray[np.uint32]) -> Keys:
    """As `_hash_texts`, a byte of every text at a time."""
    keys, starts = np.full(len(lengths), _BASIS), np.cumsum(lengths, dtype=np.int64) - lengths
    rows, i = np.arange(len(lengths)), 0
    while len(rows := rows[lengths[rows] > i]):
        keys[rows] = (keys[rows] ^ joined[starts[rows] + i]) * _PRIME
        i += 1
    return mixed(keys)


@kernel
def _hash_texts(joined: NDArray[np.uint8], lengths: NDArray[np.uint32]) -> Keys:
    keys, start = np.empty(len(lengths), np.uint64), 0
    for row, length in enumerate(lengths):
        h = _BASIS
        for i in range(start, start + length):
            h = (h ^ np.uint64(joined[i])) * _PRIME
        keys[row], start = mixed(h), start + length
    return keys


@kernel
def _hash_integers(values: NDArray[np.int64]) -> Keys:
    """As `_hash_texts` on their decimal spellings."""
    keys, digits, ten = np.empty(len(values), np.uint64), np.empty(20, np.uint64), np.uint64(10)
    for row, value in enumerate(values):
        if row and value == values[row - 1]:
            keys[row] = keys[row - 1]
            continue
        rest, count = np.uint64(abs(value)), 0
        while rest or not count:
            digits[count], rest, count = rest % ten, rest // ten, count + 1
        h = (_BASIS ^ np.uint64(_MINUS)) * _PRIME if value < 0 else _BASIS
        for i in range(count - 1, -1, -1):
            h = (h ^ (digits[i] + np.uint64(_ZERO))) * _PRIME
        keys[row] = mixed(h)
    return keys


@kernel
def _hash_rows(table: Keys, places: Ints) -> Keys:
    keys = np.zeros(len(table), np.uint64)
    for row in range(len(table)):
        for place in places:
            bits = table[row, place]
            keys[row] += mixed((_INFINITY if bits << _ONE > _INFINITY else bits) + GOLDEN)
    return keys


@kernel
def _combine(first: Keys, second: Keys) -> Keys:
    keys = np.empty(len(first), np.uint64)
    for row in range(len(keys)):
        keys[row] = mixed(first[row] * _PRIME + second[row])
    return keys


@kernel
def _look_up(keys: Keys, known: Keys, codes: Ints, otherwise: int) -> NDArray[np.int32]:
    """Hashes are uniform, so their leading bits say within a step or two where each one lies."""
    bits = int(np.log2(len(known) + 1)) + 3
    shift = np.uint64(64 - bits)
    first = np.full(1 << bits, len(known), np.int32)
    for i in range(len(known) - 1, -1, -1):
        first[known[i] >> shift] = i
    found = np.empty(len(keys), np.int32)
    for row, key in enumerate(keys):
        i = first[key >> shift]
        while i < len(known) and known[i] < key:
            i += 1
        found[row] = codes[i] if i < len(known) and known[i] == key else otherwise
    return found
