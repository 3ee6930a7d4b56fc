"""Running independent tasks on this machine's threads, or on the user's executor."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numba

from qbound.core.errors import InputError

Item = TypeVar("Item")
Out = TypeVar("Out")

TASKS_AHEAD = 64  # keeps a cluster busy, and bounds the results that wait to be collected


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS where that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


class _OnDask(Executor):
    """Hands out Dask's own futures.

    Those of `Client.get_executor` fail when a worker stops with a result that was not yet fetched.
    """

    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self._client.submit(fn, *args, pure=False, **kwargs)


def as_executor(executor: Any, may_fork: bool = False) -> Executor | None:
    """A user's `executor=`: none, a concurrent.futures.Executor, or a Dask client.

    A forked process hangs in Polars, whose threads it lacks. So unless its tasks `may_fork`, a pool
    that forks is left idle, and this process's threads use the same cores.
    """
    context = getattr(executor, "_mp_context", None)
    if not may_fork and context is not None and context.get_start_method() == "fork":
        return None
    if executor is None or isinstance(executor, Executor):
        return executor
    if hasattr(executor, "get_executor"):
        return _OnDask(executor)
    raise InputError(
        f"executor is a {type(executor).__name__}; give a concurrent.futures.Executor "
        "or a Dask client, or leave it out."
    )


def run_each(
    task: Callable[[Item], Out], items: Iterable[Item], executor: Executor | None = None
) -> Iterator[Out]:
    """`task(item)` for every item, in order. With an executor, both must be picklable."""
    if executor is not None:
        yield from _in_order(task, items, executor, TASKS_AHEAD)
    else:
        with ThreadPoolExecutor(thread_count()) as threads:
            yield from _in_order(task, items, threads, thread_count())


def _in_order(
    task: Callable[[Item], Out], items: Iterable[Item], executor: Executor, ahead: int
) -> Iterator[Out]:
    waiting: deque[Future[Out]] = deque()
    try:
        for item in items:
            waiting.append(executor.submit(task, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
