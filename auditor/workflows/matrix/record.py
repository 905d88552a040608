"""Hold a cell's outcome against its earlier nights, and put it into the history."""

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
from auditor.report.parts import CATEGORIES, parts
from auditor.rules.registry import rules_needing
from auditor.workflows.matrix.history import CHANGES, INPUTS, RESULT, SITE, History
from auditor.workflows.signoff.approved_runs import signed_off_runs

_FIRST = "the first good one"


@dataclass
class EarlierResults:
    """A cell's last night that built, and the one that tonight is judged against."""

    previous: Baseline | None = None
    baseline: Baseline | None = None
    unreadable: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, history: History, night: str, cell: str, overrides: Collection[str]) -> Self:
        """`overrides` are the keys that tonight's `--set` changes."""
        past, is_good_so_far = cls(), False
        for name, result in history.before(night, cell):
            if result.is_damaged:
                past.unreadable += (f"Not compared with {name}: {why}" for why in result.reasons)
            stands_in = not past.baseline and not result.regressed
            if not result.measures or (past.previous and not (result.is_good or stands_in)):
                continue
            try:
                earlier = Baseline(read_audit_in(history.directory(name, cell)), name)
            except UsageError as error:
                past.unreadable.append(f"Not compared with {name}: {error}")
                continue
            past.previous = past.previous or earlier
            if result.is_good and not _is_an_experiment(result, earlier.audit, overrides):
                past.baseline = earlier
                break
            if stands_in or (result.is_good and not is_good_so_far):
                past.baseline, is_good_so_far = earlier, result.is_good
        if past.baseline:
            reference = _reference(history, night, cell, overrides)
            past.baseline = past.baseline._replace(reference=reference)
        return past

    @property
    def is_lost(self) -> bool:
        """There were audits, and none that is left can be a baseline."""
        return not self.baseline and bool(self.previous or self.unreadable)


def _is_an_experiment(result: CellResult, audit: Audit, overrides: Collection[str]) -> bool:
    """A night with a `--set` that tonight lacks is a baseline only for want of another."""
    return not result.accepted and not set(audit.overrides) <= set(overrides)


def _reference(
    history: History, night: str, cell: str, overrides: Collection[str]
) -> SizeReference | None:
    """The last night that someone accepted or signed off, or else the first good one."""
    root = history.site.resolve().parent
    signed_off = signed_off_runs(root) if history.site.resolve().name == SITE else set()
    built = [(name, result) for name, result in history.before(night, cell) if result.measures]
    candidates = [
        (name, result, "accepted" if result.accepted else "signed off")
        for name, result in built
        if result.accepted or (result.run and (root / result.run).resolve() in signed_off)
    ]
    candidates += [(name, result, _FIRST) for name, result in reversed(built) if result.is_good]
    fallback = None
    for name, result, why in candidates:
        with suppress(UsageError):
            audit = read_audit_in(history.directory(name, cell))
            reference = SizeReference.of(audit.files, f"night {name} ({why})")
            if why != _FIRST or not _is_an_experiment(result, audit, overrides):
                return reference
            fallback = fallback or reference
    return fallback


def record_result(
    history: History,
    night: str,
    result: CellResult,
    made: Audit | BuildInputs | None = None,
    log: Path | None = None,
    past: EarlierResults | None = None,
) -> CellResult:
    """`made` is the audit, or the inputs of a build that failed."""
    overrides = made.overrides if isinstance(made, Audit) else []
    past = past or (
        EarlierResults.of(history, night, result.cell, overrides) if made else EarlierResults()
    )
    result = result.model_copy(update={"log": history.keep_log(log) if log else None})
    files = {}
    if isinstance(made, Audit):
        files = _judged(result, made, past, night)
    elif made:
        files[INPUTS] = made.as_json()
        result.baseline, result.previous = (
            _inputs(made, e) for e in (past.baseline, past.previous)
        )
    result.reasons = [*result.reasons, *past.unreadable]
    with history.filling(night, result.cell) as directory:
        for name, text in (files | {RESULT: result.as_json()}).items():
            (directory / name).write_text(text, encoding="utf-8")
    return result


def _judged(result: CellResult, audit: Audit, past: EarlierResults, night: str) -> dict[str, str]:
    """Fill in the result, and return the files that go with it."""
    files = {}
    result.baseline = result.previous = None
    if past.baseline and past.previous:
        audit = with_baseline(audit, *past.baseline)
        diff = _diff(past.baseline, audit, result.cell, night)
        files[CHANGES] = diff_report.render_html(diff)
        result.baseline = _comparison(past.baseline, diff)
        if past.previous.label != past.baseline.label:
            diff = _diff(past.previous, audit, result.cell, night)
        result.previous = _comparison(past.previous, diff)
    result.verdict, result.reasons = audit.verdict, _reasons(audit)
    result.regressed = past.is_lost or any(
        each.rule in rules_needing("baseline") for each in _grave(audit)
    )
    if past.is_lost:
        result.verdict = "fail" if audit.verdict == "fail" else "incomplete"
        result.reasons.append("Its baseline is lost. `mpiaudit history accept` makes a new one.")
    result.measures = _measures(audit)
    return files | {AUDIT: audit.as_json(), REPORT: render_html(audit)}


def _diff(earlier: Baseline, audit: Audit, cell: str, night: str) -> Diff:
    return compare(earlier.audit, audit, (f"{cell}, {earlier.label}", night))


def _comparison(earlier: Baseline, diff: Diff) -> Comparison:
    return Comparison(
        night=earlier.label,
        inputs=diff.inputs or [],
        delta_bytes=diff.delta_bytes,
        summary=diff.summary,
    )


def _inputs(inputs: BuildInputs, earlier: Baseline | None) -> Comparison | None:
    if earlier and (before := BuildInputs.of(earlier.audit)):
        return Comparison(night=earlier.label, inputs=changed_inputs(before, inputs))
    return None


def _grave(audit: Audit) -> list[Finding]:
    return failing_findings(audit.findings, audit.fail_on)


def _reasons(audit: Audit) -> list[str]:
    """One line for each rule that kept it from passing."""
    grave, lines = _grave(audit), []
    for rule in dict.fromkeys(each.rule for each in grave):
        first, *rest = (each for each in grave if each.rule == rule)
        others = len({each.path for each in rest} - {first.path})
        place = "the install" if first.path == "." else first.path
        more = f" and {plural(others, 'other file')}" if others else ""
        lines.append(f"{rule} in {place}{more}: {first.message}")
    return lines + summary.unchecked(audit)


def _measures(audit: Audit) -> CellMetrics:
    library, built = summary.main_file(audit), audit.provenance
    sizes: Counter[str] = Counter()
    for part in (part for file in audit.files if not file.hard_link_to for part in parts(file)):
        sizes[part.category] += part.bytes
    return CellMetrics(
        install_bytes=summary.total_bytes(audit),
        library=library.path,
        library_bytes=library.bytes,
        parts={kind: sizes[kind] for kind in CATEGORIES if sizes[kind]},
        build_seconds=built.seconds if built else 0,
        cached=bool(built and built.cached),
    )
