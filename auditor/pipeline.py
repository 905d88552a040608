"""The audit: inventory, rules, verdict."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from auditor import __version__
from auditor.document import SEVERITIES, Audit, Check, Finding, Verdict
from auditor.files import value_digest
from auditor.inventory.install import take_inventory
from auditor.provenance import Provenance
from auditor.rules.readable import UNREADABLE
from auditor.rules.registry import (
    RULES,
    Case,
    Fault,
    NoJudgementError,
    Rule,
    Severity,
    UnknownError,
)
from auditor.spec.variant import Variant

_LIBRARY_VERSION = re.compile(r"(?<=\.so)(\.\d+)+$")


def audit(
    paths: Sequence[Path],
    variant: Variant | None = None,
    *,
    prefix: str | None = None,
    fail_on: Severity = "error",
    provenance: Provenance | None = None,
) -> Audit:
    install = take_inventory(paths, variant, prefix)
    case = Case(install, variant, provenance.build_dir if provenance else None)
    outcomes = [_apply(RULES[rule_id], case) for rule_id in sorted(RULES)]
    findings = [finding for _, found in outcomes for finding in found]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return Audit(
        tool_version=__version__,
        created=datetime.now(UTC).replace(microsecond=0),
        verdict=_verdict(findings, fail_on),
        fail_on=fail_on,
        location=install.location,
        identity=install.identity,
        findings=findings,
        checks=[check for check, _ in outcomes],
        variant=variant.as_data() if variant else None,
        provenance=provenance,
        files=install.files,
        links=install.links,
    )


def _apply(rule: Rule, case: Case) -> tuple[Check, list[Finding]]:
    try:
        findings = [_finding(rule, fault, case) for fault in rule.check(case)]
        if not findings and any(file.error for file in case.install.files):
            raise UnknownError("not every file could be read")
    except NoJudgementError as why:
        return Check(rule=rule.id, status=why.status, summary=rule.summary, reason=str(why)), []
    check = Check(rule=rule.id, status="failed" if findings else "passed", summary=rule.summary)
    return check, findings


def _finding(rule: Rule, fault: Fault, case: Case) -> Finding:
    # The same fault keeps its fingerprint through a version bump or a move.
    prefix = case.install.location.prefix
    subject = re.sub(f"^{re.escape(prefix)}(?=/|$)", "$PREFIX", fault.subject)
    lasting = [rule.id, *(_LIBRARY_VERSION.sub("", text) for text in (fault.path, subject))]
    return Finding(
        rule=rule.id,
        severity=rule.severity,
        path=fault.path,
        subject=fault.subject,
        message=fault.message,
        remedy=fault.remedy or rule.remedy,
        fingerprint=value_digest(lasting)[:16],
    )


def _verdict(findings: list[Finding], fail_on: Severity) -> Verdict:
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    if any(each.severity in failing and each.rule != UNREADABLE for each in findings):
        return "fail"
    return "incomplete" if any(each.rule == UNREADABLE for each in findings) else "pass"
