"""Whether a piece of evidence comes from a given build, and is not its own baseline."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from auditor.document import INSTALL, Audit
from auditor.inventory.facts import File
from auditor.rules.libraries import stem
from auditor.runtime.document import Evidence, Measurement
from auditor.runtime.evidence import Gathered

_CLOCK_SKEW = timedelta(minutes=5)
# IMB prints local time with no zone, and no zone is further behind UTC.
_ZONE_OFFSET = timedelta(hours=12)


@dataclass(frozen=True)
class Built:
    audit: Audit
    run: Path | None

    @property
    def library(self) -> File:
        return max(self.audit.files, key=lambda file: (file.is_core_library, file.is_linked))

    @property
    def time(self) -> datetime:
        if built := self.audit.provenance:
            return built.started + timedelta(seconds=built.seconds)
        # An install that was built elsewhere may be far older than its audit.
        with suppress(OSError):
            if self.run:
                written = (self.run / INSTALL / self.library.path).stat().st_mtime
                return min(self.audit.created, datetime.fromtimestamp(written, UTC))
        return self.audit.created


def why_not_from(built: Built, evidence: Gathered, *, is_in_run: bool = False) -> str | None:
    return next(_mismatches(built, evidence, is_in_run), None)


def _mismatches(built: Built, evidence: Gathered, is_in_run: bool) -> Iterator[str]:
    for each in evidence.measurements:
        for mismatch in _library_mismatches(built, each, is_in_run):
            yield f"The measurement of {each.name} {mismatch}."
    machines = [(table.source, table.machine) for table in evidence.tables]
    machines += [(f"The measurement of {m.name}", m.machine) for m in evidence.measurements]
    for source, machine in machines:
        if machine and built.library.cpu_family not in (machine, None):
            yield f"{source} ran on {machine}, and this build is for {built.library.cpu_family}."
    times = [
        (t.source, t.started.replace(tzinfo=UTC), _ZONE_OFFSET)
        for t in evidence.tables
        if t.started
    ]
    times += [
        (f"The measurement of {m.name}", m.at, _CLOCK_SKEW) for m in evidence.measurements if m.at
    ]
    times += [(source, time, _CLOCK_SKEW) for source, time in evidence.written.items()]
    for source, time, slack in times:
        if time.astimezone(UTC) + slack < built.time:
            dates = f"{time:%Y-%m-%d %H:%M}, before this build of {built.time:%Y-%m-%d %H:%M}"
            yield f"{source} is from {dates}."


def _library_mismatches(built: Built, measured: Measurement, is_in_run: bool) -> Iterator[str]:
    files = built.audit.files
    if not measured.library:
        if any(probe.status == "passed" for probe in measured.probes):
            yield "does not tell which library it ran"
        return
    if measured.library_sha256 not in {file.sha256 for file in files if file.is_core_library}:
        yield "ran another library than this build's"
    shared = [file for file in files if file.kind == "shared-library" and ".so" in file.name]
    if measured.libraries is None:
        if not is_in_run and any(file.sha256 != measured.library_sha256 for file in shared):
            yield "does not tell which other libraries it ran; measure again"
        return
    digests, stems = {file.sha256 for file in files}, {stem(file.name) for file in shared}
    for path, digest in measured.libraries.items():
        if stem(posixpath.basename(path)) in stems and digest not in digests:
            yield f"had another {posixpath.basename(path)} than this build's"
    directory, present = posixpath.dirname(built.library.path), set(measured.libraries.values())
    for file in shared:
        if file.path.startswith(f"{directory}/") and file.sha256 not in present:
            yield f"lacked this build's {file.path}"


def why_its_own_baseline(judged: Evidence) -> str | None:
    """Two real runs never agree in every figure."""
    compared = [each for each in judged.results if each.baseline]
    copies = [each for each in compared if each.baseline and each.rows == each.baseline.rows]
    for source in dict.fromkeys(each.source for each in copies):
        own = [each for each in copies if each.source == source]
        is_all = len(own) == sum(each.source == source for each in compared)
        if is_all and sum(len(each.rows) for each in own) > 1:
            return f"{source} has the very figures of its baseline, so it is a copy and no new run."
    return None
