"""Show how far a job has come: as a bar on a terminal, and as plain lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from auditor.cli.output import make_console
from auditor.core.progress import reporting_to
from auditor.core.units import format_duration

_BAR_WIDTH = 20
_MIN_SHARE_TO_ESTIMATE = 0.03
# The seconds before the first update, and between updates.
_ON_TERMINAL, _IN_LOG = (1.0, 0.25), (10.0, 10.0)


def how_far(done: int, total: int, share: float, seconds: float, noun: str = "files") -> str:
    line = f"{done:,} of {total:,} {noun} ({share:.0%})"
    if _MIN_SHARE_TO_ESTIMATE <= share < 1:
        return f"{line}, about {format_duration(seconds * (1 - share) / share)} left"
    return line


def with_bar(line: Text, share: float) -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    grid.add_row(ProgressBar(total=1, completed=share, width=_BAR_WIDTH), line)
    return grid


@contextmanager
def audit_progress() -> Iterator[None]:
    """Show nothing for an audit that is over quickly."""
    console, start = make_console(stderr=True), time.monotonic()
    delay, interval = _ON_TERMINAL if console.is_interactive else _IN_LOG
    # A refresh thread could hold a lock at the moment when the scanners are forked.
    live, due = Live(console=console, transient=True, auto_refresh=False), start + delay

    def show(noun: str, done: int, total: int, share: float) -> None:
        nonlocal due
        if (now := time.monotonic()) < due:
            return
        line, due = Text(f"read {how_far(done, total, share, now - start, noun)}"), now + interval
        if console.is_interactive:
            live.start()
            live.update(with_bar(line, share), refresh=True)
        else:
            console.print(line, soft_wrap=True)

    try:
        with reporting_to(show):
            yield
    finally:
        live.stop()
