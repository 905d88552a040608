"""A checklist on the screen and as a page to print."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from auditor.document import Finding
from auditor.report import summary
from auditor.report.html import template
from auditor.report.screen import indented, text, verdict_badge
from auditor.signoff.document import Item, Signoff

MARKS = {"passed": "✓", "waived": "✓*", "failed": "✗", "unknown": "?", "pending": "☐"}
_STYLES = {"passed": "green", "waived": "green", "failed": "bold red"}
_FINDINGS = 3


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
        return f"Approved by {by}."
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
    return template("signoff.html.j2").render(
        audit=signoff,
        title=signoff.checklist,
        conclusion=conclusion(signoff),
        tally=tally,
        sections=sections(signoff),
        shown=list(once(signoff)),
        marks=MARKS,
    )


def render_terminal(signoff: Signoff) -> RenderableType:
    heading = text(f" {signoff.checklist}: {conclusion(signoff)}", "bold")
    grid = Table.grid(padding=(0, 2))
    for name, items in sections(signoff).items():
        grid.add_row(text(name, "bold"), tally(items))
    return Stack(Text.assemble(verdict_badge(signoff.verdict), heading), grid, *_details(signoff))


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
        for each in findings[:_FINDINGS]:
            told = [
                f"{each.rule} in {summary.place(each)}: {each.message}",
                summary.waiver_line(each),
            ]
            yield indented(text(" ".join(filter(None, told))))
        if findings and not findings[0].waived:
            yield indented(Text.assemble(("Fix: ", "bold"), text(findings[0].remedy)))
