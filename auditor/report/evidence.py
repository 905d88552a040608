"""Render benchmarks, profiles and measurements for the terminal and as HTML."""

import re
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table as RichTable

from auditor.core.model.evidence import CheckedTable, Evidence
from auditor.core.model.tables import BYTES, PLACE, Row, Table, memory_points
from auditor.core.units import abbreviated_list, format_size, plural
from auditor.report import charts, summary
from auditor.report.charts import Axis, Chart, Point, Series
from auditor.report.templating import template
from auditor.report.widgets import (
    findings_and_fixes,
    heading,
    headline,
    indented,
    text,
    verdict_badge,
)

_MAX_DETAILED_TABLES, _MAX_ROWS = 4, 8
_UNIT = re.compile(r"(?i)[kmgt]i?b|bytes")
_PROBE_VERDICTS = {"passed": "pass", "failed": "fail"}


def render_html(evidence: Evidence) -> str:
    return template("evidence.html.j2").render(
        document=evidence,
        title=_title(evidence),
        tables_at_fault=list(_tables_at_fault(evidence)),
        format_cell=_format_cell,
        format_change=_format_change,
        plot_table=lambda table: list(filter(None, _plot_table(table))),
    )


def render_terminal(evidence: Evidence) -> RenderableType:
    return Group(
        headline(evidence, _title(evidence)),
        *findings_and_fixes(evidence, "is"),
        *_probes_section(evidence),
        *_results_section(evidence),
        *_checks_section(evidence),
    )


def _title(evidence: Evidence) -> str:
    return abbreviated_list([source.rstrip("/").rpartition("/")[2] for source in evidence.sources])


def _tables_at_fault(evidence: Evidence) -> Iterator[tuple[int, str]]:
    places = {(f.path, f.line) for f in evidence.findings if f.severity != "note"}
    for number, table in enumerate(evidence.results, 1):
        if not table.complete or (table.source, table.line) in places:
            yield number, table.title


def _column_label(name: str) -> str:
    """Turn a heading such as rss_mb into words. The axis shows its own unit."""
    words = [word for word in re.findall(r"[^\W_]+", name) if not _UNIT.fullmatch(word)]
    label = " ".join(
        word.upper() if word.lower() in ("rss", "pss", "hwm") else word for word in words
    )
    return label[:1].upper() + label[1:] or "Memory"


def _format_cell(row: Row, key: str) -> str:
    value = row.get(key)
    if value is None:
        return "(outside MPI)" if key == "function" else ""
    if isinstance(value, str):
        return value
    if key.endswith("_bytes"):
        return format_size(int(value))
    return f"{value:,}" if isinstance(value, int) else f"{value:,.{2 if value >= 0.1 else 3}f}"


def _format_change(table: CheckedTable, row: Row) -> str:
    """Give the change in a row's latency or bandwidth since the baseline, as a percentage."""
    key = table.latency or table.bandwidth or ""
    for old_row, old in table.baseline.figures(key) if table.baseline else ():
        is_same_row = all(old_row.get(column) == row.get(column) for column in PLACE)
        if is_same_row and old and isinstance(new := row.get(key), int | float):
            return f"{new / old - 1:+,.1%}"
    return ""


def _plot_table(table: CheckedTable) -> Iterator[Chart | None]:
    if fit := table.fit:
        points = memory_points(table)
        line = [(nodes, fit.at(nodes)) for nodes in (0, max(fit.nodes, points[-1][0]))]
        x, y = (
            Axis("Nodes", charts.format_number),
            Axis(_column_label(table.name), charts.format_short_size),
        )
        yield charts.plot(x, y, [Series("Measured", points), Series("Linear fit", line, "other")])
        return
    x = Axis("Message size", charts.format_message_size, log_base=2)
    for key, label in ((table.latency, "Latency (µs)"), (table.bandwidth, "Bandwidth (MB/s)")):
        if key:
            name = "This run" if table.complete else "This run, which failed"
            series = [Series(name, _points_by_size(table, key))]
            if table.baseline:
                series.append(Series("Baseline", _points_by_size(table.baseline, key), "other"))
            yield charts.plot(x, Axis(label, charts.format_number, log_base=10), series)


def _points_by_size(table: Table, key: str) -> list[Point]:
    return [(float(row.get(BYTES) or 0), value) for row, value in table.figures(key)]


def _checks_section(evidence: Evidence) -> Iterator[RenderableType]:
    yield heading(f"Checks: {summary.count_checks(evidence)}", "")
    for check in evidence.checks:
        if check.reason and check.status != "not-applicable":
            extent = "unknown" if check.status == "unknown" else "partly checked"
            yield indented(text(f"{check.rule}, {extent}: {check.reason}"))


def _probes_section(evidence: Evidence) -> Iterator[RenderableType]:
    for run in evidence.measurements:
        glibc = f", glibc {run.glibc}" if run.glibc else ""
        yield heading(f"{run.name}: {run.machine}{glibc}, {plural(run.cores, 'core')}, {run.where}")
        grid = RichTable.grid(padding=(0, 2))
        for probe in run.probes:
            badge = verdict_badge(_PROBE_VERDICTS.get(probe.status, probe.status))
            reason = probe.reason if probe.status != "failed" else None
            grid.add_row(badge, text(probe.name), text(reason or ""))
        yield grid


def _results_section(evidence: Evidence) -> Iterator[RenderableType]:
    show_rows = len(evidence.results) <= _MAX_DETAILED_TABLES
    for index, table in enumerate(evidence.results):
        state = plural(len(table.rows), "row")
        if table.skipped:
            state = "skipped, as it does not apply"
        elif not table.complete:
            state += " of a run that FAILED"
        if show_rows and len(table.rows) > _MAX_ROWS:
            state += f" ({_MAX_ROWS} shown)"
        format_title = heading if show_rows or index == 0 else text
        yield format_title(f"{table.title}: {state}", "bold" if table.complete else "bold red")
        if table.rows and show_rows:
            yield _render_rows(table)
        yield from (indented(text(sentence)) for sentence in table.explanation)
        if table.complete and table.messages:
            message = table.messages[0]
            yield indented(text(f"Line {message.line} says: {message.text}", "yellow"))


def _render_rows(table: CheckedTable) -> RichTable:
    if table.latency or table.bandwidth:
        keys = [key for key in table.columns if key in (*PLACE, table.latency, table.bandwidth)]
    else:
        keys = [key for key in table.columns if "count" not in key]
    grid = RichTable(box=None, padding=(0, 0, 0, 2))
    for key in keys:
        grid.add_column(text(table.columns[key]), justify="left" if key == "function" else "right")
    if table.baseline:
        grid.add_column("Change", justify="right")
    rows = table.rows
    if table.kind != "caliper" and len(rows) > _MAX_ROWS:  # Sample evenly from first to last.
        rows = [rows[n * (len(rows) - 1) // (_MAX_ROWS - 1)] for n in range(_MAX_ROWS)]
    for row in rows[:_MAX_ROWS]:
        change = [_format_change(table, row)] if table.baseline else []
        grid.add_row(*(text(_format_cell(row, key)) for key in keys), *change)
    return grid
