"""Render a forecast for the terminal and as HTML."""

from rich.console import Group, RenderableType
from rich.table import Table

from auditor.core.model.forecast import Forecast
from auditor.core.units import format_duration, format_size, plural
from auditor.report.templating import template
from auditor.report.widgets import findings_and_fixes, headline, text


def render_terminal(forecast: Forecast) -> RenderableType:
    table = Table("", box=None, pad_edge=False)
    for heading in ("Compiled", "Size", "CPU time"):
        table.add_column(heading, justify="right")
    for group in forecast.groups:
        figures = (format_size(group.bytes), format_duration(group.cpu_seconds))
        table.add_row(text(group.name), f"{group.sampled} of {group.files:,}", *figures)
    return Group(
        headline(forecast, _title(forecast)),
        *map(text, _estimates(forecast)),
        *findings_and_fixes(forecast, "would be"),
        text(""),
        table,
        text(f"The forecast took {format_duration(forecast.seconds)}."),
    )


def render_html(forecast: Forecast) -> str:
    return template("forecast.html.j2").render(
        document=forecast, title=_title(forecast), verb="would be", estimates=_estimates(forecast)
    )


def _title(forecast: Forecast) -> str:
    return f"{forecast.variant['name']}, forecast"


def _estimates(forecast: Forecast) -> list[str]:
    size, low, high = map(format_size, (forecast.library_bytes, forecast.low, forecast.high))
    budget = format_size(forecast.budget_bytes or 0)
    lines = [f"libmpi: {size} ({low} to {high}), against a budget of {budget}"]
    if forecast.archive_bytes:
        lines.append(f"libmpi.a: {format_size(forecast.archive_bytes)} more")
    duration = format_duration(forecast.compile_seconds)
    lines.append(f"Compile time: {duration} with {plural(forecast.jobs, 'job')}")
    if forecast.is_near_budget:
        lines.append("The budget lies inside the range. A larger --sample narrows it.")
    return lines
