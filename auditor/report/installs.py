"""The MPIs of a store or an environment, in the terminal."""

from collections.abc import Callable, Iterator

from rich.console import RenderableType
from rich.rule import Rule
from rich.table import Table

from auditor.document import Audit
from auditor.report import summary
from auditor.report.screen import headline, text, verdict_badge
from auditor.units import format_size


def overview(audit: Audit, render: Callable[[Audit], RenderableType]) -> Iterator[RenderableType]:
    """The table comes last, where it stays in sight."""
    for install in audit.installs:
        if any(finding.severity != "note" for finding in install.findings):
            yield from (render(install), Rule(style="dim"))
    yield headline(audit, summary.title(audit))
    table = Table(box=None, pad_edge=False)
    table.add_column()
    for heading in ("Install", "Device", "Size", "Findings"):
        table.add_column(heading, justify="right" if heading == "Size" else "left")
    for install in audit.installs:
        size = format_size(summary.total_bytes(install))
        cells = (
            summary.spack_label(install),
            install.identity.device or "",
            size,
            summary.tally_with_unknown(install),
        )
        table.add_row(verdict_badge(install.verdict), *map(text, cells))
    yield table
    for each in audit.unaudited:
        yield text(f"Not audited: {each.spec} {each.reason}", "yellow")
