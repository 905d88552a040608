"""Let deep code report its progress to whichever command is running, if that wants it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OnProgress = Callable[[str, int, int, float], None]
"""Takes what is counted, how many are done, their total, and the share of the work that is done."""
_listener: ContextVar[OnProgress | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(listener: OnProgress | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(noun: str, done: int, total: int, share: float) -> None:
    if listener := _listener.get():
        listener(noun, done, total, share)
