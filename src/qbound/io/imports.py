"""The object in a user's own code that `module:name` stands for."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from qbound.core.errors import InputError
from qbound.core.text import printable


def names_an_object(text: str) -> bool:
    """Whether `text` is `module:name` or `file.py:name`, and is not itself the name of a file."""
    return bool(re.fullmatch(r"([\w.]+|.+\.py):[\w.]+", text)) and not Path(text).exists()


@contextmanager
def imported(text: str) -> Iterator[Any]:
    """The object. Whatever the user's code raises meanwhile is refused as a failure to load it."""
    module, _, path = text.rpartition(":")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).expanduser().resolve().parent, Path(module).stem
    if str(folder) not in sys.path:  # as `python -m` has it; a console script does not
        sys.path.insert(0, str(folder))
    try:
        yield reduce(getattr, path.split("."), import_module(module))
    except Exception as error:
        cause = printable(f"{type(error).__name__}: {error}")
        raise InputError(
            f"Cannot load {printable(text)} ({cause}). The module is looked for in "
            f"{printable(str(folder))} and among the installed packages."
        ) from error
