"""Write the build log, and report progress from the output that goes into it."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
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
# A file of GPU kernels takes about this many times as long as an average one of C.
_KERNEL_COST = 4
_SOURCE_FILE = re.compile(r"\S+\.(?:c|cc|cpp|cxx|cu|hip|f|f90|F|F90|S)(?!\S)")


class Progress:
    """Progress callbacks that do nothing; the CLI overrides them."""

    def phase(self, name: str) -> None:
        """Report that a new phase has begun."""

    def compiled(self, files: int) -> None:
        """Report the number of files compiled so far in this phase."""

    def advanced(self, done: int, total: int, share: float) -> None:
        """Report how many of this phase's files are done, and their share of its work."""

    def note(self, message: str) -> None:
        """Show a message on its own line."""


class PhaseError(BuildError):
    def __init__(self, phase: str, reason: str, transient: TransientCause | None = None) -> None:
        super().__init__(f"the build failed in phase '{phase}': {reason}", transient)
        self.phase, self.reason = phase, reason


def is_build_log(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_HEADING)) in (_HEADING.encode(), b"")


class BuildLog:
    """A log file. Its `with` block turns host, engine and timeout errors into a PhaseError."""

    def __init__(self, path: Path, progress: Progress, timeout: float | None) -> None:
        self.progress = progress
        self._path = path
        self._stream = path.open("w", encoding="utf-8", errors="backslashreplace", buffering=1)
        self._timeout = timeout
        self.deadline = None if timeout is None else time.monotonic() + timeout
        self.phase = ""
        self._compiled: set[str] = set()
        self._expected: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        # On a full disk, closing fails too, because it flushes the failed write again.
        with suppress(OSError):
            self._stream.close()
        if isinstance(error, OSError):
            raise PhaseError(self.phase, explain_os_error(error), cause_of(error)) from error
        if isinstance(error, EngineError):
            raise PhaseError(self.phase, f"the engine failed: {error}") from error
        if isinstance(error, process.DeadlineError):
            raise self._timeout_error() from None

    def enter(self, phase: str) -> None:
        if phase != self.phase:
            self.phase, self._compiled, self._expected = phase, set(), {}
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
        start_time, compiled_before = time.monotonic(), len(self._compiled)

        def on_line(line: str) -> None:
            self._write(line)
            diagnosis.read(line)
            if compiles:
                self._count_compiled(line)

        status = start(on_line)
        # Scripts and make's loops continue after a failed write, and would leave a truncated file.
        if diagnosis.has_failed_write:
            raise PhaseError(self.phase, diagnosis.explain(status), "disk-full")
        if status:
            raise PhaseError(self.phase, failure or diagnosis.explain(status), diagnosis.transient)
        return StepRecord(
            phase=self.phase,
            command=title,
            seconds=round(time.monotonic() - start_time, 2),
            files_compiled=len(self._compiled) - compiled_before,
        )

    def output(
        self, title: str, start: Callable[[process.OnLine], int], *, compiles: bool = False
    ) -> list[str]:
        """Log a command as `run` does, and return its output lines."""
        lines: list[str] = []

        def start_capturing(on_line: process.OnLine) -> int:
            def capture(line: str) -> None:
                lines.append(line)
                on_line(line)

            return start(capture)

        self.run(title, start_capturing, compiles=compiles)
        return lines

    def run_on_host(
        self, *argv: str | Path, env: dict[str, str] | None = None, credentials: Sequence[str] = ()
    ) -> None:
        """Run and log a host command, with `credentials` masked in the log and in errors."""

        def start(on_line: process.OnLine) -> int:
            def on_raw_line(line: str) -> None:
                on_line(mask_values(line, credentials))

            return process.run(argv, on_raw_line, self.deadline, env)

        self.run(mask_values(" ".join(map(str, argv)), credentials), start)

    def check_deadline(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise self._timeout_error()

    def _write(self, line: str) -> None:
        with name_failed_writes(self._path):
            self._stream.write(f"{line}\n")

    def _timeout_error(self) -> PhaseError:
        limit = format_duration(self._timeout or 0)
        return PhaseError(self.phase, f"timed out after {limit}. Raise --timeout.")

    def expect(self, dry_run: Iterable[str]) -> None:
        """Take this phase's total from the commands that a dry run printed."""
        sources = filter(None, map(_compiled_file, dry_run))
        self._expected = {
            name: _KERNEL_COST if name.endswith((".cu", ".hip")) else 1 for name in sources
        }

    def _count_compiled(self, line: str) -> None:
        # Count file names, since libtool and yaksa print several commands for each file.
        if (name := _compiled_file(line)) and name not in self._compiled:
            self._compiled.add(name)
            if self._expected:
                costs = [cost for name, cost in self._expected.items() if name in self._compiled]
                share = sum(costs) / sum(self._expected.values())
                self.progress.advanced(len(costs), len(self._expected), share)
            self.progress.compiled(len(self._compiled))


def _compiled_file(line: str) -> str | None:
    source = _SOURCE_FILE.search(line, line.index(" -c ")) if " -c " in line else None
    return source.group().rpartition("`")[2].removeprefix("./") if source else None
