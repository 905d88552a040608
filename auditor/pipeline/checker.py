"""Run rules, turn their violations into findings, and update an audit's verdict."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from auditor.core.finding_key import FindingKey
from auditor.core.model.audit import Audit
from auditor.core.model.findings import (
    Check,
    CheckStatus,
    Finding,
    compute_verdict,
    sort_by_severity,
    unmet_checks,
)
from auditor.core.names import SEVERITIES, Severity, SeveritySetting
from auditor.rules.registry import (
    RULES,
    NotCheckedError,
    NotNeededError,
    Rule,
    Violation,
    asked_by_target,
)
from auditor.spec.policy import Policy

RuleResults = tuple[list[Check], list[Finding]]
_WORST_STATUS_FIRST = ("failed", "unknown", "passed", "not-applicable")


def run_rule(
    rule: Rule,
    context: object,
    policy: Policy,
    *,
    profile_severity: SeveritySetting | None = None,
    is_in_dependency: Callable[[str], bool] = lambda _: False,
    make_key: Callable[[str, str, str], FindingKey] = FindingKey,
) -> tuple[Check, list[Finding]]:
    """`make_key` turns a rule id, path and subject into a key that survives moving the install."""
    policy_severity = policy.severity_of(rule.id)
    asked_by = rule.asked_by(context)
    asked_severity = rule.severity_if_asked if asked_by else None
    level = policy_severity or asked_severity or profile_severity or rule.severity
    findings: dict[tuple[str, str], Finding] = {}
    status: CheckStatus = "passed"
    reason = None
    try:
        if level == "off":
            raise NotNeededError("the policy turns it off")
        for violation in rule.check(context):
            # A violation may be less severe than its rule, unless the policy sets the severity.
            lowered = "note" if is_in_dependency(violation.path) else violation.severity or level
            severity = level if policy_severity else max(level, lowered, key=SEVERITIES.index)
            key = make_key(rule.id, violation.path, violation.subject)
            finding = _make_finding(rule, violation, severity, key)
            first = findings.setdefault((violation.path, violation.subject), finding)
            if SEVERITIES.index(severity) < SEVERITIES.index(first.severity):
                findings[violation.path, violation.subject] = finding
    except NotCheckedError as error:
        lacks_input = error.status == "not-applicable" and not isinstance(error, NotNeededError)
        # A target asks only that whatever the install has will work there.
        lacks_input &= rule.asked_by is not asked_by_target
        status, reason = "unknown" if asked_by and lacks_input else error.status, str(error)
    if findings:
        reason = reason if status == "unknown" else None
        status = "failed"
    # A policy that makes a rule an error gates on it, so it counts as asking for the check.
    asked_by = asked_by or ("policy.severity" if policy_severity == "error" else None)
    check = Check(
        rule=rule.id, status=status, summary=rule.summary, reason=reason, asked_by=asked_by
    )
    return check, list(findings.values())


def _make_finding(rule: Rule, violation: Violation, severity: Severity, key: FindingKey) -> Finding:
    finding = Finding(
        rule=rule.id,
        severity=severity,
        path=violation.path,
        subject=violation.subject,
        message=sys.intern(violation.message),
        remedy=violation.remedy or rule.remedy,
        fingerprint=key.fingerprint,
        see_remedies=violation.see_remedies,
        line=violation.line,
        evidence=violation.evidence,
        bytes=violation.bytes,
        value=violation.value,
    )
    # Nothing asks which fields were given, and that set is most of a finding's memory.
    finding.model_fields_set.clear()
    return finding


def combine_results(outcomes: Sequence[tuple[Check, list[Finding]]]) -> RuleResults:
    all_findings = (finding for _, findings in outcomes for finding in findings)
    return [check for check, _ in outcomes], sort_by_severity(all_findings)


def worst_check(checks: Sequence[Check]) -> Check:
    """Merge one rule's checks of several installs or targets."""
    worst = min(checks, key=lambda check: _WORST_STATUS_FIRST.index(check.status))
    unmet = next(iter(unmet_checks(checks)), worst)
    return worst.model_copy(update={"reason": unmet.reason, "asked_by": unmet.asked_by})


def run_scoped_rules(rule_ids: Iterable[str], context: object, policy: Policy) -> RuleResults:
    return combine_results([run_rule(RULES[name], context, policy) for name in sorted(rule_ids)])


def saved_policy(audit: Audit) -> Policy:
    return Policy.model_validate((audit.variant or {}).get("policy") or {})


def with_results(audit: Audit, outcome: RuleResults, **fields: Any) -> Audit:
    """Replace the audit's results for the rules in `outcome`, and recompute the verdict."""
    checks, findings = outcome
    replaced = {check.rule for check in checks}
    checks = [*checks, *(check for check in audit.checks if check.rule not in replaced)]
    findings = [*findings, *(finding for finding in audit.findings if finding.rule not in replaced)]
    verdict = compute_verdict(findings, checks, audit.fail_on)
    if verdict == "pass" and any(install.is_a_gap for install in audit.unaudited):
        verdict = "incomplete"
    checks.sort(key=lambda check: check.rule)
    update = {"verdict": verdict, "checks": checks, "findings": sort_by_severity(findings)}
    return audit.model_copy(update=update | fields)
