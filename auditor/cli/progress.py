"""Show a build's or a night's progress on standard error: live on a terminal, plain in a log."""

import time
from collections.abc import Callable
from typing import Self

from rich.console import RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from auditor.build.log import Progress
from auditor.cli.output import make_console
from auditor.cli.progress_bar import how_far, with_bar
from auditor.core.model.history import CellResult
from auditor.core.units import format_duration, plural
from auditor.report.night import WORDS
from auditor.report.untrusted import printable
from auditor.workflows.matrix.run import NightProgress
from auditor.workflows.matrix.spool import CellStatus

_SECONDS_BETWEEN_LOG_LINES = 60
_SECONDS_BETWEEN_FRAMES = 0.25


class ConsoleProgress(Progress):
    def __init__(self) -> None:
        self._console = make_console(stderr=True)
        self._start = self._phase_start = self._last_printed = time.monotonic()
        self._phase, self._files = "", 0
        self._done, self._total, self._share = 0, 0, 0.0
        self._live = Live(console=self._console, transient=True, get_renderable=self._live_line)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, error_type: object, _error: object, _trace: object) -> None:
        self._live.stop()
        if error_type is None:
            self._end_phase()

    def phase(self, name: str) -> None:
        self._end_phase()
        self._phase, self._files, self._phase_start = name, 0, time.monotonic()
        self._total = 0
        if not self._console.is_interactive:
            self.note(name)

    def compiled(self, files: int) -> None:
        self._files = files
        self._print_if_due()

    def advanced(self, done: int, total: int, share: float) -> None:
        self._done, self._total, self._share = done, total, share
        self._print_if_due()

    def _print_if_due(self) -> None:
        is_due = time.monotonic() - self._last_printed > _SECONDS_BETWEEN_LOG_LINES
        if is_due and not self._console.is_interactive:
            self.note(self._status())

    def note(self, message: str) -> None:
        self._last_printed = time.monotonic()
        self._console.print(_with_elapsed_time(message, self._start), soft_wrap=True)

    def _end_phase(self) -> None:
        self._total = 0
        if self._phase and (self._console.is_interactive or self._files):
            self.note(self._status())

    def _status(self) -> str:
        seconds = time.monotonic() - self._phase_start
        if self._total:
            return f"{self._phase}: {how_far(self._done, self._total, self._share, seconds)}"
        files = f"{plural(self._files, 'file')} compiled, " if self._files else ""
        return f"{self._phase}: {files}{format_duration(seconds)}"

    def _live_line(self) -> RenderableType:
        line = _with_elapsed_time(f"{self._status()} ...", self._start)
        return with_bar(line, self._share) if self._total else line


def _with_elapsed_time(message: str, start: float) -> Text:
    minutes, seconds = divmod(int(time.monotonic() - start), 60)
    return Text.assemble((f"[{minutes:02}:{seconds:02}] ", "dim"), printable(message))


class ConsoleNightProgress(NightProgress):
    def __init__(self, total: int, update_site: Callable[[], object]) -> None:
        super().__init__(total, update_site)
        self._console, self._done = make_console(stderr=True), 0
        self._start = self._last_drawn = self._site_updated = time.monotonic()
        self._cell_starts: dict[str, float] = {}
        self._last_logged: dict[str, tuple[str, float]] = {}
        # A refresh thread would receive the signals that are blocked while a job is submitted.
        self._live = Live(console=self._console, transient=True, auto_refresh=False)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, message: str) -> None:
        self._console.print(_with_elapsed_time(message, self._start), soft_wrap=True)

    def finished(self, result: CellResult) -> None:
        self._done += 1
        cached = ", from the cache" if result.measures and result.measures.cached else ""
        reason = f": {result.reasons[0].splitlines()[0]}" if result.reasons else ""
        outcome = f"{WORDS[result.verdict]}{cached}{reason}"
        self.note(f"{result.cell}: {outcome} ({self._done} of {self._total})")
        if time.monotonic() - self._site_updated > _SECONDS_BETWEEN_LOG_LINES:
            self._update_site()
            self._site_updated = time.monotonic()

    def running(self, statuses: dict[str, CellStatus | None], waiting: int) -> None:
        now = time.monotonic()
        for cell, status in statuses.items():
            if status:
                self._cell_starts.setdefault(cell, now)
            if status and not self._console.is_interactive:
                phase, logged_at = self._last_logged.get(cell, ("", now))
                if phase != status.phase or now - logged_at > _SECONDS_BETWEEN_LOG_LINES:
                    self._last_logged[cell] = status.phase, now
                    self.note(f"{cell}: {_describe_status(status)}")
        if self._console.is_interactive and now - self._last_drawn > _SECONDS_BETWEEN_FRAMES:
            self._last_drawn = now
            self._live.update(self._table(statuses, waiting), refresh=True)

    def _table(self, statuses: dict[str, CellStatus | None], waiting: int) -> Table:
        table = Table.grid(padding=(0, 2))
        for cell, status in statuses.items():
            seconds = time.monotonic() - self._cell_starts.get(cell, 0)
            table.add_row(
                cell, _describe_status(status), format_duration(seconds) if status else ""
            )
        tally = f"{self._done} of {self._total} done, {waiting} waiting"
        table.add_row(_with_elapsed_time("", self._start), Text(tally, "dim"), "")
        return table


def _describe_status(status: CellStatus | None) -> str:
    if status is None:
        return "not started"
    return status.phase + (f", {plural(status.files, 'file')} compiled" if status.files else "")
