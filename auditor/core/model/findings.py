"""Findings, checks and waivers, and the verdict that follows from them."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal, Protocol

from pydantic import BaseModel

from auditor.core.model.remedies import Remedies
from auditor.core.names import SEVERITIES, UNREADABLE, Severity

Verdict = Literal["pass", "fail", "incomplete"]
CheckStatus = Literal["passed", "failed", "not-applicable", "unknown"]


class Waiver(BaseModel, frozen=True):
    """For one path and subject, as a saved audit holds it."""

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
    """The audit's `remedies` mend it."""
    line: int | None = None
    evidence: str | None = None
    bytes: int | None = None
    value: str | None = None
    """What was found, where the subject does not say."""
    waiver: Waiver | None = None
    not_waived: str | None = None
    """Why a waiver that matches does not excuse it."""


class Check(BaseModel):
    rule: str
    status: CheckStatus
    summary: str
    """What it is that the rule looks for."""
    reason: str | None = None
    """Why it was not applicable or unknown, or what a pass leaves out."""
    asked_by: str | None = None
    """The key or option with which the user asked for it."""

    @property
    def is_unknown(self) -> bool:
        """In full or, after it found something, in part."""
        return self.status == "unknown" or (self.status == "failed" and self.reason is not None)

    @property
    def is_unmet(self) -> bool:
        """It was asked for and could not be made, so the verdict is not a pass."""
        return self.is_unknown and self.asked_by is not None

    @property
    def why_unmet(self) -> str:
        return explain_unmet([self])


def explain_unmet(checks: Sequence[Check]) -> str:
    """One sentence for checks that could not be made for the same reason."""
    rules = ", ".join(check.rule for check in checks)
    askers = ", ".join(dict.fromkeys(str(check.asked_by) for check in checks))
    return f"{rules} could not be checked (required by {askers}): {checks[0].reason}."


class CheckedDocument(Protocol):
    """What an audit and a forecast have in common."""

    verdict: Verdict
    findings: list[Finding]
    checks: list[Check]

    @property
    def remedies(self) -> Remedies | None: ...


def sort_by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (each.waived, SEVERITIES.index(each.severity)))


def failing_findings(findings: Iterable[Finding], fail_on: Severity) -> list[Finding]:
    """Those that keep a result from passing."""
    grave = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    return [f for f in findings if not f.waived and (f.severity in grave or f.rule == UNREADABLE)]


def unmet_checks(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.is_unmet]


def compute_verdict(findings: list[Finding], checks: Iterable[Check], fail_on: Severity) -> Verdict:
    """Every command's. Only a check that nobody asked for may be unknown under a pass."""
    rules = {each.rule for each in failing_findings(findings, fail_on)}
    return (
        "fail"
        if rules - {UNREADABLE}
        else "incomplete"
        if rules or unmet_checks(checks)
        else "pass"
    )
