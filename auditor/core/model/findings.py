"""Findings, checks and waivers, and the verdict that follows from them."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal, Protocol, get_args

from pydantic import BaseModel

from auditor.core.model.remedies import Remedies
from auditor.core.names import SEVERITIES, UNREADABLE, Severity

Verdict = Literal["pass", "fail", "incomplete"]
CheckStatus = Literal["passed", "failed", "not-applicable", "unknown"]
Relation = Literal["mpi", "loaded", "unrelated"]


class Waiver(BaseModel, frozen=True):
    """A waiver for one subject, and one path or pattern, as recorded in a saved audit."""

    rule: str
    path: str
    subject: str
    reason: str
    owner: str
    expires: date
    max_size: int | None = None
    severity: Literal["error", "warning", "note"] = "error"
    variants: tuple[str, ...] = ()
    value: str | None = None
    file: str
    line: int | None = None
    matched: int | None = None
    """For a path pattern, the number of findings that it matched."""

    @property
    def is_pattern(self) -> bool:
        return "*" in self.path or "?" in self.path


class Finding(BaseModel):
    rule: str
    severity: Severity
    path: str
    subject: str
    message: str
    remedy: str
    waived: bool = False
    fingerprint: str
    see_remedies: bool = False
    """Whether the audit's `remedies` fix this finding."""
    line: int | None = None
    evidence: str | None = None
    bytes: int | None = None
    value: str | None = None
    """The value that was found, if the subject does not include it."""
    targets: list[str] = []
    """The targets on which it was found, for a rule that looks at them."""
    package: str | None = None
    """In a conda environment or a dependency, the name of the package that has the file."""
    relation: Relation | None = None
    """In a conda environment, whether that package is MPI, is loaded by it, or is neither."""
    waiver: Waiver | None = None
    not_waived: str | None = None
    """Why a matching waiver was not applied."""

    @property
    def distance_from_mpi(self) -> int:
        return get_args(Relation).index(self.relation or "mpi")


class Check(BaseModel):
    rule: str
    status: CheckStatus
    summary: str
    """What the rule looks for."""
    reason: str | None = None
    """Why the check was not applicable or unknown, or what a pass does not cover."""
    asked_by: str | None = None
    """The key or option with which the user requested the check."""

    @property
    def is_unknown(self) -> bool:
        """Whether the check could not run, or found something and then could not finish."""
        return self.status == "unknown" or (self.status == "failed" and self.reason is not None)

    @property
    def is_unmet(self) -> bool:
        """Whether the check was requested but could not finish, which prevents a pass."""
        return self.is_unknown and self.asked_by is not None

    @property
    def why_unmet(self) -> str:
        return explain_unmet([self])


def explain_unmet(checks: Sequence[Check]) -> str:
    """Describe, in one sentence, checks that could not run for the same reason."""
    rules = ", ".join(check.rule for check in checks)
    requesters = ", ".join(dict.fromkeys(str(check.asked_by) for check in checks))
    return f"{rules} could not be checked (required by {requesters}): {checks[0].reason}."


class CheckedDocument(Protocol):
    """The fields that audits, forecasts and evidence have in common."""

    verdict: Verdict
    fail_on: Severity
    findings: list[Finding]
    checks: list[Check]

    @property
    def remedies(self) -> Remedies | None: ...


def sort_by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        findings, key=lambda f: (f.waived, SEVERITIES.index(f.severity), f.distance_from_mpi)
    )


def failing_findings(findings: Iterable[Finding], fail_on: Severity) -> list[Finding]:
    """Return the unwaived findings that prevent a pass."""
    levels = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    return [f for f in findings if not f.waived and (f.severity in levels or f.rule == UNREADABLE)]


def unmet_checks(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.is_unmet]


def compute_verdict(findings: list[Finding], checks: Iterable[Check], fail_on: Severity) -> Verdict:
    """Decide the verdict for any command. A pass allows unknown checks only if not requested."""
    failing_rules = {finding.rule for finding in failing_findings(findings, fail_on)}
    if failing_rules - {UNREADABLE}:
        return "fail"
    return "incomplete" if failing_rules or unmet_checks(checks) else "pass"
