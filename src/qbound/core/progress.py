"""Long work announces how far it is; whoever presents the run may listen."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener(stage, done, total)` as the work inside this block advances."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def announce(stage: str, done: int, total: int) -> None:
    """Say that `done` of the `total` steps of `stage` are finished."""
    if listener := _listener.get():
        listener(stage, done, total)


def tracked(stage: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    """The items, each announced as a step of `stage`."""
    announce(stage, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        announce(stage, done, total)
