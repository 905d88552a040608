"""A result as a comment on a pull request."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from auditor.core.model.audit import Audit
from auditor.core.model.signoff import Item, Signoff
from auditor.report import signoff as checklist
from auditor.report import summary
from auditor.report.findings import FindingGroup, groups, in_words, remainder
from auditor.report.untrusted import shorten

# GitHub takes comments of up to 65,536 characters.
_MAX_CHARACTERS, _LONGEST = 60_000, 600
_FINDINGS_OF_A_RULE = (10, 3, 1, 0)
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_LINK_OR_MENTION = re.compile(r"@|:(?=//)|(?<=www)\.")


def of_audit(audit: Audit) -> str:
    return _fitted(partial(_audit, audit))


def of_signoff(signoff: Signoff) -> str:
    return _fitted(partial(_signoff, signoff))


def _fitted(lines: Callable[[int], Iterable[str]]) -> str:
    """Every rule shows fewer findings before any is left out."""
    for each in _FINDINGS_OF_A_RULE:
        if len(whole := "\n".join(lines(each)).rstrip()) <= _MAX_CHARACTERS:
            return whole + "\n"
    return whole[:_MAX_CHARACTERS].rpartition("\n")[0] + "\n\nThe JSON has the rest.\n"


def _plain(words: str) -> str:
    """A zero-width space keeps a name from mentioning someone, or from becoming a link."""
    escaped = _MARKUP.sub(r"\\\g<0>", shorten(" ".join(words.split()), _LONGEST))
    return _LINK_OR_MENTION.sub(r"\g<0>&#8203;", escaped)


def _audit(audit: Audit, each: int) -> Iterator[str]:
    yield f"## {audit.verdict.upper()}: {_plain(summary.title(audit))}\n"
    yield f"{summary.tally(audit).capitalize()}. {_plain(summary.identity_line(audit))}."
    yield from (f"\n**{_plain(line)}**" for line in summary.unchecked(audit))
    for group in groups(audit.findings, each=each):
        yield from _group(group, "###")
    yield f"\nChecks: {summary.check_tally(audit)}.\n"
    for check in audit.checks:
        if check.status == "unknown":
            yield f"- `{check.rule}` is unknown: {_plain(check.reason or '')}."
    for absent in audit.unaudited:
        yield f"- Not audited: {_plain(f'{absent.spec} {absent.reason}')}"


def _signoff(signoff: Signoff, each: int) -> Iterator[str]:
    yield f"## {signoff.verdict.upper()}: {_plain(signoff.checklist)}\n"
    yield f"**{_plain(checklist.conclusion(signoff))}** {checklist.tally(signoff.items)}."
    yield from (f"\n**{_plain(notice)}**" for notice in signoff.notices)
    for name, items in checklist.sections(signoff).items():
        # With no room for findings, there is none for what passed either.
        if listed := [item for item in items if each or item.status != "passed"]:
            yield f"\n### {_plain(name)}\n"
            yield from map(_item, listed)
    for item, findings in checklist.once(signoff):
        if findings:
            yield f"\n### Findings of {_plain(item.name)}"
        for group in groups(findings, each=each):
            yield from _group(group, "####")
    if signoff.builds:
        yield "\n| Variant | Library | sha256 |\n|---|---|---|"
    for build in signoff.builds:
        cells = build.variant, build.library, build.library_sha256 or ""
        yield f"| {' | '.join(map(_plain, cells))} |"


def _item(item: Item) -> str:
    status = "" if item.status == "passed" else f" **{item.status}**"
    detail = f": {_plain(item.detail)}" if item.detail else ""
    return f"- [{'x' if item.is_met else ' '}] {_plain(item.label)}{status}{detail}"


def _group(group: FindingGroup, level: str) -> Iterator[str]:
    yield f"\n{level} {group.label.capitalize()}: `{group.rule}`\n"
    yield from (f"- In {_plain(line)}" for line in in_words(group.shown))
    if group.left_out:
        yield f"- {remainder(group.left_out)}"
    for remedy in dict.fromkeys(each.remedy for each in group.shown if not each.waived):
        yield f"\n**Fix:** {_plain(remedy)}"
