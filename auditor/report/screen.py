"""The parts of a screen that an audit and a forecast share."""

import re
from collections.abc import Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from auditor.document import Finding, Judged
from auditor.report import summary
from auditor.rules.remedies.records import Remedies
from auditor.units import count, format_size

_STYLES = {
    "pass": "bold black on green",
    "fail": "bold white on red",
    "incomplete": "bold black on yellow",
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold cyan",
}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\xa0]")
_GROUPS_IN_FULL, _MESSAGES = 3, 2


def printable(text: str) -> str:
    """Names come from audited files, and must not drive the terminal."""
    return _CONTROL.sub(lambda control: repr(control.group())[1:-1], text)


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def one_line(line: Text) -> Text:
    return Text.assemble(line, no_wrap=True, overflow="ellipsis")


def indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2), expand=False)


def verdict_badge(verdict: str) -> Text:
    return Text(f" {verdict.replace('-', ' ').upper()} ", _STYLES.get(verdict, "dim"))


def headline(result: Judged, title: str) -> Text:
    return Text.assemble(
        verdict_badge(result.verdict),
        text(f" {title}: {summary.tally(result)}", "bold"),
    )


def judgement(result: Judged, verb: str) -> Iterator[RenderableType]:
    """The findings and the plan, whichever matters more first."""
    plan = result.remedies
    if not plan or not summary.has_remedies(result):
        yield from _findings(result)
    elif summary.remedies_lead(result):
        yield from (*_remedies(plan, verb), *_findings(result))
    else:
        yield from _findings(result)
        for number, step in enumerate(plan.steps, 1):
            edit = text(f" {step.as_yaml} leaves {plan.leaves(step)}")
            yield Text.assemble((f"Fix {number}, for size:", "bold green"), edit)


def _remedies(plan: Remedies, verb: str) -> Iterator[RenderableType]:
    if plan.library_steps or not plan.steps:
        size = text(f"{plan.path} {verb} {format_size(plan.library_bytes)}.", "bold")
        yield Text.assemble("\n", size, " ", text(plan.cause))
    else:
        yield text(f"\nThe install {verb} {format_size(plan.install_bytes)}.", "bold")
    for number, step in enumerate(plan.steps, 1):
        heading = Table.grid(expand=False, padding=(0, 1))
        heading.add_row(
            Text(f"Fix {number}:", "bold green"),
            Text.assemble(text(f"{step.title}: ", "bold"), f"leaves {plan.leaves(step)}"),
        )
        how = [f"{step.as_yaml}, or {step.configure}", step.spack and f"Spack: {step.spack}"]
        for line in filter(None, how):
            heading.add_row("", text(line))
        heading.add_row("", text(step.cost, "dim"))
        yield heading
    if plan.further:
        yield text(plan.further)


def _findings(result: Judged) -> Iterator[RenderableType]:
    room = _GROUPS_IN_FULL
    groups = summary.groups(result)
    library = result.remedies.path if result.remedies else None
    if groups:
        yield Text()
    for group in groups:
        heading = Text.assemble(
            (group.severity, _STYLES[group.severity]), " ", (group.rule, "bold")
        )
        if group.is_waived:
            yield one_line(text(f"waived {group.rule} in {_places(group.findings)}", "dim"))
            yield indented(text(summary.waiver_line(group.findings[0]) or "", "dim"))
        elif group.see_remedies:
            subjects = dict.fromkeys(finding.subject for finding in group.findings)
            main = min(group.findings, key=lambda each: each.path != library)
            what = ", ".join(subjects) if len(subjects) > 1 else main.message
            yield one_line(heading + text(f": {what}"))
        elif (room := room - 1) < 0 or group.severity == "note" != groups[0].severity:
            subjects = dict.fromkeys(finding.subject for finding in group.findings)
            what = f": {', '.join(subjects)}" if group.severity != "note" else ""
            yield one_line(heading + text(f" in {_places(group.findings)}{what}"))
        else:
            yield heading
            yield indented(Stack(*_details(group)))


def _details(group: summary.Group) -> Iterator[Text]:
    messages = list(group.by_message.items())
    for message, findings in messages[:_MESSAGES]:
        evidence = f" ({findings[0].evidence})" if findings[0].evidence else ""
        yield Text.assemble(text(f"{_places(findings)}: {message}"), text(evidence, "dim"))
    if others := dict(messages[_MESSAGES:]):
        rest = [finding for finding in group.findings if finding.message in others]
        subjects = dict.fromkeys(finding.subject for finding in rest)
        named = subjects if len(subjects) > 1 else [finding.path for finding in rest]
        yield one_line(text(f"and {len(others)} more: {', '.join(named)}"))
    yield Text.assemble(("Fix: ", "bold"), text(group.remedy))


def _places(findings: list[Finding]) -> str:
    first, others = summary.place(findings[0]), len({each.path for each in findings}) - 1
    return f"{first} and {count(others, 'other file')}" if others else first
