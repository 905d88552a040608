"""Checklist items for benchmark results and probes, which must come from the release's builds."""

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
from auditor.workflows.signoff.artifacts import digest_if_readable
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
        """When the build finished."""
        if provenance := self.audit.provenance:
            return provenance.started + timedelta(seconds=provenance.seconds)
        # An install that was built elsewhere may be far older than its audit.
        with suppress(OSError):
            root = self.run / INSTALL if self.run else Path(self.audit.location.roots[0])
            written = (
                (root / self.library.path if (root / self.library.path).exists() else root)
                .stat()
                .st_mtime
            )
            return min(self.audit.created, datetime.fromtimestamp(written, UTC))
        return self.audit.created


def evidence_item(
    section: ChecklistSection,
    name: str,
    spec: EvidenceSpec,
    base: Path,
    builds: Sequence[CandidateBuild],
    waivers: Sequence[Waiver],
    usage: WaiverUsage,
) -> tuple[Item, list[Measurement], list[str]]:
    """Return the evidence's item, measurements and notices. It must come from one of `builds`."""
    try:
        inputs, evidence = _load(spec, base, builds[0].audit if spec.variant and builds else None)
    except UsageError as error:
        return section.item(name, "failed", " ".join(str(error).split())), [], []
    if reason := _rejection_reason(spec, inputs, evidence, builds):
        return section.item(name, "failed", reason), [], []
    required = [*spec.rules, *(["benchmark-regression"] if spec.baseline else [])]
    required += ["probe-failed"] if evidence.measurements else []
    checks = evidence.checks
    waivable = [check for check in checks if check.rule != "unoptimized"]
    findings = apply_waivers(waivable, evidence.findings, waivers, usage)
    detail = f"{plural(len(evidence.results), 'table')} in {abbreviated_list(evidence.sources)}."
    item = section.evaluate(name, checks, findings, required, detail, unmet_checks(checks))
    unknown = (check for check in checks if check.is_unknown and item.is_met)
    return item, evidence.measurements, [f"Evidence {name}: {check.reason}." for check in unknown]


def _load(spec: EvidenceSpec, base: Path, audit: Audit | None) -> tuple[EvidenceInputs, Evidence]:
    files, baseline, binaries = (
        [Path(os.path.expanduser(path)) for path in paths]
        for paths in (spec.files, spec.baseline, spec.binary)
    )
    baseline_digests = {digest_if_readable(evidence_file(base / path)) for path in baseline}
    for path in files:
        if digest_if_readable(evidence_file(base / path)) in baseline_digests - {None}:
            raise UsageError(f"{path} is its own baseline, or a copy of it.")
    variant = None
    if audit:
        scale = Scale.model_validate((audit.variant or {}).get("scale") or {})
        # A variant's severities are for its own audits, and must not turn off a checklist's rules.
        policy = saved_policy(audit).model_copy(update={"severity": None})
        variant = Variant(scale=scale, policy=policy)
    inputs = read_evidence(files, base)
    return inputs, check_evidence(
        inputs,
        read_evidence(baseline, base),
        tolerance=parse_percent(spec.tolerance) if spec.tolerance else None,
        variant=variant,
        binaries=[base / path for path in binaries],
    )


def _rejection_reason(
    spec: EvidenceSpec, inputs: EvidenceInputs, evidence: Evidence, builds: Sequence[CandidateBuild]
) -> str | None:
    kinds = [result.kind for result in evidence.results]
    kinds += ["probe"] if evidence.measurements else []
    if spec.kind and spec.kind not in kinds:
        return f"The files contain no {spec.kind} results."
    mismatches = [next(_mismatches(build, inputs), None) for build in builds]
    if mismatches and all(mismatches):
        return mismatches[0]
    # Two real runs never agree in every figure.
    compared = [result for result in evidence.results if result.baseline]
    copies = [r for r in compared if r.baseline and r.rows == r.baseline.rows]
    for source in dict.fromkeys(result.source for result in copies):
        identical = [result for result in copies if result.source == source]
        all_identical = len(identical) == sum(result.source == source for result in compared)
        if all_identical and sum(len(result.rows) for result in identical) > 1:
            return f"{source} has the same figures as its baseline, so it is a copy, not a new run."
    return None


def probe_items(
    section: ChecklistSection,
    build: CandidateBuild,
    required: Sequence[str],
    run_files: Iterable[Path],
    other_measurements: Sequence[Measurement],
) -> Iterator[Item]:
    """A probe that failed in any measurement fails, even if the checklist does not require it."""
    try:
        inputs = read_evidence(list(run_files))
        evidence = check_evidence(inputs)
    except UsageError as error:
        yield section.item("probes", "failed", str(error))
        return
    if mismatch := next(_mismatches(build, inputs, is_in_run=True), None):
        yield section.item("probes", "failed", mismatch)
        return
    if inputs.pairs:
        rule = "benchmark-regression"
        slower = [finding for finding in evidence.findings if finding.rule == rule]
        yield section.evaluate("measured against a baseline", evidence.checks, slower, [rule])
    ran = [(probe, m) for m in (*inputs.measurements, *other_measurements) for probe in m.probes]
    failed = {probe.name: probe for probe, _ in ran if probe.status == "failed"}
    for name in dict.fromkeys([*required, *failed]):
        label, attempts = f"probe {name}", [pair for pair in ran if pair[0].name == name]
        if name in failed:
            yield section.item(label, "failed", failed[name].reason or "")
        elif not attempts:
            yield section.item(label, "unknown", "It was not run; use `mpiaudit measure RUN`.")
        else:
            best, measurement = min(attempts, key=lambda pair: _BEST_FIRST.index(pair[0].status))
            if best.status == "passed":
                yield section.item(label, "passed", f"{measurement.machine}, {measurement.where}")
            else:
                yield section.item(label, "unknown", f"It could not be run: {best.reason}.")


def _mismatches(
    build: CandidateBuild, inputs: EvidenceInputs, *, is_in_run: bool = False
) -> Iterator[str]:
    """Yield each reason why the evidence cannot have come from this build."""
    machines = [(table.source, table.machine) for table in inputs.tables]
    times = [
        (t.source, t.started.replace(tzinfo=UTC), _ZONE_OFFSET) for t in inputs.tables if t.started
    ]
    for measurement in inputs.measurements:
        source = f"The measurement of {measurement.name}"
        for mismatch in _library_mismatches(build, measurement, is_in_run):
            yield f"{source} {mismatch}."
        machines.append((source, measurement.machine))
        if measurement.at:
            times.append((source, measurement.at, _CLOCK_SKEW))
    for source, machine in machines:
        if machine and build.library.cpu_family not in (machine, None):
            yield f"{source} ran on {machine}, but this build is for {build.library.cpu_family}."
    times += [(source, time, _CLOCK_SKEW) for source, time in inputs.written.items()]
    for source, time, slack in times:
        if time.astimezone(UTC) + slack < build.time:
            dates = f"{time:%Y-%m-%d %H:%M}, before this build of {build.time:%Y-%m-%d %H:%M}"
            yield f"{source} is from {dates}."


def _library_mismatches(
    build: CandidateBuild, measurement: Measurement, is_in_run: bool
) -> Iterator[str]:
    files, loaded = build.audit.files, measurement.libraries
    if not measurement.library:
        if any(probe.status == "passed" for probe in measurement.probes):
            yield "does not record which MPI library it used"
        return
    if measurement.library_sha256 not in {file.sha256 for file in files if file.is_core_library}:
        yield "used a different MPI library from this build's"
    shared = [file for file in files if file.kind == "shared-library" and ".so" in file.name]
    if loaded is None:
        if not is_in_run and any(file.sha256 != measurement.library_sha256 for file in shared):
            yield "does not record which other libraries it used; measure again"
        return
    digests, stems = {file.sha256 for file in files}, {library_stem(file.name) for file in shared}
    for path, digest in loaded.items():
        if library_stem(posixpath.basename(path)) in stems and digest not in digests:
            yield f"used a different {posixpath.basename(path)} from this build's"
    directory, present = posixpath.dirname(build.library.path), set(loaded.values())
    for file in shared:
        if file.path.startswith(f"{directory}/") and file.sha256 not in present:
            yield f"lacked this build's {file.path}"
