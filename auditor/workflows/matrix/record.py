"""Compare a cell's outcome with its earlier nights, and save it in the history."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from auditor.core.errors import UsageError
from auditor.core.model.audit import Audit
from auditor.core.model.diff import Diff
from auditor.core.model.findings import Finding, failing_findings
from auditor.core.model.history import CellMetrics, CellResult, Comparison
from auditor.core.model.install import SizeReference
from auditor.core.run_directory import AUDIT, REPORT
from auditor.core.units import plural
from auditor.pipeline.audit import with_baseline
from auditor.pipeline.build_inputs import BuildInputs, changed_inputs
from auditor.pipeline.diff import compare
from auditor.pipeline.load import Baseline, read_audit_in
from auditor.report import diff as diff_report
from auditor.report import summary
from auditor.report.html import render_html
from auditor.report.parts import CATEGORIES, sizes_by_category
from auditor.rules.registry import rules_needing
from auditor.workflows.matrix.history import CHANGES, INDEX, INPUTS, RESULT, SITE, History
from auditor.workflows.signoff.approved_runs import signed_off_runs


@dataclass
class EarlierResults:
    """A cell's last night that built (`previous`), and the night to check against (`baseline`)."""

    previous: Baseline | None = None
    baseline: Baseline | None = None
    unreadable: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, history: History, night: str, cell: str, overrides: Collection[str]) -> Self:
        """`overrides` are the keys that this night's `--set` changes."""
        past, baseline_is_good = cls(), False
        for name, result in history.results_before(night, cell):
            if result.is_damaged:
                past.unreadable += (f"Not compared with {name}: {why}" for why in result.reasons)
            # Until a good night turns up, the latest one that did not regress is the baseline.
            is_fallback = not past.baseline and not result.regressed
            if not result.measures or (past.previous and not (result.is_good or is_fallback)):
                continue
            try:
                earlier = Baseline(read_audit_in(history.directory(name, cell)), name)
            except UsageError as error:
                past.unreadable.append(f"Not compared with {name}: {error}")
                continue
            past.previous = past.previous or earlier
            if result.is_good and not _is_experiment(result, earlier.audit, overrides):
                past.baseline = earlier
                break
            if is_fallback or (result.is_good and not baseline_is_good):
                past.baseline, baseline_is_good = earlier, result.is_good
        if past.baseline:
            reference = _size_reference(history, night, cell, overrides)
            past.baseline = past.baseline._replace(reference=reference)
        return past

    @property
    def baseline_is_lost(self) -> bool:
        """Whether the cell had earlier audits, but none that remains can be a baseline."""
        return not self.baseline and bool(self.previous or self.unreadable)


def _is_experiment(result: CellResult, audit: Audit, overrides: Collection[str]) -> bool:
    """An experiment had a `--set` that this night lacks. It is a baseline only as a last resort."""
    return not result.accepted and not set(audit.overrides) <= set(overrides)


def _size_reference(
    history: History, night: str, cell: str, overrides: Collection[str]
) -> SizeReference | None:
    """Return the sizes of the last accepted or signed-off night, or else of the first good one."""
    root = history.site.resolve().parent
    signed_off = signed_off_runs(root) if history.site.resolve().name == SITE else set()
    built = [(name, r) for name, r in history.results_before(night, cell) if r.measures]
    for name, result in built:
        if result.accepted or (result.run and (root / result.run).resolve() in signed_off):
            label = f"night {name} ({'accepted' if result.accepted else 'signed off'})"
            with suppress(UsageError):
                return SizeReference.of(read_audit_in(history.directory(name, cell)).files, label)
    fallback = None
    for name, result in reversed(built):
        if result.is_good:
            with suppress(UsageError):
                audit = read_audit_in(history.directory(name, cell))
                reference = SizeReference.of(audit.files, f"night {name} (the first good one)")
                if not _is_experiment(result, audit, overrides):
                    return reference
                fallback = fallback or reference
    return fallback


def record_result(
    history: History,
    night: str,
    result: CellResult,
    build: Audit | BuildInputs | None = None,
    log: Path | None = None,
    past: EarlierResults | None = None,
) -> CellResult:
    """Save a cell's result. `build` is its audit, or its inputs if the build failed."""
    if build and not past:
        overrides = build.overrides if isinstance(build, Audit) else []
        past = EarlierResults.load(history, night, result.cell, overrides)
    past = past or EarlierResults()
    result = result.model_copy(update={"log": history.save_log(log) if log else None})
    files = {}
    if isinstance(build, Audit):
        files = _apply_audit(result, build, past, night)
    elif build:
        files[INPUTS] = build.as_json()
        result.baseline = _compare_inputs(build, past.baseline)
        result.previous = _compare_inputs(build, past.previous)
    result.reasons = [*result.reasons, *past.unreadable]
    with history.replace_cell(night, result.cell) as directory:
        for name, text in (files | {RESULT: result.as_json()}).items():
            (directory / name).write_text(text, encoding="utf-8")
    return result


def _apply_audit(
    result: CellResult, audit: Audit, past: EarlierResults, night: str
) -> dict[str, str]:
    """Fill in the result from the audit, and return the files to save with it, by name."""
    files = {}
    result.baseline = result.previous = None
    if past.baseline and past.previous:
        audit = with_baseline(audit, *past.baseline)
        diff = _diff(past.baseline, audit, result.cell, night)
        files[CHANGES] = diff_report.render_html(diff)
        result.baseline = _summarize_diff(past.baseline.label, diff)
        if past.previous.label != past.baseline.label:
            diff = _diff(past.previous, audit, result.cell, night)
        result.previous = _summarize_diff(past.previous.label, diff)
    failing = failing_findings(audit.findings, audit.fail_on)
    result.verdict = audit.verdict
    result.reasons = _summarize_findings(failing) + summary.unchecked(audit)
    result.reasons += (f"Not audited: {s.spec} {s.reason}" for s in audit.unaudited if s.is_a_gap)
    result.regressed = any(finding.rule in rules_needing("baseline") for finding in failing)
    if past.baseline_is_lost:
        result.regressed = True
        result.verdict = "fail" if audit.verdict == "fail" else "incomplete"
        result.reasons.append("Its baseline is lost. Set a new one with `mpiaudit history accept`.")
    result.measures = _metrics(audit)
    links = {f"Night {night}": f"../{INDEX}", "Every night": f"../../../cells/{result.cell}.html"}
    links |= {"Changes": CHANGES} if CHANGES in files else {}
    links |= {"Log": f"../../../{result.log}"} if result.log else {}
    return files | {AUDIT: audit.as_json(), REPORT: render_html(audit, links)}


def _diff(earlier: Baseline, audit: Audit, cell: str, night: str) -> Diff:
    return compare(earlier.audit, audit, (f"{cell}, {earlier.label}", night))


def _summarize_diff(night: str, diff: Diff) -> Comparison:
    inputs, delta = diff.inputs or [], diff.delta_bytes
    return Comparison(night=night, inputs=inputs, delta_bytes=delta, summary=diff.summary)


def _compare_inputs(inputs: BuildInputs, earlier: Baseline | None) -> Comparison | None:
    if earlier and (before := BuildInputs.of(earlier.audit)):
        return Comparison(night=earlier.label, inputs=changed_inputs(before, inputs))
    return None


def _summarize_findings(findings: list[Finding]) -> list[str]:
    """Return one line for each rule."""
    lines = []
    for rule in dict.fromkeys(finding.rule for finding in findings):
        first, *rest = (finding for finding in findings if finding.rule == rule)
        others = len({finding.path for finding in rest} - {first.path})
        place = "the install" if first.path == "." else first.path
        more = f" and {plural(others, 'other file')}" if others else ""
        lines.append(f"{rule} in {place}{more}: {first.message}")
    return lines


def _metrics(audit: Audit) -> CellMetrics:
    library, provenance = summary.main_file(audit), audit.provenance
    sizes: Counter[str] = Counter()
    for file in audit.files:
        if not file.hard_link_to:
            sizes += sizes_by_category(file)
    return CellMetrics(
        install_bytes=summary.total_bytes(audit),
        library=library.path,
        library_bytes=library.bytes,
        parts={kind: sizes[kind] for kind in CATEGORIES if sizes[kind]},
        build_seconds=provenance.seconds if provenance else 0,
        cached=bool(provenance and provenance.cached),
    )
