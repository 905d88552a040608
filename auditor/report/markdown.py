"""A result as a comment on a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from auditor.document import Audit, Finding
from auditor.report import signoff as checklist
from auditor.report import summary
from auditor.report.screen import printable
from auditor.signoff.document import Signoff
from auditor.units import count

# GitHub takes comments of up to 65,536 characters.
_MOST_CHARACTERS, _FINDINGS_OF_A_RULE = 60_000, 10
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_LINK_OR_MENTION = re.compile(r"@|:(?=//)|(?<=www)\.")


def _plain(words: str) -> str:
    """A zero-width space keeps a name from mentioning someone, or from becoming a link."""
    escaped = _MARKUP.sub(r"\\\g<0>", printable(" ".join(words.split())))
    return _LINK_OR_MENTION.sub(r"\g<0>&#8203;", escaped)


def of_audit(audit: Audit) -> str:
    heading = f"{audit.verdict.upper()}: {summary.title(audit)}"
    lines = [f"## {_plain(heading)}", "", _plain(f"{summary.tally(audit).capitalize()}.")]
    lines[-1] += f" {_plain(summary.identity_line(audit))}."
    for group in summary.groups(audit):
        severity = f"waived {group.severity}" if group.is_waived else group.severity
        lines += [
            "",
            f"### {severity.capitalize()}: `{group.rule}`",
            "",
            *_findings(group.findings),
        ]
    lines += ["", f"Checks: {summary.check_tally(audit)}.", ""]
    unknown = (check for check in audit.checks if check.status == "unknown")
    lines += [f"- `{check.rule}` is unknown: {_plain(check.reason or '')}." for check in unknown]
    lines += [f"- Not audited: {_plain(f'{each.spec} {each.reason}')}" for each in audit.unaudited]
    return _fitted(lines)


def of_signoff(signoff: Signoff) -> str:
    lines = [f"## {signoff.verdict.upper()}: {_plain(signoff.checklist)}", ""]
    lines += [f"**{_plain(checklist.conclusion(signoff))}** {checklist.tally(signoff.items)}."]
    for name, items in checklist.sections(signoff).items():
        lines += ["", f"### {_plain(name)}", ""]
        for item in items:
            status = "" if item.status == "passed" else f" **{item.status}**"
            detail = f": {_plain(item.detail)}" if item.detail else ""
            lines.append(f"- [{'x' if item.is_met else ' '}] {_plain(item.label)}{status}{detail}")
    for item, findings in checklist.once(signoff):
        if findings:
            lines += ["", f"### Findings of {_plain(item.name)}", "", *_findings(findings)]
    lines += ["", "| Variant | Library | sha256 |", "|---|---|---|"] if signoff.builds else []
    for build in signoff.builds:
        cells = build.variant, build.library, build.library_sha256 or ""
        lines.append(f"| {' | '.join(map(_plain, cells))} |")
    return _fitted(lines)


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    for each in findings[:_FINDINGS_OF_A_RULE]:
        told = " ".join(filter(None, [each.message, summary.waiver_line(each)]))
        yield f"- In {_plain(summary.place(each))}: {_plain(told)}"
    if rest := findings[_FINDINGS_OF_A_RULE:]:
        yield f"- And {count(len(rest), 'more finding')}."
    shown = findings[:_FINDINGS_OF_A_RULE]
    for remedy in dict.fromkeys(each.remedy for each in shown if not each.waived):
        yield from ("", f"**Fix:** {_plain(remedy)}")


def _fitted(lines: Iterable[str]) -> str:
    whole = "\n".join(lines).rstrip()
    if len(whole) > _MOST_CHARACTERS:
        whole = whole[:_MOST_CHARACTERS].rpartition("\n")[0] + "\n\nThe rest is in the HTML report."
    return whole + "\n"
