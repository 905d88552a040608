"""Render a sign-off checklist for the terminal and as a printable HTML page."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from auditor.core.model.findings import Finding
from auditor.core.model.signoff import Item, Signoff
from auditor.report.findings import describe_findings, group_by, group_findings, omitted_line
from auditor.report.summary import count_statuses
from auditor.report.templating import template
from auditor.report.widgets import fix_line, indented, text, verdict_badge

_STYLES = {"passed": "green", "waived": "green", "failed": "bold red"}
_MAX_FINDINGS_PER_ITEM, _MAX_HTML_FINDINGS = 3, 300
# By the first word of an item's label.
_NEXT_STEPS = {
    "probe": "Run `mpiaudit measure` where the probe can run, and name its result under `evidence`",
    "rule": "Audit again with the input that the rule lacks, which `mpiaudit rules ID` describes",
    "baseline": "Name a baseline that has this variant, or set `new: true`",
    "runs": "Record the missing directory with `mpiaudit target --directory`",
}


def items_by_section(signoff: Signoff) -> dict[str, list[Item]]:
    return group_by(signoff.items, lambda item: item.section)


def count_items(items: list[Item]) -> str:
    order = ("failed", "unknown", "pending", "waived", "passed")
    return count_statuses((item.status for item in items), order)


def conclusion(signoff: Signoff) -> str:
    if approval := signoff.approval:
        who_and_when = f"{approval.by} on {approval.at:%Y-%m-%d at %H:%M UTC}"
        if signoff.verdict != "pass":
            return f"Do not ship: this is not what was approved by {who_and_when}."
        return f"Approved by {who_and_when}{'' if approval.signed else ', not signed'}."
    return {
        "pass": "Ready for approval.",
        "incomplete": "Ready once the manual items are confirmed.",
        "fail": "Do not ship.",
    }[signoff.verdict]


def next_step(item: Item) -> str | None:
    """Say what would settle an item that has neither passed nor failed."""
    if item.status == "pending":
        return f"When it holds, approve with `--confirm {item.label}`."
    if item.status != "unknown":
        return None
    step = _NEXT_STEPS.get(item.label.split()[0], "Supply what is missing, and check again")
    return f"{step}, or take the item out of the checklist."


def distinct_findings(signoff: Signoff) -> Iterator[tuple[Item, list[Finding]]]:
    """Pair each item with the findings that no earlier item has. Unmet items come first."""
    seen = set()
    for item in sorted(signoff.items, key=lambda item: item.is_met):
        keys = [(item.variant, f.rule, f.path, f.subject, f.message) for f in item.findings]
        yield item, [f for f, key in zip(item.findings, keys, strict=True) if key not in seen]
        seen.update(keys)


def render_html(signoff: Signoff) -> str:
    pairs = list(distinct_findings(signoff))
    per_item = _MAX_HTML_FINDINGS // max(sum(bool(findings) for _, findings in pairs), 1)
    return template("signoff.html.j2").render(
        document=signoff,
        title=signoff.checklist,
        conclusion=conclusion(signoff),
        count_items=count_items,
        next_step=next_step,
        sections=items_by_section(signoff),
        item_groups=[(item, group_findings(findings, extra=per_item)) for item, findings in pairs],
    )


def render_terminal(signoff: Signoff) -> RenderableType:
    title = text(f" {signoff.checklist}: {conclusion(signoff)}", "bold")
    grid = Table.grid(padding=(0, 2))
    for name, items in items_by_section(signoff).items():
        grid.add_row(text(name, "bold"), count_items(items))
    notices = (text(notice, "bold yellow") for notice in signoff.notices)
    headline = Text.assemble(verdict_badge(signoff.verdict), title)
    return Group(headline, *notices, grid, *_item_details(signoff))


def _item_details(signoff: Signoff) -> Iterator[RenderableType]:
    is_verification = signoff.approval and not signoff.digest
    for item, findings in distinct_findings(signoff):
        if item.status == "passed" and not findings and not is_verification:
            continue
        style = _STYLES.get(item.status, "bold yellow")
        gap = "" if is_verification else "\n"
        yield Text.assemble(gap, (item.status, style), text(f" {item.name}", "bold"))
        if item.detail:
            yield indented(text(item.detail))
        yield from map(indented, _finding_lines(findings))
        if item.status == "unknown":
            yield indented(text(f"Next: {next_step(item)}"))


def _finding_lines(findings: list[Finding]) -> Iterator[Text]:
    extra = max(_MAX_FINDINGS_PER_ITEM - len(group_findings(findings)), 0)
    groups = group_findings(findings, extra=extra)[:_MAX_FINDINGS_PER_ITEM]
    lines = [f"{g.rule} in {line}" for g in groups for line in describe_findings(g.shown)]
    yield from map(text, lines)
    if omitted := len(findings) - len(lines):
        yield text(omitted_line(omitted), "dim")
    if groups and not groups[0].is_waived:
        yield fix_line(groups[0].shown[0].remedy)
