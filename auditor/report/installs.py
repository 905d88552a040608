"""The MPIs of a store or an environment, in the terminal."""

from collections.abc import Callable, Iterator

from rich.console import RenderableType
from rich.rule import Rule
from rich.table import Table

from auditor.document import Audit
from auditor.report import summary
from auditor.report.findings import remainder
from auditor.report.screen import headline, listed, text, verdict_badge
from auditor.units import format_size

_IN_FULL, _ROWS = 5, 40


def overview(audit: Audit, render: Callable[[Audit], RenderableType]) -> Iterator[RenderableType]:
    """The table comes last, where it stays in sight."""
    faulty = [
        install
        for install in summary.gravest_installs(audit, len(audit.installs))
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
    for heading in ("Install", "Device", "Size", "Findings"):
        table.add_column(heading, justify="right" if heading == "Size" else "left")
    for install in summary.gravest_installs(audit, _ROWS):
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
