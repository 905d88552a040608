"""A checklist on the screen and as a page to print."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from auditor.core.model.findings import Finding
from auditor.core.model.signoff import Item, Signoff
from auditor.report.findings import groups, in_words, remainder
from auditor.report.templating import template
from auditor.report.widgets import fix, indented, text, verdict_badge

MARKS = {"passed": "✓", "waived": "✓*", "failed": "✗", "unknown": "?", "pending": "☐"}
_STYLES = {"passed": "green", "waived": "green", "failed": "bold red"}
_FINDINGS, _FINDINGS_ON_THE_PAGE = 3, 300


def sections(signoff: Signoff) -> dict[str, list[Item]]:
    grouped = defaultdict(list)
    for item in signoff.items:
        grouped[item.section].append(item)
    return grouped


def tally(items: list[Item]) -> str:
    found: Counter[str] = Counter(item.status for item in items)
    order = ("failed", "unknown", "pending", "waived", "passed")
    return ", ".join(f"{found[status]} {status}" for status in order if found[status])


def conclusion(signoff: Signoff) -> str:
    if approval := signoff.approval:
        by = f"{approval.by} on {approval.at:%Y-%m-%d at %H:%M UTC}"
        if signoff.verdict != "pass":
            return f"Do not ship: this is not what was approved by {by}."
        return f"Approved by {by}{'' if approval.signed else ', not signed'}."
    return {
        "pass": "Ready for approval.",
        "incomplete": "Ready once the items by hand are confirmed.",
        "fail": "Do not ship.",
    }[signoff.verdict]


def once(signoff: Signoff) -> Iterator[tuple[Item, list[Finding]]]:
    """Each item with the findings that no earlier one has shown, the unmet items first."""
    seen = set()
    for item in sorted(signoff.items, key=lambda each: each.is_met):
        keys = [(item.variant, f.rule, f.path, f.subject, f.message) for f in item.findings]
        yield item, [f for f, key in zip(item.findings, keys, strict=True) if key not in seen]
        seen.update(keys)


def render_html(signoff: Signoff) -> str:
    shown = list(once(signoff))
    room = _FINDINGS_ON_THE_PAGE // max(sum(bool(findings) for _, findings in shown), 1)
    return template("signoff.html.j2").render(
        audit=signoff,
        title=signoff.checklist,
        conclusion=conclusion(signoff),
        tally=tally,
        sections=sections(signoff),
        shown=[(item, groups(findings, room=room)) for item, findings in shown],
        marks=MARKS,
    )


def render_terminal(signoff: Signoff) -> RenderableType:
    heading = text(f" {signoff.checklist}: {conclusion(signoff)}", "bold")
    grid = Table.grid(padding=(0, 2))
    for name, items in sections(signoff).items():
        grid.add_row(text(name, "bold"), tally(items))
    notices = (text(notice, "bold yellow") for notice in signoff.notices)
    headline = Text.assemble(verdict_badge(signoff.verdict), heading)
    return Stack(headline, *notices, grid, *_details(signoff))


def _details(signoff: Signoff) -> Iterator[RenderableType]:
    is_verification = signoff.approval and not signoff.digest
    for item, findings in once(signoff):
        if item.status == "passed" and not findings and not is_verification:
            continue
        style = _STYLES.get(item.status, "bold yellow")
        gap = "" if is_verification else "\n"
        yield Text.assemble(gap, (item.status, style), text(f" {item.name}", "bold"))
        if item.detail:
            yield indented(text(item.detail))
        yield from map(indented, _findings(findings))


def _findings(findings: list[Finding]) -> Iterator[Text]:
    rules = len(groups(findings))
    found = groups(findings, room=max(_FINDINGS - rules, 0))[:_FINDINGS]
    lines = [f"{group.rule} in {line}" for group in found for line in in_words(group.shown)]
    yield from map(text, lines)
    if rest := len(findings) - len(lines):
        yield text(remainder(rest), "dim")
    if found and not found[0].is_waived:
        yield fix(found[0].shown[0].remedy)
