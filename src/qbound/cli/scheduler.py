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
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install qbound with its [dask] extra.") from error
    try:
        _ask_identity(distributed.rpc, address)
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, MemoryError) as error:  # another protocol reads as a huge message
        raise InputError(
            f"No Dask scheduler answers at '{address}'. Give the address that `dask scheduler` "
            "prints, such as tcp://HOST:8786, or leave --scheduler out to run on this machine."
        ) from error


def _ask_identity(rpc: Any, address: str) -> None:
    """A Client waits for ever on a port that accepts and stays silent."""
    import asyncio

    async def ask() -> None:
        async with asyncio.timeout(CONNECT_SECONDS), rpc(address) as server:
            if (await server.identity()).get("type") != "Scheduler":
                raise ValueError(address)

    asyncio.run(ask())
