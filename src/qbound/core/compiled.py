"""The one way in which qbound compiles a kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL, and keep the machine code where there is a place."""
    compile_ = numba.njit(nogil=True, error_model="numpy")
    compiled = compile_(function)
    with suppress(RuntimeError):  # neither the install nor the home directory is writable
        compiled.enable_caching()
    return cast(Function, compiled)
