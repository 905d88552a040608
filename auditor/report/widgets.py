"""The parts of a screen that an audit and a forecast share."""

from collections.abc import Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from auditor.core.model.findings import CheckedDocument, Finding
from auditor.core.model.remedies import Remedies
from auditor.core.units import format_size, plural
from auditor.report import summary
from auditor.report.findings import FindingGroup, by_message, by_remedy, groups, places
from auditor.report.untrusted import shorten

_STYLES = {
    "pass": "bold black on green",
    "fail": "bold white on red",
    "incomplete": "bold black on yellow",
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold cyan",
}
_GROUPS_IN_FULL, _MESSAGES, _WAIVERS = 3, 2, 3
_LONGEST = 1000


def text(words: str, style: str = "") -> Text:
    """On one line, so that a name cannot pose as a line of ours."""
    return Text(shorten(words, _LONGEST), style)


def heading(words: str, style: str = "bold") -> Text:
    """After an empty line."""
    return Text.assemble("\n", text(words, style))


def one_line(line: Text) -> Text:
    return Text.assemble(line, no_wrap=True, overflow="ellipsis")


def indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2), expand=False)


def fix(remedy: str) -> Text:
    return Text.assemble(("Fix: ", "bold"), text(remedy))


def verdict_badge(verdict: str) -> Text:
    return Text(f" {verdict.replace('-', ' ').upper()} ", _STYLES.get(verdict, "dim"))


def headline(result: CheckedDocument, title: str) -> Text:
    return Text.assemble(
        verdict_badge(result.verdict),
        text(f" {title}: {summary.tally(result)}", "bold"),
    )


def judgement(result: CheckedDocument, verb: str) -> Iterator[RenderableType]:
    """The findings and the plan, whichever matters more first."""
    yield from (heading(line, "yellow") for line in summary.unchecked(result))
    plan = result.remedies
    findings = listed(result.findings, plan.path if plan else None)
    if not plan or not summary.has_remedies(result):
        yield from findings
    elif summary.remedies_lead(result):
        yield from (*_remedies(plan, verb), *findings)
    else:
        yield from findings
        for number, step in enumerate(plan.steps, 1):
            edit = text(f" {step.as_yaml} leaves {plan.leaves(step)}")
            yield Text.assemble((f"Fix {number}, for size:", "bold green"), edit)


def _remedies(plan: Remedies, verb: str) -> Iterator[RenderableType]:
    if plan.library_steps or not plan.steps:
        size = text(f"{plan.path} {verb} {format_size(plan.library_bytes)}.", "bold")
        yield Text.assemble("\n", size, " ", text(plan.cause))
    else:
        yield heading(f"The install {verb} {format_size(plan.install_bytes)}.")
    for number, step in enumerate(plan.steps, 1):
        lead = Table.grid(expand=False, padding=(0, 1))
        lead.add_row(
            Text(f"Fix {number}:", "bold green"),
            Text.assemble(text(f"{step.title}: ", "bold"), f"leaves {plan.leaves(step)}"),
        )
        how = [f"{step.as_yaml}, or {step.configure}", step.spack and f"Spack: {step.spack}"]
        for line in filter(None, how):
            lead.add_row("", text(line))
        lead.add_row("", text(step.cost, "dim"))
        yield lead
    if plan.further:
        yield text(plan.further)


def listed(findings: list[Finding], library: str | None = None) -> Iterator[RenderableType]:
    """`library` is the file that the plan is about."""
    room = _GROUPS_IN_FULL
    found = groups(findings)
    if found:
        yield Text()
    for group in found:
        lead = Text.assemble(
            (group.severity, _STYLES[group.severity]), " ", text(group.rule, "bold")
        )
        subjects = dict.fromkeys(finding.subject for finding in group.findings)
        if group.is_waived:
            yield from _waived(group)
        elif group.see_remedies:
            main = min(group.findings, key=lambda each: each.path != library)
            what = ", ".join(subjects) if len(subjects) > 1 else main.message
            yield one_line(lead + text(f": {what}"))
        elif (room := room - 1) < 0 or group.severity == "note" != found[0].severity:
            what = f": {', '.join(subjects)}" if group.severity != "note" else ""
            yield one_line(lead + text(f" in {places(group.findings)}{what}"))
        else:
            yield lead
            yield indented(Stack(*_details(group)))


def _waived(group: FindingGroup) -> Iterator[RenderableType]:
    excused = list(by_remedy(group.findings).items())
    for (_, excuse), findings in excused[:_WAIVERS]:
        yield one_line(text(f"waived {group.rule} in {places(findings)}", "dim"))
        yield indented(text(excuse or "", "dim"))
    if rest := sum(len(findings) for _, findings in excused[_WAIVERS:]):
        yield text(f"waived {group.rule} in {plural(rest, 'more place')}", "dim")


def _details(group: FindingGroup) -> Iterator[Text]:
    messages = list(by_message(group.findings).items())
    for message, findings in messages[:_MESSAGES]:
        evidence = f" ({findings[0].evidence})" if findings[0].evidence else ""
        yield Text.assemble(text(f"{places(findings)}: {message}"), text(evidence, "dim"))
    if others := messages[_MESSAGES:]:
        rest = [finding for _, findings in others for finding in findings]
        subjects = dict.fromkeys(finding.subject for finding in rest)
        named = subjects if len(subjects) > 1 else [finding.path for finding in rest]
        yield one_line(text(f"and {len(others):,} more: {', '.join(named)}"))
    yield from map(fix, dict.fromkeys(findings[0].remedy for _, findings in messages[:_MESSAGES]))
