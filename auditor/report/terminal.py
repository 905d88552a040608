"""An audit in one screen."""

import re
from collections.abc import Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from auditor.document import Audit
from auditor.report import summary
from auditor.report.parts import Part, parts
from auditor.units import count, format_duration, format_size

_STYLES = {
    "pass": "bold black on green",
    "fail": "bold white on red",
    "incomplete": "bold black on yellow",
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold cyan",
}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\xa0]")
_BAR_WIDTH = 24
_GROUPS_IN_FULL, _MESSAGES, _PARTS = 3, 2, 6


def printable(text: str) -> str:
    """Names come from audited files, and must not drive the terminal."""
    return _CONTROL.sub(lambda control: repr(control.group())[1:-1], text)


def render_terminal(audit: Audit) -> RenderableType:
    return Stack(*_verdict(audit), *_findings(audit), *_bytes(audit), *_footer(audit))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _one_line(text: Text) -> Text:
    return Text.assemble(text, no_wrap=True, overflow="ellipsis")


def _verdict(audit: Audit) -> Iterator[RenderableType]:
    yield Text.assemble(
        (f" {audit.verdict.upper()} ", _STYLES[audit.verdict]),
        _text(f" {summary.title(audit)}: {summary.tally(audit)}", "bold"),
    )
    yield _text(summary.identity_line(audit))
    if unfollowed := summary.unfollowed(audit):
        yield _text(unfollowed, "yellow")


def _findings(audit: Audit) -> Iterator[RenderableType]:
    groups = summary.groups(audit)
    for index, group in enumerate(groups):
        heading = Text.assemble(
            (group.severity, _STYLES[group.severity]), " ", (group.rule, "bold")
        )
        if index >= _GROUPS_IN_FULL:
            places = _places([finding.path for finding in group.findings])
            yield _one_line(heading + _text(f" in {places}"))
            continue
        messages = list(group.paths_by_message.items())
        lines = [_text(f"{_places(paths)}: {message}") for message, paths in messages[:_MESSAGES]]
        if len(messages) > _MESSAGES:
            others = dict(messages[_MESSAGES:])
            subjects = dict.fromkeys(f.subject for f in group.findings if f.message in others)
            lines.append(_one_line(_text(f"and {len(others)} more: {', '.join(subjects)}")))
        lines.append(Text.assemble(("Fix: ", "bold"), _text(group.remedy)))
        yield Text.assemble("\n" if index == 0 else "", heading)
        yield Padding(Stack(*lines), (0, 0, 0, 2), expand=False)


def _places(paths: list[str]) -> str:
    first, *others = dict.fromkeys(paths)
    return f"{first} and {count(len(others), 'other file')}" if others else first


def _bytes(audit: Audit) -> Iterator[RenderableType]:
    file = summary.main_file(audit)
    yield Text.assemble("\n", _text(f"{file.path}: {format_size(file.bytes)}", "bold"))
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right")
    for part in _few(parts(file), _PARTS - 2 * bool(audit.findings)):
        bar = "█" * round(_BAR_WIDTH * part.bytes / file.bytes)
        colour = "green" if part.category == "gpu" else "blue"
        table.add_row(_text(f"  {part.label}"), format_size(part.bytes), Text(bar, colour))
    yield table
    if archs := list(dict.fromkeys(code.arch for code in file.gpu)):
        yield _text(f"  GPU code for {', '.join(archs)}")
    if components := summary.component_line(file):
        yield _one_line(_text(f"  Largest components: {components}"))
        if caveat := summary.attribution_caveat(file):
            yield _one_line(_text(f"  {caveat}", "dim"))


def _few(all_parts: list[Part], room: int) -> list[Part]:
    gpu = [part for part in all_parts if part.category == "gpu"]
    if len(gpu) > room - 3:
        others = [part for part in all_parts if part.category != "gpu"]
        whole = Part("GPU code", "gpu", sum(part.bytes for part in gpu))
        all_parts = sorted([whole, *others], key=lambda part: -part.bytes)
    if len(all_parts) <= room:
        return all_parts
    rest = sum(part.bytes for part in all_parts[room - 1 :])
    return [*all_parts[: room - 1], Part("The rest", "other", rest)]


def _footer(audit: Audit) -> Iterator[RenderableType]:
    yield _text(f"\nChecks: {summary.check_tally(audit)}")
    unknown = [check for check in audit.checks if check.status == "unknown"]
    for reason in dict.fromkeys(check.reason for check in unknown):
        rules = ", ".join(check.rule for check in unknown if check.reason == reason)
        yield _text(f"  unknown, since {reason}: {rules}")
    if built := audit.provenance:
        when = f" on {built.started:%Y-%m-%d}, and taken from the cache" if built.cached else ""
        took = format_duration(built.seconds)
        yield _text(f"Built in {took} with {built.engine} and {count(built.jobs, 'job')}{when}")
