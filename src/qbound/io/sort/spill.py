"""Where arrays wait between steps: in memory, or in a temporary folder that workers share."""

import shutil
import tempfile
import uuid
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from qbound.core.errors import InputError

Arrays = Mapping[str, NDArray[Any]]


class Spilled(Protocol):
    """A picklable handle on some arrays."""

    def get(self) -> Arrays:
        """The arrays, to read. A slice of one costs only its own size."""

    def discard(self) -> None:
        """Give the space back."""


class SpillStore:
    """With `on_disk`, a folder that lasts as long as this object, though not as its copies."""

    def __init__(self, on_disk: bool) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="qbound-")) if on_disk else None
        if self.folder:
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def put(self, arrays: Arrays) -> Spilled:
        """Keep the arrays. A task that is tried again writes a new file, so it spoils nothing."""
        if self.folder is None:
            return _InMemory(dict(arrays))
        try:
            return _OnDisk.of(self.folder / uuid.uuid4().hex, arrays)
        except OSError as error:
            raise InputError(
                f"A large log is sorted in {self.folder}, which cannot be written "
                f"({error.strerror}). Set TMPDIR to a folder with room for 70 bytes a row, "
                "which any workers can reach under the same path."
            ) from error

    def clear(self) -> None:
        """Remove the folder now."""
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True, eq=False)
class _InMemory:
    arrays: dict[str, NDArray[Any]]

    def get(self) -> Arrays:
        return self.arrays

    def discard(self) -> None:
        self.arrays.clear()


@dataclass(frozen=True)
class _OnDisk:
    path: Path
    layout: Mapping[str, tuple[tuple[int, ...], str, int]]  # shape, type and offset

    @classmethod
    def of(cls, path: Path, arrays: Arrays) -> "_OnDisk":
        layout = {}
        with path.open("wb") as file:
            for name, array in arrays.items():
                layout[name] = array.shape, array.dtype.str, file.tell()
                file.write(array.ravel().data)
                file.write(bytes(-array.nbytes % 8))
        return cls(path, layout)

    def get(self) -> Arrays:
        mapped = np.memmap(self.path, mode="r")
        return {
            name: np.ndarray(shape, kind, mapped, offset)
            for name, (shape, kind, offset) in self.layout.items()
        }

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
