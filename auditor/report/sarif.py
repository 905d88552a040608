"""Render findings as SARIF 2.1.0, for code-scanning dashboards."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

from auditor.core.files import value_digest
from auditor.core.model.audit import Audit
from auditor.core.model.findings import Check, Finding, unmet_checks
from auditor.core.model.signoff import Item, Signoff
from auditor.report.findings import waiver_line
from auditor.report.requirements import requirement_lines
from auditor.report.signoff import distinct_findings
from auditor.report.summary import main_file
from auditor.report.untrusted import printable, shorten
from auditor.rules.registry import RULES

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_GITHUB_KEY = "primaryLocationLineHash"
# Backslashes before a bracket must be doubled, or they would cancel the one that escapes it.
_BRACKET = re.compile(r"(?<!\\)(\\*)([\[\]])")
_Json = dict[str, Any]


def render_audit(audit: Audit) -> str:
    notes = [f"{c.rule} is unknown: {c.reason}." for c in audit.checks if c.status == "unknown"]
    notes += [f"Not audited: {install.spec} {install.reason}" for install in audit.unaudited]
    notes += [_waiver_note(finding) for finding in audit.findings if finding.waived]
    notes += requirement_lines(audit)
    results = [_finding_result(finding) for finding in audit.findings if not finding.waived]
    results += [_check_result(check, audit) for check in unmet_checks(audit.checks)]
    return _serialize(audit, [check.rule for check in audit.checks], results, notes)


def render_signoff(signoff: Signoff) -> str:
    results, notes = [], list(signoff.notices)
    for item, findings in distinct_findings(signoff):
        if not item.is_met:
            results.append(_item_result(item, signoff))
        results += [
            _finding_result(finding, item.variant) for finding in findings if not finding.waived
        ]
        notes += [_waiver_note(finding) for finding in findings if finding.waived]
    return _serialize(signoff, [result["ruleId"] for result in results], results, notes)


def _waiver_note(finding: Finding) -> str:
    """A waived finding is only a note. GitHub would show a suppressed result as an open alert."""
    waiver = waiver_line(finding) or "Waived."
    return f"{finding.rule} in {finding.path}: {finding.message} {waiver}"


def _check_result(check: Check, audit: Audit) -> _Json:
    return {
        "ruleId": check.rule,
        "level": "error",
        "message": _message(check.why_unmet),
        "locations": _locations(main_file(audit).path),
        "partialFingerprints": _fingerprints(value_digest([check.rule, "unchecked"])[:16]),
    }


def _fingerprints(digest: str) -> _Json:
    return {"mpiaudit/v1": digest, _GITHUB_KEY: digest}  # GitHub ignores our key.


def _serialize(
    document: Audit | Signoff, rules: Iterable[str], results: list[_Json], notes: Sequence[str]
) -> str:
    occurrences: Counter[str] = Counter()
    for fingerprints in (result["partialFingerprints"] for result in results):
        # Two versions of one library have the same fingerprint, but must be separate alerts.
        occurrences[fingerprints[_GITHUB_KEY]] += 1
        fingerprints[_GITHUB_KEY] += f":{occurrences[fingerprints[_GITHUB_KEY]]}"
    descriptors = [_describe_rule(rule) for rule in sorted(set(rules))]
    driver = {"name": "mpiaudit", "version": document.tool_version, "rules": descriptors}
    notices = [{"level": "note", "message": _message(note)} for note in notes]
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notices}],
        "results": results,
        "properties": {"verdict": document.verdict},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _message(text: str) -> _Json:
    """Escape braces and brackets, which SARIF would read as placeholders and links."""
    escaped = _BRACKET.sub(r"\1\1\\\2", shorten(text))
    return {"text": escaped.replace("{", "{{").replace("}", "}}")}


def _describe_rule(rule_id: str) -> _Json:
    if not (rule := RULES.get(rule_id)):
        return {"id": rule_id, "shortDescription": {"text": "A checklist item is not met."}}
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.explanation},
        "help": {"text": rule.remedy},
        "defaultConfiguration": {"level": rule.severity},
    }


def _locations(path: str, line: int | None = None) -> list[_Json]:
    uri = quote(path, errors="backslashreplace")
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}
    return [{"physicalLocation": location}]


def _finding_result(finding: Finding, variant: str | None = None) -> _Json:
    sentences = [finding.message, finding.not_waived, f"Fix: {finding.remedy}"]
    path, digest = finding.path, finding.fingerprint
    if variant:
        path, digest = f"{variant}/{path}", value_digest([variant, digest])[:16]
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _message(" ".join(filter(None, sentences))),
        "locations": _locations(path, finding.line),
        "partialFingerprints": _fingerprints(digest),
        "properties": {"subject": printable(finding.subject, keep="")},
    }


def _item_result(item: Item, signoff: Signoff) -> _Json:
    file = next(iter(signoff.inputs), signoff.checklist).rpartition("/")[2]
    return {
        "ruleId": "checklist-item",
        "level": "warning" if item.status == "pending" else "error",
        "message": _message(f"{item.name} is {item.status}. {item.detail}".strip()),
        "locations": _locations(file),
        "partialFingerprints": _fingerprints(value_digest(item.name)[:16]),
    }
