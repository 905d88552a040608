"""Building blocks that the terminal summaries share."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from auditor.core.model.findings import CheckedDocument, Finding
from auditor.core.model.remedies import Remedies
from auditor.core.units import abbreviated_list, format_size, plural
from auditor.report import summary
from auditor.report.findings import (
    describe_findings,
    group_by_message,
    group_by_remedy,
    group_findings,
    locations,
)
from auditor.report.untrusted import shorten

_STYLES = {
    "pass": "bold black on green",
    "fail": "bold white on red",
    "refused": "bold white on red",
    "incomplete": "bold black on yellow",
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold cyan",
}
_MAX_DETAILED_GROUPS, _MAX_MESSAGES, _MAX_WAIVERS = 3, 2, 3
_MAX_TEXT_LENGTH, _MAX_SUBJECTS = 1000, 5


def text(content: str, style: str = "") -> Text:
    """Escape line breaks and controls, so that a file name cannot imitate mpiaudit's output."""
    return Text(shorten(content, _MAX_TEXT_LENGTH), style)


def heading(content: str, style: str = "bold") -> Text:
    return Text.assemble("\n", text(content, style))


def indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2), expand=False)


def fix_line(remedy: str) -> Text:
    return Text.assemble(("Fix: ", "bold"), text(remedy))


def verdict_badge(verdict: str) -> Text:
    return Text(f" {verdict.replace('-', ' ').upper()} ", _STYLES.get(verdict, "dim"))


def headline(result: CheckedDocument, title: str) -> Text:
    label = text(f" {title}: {summary.count_findings(result)}", "bold")
    return Text.assemble(verdict_badge(result.verdict), label)


def findings_and_fixes(result: CheckedDocument, verb: str) -> Iterator[RenderableType]:
    """Show the findings and the size fixes. `verb` is "is", or "would be" for a forecast."""
    yield from (heading(line, "yellow") for line in summary.unchecked(result))
    plan = result.remedies
    findings = list_findings(result.findings, plan.path if plan else None)
    if not plan or not summary.has_remedies(result):
        yield from findings
    elif summary.remedies_come_first(result):
        yield from (*_describe_plan(plan, verb), *findings)
    else:
        yield from findings
        for number, step in enumerate(plan.steps, 1):
            edit = text(f" {step.as_yaml} leaves {plan.leaves(step)}")
            yield Text.assemble((f"Fix {number}, for size:", "bold green"), edit)


def _describe_plan(plan: Remedies, verb: str) -> Iterator[RenderableType]:
    if plan.library_steps or not plan.steps:
        size = text(f"{plan.path} {verb} {format_size(plan.library_bytes)}.", "bold")
        yield Text.assemble("\n", size, " ", text(plan.cause))
    else:
        yield heading(f"The install {verb} {format_size(plan.install_bytes)}.")
    for number, step in enumerate(plan.steps, 1):
        grid = Table.grid(expand=False, padding=(0, 1))
        title = Text.assemble(text(f"{step.title}: ", "bold"), f"leaves {plan.leaves(step)}")
        grid.add_row(Text(f"Fix {number}:", "bold green"), title)
        grid.add_row("", text(f"{step.as_yaml}, or {step.configure}"))
        if step.spack:
            grid.add_row("", text(f"Spack: {step.spack}"))
        grid.add_row("", text(step.cost, "dim"))
        yield grid
    if plan.further:
        yield text(plan.further)


def list_findings(findings: list[Finding], library: str | None = None) -> Iterator[RenderableType]:
    """Detail the first groups, and give the rest a line each. `library` is the plan's target."""
    groups, detailed = group_findings(findings), 0
    if groups:
        yield Text()
    for group in groups:
        severity = (group.severity, _STYLES[group.severity])
        label = Text.assemble(severity, " ", text(group.rule, "bold"))
        subjects = list(dict.fromkeys(finding.subject for finding in group.findings))
        is_minor = group.severity == "note" and groups[0].severity != "note"
        if group.is_waived:
            yield from _describe_waivers(group.rule, group.findings)
        elif group.is_fixed_by_plan:
            main = next((f for f in group.findings if f.path == library), group.findings[0])
            detail = abbreviated_list(subjects, _MAX_SUBJECTS) if subjects[1:] else main.message
            yield label + text(f": {detail}")
        elif is_minor or detailed == _MAX_DETAILED_GROUPS:
            detail = f": {abbreviated_list(subjects)}" if group.severity != "note" else ""
            yield label + text(f" in {locations(group.findings)}{detail}")
        else:
            detailed += 1
            yield from (label, indented(Group(*_describe_messages(group.findings))))


def list_every_finding(findings: list[Finding]) -> Iterator[RenderableType]:
    for group in group_findings(findings):
        yield Text.assemble(
            "\n", (group.label, _STYLES[group.severity]), " ", text(group.rule, "bold")
        )
        for (remedy, _), matches in group_by_remedy(group.findings).items():
            for line, finding in zip(describe_findings(matches), matches, strict=True):
                evidence = f" ({finding.evidence})" if finding.evidence else ""
                yield Text.assemble("  ", text(line), text(evidence, "dim"))
            yield Text.assemble("  ", fix_line(remedy))


def _describe_waivers(rule: str, findings: list[Finding]) -> Iterator[RenderableType]:
    waivers = list(group_by_remedy(findings).items())
    for (_, waiver_line), matches in waivers[:_MAX_WAIVERS]:
        yield text(f"waived {rule} in {locations(matches)}", "dim")
        yield indented(text(waiver_line or "", "dim"))
    if omitted := sum(len(matches) for _, matches in waivers[_MAX_WAIVERS:]):
        yield text(f"waived {rule} in {plural(omitted, 'more place')}", "dim")


def _describe_messages(findings: list[Finding]) -> Iterator[Text]:
    messages = list(group_by_message(findings).items())
    shown, omitted = messages[:_MAX_MESSAGES], messages[_MAX_MESSAGES:]
    for message, matches in shown:
        evidence = f" ({matches[0].evidence})" if matches[0].evidence else ""
        yield Text.assemble(text(f"{locations(matches)}: {message}"), text(evidence, "dim"))
    if omitted:
        others = [finding for _, matches in omitted for finding in matches]
        subjects = abbreviated_list(list(dict.fromkeys(finding.subject for finding in others)))
        yield text(f"Also in {locations(others)}: {subjects}")
    yield from map(fix_line, dict.fromkeys(matches[0].remedy for _, matches in shown))
