"""Files of results to one judgement."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.base import now
from auditor.core.model.evidence import CheckedTable, Evidence, Measurement
from auditor.core.model.findings import Waiver, compute_verdict, sort_by_severity
from auditor.core.model.tables import Table
from auditor.core.names import Severity
from auditor.core.paths import as_text
from auditor.core.rule_ids import WAIVER_RULES
from auditor.core.run_directory import MEASUREMENT
from auditor.core.version import __version__
from auditor.formats.results.reader import read_text, tables_in
from auditor.pipeline.audit import audit_install
from auditor.pipeline.checker import RuleResults, run_scoped_rules
from auditor.pipeline.waivers import apply_waivers, new_waiver_usage, waivers_for_variant
from auditor.rules.registry import rules_in_scope
from auditor.rules.runtime import (
    DEFAULT_TOLERANCE,
    EvidenceContext,
    describe_memory_growth,
    describe_profile,
    fit_of,
    mark_shorter,
)
from auditor.spec.variant import Variant

_UNOPTIMIZED = "Is compiled without optimisation, and its figures include that."
_FOR_IMB = "IMB's src_cpp/Makefile puts -O0 after your flags, so change it there."


@dataclass
class EvidenceInputs:
    sources: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    pairs: list[tuple[Table, Table]] = field(default_factory=list)
    """Saved results, and what each was compared with. That stands until another is named."""
    tolerance: float = DEFAULT_TOLERANCE
    """The strictest that any of them was saved with."""
    written: dict[str, datetime] = field(default_factory=dict)
    """By source: when it was written at the latest. A copy may be far newer than the run."""


def evidence_file(path: Path) -> Path:
    """A run's directory stands for its measurement."""
    return path / MEASUREMENT if (path / MEASUREMENT).is_file() else path


def read_evidence(paths: Sequence[Path], start: Path = Path()) -> EvidenceInputs:
    """Each is named as it was given, and lies at `start`."""
    gathered, tolerances = EvidenceInputs(), []
    for path in dict.fromkeys(paths):
        text, source = read_text(evidence_file(start / path)), as_text(path)
        gathered.sources.append(source)
        written = datetime.fromtimestamp(evidence_file(start / path).stat().st_mtime, UTC)
        if text.lstrip().startswith("{"):
            saved = Evidence.from_json(text, source, "what `evidence` or `measure` saved")
            written = min(written, (saved.written or saved.created).astimezone(UTC))
            for result in saved.results:
                gathered.tables.append(table := _bare(result, source))
                if result.baseline:
                    gathered.pairs.append((table, result.baseline))
            if saved.tolerance is not None:
                tolerances.append(saved.tolerance)
            gathered.measurements += [
                each.model_copy(update={"at": each.at or saved.created})
                for each in saved.measurements
            ]
        else:
            gathered.tables += tables_in(text, source)
        gathered.written[source] = written
    gathered.tolerance = min(tolerances, default=DEFAULT_TOLERANCE)
    return gathered


def _bare(result: CheckedTable, source: str) -> Table:
    return Table(**result.model_dump(include=set(Table.model_fields)) | {"source": source})


def check_baseline(baseline: EvidenceInputs) -> None:
    if failed := next((table for table in baseline.tables if not table.complete), None):
        why = failed.problems[0].text if failed.problems else ""
        raise UsageError(f"{failed.source} cannot be a baseline, since that run failed. {why}")
    with_figures = {table.source for table in baseline.tables}
    if empty := next((each for each in baseline.sources if each not in with_figures), None):
        raise UsageError(f"{empty} cannot be a baseline, since it holds no figures")


def check_evidence(
    gathered: EvidenceInputs,
    baseline: EvidenceInputs | None = None,
    *,
    tolerance: float | None = None,
    variant: Variant | None = None,
    nodes: int | None = None,
    binaries: Sequence[Path] = (),
    fail_on: Severity = "error",
) -> Evidence:
    pairs = []
    if baseline is None or not baseline.sources:
        pairs = gathered.pairs
        baseline = EvidenceInputs(tables=[before for _, before in pairs])
    check_baseline(baseline)
    earlier, variant = baseline.tables, variant or Variant()
    options = {"--tolerance": tolerance, "--nodes": nodes}
    asked = [option for option, value in options.items() if value is not None]
    tolerance = gathered.tolerance if tolerance is None else tolerance
    results = EvidenceContext(
        gathered.tables,
        earlier,
        tolerance,
        nodes or variant.scale.nodes,
        variant.policy,
        pairs,
        asked,
    )
    mark_shorter(results)
    probes = [probe for each in gathered.measurements for probe in each.probes]
    outcomes = [run_scoped_rules(rules_in_scope("evidence"), results, variant.policy)]
    if probes:
        outcomes.append(run_scoped_rules(rules_in_scope("probes"), probes, variant.policy))
    if binaries:
        outcomes.append(_optimisation(binaries, variant))
    findings = sort_by_severity(finding for _, found in outcomes for finding in found)
    checks = [check for judged, _ in outcomes for check in judged]
    return Evidence(
        tool_version=__version__,
        created=now(),
        verdict=compute_verdict(findings, checks, fail_on),
        fail_on=fail_on,
        sources=gathered.sources,
        written=min(gathered.written.values(), default=None),
        tolerance=tolerance if earlier else None,
        findings=findings,
        checks=checks,
        results=[_explained(table, results) for table in gathered.tables],
        measurements=gathered.measurements,
    )


def _optimisation(binaries: Sequence[Path], variant: Variant) -> RuleResults:
    audit = audit_install(binaries, Variant(policy=variant.policy))
    wanted = {"unoptimized", *(["unreadable-file"] if any(f.error for f in audit.files) else [])}
    findings = [each for each in audit.findings if each.rule in wanted]
    for finding in findings:
        if finding.rule == "unoptimized" and finding.severity != "note":
            finding.message = _UNOPTIMIZED
            finding.remedy = _FOR_IMB if "IMB" in finding.path else finding.remedy
    checks = [each for each in audit.checks if each.rule in wanted]
    return [each.model_copy(update={"asked_by": "--binary"}) for each in checks], findings


def _explained(table: Table, results: EvidenceContext) -> CheckedTable:
    result = CheckedTable(**dict(table), baseline=results.earlier(table))
    if table.kind == "caliper":
        result.explanation = describe_profile(table)
    elif table.kind == "memory":
        result.fit = fit_of(table, results.nodes)
        result.explanation = describe_memory_growth(table, result.fit)
    return result


def waive_evidence(
    evidence: Evidence, waivers: Sequence[Waiver], variant: Variant | None
) -> Evidence:
    usage = new_waiver_usage()
    # The same file may waive an install's findings too, which are not judged here.
    ours = {"unoptimized", *rules_in_scope("evidence")}
    waivers = waivers_for_variant(
        (w for w in waivers if w.rule in ours), variant.name if variant else None
    )
    checks = [check for check in evidence.checks if check.rule != "unoptimized"]
    findings = apply_waivers(checks, evidence.findings, waivers, usage)
    checks, more = run_scoped_rules(WAIVER_RULES, usage, (variant or Variant()).policy)
    findings = sort_by_severity([*findings, *more])
    told = {
        "findings": findings,
        "verdict": compute_verdict(findings, evidence.checks, evidence.fail_on),
    }
    return evidence.model_copy(update=told | {"checks": [*evidence.checks, *checks]})
