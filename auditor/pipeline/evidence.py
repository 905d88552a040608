"""Read benchmark results and measurements, and check them against the rules and a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.base import now
from auditor.core.model.evidence import CheckedTable, Evidence, Measurement
from auditor.core.model.findings import Waiver, compute_verdict, sort_by_severity
from auditor.core.model.tables import Table
from auditor.core.names import UNREADABLE, Severity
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

_UNOPTIMIZED_MESSAGE = "Is compiled without optimisation, which affects its results."
_IMB_REMEDY = "IMB's src_cpp/Makefile puts -O0 after your flags, so change it there."


@dataclass
class EvidenceInputs:
    sources: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    pairs: list[tuple[Table, Table]] = field(default_factory=list)
    """Saved results with their saved baselines, which apply unless a new baseline is given."""
    tolerance: float = DEFAULT_TOLERANCE
    """The strictest tolerance among the saved results."""
    written: dict[str, datetime] = field(default_factory=dict)
    """The latest time at which each source can have been written. A copy may look far newer."""


def evidence_file(path: Path) -> Path:
    """Return the measurement file if `path` is a run directory, and otherwise `path` itself."""
    return path / MEASUREMENT if (path / MEASUREMENT).is_file() else path


def read_evidence(paths: Sequence[Path], base: Path = Path()) -> EvidenceInputs:
    """Read files relative to `base`. Reports name each file as it is given in `paths`."""
    inputs, tolerances = EvidenceInputs(), []
    for path in dict.fromkeys(paths):
        file, source = evidence_file(base / path), as_text(path)
        text = read_text(file)
        inputs.sources.append(source)
        written = datetime.fromtimestamp(file.stat().st_mtime, UTC)
        if text.lstrip().startswith("{"):
            saved = Evidence.from_json(text, source, "a result saved by `evidence` or `measure`")
            written = min(written, (saved.written or saved.created).astimezone(UTC))
            for result in saved.results:
                fields = result.model_dump(include=set(Table.model_fields))
                inputs.tables.append(table := Table(**fields | {"source": source}))
                if result.baseline:
                    inputs.pairs.append((table, result.baseline))
            if saved.tolerance is not None:
                tolerances.append(saved.tolerance)
            inputs.measurements += [
                measurement.model_copy(update={"at": measurement.at or saved.created})
                for measurement in saved.measurements
            ]
        else:
            inputs.tables += tables_in(text, source)
        inputs.written[source] = written
    inputs.tolerance = min(tolerances, default=DEFAULT_TOLERANCE)
    return inputs


def check_baseline(baseline: EvidenceInputs) -> None:
    if failed := next((table for table in baseline.tables if not table.complete), None):
        problem = failed.problems[0].text if failed.problems else ""
        raise UsageError(f"{failed.source} cannot be a baseline, since that run failed. {problem}")
    with_tables = {table.source for table in baseline.tables}
    if empty := next((name for name in baseline.sources if name not in with_tables), None):
        raise UsageError(f"{empty} cannot be a baseline, since it contains no results")


def check_evidence(
    inputs: EvidenceInputs,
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
        pairs = inputs.pairs
        baseline = EvidenceInputs(tables=[before for _, before in pairs])
    check_baseline(baseline)
    earlier, variant = baseline.tables, variant or Variant()
    options = {"--tolerance": tolerance, "--nodes": nodes}
    asked = [option for option, value in options.items() if value is not None]
    tolerance = inputs.tolerance if tolerance is None else tolerance
    nodes, policy = nodes or variant.scale.nodes, variant.policy
    context = EvidenceContext(inputs.tables, earlier, tolerance, nodes, policy, pairs, asked)
    mark_shorter(context)
    probes = [probe for measurement in inputs.measurements for probe in measurement.probes]
    outcomes = [run_scoped_rules(rules_in_scope("evidence"), context, policy)]
    if probes:
        outcomes.append(run_scoped_rules(rules_in_scope("probes"), probes, policy))
    if binaries:
        outcomes.append(_check_optimisation(binaries, variant))
    findings = sort_by_severity(finding for _, group in outcomes for finding in group)
    checks = [check for group, _ in outcomes for check in group]
    return Evidence(
        tool_version=__version__,
        created=now(),
        verdict=compute_verdict(findings, checks, fail_on),
        fail_on=fail_on,
        sources=inputs.sources,
        written=min(inputs.written.values(), default=None),
        tolerance=tolerance if earlier else None,
        findings=findings,
        checks=checks,
        results=[_explain_table(table, context) for table in inputs.tables],
        measurements=inputs.measurements,
    )


def _check_optimisation(binaries: Sequence[Path], variant: Variant) -> RuleResults:
    audit = audit_install(binaries, Variant(policy=variant.policy))
    rules = {"unoptimized", UNREADABLE} if any(f.error for f in audit.files) else {"unoptimized"}
    findings = [finding for finding in audit.findings if finding.rule in rules]
    for finding in findings:
        if finding.rule == "unoptimized" and finding.severity != "note":
            finding.message = _UNOPTIMIZED_MESSAGE
            finding.remedy = _IMB_REMEDY if "IMB" in finding.path else finding.remedy
    checks = [check for check in audit.checks if check.rule in rules]
    return [check.model_copy(update={"asked_by": "--binary"}) for check in checks], findings


def _explain_table(table: Table, context: EvidenceContext) -> CheckedTable:
    result = CheckedTable(**dict(table), baseline=context.earlier(table))
    if table.kind == "caliper":
        result.explanation = describe_profile(table)
    elif table.kind == "memory":
        result.fit = fit_of(table, context.nodes)
        result.explanation = describe_memory_growth(table, result.fit)
    return result


def waive_evidence(
    evidence: Evidence, waivers: Sequence[Waiver], variant: Variant | None
) -> Evidence:
    usage = new_waiver_usage()
    # The same file may waive an install's findings too, which are not checked here.
    rules = {"unoptimized", *rules_in_scope("evidence")}
    waivers = [waiver for waiver in waivers if waiver.rule in rules]
    waivers = waivers_for_variant(waivers, variant.name if variant else None)
    checks = [check for check in evidence.checks if check.rule != "unoptimized"]
    findings = apply_waivers(checks, evidence.findings, waivers, usage)
    policy = (variant or Variant()).policy
    waiver_checks, waiver_findings = run_scoped_rules(WAIVER_RULES, usage, policy)
    findings = sort_by_severity([*findings, *waiver_findings])
    verdict = compute_verdict(findings, evidence.checks, evidence.fail_on)
    checks = [*evidence.checks, *waiver_checks]
    return evidence.model_copy(update={"findings": findings, "verdict": verdict, "checks": checks})
