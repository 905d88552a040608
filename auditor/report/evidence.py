"""Benchmarks, profiles and measurements, on the screen and as a page."""

from collections.abc import Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.table import Table as Grid

from auditor.core.model.evidence import CheckedTable, Evidence
from auditor.core.model.tables import BYTES, PLACE, Row, Table, memory_points
from auditor.core.units import abbreviated_list, format_size, plural
from auditor.report import summary
from auditor.report.charts import Axis, Plot, Point, Series, message_size, plain, plot, size
from auditor.report.templating import template
from auditor.report.widgets import heading, headline, indented, judgement, text, verdict_badge

_TABLES_IN_FULL, _ROWS = 4, 8
_BADGES = {"passed": "pass", "failed": "fail"}


def title(evidence: Evidence) -> str:
    return abbreviated_list([source.rstrip("/").rpartition("/")[2] for source in evidence.sources])


def cell(row: Row, key: str) -> str:
    value = row.get(key)
    if value is None:
        return "(outside MPI)" if key == "function" else ""
    if isinstance(value, str):
        return value
    if key.endswith("_bytes"):
        return format_size(int(value))
    return f"{value:,}" if isinstance(value, int) else f"{value:,.{2 if value >= 0.1 else 3}f}"


def change(result: CheckedTable, row: Row) -> str:
    """Of its main figure, since the baseline."""
    key = result.latency or result.bandwidth or ""
    for other, before in result.baseline.figures(key) if result.baseline else ():
        is_same = all(other.get(each) == row.get(each) for each in PLACE)
        if is_same and before and isinstance(now := row.get(key), int | float):
            return f"{now / before - 1:+,.1%}"
    return ""


def plots(result: CheckedTable) -> list[Plot]:
    return list(filter(None, _plots(result)))


def _plots(result: CheckedTable) -> Iterator[Plot | None]:
    if fit := result.fit:
        points = memory_points(result)
        line = [(nodes, fit.at(nodes)) for nodes in (0, max(fit.nodes, points[-1][0]))]
        series = [Series("Measured", points), Series("Straight line", line, "other")]
        yield plot(Axis("Nodes", plain), Axis(result.name, size), series)
        return
    across = Axis("Message size", message_size, 2)
    for key, label in ((result.latency, "Latency (µs)"), (result.bandwidth, "Bandwidth (MB/s)")):
        if key:
            name = "This run" if result.complete else "This run, which failed"
            series = [Series(name, _by_size(result, key))]
            if result.baseline:
                series.append(Series("Baseline", _by_size(result.baseline, key), "other"))
            yield plot(across, Axis(label, plain, 10), series)


def _by_size(table: Table, key: str) -> list[Point]:
    return [(float(row.get(BYTES) or 0), value) for row, value in table.figures(key)]


def render_html(evidence: Evidence) -> str:
    page = template("evidence.html.j2")
    return page.render(audit=evidence, title=title(evidence), cell=cell, change=change, plots=plots)


def render_terminal(evidence: Evidence) -> RenderableType:
    return Stack(
        headline(evidence, title(evidence)),
        *judgement(evidence, "is"),
        *_probes(evidence),
        *_results(evidence),
        heading(f"Checks: {summary.check_tally(evidence)}", ""),
        *_caveats(evidence),
    )


def _caveats(evidence: Evidence) -> Iterator[RenderableType]:
    for check in evidence.checks:
        if check.reason and check.status != "not-applicable":
            extent = "unknown" if check.status == "unknown" else "in part"
            yield indented(text(f"{check.rule}, {extent}: {check.reason}"))


def _probes(evidence: Evidence) -> Iterator[RenderableType]:
    for each in evidence.measurements:
        yield heading(f"{each.name}: {each.machine}, {plural(each.cores, 'core')}, {each.where}")
        grid = Grid.grid(padding=(0, 2))
        for probe in each.probes:
            badge = verdict_badge(_BADGES.get(probe.status, probe.status))
            reason = probe.reason if probe.status != "failed" else None
            grid.add_row(badge, text(probe.name), text(reason or ""))
        yield grid


def _results(evidence: Evidence) -> Iterator[RenderableType]:
    is_brief = len(evidence.results) > _TABLES_IN_FULL
    for number, result in enumerate(evidence.results):
        state = plural(len(result.rows), "row") + (
            "" if result.complete else " of a run that FAILED"
        )
        state = "skipped, as it does not apply" if result.skipped else state
        state += f" ({_ROWS} shown)" * (len(result.rows) > _ROWS and not is_brief)
        told = text if is_brief and number else heading
        yield told(f"{result.title}: {state}", "bold" if result.complete else "bold red")
        if result.rows and not is_brief:
            yield _grid(result)
        yield from (indented(text(sentence)) for sentence in result.explanation)
        if result.complete and result.messages:
            first = result.messages[0]
            yield indented(text(f"Line {first.line} says: {first.text}", "yellow"))


def _grid(result: CheckedTable) -> Grid:
    main = {*PLACE, result.latency, result.bandwidth}
    is_benchmark = result.latency or result.bandwidth
    keys = [k for k in result.columns if (k in main if is_benchmark else "count" not in k)]
    grid = Grid(box=None, padding=(0, 0, 0, 2))
    for key in keys:
        grid.add_column(text(result.columns[key]), justify="left" if key == "function" else "right")
    if result.baseline:
        grid.add_column("Change", justify="right")
    rows = result.rows[:_ROWS]
    if result.kind != "caliper" and len(result.rows) > _ROWS:
        rows = [result.rows[n * (len(result.rows) - 1) // (_ROWS - 1)] for n in range(_ROWS)]
    for row in rows:
        since = [change(result, row)] if result.baseline else []
        grid.add_row(*(text(cell(row, key)) for key in keys), *since)
    return grid
