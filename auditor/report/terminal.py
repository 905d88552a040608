"""An audit in one screen."""

from collections.abc import Callable, Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from auditor.core.model.audit import Audit
from auditor.core.units import format_duration, format_size, plural
from auditor.report import summary
from auditor.report.findings import remainder
from auditor.report.parts import Part, parts
from auditor.report.summary import working_archs
from auditor.report.widgets import (
    heading,
    headline,
    indented,
    judgement,
    listed,
    one_line,
    text,
    verdict_badge,
)

_BAR_WIDTH = 24
_PARTS, _FAMILIES = 6, 12
_IN_FULL, _ROWS = 5, 40


def render_terminal(audit: Audit) -> RenderableType:
    if audit.installs:
        return Stack(*overview(audit, render_terminal))
    return Stack(
        *_verdict(audit),
        *judgement(audit, "is"),
        *_bytes(audit),
        *_kernels(audit),
        *_footer(audit),
    )


def _verdict(audit: Audit) -> Iterator[RenderableType]:
    yield headline(audit, summary.title(audit))
    profile = f"; {audit.profile} profile" if audit.profile else ""
    yield text(summary.identity_line(audit) + profile)
    if unfollowed := summary.unfollowed(audit):
        yield text(unfollowed, "yellow")


def _bytes(audit: Audit) -> Iterator[RenderableType]:
    file = summary.main_file(audit)
    if not file.sections or not file.bytes:
        return
    yield heading(f"{file.path}: {format_size(file.bytes)}")
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right")
    for part in _few(parts(file), _PARTS - 2 * bool(audit.findings)):
        bar = "█" * round(_BAR_WIDTH * part.bytes / file.bytes)
        colour = "green" if part.category == "gpu" else "blue"
        table.add_row(text(f"  {part.label}"), format_size(part.bytes), Text(bar, colour))
    yield table
    if file.gpu:
        archs = working_archs([file])
        others = dict.fromkeys(code.arch for code in file.gpu if code.arch not in archs)
        kinds = [f"GPU code for {', '.join(archs)}"] * bool(archs)
        kinds += [f"helper kernels for {', '.join(others)}"] * bool(others)
        yield indented(text("; ".join(kinds)))
    if audit.gpu_support:
        where = "" if audit.gpu_support.path == file.path else f"{audit.gpu_support.path}: "
        outcomes = (f"{label} {gpus}." for label, gpus in summary.gpus_by_outcome(audit).items())
        yield indented(text(where + " ".join(outcomes)))
    if components := summary.component_line(file):
        yield one_line(text(f"  Largest components: {components}"))
        if caveat := summary.attribution_caveat(file):
            yield one_line(text(f"  {caveat}", "dim"))
    if waste := summary.waste_line(audit):
        yield text(waste)


def _kernels(audit: Audit) -> Iterator[RenderableType]:
    holders = [file for file in audit.files if file.kernels]
    if not holders:
        return
    file = max(holders, key=lambda file: (file.is_linked, file.gpu_bytes))
    yield heading(f"Kernel families in {file.path}")
    table = Table(box=None, padding=(0, 0, 0, 2))
    table.add_column("Family", overflow="fold")
    for label in ("Kernels", "Stored", "Unpacked"):
        table.add_column(label, justify="right", no_wrap=True)
    for family in (file.kernels or [])[:_FAMILIES]:
        sizes = map(format_size, (family.bytes, family.unpacked_bytes))
        table.add_row(text(family.name), f"{family.kernels:,}", *sizes)
    yield table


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
    yield heading(f"Checks: {summary.check_tally(audit)}", "")
    unknown = [check for check in audit.checks if check.status == "unknown"]
    for reason in dict.fromkeys(check.reason for check in unknown):
        rules = ", ".join(check.rule for check in unknown if check.reason == reason)
        yield indented(text(f"unknown: {rules} ({reason})"))
    for status in dict.fromkeys(probe.status for probe in audit.probes):
        names = ", ".join(probe.name for probe in audit.probes if probe.status == status)
        yield text(f"Probes {status.replace('-', ' ')}: {names}")
    if built := audit.provenance:
        when = f" on {built.started:%Y-%m-%d}, and taken from the cache" if built.cached else ""
        took = format_duration(built.seconds)
        yield text(f"Built in {took} with {built.engine} and {plural(built.jobs, 'job')}{when}")


def overview(audit: Audit, render: Callable[[Audit], RenderableType]) -> Iterator[RenderableType]:
    """The table comes last, where it stays in sight."""
    faulty = [
        install
        for install in summary.worst_installs(audit, len(audit.installs))
        if install.verdict != "pass" or any(each.severity != "note" for each in install.findings)
    ]
    for install in faulty[:_IN_FULL]:
        yield from (render(install), Rule(style="dim"))
    if rest := faulty[_IN_FULL:]:
        yield text(remainder(len(rest), "faulty install"), "dim")
    if own := summary.about_waivers(audit):
        yield from (*listed(own), Rule(style="dim"))
    yield headline(audit, summary.title(audit))
    table = Table(box=None, pad_edge=False)
    table.add_column()
    for column in ("Install", "Device", "Size", "Findings"):
        table.add_column(column, justify="right" if column == "Size" else "left")
    for install in summary.worst_installs(audit, _ROWS):
        size = format_size(summary.total_bytes(install))
        cells = (
            summary.spack_label(install),
            install.identity.device or "",
            size,
            summary.tally_with_unknown(install),
        )
        table.add_row(verdict_badge(install.verdict), *map(text, cells))
    yield table
    if rest := audit.installs[_ROWS:]:
        yield text(remainder(len(rest), "install"), "dim")
    for each in audit.unaudited:
        yield text(f"Not audited: {each.spec} {each.reason}", "yellow")
