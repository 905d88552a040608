"""Render checks as JUnit test cases. A case fails only if it keeps the verdict from passing."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from auditor.core.model.audit import Audit
from auditor.core.model.findings import Finding, failing_findings
from auditor.core.model.signoff import Signoff
from auditor.core.names import UNREADABLE
from auditor.report import summary
from auditor.report.findings import describe_findings, group_findings, omitted_line
from auditor.report.requirements import requirement_lines
from auditor.report.signoff import items_by_section
from auditor.report.untrusted import shorten

# XML parsers reject a text node of more than 10 MB.
_MAX_FINDINGS_PER_CASE = 500
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_ITEM_OUTCOMES = {"failed": "failure", "unknown": "failure", "pending": "skipped"}


def render_audit(audit: Audit) -> str:
    suite = Element("testsuite", name=shorten(summary.title(audit)))
    failing_rules = {finding.rule for finding in failing_findings(audit.findings, audit.fail_on)}
    for check in audit.checks:
        outcome, message = None, check.summary
        if check.rule in failing_rules:
            outcome = "error" if check.rule == UNREADABLE else "failure"
        elif check.is_unmet:
            outcome, message = "error", check.why_unmet
        elif check.status in ("unknown", "not-applicable"):
            outcome, message = "skipped", f"{check.status}: {check.reason}"
        findings = [finding for finding in audit.findings if finding.rule == check.rule]
        _add_case(suite, check.rule, outcome, message, findings)
    for install in audit.unaudited:
        _add_case(suite, install.spec, "error" if install.is_a_gap else "skipped", install.reason)
    if lines := list(requirement_lines(audit)):
        SubElement(suite, "system-out").text = "\n".join(map(shorten, lines))
    return _serialize([suite])


def render_signoff(signoff: Signoff) -> str:
    suites = [Element("testsuite", name="Notices")] if signoff.notices else []
    for notice in signoff.notices:
        _add_case(suites[0], notice, "skipped", notice)
    for name, items in items_by_section(signoff).items():
        suites.append(suite := Element("testsuite", name=shorten(name)))
        for item in items:
            message = f"{item.status}: {item.detail}"
            _add_case(suite, item.label, _ITEM_OUTCOMES.get(item.status), message, item.findings)
    return _serialize(suites)


def _add_case(
    suite: Element, name: str, outcome: str | None, message: str, findings: Sequence[Finding] = ()
) -> None:
    case = SubElement(suite, "testcase", name=shorten(name), classname=suite.attrib["name"])
    groups = group_findings(findings, extra=_MAX_FINDINGS_PER_CASE)
    shown = [finding for group in groups for finding in group.shown]
    described = zip(shown, describe_findings(shown), strict=True)
    lines = [f"{finding.severity} {description}" for finding, description in described]
    if omitted := len(findings) - len(shown):
        lines.append(omitted_line(omitted))
    lines += dict.fromkeys(f"Fix: {finding.remedy}" for finding in shown)
    if outcome or lines:
        attributes = {"message": shorten(message)} if outcome else {}
        SubElement(case, outcome or "system-out", attributes).text = "\n".join(map(shorten, lines))


def _serialize(suites: Iterable[Element]) -> str:
    root = Element("testsuites", name="mpiaudit")
    root.extend(suites)
    for element in (root, *root):
        for attribute, tag in _TOTALS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
