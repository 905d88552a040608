"""Checks as JUnit's test cases. A case fails only if it keeps the result from passing."""

import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from auditor.document import Audit, Finding
from auditor.judgement import failing
from auditor.report import summary
from auditor.report.signoff import sections
from auditor.rules.readable import UNREADABLE
from auditor.signoff.document import Signoff

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_OUTCOMES = {"failed": "failure", "unknown": "failure", "pending": "skipped"}


def of_audit(audit: Audit) -> str:
    suite = Element("testsuite", name=_legal(summary.title(audit)))
    grave = {finding.rule for finding in failing(audit.findings, audit.fail_on)}
    for check in audit.checks:
        outcome, message = None, check.summary
        if check.rule in grave:
            outcome = "error" if check.rule == UNREADABLE else "failure"
        elif check.status in ("unknown", "not-applicable"):
            outcome, message = "skipped", f"{check.status}: {check.reason}"
        _case(
            suite, check.rule, outcome, message, [f for f in audit.findings if f.rule == check.rule]
        )
    for each in audit.unaudited:
        _case(suite, each.spec, "error" if each.is_a_gap else "skipped", each.reason, [])
    return _document([suite])


def of_signoff(signoff: Signoff) -> str:
    suites = []
    for name, items in sections(signoff).items():
        suites.append(suite := Element("testsuite", name=_legal(name)))
        for item in items:
            message = f"{item.status}: {item.detail}"
            _case(suite, item.label, _OUTCOMES.get(item.status), message, item.findings)
    return _document(suites)


def _legal(words: str) -> str:
    return _NOT_XML.sub(lambda found: ascii(found.group())[1:-1], words)


def _case(
    suite: Element, name: str, outcome: str | None, message: str, findings: Sequence[Finding]
) -> None:
    case = SubElement(suite, "testcase", name=_legal(name), classname=suite.attrib["name"])
    lines = [
        f"{each.severity} {summary.place(each)}: {each.message} {summary.waiver_line(each) or ''}"
        for each in findings
    ]
    lines += [f"Fix: {remedy}" for remedy in dict.fromkeys(each.remedy for each in findings)]
    if outcome or lines:
        told = {"message": _legal(message)} if outcome else {}
        body = SubElement(case, outcome or "system-out", told)
        body.text = _legal("\n".join(map(str.rstrip, lines)))


def _document(suites: Iterable[Element]) -> str:
    root = Element("testsuites", name="mpiaudit")
    root.extend(suites)
    for element in (root, *root):
        for name, tag in _COUNTED.items():
            element.set(name, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'
