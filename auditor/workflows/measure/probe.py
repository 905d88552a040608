"""Compile the probe and run each of its parts, wherever commands can be run."""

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
_REPORT = re.compile(r"probe: (\w+) ?(.*)")
_RANKS_THAT_CHECK = 3
_MEMORY = {
    "ranks": "Ranks",
    "resident_bytes": "Resident",
    "proportional_bytes": "Shared pages split",
    "virtual_bytes": "Address space",
}


@dataclass(frozen=True)
class ProbeOptions:
    ranks: tuple[int, ...] = (1, 2, 4, 8)
    """The counts at which memory is measured."""
    timeout: float = 120
    """For each command."""
    launcher: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProbeEnvironment:
    """Where the probe runs. Paths are as seen there."""

    place: Container
    directory: str
    mpicc: str
    launcher: Sequence[str]
    env: dict[str, str]


@dataclass
class _Output:
    failure: str | None = None
    told: dict[str, list[str]] = field(default_factory=dict)


def skipped_probes(reason: str | None) -> list[Probe]:
    return [Probe(name=name, status="unknown", reason=reason) for name in PROBES]


class ProbeRunner:
    def __init__(
        self, bench: ProbeEnvironment, options: ProbeOptions, log: TextIO, progress: Progress
    ) -> None:
        self._bench, self._options, self._log, self._progress = bench, options, log, progress
        self._env = dict(bench.env)
        self._found: dict[str, Probe] = {}
        self.tables: list[Table] = []
        self.library: str | None = None
        """The one that the loader gave it."""
        self.loaded: list[str] = []
        """Every library of a running rank."""

    def run(self) -> list[Probe]:
        why_not = self._all_parts()
        return [self._found.get(probe.name, probe) for probe in skipped_probes(why_not)]

    def _all_parts(self) -> str | None:
        """Why some were not tried."""
        self._progress.phase("probe: compile")
        built = self._command(
            [self._bench.mpicc, "-std=gnu99", "-O2", SOURCE, "-o", "probe", "-ldl"]
        )
        started = built if built.failure else self._command(["./probe"])
        if not self._note("compile", started):
            return "the probe did not compile and load"
        self.library = next(iter(started.told.get("library", [])), None)
        has_gpu = started.told.get("gpus", ["0"]) != ["0"]
        if "gpus" not in started.told:
            self._skip_gpu("not-applicable", "the library links no GPU runtime")
        elif not has_gpu:
            self._skip_gpu("unknown", "no GPU can be seen here")
        if not has_gpu:
            self._env["MPIR_CVAR_ENABLE_GPU"] = "0"
        if not self._bench.launcher:
            return "the install has no mpiexec; name a launcher with --launcher"
        first = self._launch("point-to-point", _RANKS_THAT_CHECK)
        self.loaded = first.told.get("loaded", [])
        if not self._note("point-to-point", first) and "wrong" not in first.told:
            return "the first job did not run"
        for name in ("collectives", "datatypes"):
            self._note(name, self._launch(name, _RANKS_THAT_CHECK))
        if has_gpu:
            self._note("device-buffers", self._launch("device-buffers", 2))
        self._measure()
        return None

    def _measure(self) -> None:
        columns = {BYTES: "Bytes", "repetitions": "Round trips", "latency_us": "Latency (µs)"}
        table = Table(kind="probe", name="Latency", processes=2, columns=columns)
        self._fill("latency", table, [2], latency="latency_us")
        columns = {"depth": "Depth", "blocks": "Inner blocks", BYTES: "Bytes"}
        columns |= {"time_us": "Pack and unpack (µs)"}
        table = Table(kind="probe", name="Nested datatypes", columns=columns)
        self._fill("packing", table, [1], latency="time_us")
        table = Table(kind="probe", name="Memory of a rank", columns=_MEMORY)
        self._fill("memory", table, self._options.ranks)

    def _fill(self, name: str, table: Table, ranks: Sequence[int], latency: str = "") -> None:
        for size in ranks:
            output = self._launch(name, size)
            if not self._note(name, output):
                return
            for line in output.told.get("row", []):
                row: Row = dict(zip(table.columns, map(number, line.split()), strict=False))
                table.rows.append(row)
        table.latency = latency or None
        self.tables.append(table)

    def _skip_gpu(self, status: Literal["unknown", "not-applicable"], reason: str) -> None:
        self._found["device-buffers"] = Probe(name="device-buffers", status=status, reason=reason)

    def _note(self, name: str, output: _Output) -> bool:
        failure = output.failure
        self._found[name] = Probe(
            name=name, status="failed" if failure else "passed", reason=failure
        )
        return not failure

    def _launch(self, part: str, ranks: int) -> _Output:
        self._progress.phase(f"probe: {part}, {plural(ranks, 'rank')}")
        program = f"{self._bench.directory}/probe"
        output = self._command([*self._bench.launcher, "-n", str(ranks), program, part, str(ranks)])
        if not output.failure and "done" not in output.told:
            output.failure = "It ended early, and gave no reason."
        if output.failure:
            output.failure = f"With {plural(ranks, 'rank')}: {output.failure}"
        return output

    def _command(self, argv: Sequence[str]) -> _Output:
        command = Command(tuple(argv), self._bench.directory, self._env)
        output, others = _Output(), list[str]()

        def on_line(line: str) -> None:
            self._log.write(f"{line}\n")
            if report := _REPORT.search(line):
                output.told.setdefault(report[1], []).append(report[2])
            elif re.search(r"\w", line):
                others.append(line.strip("= "))

        self._log.write(f"==> {command}\n")
        try:
            status = self._bench.place.run(
                command, on_line, time.monotonic() + self._options.timeout
            )
        except DeadlineError:
            output.failure = f"It was stopped after {format_duration(self._options.timeout)}."
            return output
        if "wrong" in output.told:
            output.failure = f"Wrong {output.told['wrong'][0]}."
        elif status:
            cause = next(filter(is_an_error, others), others[0] if others else "no message")
            output.failure = (
                f"{argv[0].rpartition('/')[2]} ended with status {status}: {cause[:300]}"
            )
        return output
