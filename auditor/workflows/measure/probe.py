"""Compile probe.c and run each of its parts, in a container or on the host."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TextIO

from auditor.build.engines.base import Container
from auditor.build.log import Progress
from auditor.build.process import DeadlineError
from auditor.build.steps import Command
from auditor.core.model.evidence import Probe
from auditor.core.model.tables import BYTES, Row, Table
from auditor.core.units import format_duration, plural
from auditor.formats.results.lines import is_an_error, number
from auditor.spec.checklist import PROBES

SOURCE = "probe.c"
_REPORT_LINE = re.compile(r"probe: (\w+) ?(.*)")
_CORRECTNESS_RANKS = 3
_MEMORY_COLUMNS = {
    "ranks": "Ranks",
    "resident_bytes": "Resident",
    "proportional_bytes": "Shared pages split",
    "virtual_bytes": "Address space",
}


@dataclass(frozen=True)
class ProbeOptions:
    ranks: tuple[int, ...] = (1, 2, 4, 8)
    """The rank counts at which memory is measured."""
    timeout: float = 120
    """The seconds allowed for each command."""
    launcher: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProbeEnvironment:
    """Where the probe runs. Paths are the ones seen inside `container`."""

    container: Container
    directory: str
    mpicc: str
    launcher: Sequence[str]
    env: dict[str, str]
    loader: Sequence[str] = ()
    """The command that starts the probe on another glibc than the container's."""


@dataclass
class _Output:
    failure: str | None = None
    reports: dict[str, list[str]] = field(default_factory=dict)
    """The text of the `probe: KEY TEXT` lines, by key."""


def skipped_probes(reason: str | None) -> list[Probe]:
    return [Probe(name=name, status="unknown", reason=reason) for name in PROBES]


class ProbeRunner:
    def __init__(
        self, target: ProbeEnvironment, options: ProbeOptions, log: TextIO, progress: Progress
    ) -> None:
        self._target, self._options, self._log, self._progress = target, options, log, progress
        self._env = dict(target.env)
        self._results: dict[str, Probe] = {}
        self.tables: list[Table] = []
        self.library: str | None = None
        """The MPI library that the loader chose for the probe."""
        self.glibc: str | None = None
        self.loaded: list[str] = []
        """Every library that a running rank had loaded."""

    def run(self) -> list[Probe]:
        skip_reason = self._run_parts()
        return [self._results.get(probe.name, probe) for probe in skipped_probes(skip_reason)]

    def _run_parts(self) -> str | None:
        """Run as many parts as possible. If some cannot be tried, return the reason."""
        self._progress.phase("probe: compile")
        # -fPIC avoids copy relocations, which glibc 2.17's ld.so gets wrong in a PIE that it runs.
        argv = [self._target.mpicc, "-std=gnu99", "-O2", "-fPIC", SOURCE, "-o", "probe", "-ldl"]
        compiled = self._run_command(argv)
        describe = [*self._target.loader, "./probe"]
        started = compiled if compiled.failure else self._run_command(describe)
        if not self._record("compile", started):
            return "the probe did not compile and load"
        self.library = next(iter(started.reports.get("library", [])), None)
        self.glibc = next(iter(started.reports.get("glibc", [])), None)
        has_gpu = started.reports.get("gpus", ["0"]) != ["0"]
        if "gpus" not in started.reports:
            self._skip_gpu("not-applicable", "the library links no GPU runtime")
        elif not has_gpu:
            self._skip_gpu("unknown", "no GPU is visible here")
        if not has_gpu:
            self._env["MPIR_CVAR_ENABLE_GPU"] = "0"
        if not self._target.launcher:
            return "the install has no mpiexec; give a launcher with --launcher"
        first = self._launch("point-to-point", _CORRECTNESS_RANKS)
        self.loaded = first.reports.get("loaded", [])
        if not self._record("point-to-point", first) and "wrong" not in first.reports:
            return "the first job did not run"
        for name in ("collectives", "datatypes"):
            self._record(name, self._launch(name, _CORRECTNESS_RANKS))
        if has_gpu:
            self._record("device-buffers", self._launch("device-buffers", 2))
        self._measure()
        return None

    def _measure(self) -> None:
        columns = {BYTES: "Bytes", "repetitions": "Round trips", "latency_us": "Latency (µs)"}
        table = Table(kind="probe", name="Latency", processes=2, columns=columns)
        self._fill_table("latency", table, [2], latency="latency_us")
        columns = {"depth": "Depth", "blocks": "Inner blocks", BYTES: "Bytes"}
        columns |= {"time_us": "Pack and unpack (µs)"}
        table = Table(kind="probe", name="Nested datatypes", columns=columns)
        self._fill_table("packing", table, [1], latency="time_us")
        table = Table(kind="probe", name="Memory of a rank", columns=_MEMORY_COLUMNS)
        self._fill_table("memory", table, self._options.ranks)

    def _fill_table(self, name: str, table: Table, ranks: Sequence[int], latency: str = "") -> None:
        for size in ranks:
            output = self._launch(name, size)
            if not self._record(name, output):
                return
            for line in output.reports.get("row", []):
                row: Row = dict(zip(table.columns, map(number, line.split()), strict=False))
                table.rows.append(row)
        table.latency = latency or None
        self.tables.append(table)

    def _skip_gpu(self, status: Literal["unknown", "not-applicable"], reason: str) -> None:
        self._results["device-buffers"] = Probe(name="device-buffers", status=status, reason=reason)

    def _record(self, name: str, output: _Output) -> bool:
        """Save a part's outcome, and return whether it passed."""
        status: Literal["failed", "passed"] = "failed" if output.failure else "passed"
        self._results[name] = Probe(name=name, status=status, reason=output.failure)
        return not output.failure

    def _launch(self, part: str, ranks: int) -> _Output:
        self._progress.phase(f"probe: {part}, {plural(ranks, 'rank')}")
        program = [*self._target.loader, f"{self._target.directory}/probe"]
        argv = [*self._target.launcher, "-n", str(ranks), *program, part, str(ranks)]
        output = self._run_command(argv)
        if not output.failure and "done" not in output.reports:
            output.failure = "The probe ended early, and gave no reason."
        if output.failure:
            output.failure = f"With {plural(ranks, 'rank')}: {output.failure}"
        return output

    def _run_command(self, argv: Sequence[str]) -> _Output:
        command = Command(tuple(argv), self._target.directory, self._env)
        output, others = _Output(), list[str]()

        def on_line(line: str) -> None:
            self._log.write(f"{line}\n")
            if report := _REPORT_LINE.search(line):
                output.reports.setdefault(report[1], []).append(report[2])
            elif re.search(r"\w", line):
                others.append(line.strip("= "))

        self._log.write(f"==> {command}\n")
        timeout = self._options.timeout
        try:
            status = self._target.container.run(command, on_line, time.monotonic() + timeout)
        except DeadlineError:
            output.failure = f"The command was stopped after {format_duration(timeout)}."
            return output
        if "wrong" in output.reports:
            output.failure = f"Wrong {output.reports['wrong'][0]}."
        elif status:
            cause = next(filter(is_an_error, others), others[0] if others else "no message")
            program = argv[0].rpartition("/")[2]
            output.failure = f"{program} ended with status {status}: {cause[:300]}"
        return output
