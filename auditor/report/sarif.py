"""Findings as SARIF 2.1.0, for code-scanning dashboards."""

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
from auditor.report.signoff import once
from auditor.report.summary import main_file
from auditor.report.untrusted import printable, shorten
from auditor.rules.registry import RULES

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ITEM, _GITHUBS = "checklist-item", "primaryLocationLineHash"
# With the backslashes before it, which would otherwise undo its own.
_BRACKET = re.compile(r"(?<!\\)(\\*)([\[\]])")
_Json = dict[str, Any]


def of_audit(audit: Audit) -> str:
    unknown = [f"{c.rule} is unknown: {c.reason}." for c in audit.checks if c.status == "unknown"]
    unknown += [f"Not audited: {each.spec} {each.reason}" for each in audit.unaudited]
    unknown += [_waived(finding) for finding in audit.findings if finding.waived]
    results = [_result(finding) for finding in audit.findings if not finding.waived]
    results += [_unchecked(check, audit) for check in unmet_checks(audit.checks)]
    return _log(audit, [check.rule for check in audit.checks], results, unknown)


def of_signoff(signoff: Signoff) -> str:
    results, notes = [], list(signoff.notices)
    for item, findings in once(signoff):
        results += [] if item.is_met else [_unmet(item, signoff)]
        results += [_result(finding, item.variant) for finding in findings if not finding.waived]
        notes += [_waived(finding) for finding in findings if finding.waived]
    return _log(signoff, [result["ruleId"] for result in results], results, notes)


def _waived(finding: Finding) -> str:
    """Not a result, since GitHub ignores suppressions and would show it as an open alert."""
    return (
        f"{finding.rule} in {finding.path}: {finding.message} {waiver_line(finding) or 'Waived.'}"
    )


def _unchecked(check: Check, audit: Audit) -> _Json:
    return {
        "ruleId": check.rule,
        "level": "error",
        "message": _text(check.why_unmet),
        "locations": _location(main_file(audit).path),
        "partialFingerprints": _fingerprints(value_digest([check.rule, "unchecked"])[:16]),
    }


def _fingerprints(mark: str) -> _Json:
    """GitHub reads only the second."""
    return {"mpiaudit/v1": mark, _GITHUBS: mark}


def _log(
    judged: Audit | Signoff, rules: Iterable[str], results: list[_Json], notes: Sequence[str]
) -> str:
    seen: Counter[str] = Counter()
    for marks in (result["partialFingerprints"] for result in results):
        # Two versions of one library have the same fingerprint, and are two alerts.
        seen[marks[_GITHUBS]] += 1
        marks[_GITHUBS] += f":{seen[marks[_GITHUBS]]}"
    described = list(map(_rule, sorted(set(rules))))
    driver = {"name": "mpiaudit", "version": judged.tool_version, "rules": described}
    told = [{"level": "note", "message": _text(note)} for note in notes]
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": told}],
        "results": results,
        "properties": {"verdict": judged.verdict},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _text(words: str) -> _Json:
    """In a message, braces are placeholders and brackets are links."""
    unlinked = _BRACKET.sub(r"\1\1\\\2", shorten(words))
    return {"text": unlinked.replace("{", "{{").replace("}", "}}")}


def _rule(rule_id: str) -> _Json:
    if not (rule := RULES.get(rule_id)):
        return {"id": rule_id, "shortDescription": {"text": "An item of the checklist is not met."}}
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.explanation},
        "help": {"text": rule.remedy},
        "defaultConfiguration": {"level": rule.severity},
    }


def _location(path: str, line: int | None = None) -> list[_Json]:
    uri = quote(path, errors="backslashreplace")
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}
    return [{"physicalLocation": place}]


def _result(finding: Finding, variant: str | None = None) -> _Json:
    told = [finding.message, finding.not_waived, f"Fix: {finding.remedy}"]
    mark = value_digest([variant, finding.fingerprint])[:16] if variant else finding.fingerprint
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _text(" ".join(filter(None, told))),
        "locations": _location(
            f"{variant}/{finding.path}" if variant else finding.path, finding.line
        ),
        "partialFingerprints": _fingerprints(mark),
        "properties": {"subject": printable(finding.subject, keep="")},
    }


def _unmet(item: Item, signoff: Signoff) -> _Json:
    file = next(iter(signoff.inputs), signoff.checklist).rpartition("/")[2]
    return {
        "ruleId": _ITEM,
        "level": "warning" if item.status == "pending" else "error",
        "message": _text(f"{item.name} is {item.status}. {item.detail}".strip()),
        "locations": _location(file),
        "partialFingerprints": _fingerprints(value_digest(item.name)[:16]),
    }
