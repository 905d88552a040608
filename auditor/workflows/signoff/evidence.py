"""The items that rest on something having been run."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.audit import Audit
from auditor.core.model.evidence import Evidence, Measurement
from auditor.core.model.findings import Waiver, unmet_checks
from auditor.core.model.install import File
from auditor.core.model.signoff import Item
from auditor.core.run_directory import INSTALL
from auditor.core.units import abbreviated_list, parse_percent, plural
from auditor.pipeline.checker import saved_policy
from auditor.pipeline.evidence import EvidenceInputs, check_evidence, evidence_file, read_evidence
from auditor.pipeline.waivers import apply_waivers
from auditor.rules.analysis.paths import library_stem
from auditor.rules.waivers import WaiverUsage
from auditor.spec.checklist import EvidenceSpec
from auditor.spec.variant import Scale, Variant
from auditor.workflows.signoff.artifacts import digest_of
from auditor.workflows.signoff.items import ChecklistSection

_BEST_FIRST = ("passed", "unknown", "not-applicable")
_CLOCK_SKEW = timedelta(minutes=5)
# IMB prints local time with no zone, and no zone is further behind UTC.
_ZONE_OFFSET = timedelta(hours=12)


@dataclass(frozen=True)
class CandidateBuild:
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


def evidence_item(
    section: ChecklistSection,
    name: str,
    evidence_spec: EvidenceSpec,
    home: Path,
    builds: Sequence[CandidateBuild],
    waivers: Sequence[Waiver],
    usage: WaiverUsage,
) -> tuple[Item, list[Measurement], list[str]]:
    """It must come from one of `builds`. Return its item, its measurements and its notices."""
    try:
        gathered, judged = _judged(
            evidence_spec, home, builds[0].audit if evidence_spec.variant and builds else None
        )
    except UsageError as error:
        return section.item(name, "failed", " ".join(str(error).split())), [], []
    kinds = {each.kind for each in judged.results} | ({"probe"} if judged.measurements else set())
    if evidence_spec.kind and evidence_spec.kind not in kinds:
        return (
            section.item(name, "failed", f"It holds no results of the kind {evidence_spec.kind}."),
            [],
            [],
        )
    mismatches = [why_not_from(built, gathered) for built in builds]
    if failure := (mismatches and all(mismatches) and mismatches[0]) or why_its_own_baseline(
        judged
    ):
        return section.item(name, "failed", failure), [], []
    required = [*evidence_spec.rules, *(["benchmark-regression"] if evidence_spec.baseline else [])]
    required += ["probe-failed"] if judged.measurements else []
    checks = [check for check in judged.checks if check.rule != "unoptimized"]
    findings = apply_waivers(checks, judged.findings, waivers, usage)
    told = f"{plural(len(judged.results), 'table')} in {abbreviated_list(judged.sources)}."
    item = section.judged(
        name, judged.checks, findings, required, told, unmet_checks(judged.checks)
    )
    unknown = (check for check in judged.checks if check.is_unknown and item.is_met)
    return item, judged.measurements, [f"Evidence {name}: {check.reason}." for check in unknown]


def _judged(
    evidence_spec: EvidenceSpec, home: Path, audit: Audit | None
) -> tuple[EvidenceInputs, Evidence]:
    files, baseline, binaries = (
        [Path(os.path.expanduser(path)) for path in paths]
        for paths in (evidence_spec.files, evidence_spec.baseline, evidence_spec.binary)
    )
    earlier = {digest_of(evidence_file(home / path)) for path in baseline} - {None}
    if copy := next(
        (path for path in files if digest_of(evidence_file(home / path)) in earlier), None
    ):
        raise UsageError(f"{copy} is its own baseline, or a copy of it.")
    variant = None
    if audit:
        scale = Scale.model_validate((audit.variant or {}).get("scale") or {})
        # A variant's severities are for its own audits, and must not turn off a checklist's rules.
        variant = Variant(
            scale=scale, policy=saved_policy(audit).model_copy(update={"severity": None})
        )
    gathered = read_evidence(files, home)
    return gathered, check_evidence(
        gathered,
        read_evidence(baseline, home),
        tolerance=parse_percent(evidence_spec.tolerance) if evidence_spec.tolerance else None,
        variant=variant,
        binaries=[home / path for path in binaries],
    )


def probe_items(
    section: ChecklistSection,
    built: CandidateBuild,
    wanted: Sequence[str],
    files: Iterable[Path],
    others: Sequence[Measurement],
) -> Iterator[Item]:
    """One that failed anywhere fails, whether or not it is asked for."""
    try:
        gathered = read_evidence(list(files))
        own, compared = gathered.measurements, check_evidence(gathered)
    except UsageError as error:
        yield section.item("probes", "failed", str(error))
        return
    if stranger := why_not_from(built, gathered, is_in_run=True):
        yield section.item("probes", "failed", stranger)
        return
    if gathered.pairs:
        slower = [each for each in compared.findings if each.rule == "benchmark-regression"]
        yield section.judged(
            "measured against a baseline", compared.checks, slower, ["benchmark-regression"]
        )
    ran = [(probe, each) for each in (*own, *others) for probe in each.probes]
    failed = {probe.name: probe for probe, _ in ran if probe.status == "failed"}
    for name in dict.fromkeys([*wanted, *failed]):
        label, tries = f"probe {name}", [pair for pair in ran if pair[0].name == name]
        if name in failed:
            yield section.item(label, "failed", failed[name].reason or "")
        elif not tries:
            yield section.item(
                label, "unknown", "It was not run; `mpiaudit measure RUN` does that."
            )
        else:
            best, where = min(tries, key=lambda pair: _BEST_FIRST.index(pair[0].status))
            if best.status == "passed":
                yield section.item(label, "passed", f"{where.machine}, {where.where}")
            else:
                yield section.item(label, "unknown", f"It could not be tried: {best.reason}.")


def why_not_from(
    built: CandidateBuild, evidence: EvidenceInputs, *, is_in_run: bool = False
) -> str | None:
    return next(_mismatches(built, evidence, is_in_run), None)


def _mismatches(built: CandidateBuild, evidence: EvidenceInputs, is_in_run: bool) -> Iterator[str]:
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


def _library_mismatches(
    built: CandidateBuild, measured: Measurement, is_in_run: bool
) -> Iterator[str]:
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
    digests, stems = {file.sha256 for file in files}, {library_stem(file.name) for file in shared}
    for path, digest in measured.libraries.items():
        if library_stem(posixpath.basename(path)) in stems and digest not in digests:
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
