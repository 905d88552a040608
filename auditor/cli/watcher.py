"""A night's progress on standard error: a live table on a terminal, plain lines in a log."""

import time
from collections.abc import Callable
from typing import Self

from rich.live import Live
from rich.table import Table
from rich.text import Text

from auditor.cli.output import console
from auditor.cli.progress import SECONDS_BETWEEN_PLAIN_LINES, stamped
from auditor.matrix.desk import Status
from auditor.matrix.night import Watcher
from auditor.release.results import CellResult
from auditor.report.night import WORDS
from auditor.units import count, format_duration

_SECONDS_BETWEEN_FRAMES = 0.25


class ConsoleWatcher(Watcher):
    def __init__(self, total: int, update_site: Callable[[], object]) -> None:
        self._console, self._total, self._done = console(stderr=True), total, 0
        self._update_site = update_site
        self._began = self._drawn = self._site_updated = time.monotonic()
        self._started: dict[str, float] = {}
        self._said: dict[str, tuple[str, float]] = {}
        # No thread of its own, which would take the signals that a submission holds back.
        self._live = Live(console=self._console, transient=True, auto_refresh=False)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, message: str) -> None:
        self._console.print(stamped(message, self._began), soft_wrap=True)

    def finished(self, result: CellResult) -> None:
        self._done += 1
        cached = ", from the cache" if result.measures and result.measures.cached else ""
        reason = f": {result.reasons[0].splitlines()[0]}" if result.reasons else ""
        told = f"{WORDS[result.verdict]}{cached}{reason}"
        self.note(f"{result.cell}: {told} ({self._done} of {self._total})")
        if time.monotonic() - self._site_updated > SECONDS_BETWEEN_PLAIN_LINES:
            self._update_site()
            self._site_updated = time.monotonic()

    def running(self, statuses: dict[str, Status | None], waiting: int) -> None:
        now = time.monotonic()
        for cell, status in statuses.items():
            if status:
                self._started.setdefault(cell, now)
            if status and not self._console.is_interactive:
                phase, when = self._said.get(cell, ("", now))
                if phase != status.phase or now - when > SECONDS_BETWEEN_PLAIN_LINES:
                    self._said[cell] = status.phase, now
                    self.note(f"{cell}: {_doing(status)}")
        if self._console.is_interactive and now - self._drawn > _SECONDS_BETWEEN_FRAMES:
            self._drawn = now
            self._live.update(self._table(statuses, waiting), refresh=True)

    def _table(self, statuses: dict[str, Status | None], waiting: int) -> Table:
        table = Table.grid(padding=(0, 2))
        for cell, status in statuses.items():
            seconds = time.monotonic() - self._started.get(cell, 0)
            table.add_row(cell, _doing(status), format_duration(seconds) if status else "")
        tally = f"{self._done} of {self._total} done, {waiting} waiting"
        table.add_row(stamped("", self._began), Text(tally, "dim"), "")
        return table


def _doing(status: Status | None) -> str:
    if status is None:
        return "not begun"
    return status.phase + (f", {count(status.files, 'file')} compiled" if status.files else "")
