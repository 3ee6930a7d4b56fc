"""`--scheduler ADDRESS`: a Dask client for the length of a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qbound.cli.terminal import note
from qbound.core.errors import InputError

CONNECT_SECONDS = 4


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`; None without one."""
    if address is None:
        yield None
        return
    with _connect(address) as client:
        if not client.nthreads():
            note(f"The scheduler has no workers yet. Start one with: dask worker {address}")
        yield client


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install qbound with its [dask] extra.") from error
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}'. Give the address that `dask scheduler` "
            "prints, such as tcp://HOST:8786, or leave --scheduler out to run on this machine."
        ) from error
