"""Render a night for the terminal, and format the text that the matrix's pages share with it."""

from collections import Counter
from collections.abc import Iterator, Mapping

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from auditor.core.model.history import CellOutcome, CellResult, NightReport
from auditor.core.units import format_change, format_duration, format_size, plural
from auditor.report.changes import explain_result, outliers
from auditor.report.widgets import heading, indented, text, verdict_badge

WORDS: dict[CellOutcome, str] = {
    "error": "did not build",
    "fail": "failed",
    "incomplete": "incomplete",
    "not-run": "not run",
    "pass": "passed",
    "skipped": "skipped",
}
_MAX_REASON_LINES = 12


def count_cells(night: NightReport) -> str:
    counts = Counter(result.verdict for result in night.cells)
    outcomes = ", ".join(f"{counts[key]} {label}" for key, label in WORDS.items() if counts[key])
    return f"{plural(len(night.cells), 'cell')}: {outcomes}"


def cell_figures(result: CellResult) -> list[str]:
    """Format the library size, install size, install change since the baseline, and build time."""
    if not (metrics := result.measures):
        return [""] * 4
    delta = result.baseline.delta_bytes if result.baseline else None
    build_time = format_duration(metrics.build_seconds) if metrics.build_seconds else ""
    return [
        format_size(metrics.library_bytes),
        format_size(metrics.install_bytes),
        format_change(delta) if delta else "",
        "cached" if metrics.cached else build_time,
    ]


def render_terminal(night: NightReport, changes: Mapping[str, list[str]]) -> RenderableType:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("Cell", overflow="fold")
    table.add_column("Verdict", no_wrap=True)
    for label in ("Library", "Install", "Change", "Build"):
        table.add_column(label, justify="right", no_wrap=True)
    for result in night.cells:
        table.add_row(text(result.cell), verdict_badge(result.verdict), *cell_figures(result))
    title = text(f" {night.matrix}, {night.night}: {count_cells(night)}", "bold")
    headline = Text.assemble(verdict_badge(night.verdict), title)
    return Group(headline, "", table, *_cell_notes(night, changes))


def _cell_notes(night: NightReport, changes: Mapping[str, list[str]]) -> Iterator[RenderableType]:
    factors = outliers(night.cells)
    for result in night.cells:
        notes = [*explain_result(result), *changes.get(result.cell, [])]
        if factor := factors.get(result.cell):
            notes.append(f"Its library is {factor:.0f} times the median of the cells.")
        if notes:
            yield heading(result.cell)
        for note in dict.fromkeys(notes):
            yield from (indented(text(line)) for line in note.split("\n")[:_MAX_REASON_LINES])
