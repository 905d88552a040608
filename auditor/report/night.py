"""A night on the screen, and the words that its pages share."""

from collections import Counter
from collections.abc import Iterator, Mapping

from rich.console import Group as Stack
from rich.console import RenderableType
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
SIGNS: dict[CellOutcome, str] = dict(zip(WORDS, "!✗?·✓-", strict=True))
_LINES_OF_A_REASON = 12


def tally(night: NightReport) -> str:
    verdicts = Counter(each.verdict for each in night.cells)
    told = ", ".join(f"{verdicts[key]} {word}" for key, word in WORDS.items() if verdicts[key])
    return f"{plural(len(night.cells), 'cell')}: {told}"


def build_time(result: CellResult) -> str:
    if not (measures := result.measures):
        return ""
    return "cached" if measures.cached else format_duration(measures.build_seconds)


def change(result: CellResult) -> str:
    """Of the install, since its baseline."""
    delta = result.baseline.delta_bytes if result.baseline else None
    return format_change(delta) if delta else ""


def render_terminal(night: NightReport, news: Mapping[str, list[str]]) -> RenderableType:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("Cell", overflow="fold")
    table.add_column("Verdict", no_wrap=True)
    for label in ("Library", "Install", "Change", "Build"):
        table.add_column(label, justify="right", no_wrap=True)
    for each in night.cells:
        sizes = (each.measures.library_bytes, each.measures.install_bytes) if each.measures else ()
        figures = [*map(format_size, sizes), change(each), build_time(each)] if sizes else []
        table.add_row(text(each.cell), verdict_badge(each.verdict), *figures)
    title = text(f" {night.matrix}, {night.night}: {tally(night)}", "bold")
    return Stack(Text.assemble(verdict_badge(night.verdict), title), "", table, *_told(night, news))


def _told(night: NightReport, news: Mapping[str, list[str]]) -> Iterator[RenderableType]:
    large = outliers(night.cells)
    for each in night.cells:
        sentences = [*explain_result(each), *news.get(each.cell, [])]
        if each.cell in large:
            sentences.append(
                f"Its library is {large[each.cell]:.0f} times the median of the cells."
            )
        if sentences:
            yield heading(each.cell)
        for sentence in dict.fromkeys(sentences):
            yield from (indented(text(line)) for line in sentence.split("\n")[:_LINES_OF_A_REASON])
