"""A rule's faults as findings, and findings as a verdict."""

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
)
from auditor.core.names import SEVERITIES, Severity, SeveritySetting
from auditor.rules.registry import RULES, NotCheckedError, NotNeededError, Rule, Violation
from auditor.spec.policy import Policy

RuleResults = tuple[list[Check], list[Finding]]


def run_rule(
    rule: Rule,
    context: object,
    policy: Policy,
    *,
    usual: SeveritySetting | None = None,
    is_in_dependency: Callable[[str], bool] = lambda _: False,
    key_of: Callable[[str, str, str], FindingKey] = FindingKey,
) -> tuple[Check, list[Finding]]:
    """`key_of` takes a rule, a path and a subject, and drops what changes if the install moves."""
    stated = policy.severity_of(rule.id)
    asked_by = rule.asked_by(context)
    level = stated or (asked_by and rule.severity_if_asked) or usual or rule.severity
    findings: dict[tuple[str, str], Finding] = {}
    status: CheckStatus = "passed"
    reason = None
    try:
        if level == "off":
            raise NotNeededError("the policy turns it off")
        for fault in rule.check(context):
            # Only a site overrules what the rule itself finds less grave than usual.
            own = "note" if is_in_dependency(fault.path) else fault.severity or level
            severity = level if stated else max(level, own, key=SEVERITIES.index)
            finding = _finding(rule, fault, severity, key_of(rule.id, fault.path, fault.subject))
            findings.setdefault((fault.path, fault.subject), finding)
    except NotCheckedError as why:
        is_open = why.status == "not-applicable" and not isinstance(why, NotNeededError)
        status, reason = "unknown" if asked_by and is_open else why.status, str(why)
    if findings:
        reason = reason if status == "unknown" else None
        status = "failed"
    # A site that makes a rule an error gates on it.
    asked_by = asked_by or ("policy.severity" if stated == "error" else None)
    check = Check(
        rule=rule.id, status=status, summary=rule.summary, reason=reason, asked_by=asked_by
    )
    return check, list(findings.values())


def _finding(rule: Rule, fault: Violation, severity: Severity, key: FindingKey) -> Finding:
    return Finding(
        rule=rule.id,
        severity=severity,
        path=fault.path,
        subject=fault.subject,
        message=fault.message,
        remedy=fault.remedy or rule.remedy,
        fingerprint=key.fingerprint,
        see_remedies=fault.see_remedies,
        line=fault.line,
        evidence=fault.evidence,
        bytes=fault.bytes,
        value=fault.value,
    )


def combine_results(outcomes: Sequence[tuple[Check, list[Finding]]]) -> RuleResults:
    findings = (finding for _, found in outcomes for finding in found)
    return [check for check, _ in outcomes], sort_by_severity(findings)


def run_scoped_rules(rule_ids: Iterable[str], context: object, policy: Policy) -> RuleResults:
    return combine_results(
        [run_rule(RULES[rule_id], context, policy) for rule_id in sorted(rule_ids)]
    )


def saved_policy(audit: Audit) -> Policy:
    return Policy.model_validate((audit.variant or {}).get("policy") or {})


def with_results(audit: Audit, outcome: RuleResults, **fields: Any) -> Audit:
    """With this outcome in place of what the same rules had said."""
    checks, findings = outcome
    anew = {check.rule for check in checks}
    checks = [*checks, *(each for each in audit.checks if each.rule not in anew)]
    findings = [*findings, *(each for each in audit.findings if each.rule not in anew)]
    told = compute_verdict(findings, checks, audit.fail_on)
    if told == "pass" and any(each.is_a_gap for each in audit.unaudited):
        told = "incomplete"
    checks.sort(key=lambda each: each.rule)
    judged = {"verdict": told, "checks": checks, "findings": sort_by_severity(findings)}
    return audit.model_copy(update=judged | fields)
