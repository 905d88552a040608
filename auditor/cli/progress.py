"""A build's progress on standard error: a live line on a terminal, plain lines in a log."""

import time
from typing import Self

from rich.live import Live
from rich.text import Text

from auditor.build.progress import Progress
from auditor.cli.output import console
from auditor.report.untrusted import printable
from auditor.units import count, format_duration

SECONDS_BETWEEN_PLAIN_LINES = 60


class ConsoleProgress(Progress):
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._began = self._phase_began = self._last_said = time.monotonic()
        self._phase, self._files = "", 0
        self._live = Live(console=self._console, transient=True, get_renderable=self._live_line)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, kind: object, _error: object, _trace: object) -> None:
        self._live.stop()
        if kind is None:
            self._end_phase()

    def phase(self, name: str) -> None:
        self._end_phase()
        self._phase, self._files, self._phase_began = name, 0, time.monotonic()
        if not self._console.is_interactive:
            self.note(name)

    def compiled(self, files: int) -> None:
        self._files = files
        is_due = time.monotonic() - self._last_said > SECONDS_BETWEEN_PLAIN_LINES
        if is_due and not self._console.is_interactive:
            self.note(self._status())

    def note(self, message: str) -> None:
        self._last_said = time.monotonic()
        self._console.print(stamped(message, self._began), soft_wrap=True)

    def _end_phase(self) -> None:
        if self._phase and (self._console.is_interactive or self._files):
            self.note(self._status())

    def _status(self) -> str:
        files = f"{count(self._files, 'file')} compiled, " if self._files else ""
        return f"{self._phase}: {files}{format_duration(time.monotonic() - self._phase_began)}"

    def _live_line(self) -> Text:
        return stamped(f"{self._status()} ...", self._began)


def stamped(message: str, began: float) -> Text:
    minutes, seconds = divmod(int(time.monotonic() - began), 60)
    return Text.assemble((f"[{minutes:02}:{seconds:02}] ", "dim"), printable(message))
