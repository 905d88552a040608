"""Render an audit or a sign-off as Markdown, for a comment on a pull request."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from auditor.core.model.audit import Audit
from auditor.core.model.signoff import Item, Signoff
from auditor.core.units import format_size
from auditor.report import summary
from auditor.report.findings import FindingGroup, describe_findings, group_findings, omitted_line
from auditor.report.gpu_advice import advice_lines
from auditor.report.requirements import requirement_lines
from auditor.report.signoff import conclusion, count_items, distinct_findings, items_by_section
from auditor.report.untrusted import shorten

_MAX_COMMENT_LENGTH = 60_000  # GitHub's limit is 65,536 characters.
_MAX_TEXT_LENGTH, _MAX_INSTALLS = 600, 50
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_LINK_OR_MENTION = re.compile(r"@|:(?=//)|(?<=www)\.")


def render_audit(audit: Audit) -> str:
    return _fit_comment(partial(_audit_lines, audit))


def render_signoff(signoff: Signoff) -> str:
    return _fit_comment(partial(_signoff_lines, signoff))


def _fit_comment(render_lines: Callable[[int], Iterable[str]]) -> str:
    """Show fewer findings per rule until the comment fits. Truncate only as a last resort."""
    for per_group in (10, 3, 1, 0):
        if len(comment := "\n".join(render_lines(per_group)).rstrip()) <= _MAX_COMMENT_LENGTH:
            return comment + "\n"
    truncated = comment[:_MAX_COMMENT_LENGTH].rpartition("\n")[0]
    return f"{truncated}\n\nThe rest is in the JSON report.\n"


def _escape(text: str) -> str:
    """Escape markup, and add zero-width spaces so that no name becomes a mention or a link."""
    escaped = _MARKUP.sub(r"\\\g<0>", shorten(" ".join(text.split()), _MAX_TEXT_LENGTH))
    return _LINK_OR_MENTION.sub(r"\g<0>&#8203;", escaped)


def _audit_lines(audit: Audit, per_group: int) -> Iterator[str]:
    yield f"## {audit.verdict.upper()}: {_escape(summary.title(audit))}\n"
    yield f"{summary.count_findings(audit).capitalize()}. {_escape(summary.identity_line(audit))}."
    yield from (f"\n**{_escape(line)}**" for line in summary.unchecked(audit))
    yield from _install_table(audit)
    for group in group_findings(audit.findings, per_group=per_group):
        yield from _group_lines(group, "###")
    yield from (f"\n{_escape(line)}" for line in summary.slimmed_lines(audit))
    for advice in audit.gpu_advice[:1]:
        yield "\n### GPU code\n"
        yield from (f"- {_escape(line)}" for line in advice_lines(advice))
    yield from (f"\n{_escape(line)}." for line in requirement_lines(audit))
    yield f"\nChecks: {summary.count_checks(audit)}.\n"
    for check in audit.checks:
        if check.status == "unknown":
            yield f"- `{check.rule}` is unknown: {_escape(check.reason or '')}."
    for install in audit.unaudited:
        yield f"- Not audited: {_escape(f'{install.spec} {install.reason}')}"


def _install_table(audit: Audit) -> Iterator[str]:
    if audit.installs:
        yield "\n| Verdict | Install | Size | Reclaimable | GPUs served |\n|---|---|--:|--:|---|"
    for install in summary.worst_installs(audit)[:_MAX_INSTALLS]:
        sizes = format_size(summary.total_bytes(install)), summary.reclaimable(install)
        label, gpus = summary.install_label(install), summary.gpus_served(install)
        yield f"| {' | '.join(map(_escape, (install.verdict.upper(), label, *sizes, gpus)))} |"
    if omitted := audit.installs[_MAX_INSTALLS:]:
        yield f"\n{omitted_line(len(omitted), 'install')}"


def _signoff_lines(signoff: Signoff, per_group: int) -> Iterator[str]:
    yield f"## {signoff.verdict.upper()}: {_escape(signoff.checklist)}\n"
    yield f"**{_escape(conclusion(signoff))}** {count_items(signoff.items)}."
    yield from (f"\n**{_escape(notice)}**" for notice in signoff.notices)
    for name, items in items_by_section(signoff).items():
        # If there is no space for findings, the items that passed are omitted too.
        if shown := [item for item in items if per_group or item.status != "passed"]:
            yield f"\n### {_escape(name)}\n"
            yield from map(_item_line, shown)
    for item, findings in distinct_findings(signoff):
        if findings:
            yield f"\n### Findings of {_escape(item.name)}"
        for group in group_findings(findings, per_group=per_group):
            yield from _group_lines(group, "####")
    if signoff.builds:
        yield "\n| Variant | Library | sha256 |\n|---|---|---|"
    for build in signoff.builds:
        cells = build.variant, build.library, build.library_sha256 or ""
        yield f"| {' | '.join(map(_escape, cells))} |"


def _item_line(item: Item) -> str:
    status = "" if item.status == "passed" else f" **{item.status}**"
    detail = f": {_escape(item.detail)}" if item.detail else ""
    return f"- [{'x' if item.is_met else ' '}] {_escape(item.label)}{status}{detail}"


def _group_lines(group: FindingGroup, heading_level: str) -> Iterator[str]:
    yield f"\n{heading_level} {group.label.capitalize()}: `{group.rule}`\n"
    yield from (f"- In {_escape(line)}" for line in describe_findings(group.shown))
    if group.omitted:
        yield f"- {omitted_line(group.omitted)}"
    for remedy in dict.fromkeys(finding.remedy for finding in group.shown if not finding.waived):
        yield f"\n**Fix:** {_escape(remedy)}"
