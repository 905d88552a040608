"""The build log, and the progress that is reported as it is written."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from auditor.build import process
from auditor.build.diagnosis import Diagnosis, cause_of, explain_os_error
from auditor.core.credentials import mask_values
from auditor.core.errors import BuildError, EngineError, TransientCause
from auditor.core.files import name_failed_writes
from auditor.core.model.provenance import StepRecord
from auditor.core.units import format_duration

_HEADING = "==> ["
_SOURCE_FILE = re.compile(r"\S+\.(?:c|cc|cpp|cxx|cu|hip|f|f90|F|F90|S)(?!\S)")


class Progress:
    """Says nothing; the command line subclasses it."""

    def phase(self, name: str) -> None:
        """A new phase has begun."""

    def compiled(self, files: int) -> None:
        """The number of files compiled so far in this phase."""

    def note(self, message: str) -> None:
        """Something worth a line of its own."""


class PhaseError(BuildError):
    def __init__(self, phase: str, reason: str, transient: TransientCause | None = None) -> None:
        super().__init__(f"the build failed in phase '{phase}': {reason}", transient)
        self.phase, self.reason = phase, reason


def is_build_log(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_HEADING)) in (_HEADING.encode(), b"")


class BuildLog:
    """As a context manager, it blames errors of the host and engine on the phase that met them."""

    def __init__(self, path: Path, progress: Progress, timeout: float | None) -> None:
        self.progress = progress
        self._path = path
        self._stream = path.open("w", encoding="utf-8", errors="backslashreplace", buffering=1)
        self._timeout = timeout
        self.deadline = None if timeout is None else time.monotonic() + timeout
        self.phase = ""
        self._compiled: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        # On a full disk closing fails too, with what the failed write left in the buffer.
        with suppress(OSError):
            self._stream.close()
        if isinstance(error, OSError):
            raise PhaseError(self.phase, explain_os_error(error), cause_of(error)) from error
        if isinstance(error, EngineError):
            raise PhaseError(self.phase, f"the engine failed: {error}") from error
        if isinstance(error, process.DeadlineError):
            raise self._timed_out() from None

    def enter(self, phase: str) -> None:
        if phase != self.phase:
            self.phase, self._compiled = phase, set()
            self.progress.phase(phase)

    def run(
        self,
        title: str,
        start: Callable[[process.OnLine], int],
        failure: str = "",
        *,
        compiles: bool = True,
    ) -> StepRecord:
        """Log one command of the current phase, and raise PhaseError if it fails."""
        self._write(f"{_HEADING}{self.phase}] {title}")
        diagnosis = Diagnosis()
        began, compiled_before = time.monotonic(), len(self._compiled)

        def on_line(line: str) -> None:
            self._write(line)
            diagnosis.read(line)
            if compiles:
                self._count(line)

        status = start(on_line)
        # Scripts and make's loops go on after a failed write, and would leave a file cut short.
        if diagnosis.has_lost_a_write:
            raise PhaseError(self.phase, diagnosis.explain(status), "disk-full")
        if status:
            raise PhaseError(self.phase, failure or diagnosis.explain(status), diagnosis.transient)
        return StepRecord(
            phase=self.phase,
            command=title,
            seconds=round(time.monotonic() - began, 2),
            files_compiled=len(self._compiled) - compiled_before,
        )

    def output(
        self, title: str, start: Callable[[process.OnLine], int], *, compiles: bool = False
    ) -> list[str]:
        """As `run`, for a command whose lines are wanted."""
        lines: list[str] = []

        def keeping(on_line: process.OnLine) -> int:
            def keep(line: str) -> None:
                lines.append(line)
                on_line(line)

            return start(keep)

        self.run(title, keeping, compiles=compiles)
        return lines

    def run_on_host(
        self, *argv: str | Path, env: dict[str, str] | None = None, credentials: Sequence[str] = ()
    ) -> None:
        """The `credentials` in its arguments reach neither the log nor an error."""

        def start(on_line: process.OnLine) -> int:
            def on_raw_line(line: str) -> None:
                on_line(mask_values(line, credentials))

            return process.run(argv, on_raw_line, self.deadline, env)

        self.run(mask_values(" ".join(map(str, argv)), credentials), start)

    def check_deadline(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise self._timed_out()

    def _write(self, line: str) -> None:
        with name_failed_writes(self._path):
            self._stream.write(f"{line}\n")

    def _timed_out(self) -> PhaseError:
        allowed = format_duration(self._timeout or 0)
        return PhaseError(self.phase, f"timed out after {allowed}. Raise --timeout.")

    def _count(self, line: str) -> None:
        # By name, since libtool and yaksa print several commands for each file.
        if " -c " in line and (source := _SOURCE_FILE.search(line, line.index(" -c "))):
            self._compiled.add(source.group().rpartition("`")[2].removeprefix("./"))
            self.progress.compiled(len(self._compiled))
