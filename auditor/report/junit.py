"""Checks as JUnit's test cases. A case fails only if it keeps the result from passing."""

from collections.abc import Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from auditor.core.model.audit import Audit
from auditor.core.model.findings import Finding, failing_findings
from auditor.core.model.signoff import Signoff
from auditor.core.names import UNREADABLE
from auditor.report import summary
from auditor.report.findings import groups, in_words, remainder
from auditor.report.signoff import sections
from auditor.report.untrusted import shorten

# Parsers refuse a text of more than 10 MB.
_FINDINGS_OF_A_CASE = 500
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_OUTCOMES = {"failed": "failure", "unknown": "failure", "pending": "skipped"}


def of_audit(audit: Audit) -> str:
    suite = Element("testsuite", name=shorten(summary.title(audit)))
    grave = {finding.rule for finding in failing_findings(audit.findings, audit.fail_on)}
    for check in audit.checks:
        outcome, message = None, check.summary
        if check.rule in grave:
            outcome = "error" if check.rule == UNREADABLE else "failure"
        elif check.is_unmet:
            outcome, message = "error", check.why_unmet
        elif check.status in ("unknown", "not-applicable"):
            outcome, message = "skipped", f"{check.status}: {check.reason}"
        _context(
            suite, check.rule, outcome, message, [f for f in audit.findings if f.rule == check.rule]
        )
    for each in audit.unaudited:
        _context(suite, each.spec, "error" if each.is_a_gap else "skipped", each.reason, [])
    return _document([suite])


def of_signoff(signoff: Signoff) -> str:
    suites = [Element("testsuite", name="Notices")] if signoff.notices else []
    for notice in signoff.notices:
        _context(suites[0], notice, "skipped", notice, [])
    for name, items in sections(signoff).items():
        suites.append(suite := Element("testsuite", name=shorten(name)))
        for item in items:
            message = f"{item.status}: {item.detail}"
            _context(suite, item.label, _OUTCOMES.get(item.status), message, item.findings)
    return _document(suites)


def _context(
    suite: Element, name: str, outcome: str | None, message: str, findings: Sequence[Finding]
) -> None:
    case = SubElement(suite, "testcase", name=shorten(name), classname=suite.attrib["name"])
    listed = [each for group in groups(findings, room=_FINDINGS_OF_A_CASE) for each in group.shown]
    lines = [f"{each.severity} {line}" for each, line in zip(listed, in_words(listed), strict=True)]
    if rest := len(findings) - len(listed):
        lines.append(remainder(rest))
    lines += [f"Fix: {remedy}" for remedy in dict.fromkeys(each.remedy for each in listed)]
    if outcome or lines:
        told = {"message": shorten(message)} if outcome else {}
        SubElement(case, outcome or "system-out", told).text = "\n".join(map(shorten, lines))


def _document(suites: Iterable[Element]) -> str:
    root = Element("testsuites", name="mpiaudit")
    root.extend(suites)
    for element in (root, *root):
        for name, tag in _COUNTED.items():
            element.set(name, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'
