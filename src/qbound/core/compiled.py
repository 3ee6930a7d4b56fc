"""The one way in which qbound compiles a kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL, and keep the machine code where there is a place."""
    compile_ = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(Function, compile_(cache=True)(function))
    except RuntimeError:  # neither the install nor the home directory is writable
        return cast(Function, compile_()(function))
