"""Lay out the line charts that chart.html.j2 draws: plots of curves, and trends over nights."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from auditor.core.model.audit import AddressTable
from auditor.core.model.history import CellResult
from auditor.core.units import format_duration, format_size, plural

Point = tuple[float, float]
_MAX_TICKS = 6
_MAX_NIGHTS_ALL_MARKED = 45


class Series(NamedTuple):
    label: str
    points: Sequence[Point]
    style: str = "main"
    """A `main` line is solid and has marks, an `other` line is dashed, and a `limit` is dotted."""
    verdicts: Mapping[float, str] | None = None
    """If given, only the points at these x values are marked, each in its verdict's style."""


class Axis(NamedTuple):
    label: str
    format: Callable[[float], str]
    log_base: int | None = None
    low: float = 0
    high: float = 1
    """The two ends of the axis. On a logarithmic axis they are exponents."""
    ticks: Sequence[float] = ()

    def position(self, value: float) -> float:
        """Return where a value lies, as a percentage of the axis's length."""
        value = math.log(value, self.log_base) if self.log_base else value
        return round(100 * max(value - self.low, 0) / (self.high - self.low), 2)

    def fit_to(self, values: Sequence[float]) -> "Axis":
        """Choose round ends and ticks that cover the values. A linear axis starts at zero."""
        if base := self.log_base:
            low = math.floor(math.log(min(values), base) + 1e-9)
            high = max(math.ceil(math.log(max(values), base) - 1e-9), low + 1)
            powers = range(low, high + 1, math.ceil((high - low) / (_MAX_TICKS - 1)))
            return self._replace(low=low, high=high, ticks=[float(base) ** n for n in powers])
        largest = max(*values, 1)
        min_step = largest / (_MAX_TICKS - 1)
        magnitude = 10 ** max(math.floor(math.log10(min_step)), 0)
        step = next(n * magnitude for n in (1, 2, 5, 10) if n * magnitude >= min_step)
        ticks = [n * step for n in range(math.ceil(largest / step) + 1)]
        return self._replace(high=ticks[-1], ticks=ticks)


class Chart(NamedTuple):
    x: Axis
    y: Axis
    series: Sequence[Series]
    alt_text: str

    def places(self, series: Series) -> list[Point]:
        """Return each point's distance from the left and from the top, as percentages."""
        return [(self.x.position(x), round(100 - self.y.position(y), 2)) for x, y in series.points]

    def marks(self, series: Series) -> Iterator[tuple[Point, str, str]]:
        """Yield the place, tooltip and verdict of each marked point."""
        for (x, y), place in zip(series.points, self.places(series), strict=True):
            verdict = "pass" if series.verdicts is None else series.verdicts.get(x)
            if verdict and series.style == "main":
                yield place, f"{self.x.format(x)}: {self.y.format(y)}", verdict


def plot(x: Axis, y: Axis, series: Sequence[Series]) -> Chart | None:
    """Fit the axes to the series. Return None if the first series is too short to form a line."""

    def is_drawable(point: Point) -> bool:
        return (point[0] > 0 or not x.log_base) and (point[1] > 0 or not y.log_base)

    lines = [line._replace(points=sorted(filter(is_drawable, line.points))) for line in series]
    if len({point[0] for point in lines[0].points}) < 2:
        return None
    x_values, y_values = zip(*(point for line in lines for point in line.points), strict=True)
    lines = [line for line in lines if line.points]
    alt_text = f"{y.label}, against {x.label.lower()}"
    return Chart(x.fit_to(x_values), y.fit_to(y_values), lines, alt_text)


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _format_size(value: float) -> str:
    return format_size(round(value))


def format_short_size(value: float) -> str:
    return _format_size(value).replace(".0 ", " ")


def format_message_size(value: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if value >= scale:
            return f"{value / scale:.4g} {unit}"
    return f"{value:g} B"


def address_table_plot(table: AddressTable) -> Chart | None:
    node_counts = sorted({*(2**n for n in range(table.nodes.bit_length() + 1)), table.nodes})

    def line(label: str, bytes_per_node: int, style: str) -> Series:
        return Series(label, [(n, bytes_per_node * n / table.nodes) for n in node_counts], style)

    series = [line(f"This build, {plural(table.vcis, 'VCI')}", table.bytes_per_node, "main")]
    if table.fitting_vcis and table.fitting_bytes_per_node:
        label = f"With {plural(table.fitting_vcis, 'VCI')}"
        series.append(line(label, table.fitting_bytes_per_node, "other"))
    series.append(Series("Limit", [(1, table.limit), (node_counts[-1], table.limit)], "limit"))
    x = Axis(f"Nodes of {plural(table.ranks_per_node, 'rank')}", format_number, log_base=2)
    return plot(x, Axis("Minimum reserved on each node", format_short_size, log_base=10), series)


def trends(history: Sequence[tuple[str, CellResult]]) -> list[Chart]:
    """Chart a cell's sizes and build time, given its result on each night."""
    nights = [night for night, _ in history]
    library, install, build_time = [], [], []
    size_marks: dict[float, str] = {}
    time_marks: dict[float, str] = {}
    for index, (_, result) in enumerate(history):
        if metrics := result.measures:
            library.append((index, metrics.library_bytes))
            install.append((index, metrics.install_bytes))
            build_time.append((index, metrics.build_seconds))
            if result.verdict != "pass" or len(nights) <= _MAX_NIGHTS_ALL_MARKED:
                size_marks[index] = result.verdict
            # A cached install repeats the time of the build that made it, so it gets no mark.
            if not metrics.cached:
                time_marks[index] = result.verdict
    if not library:
        return []
    charts = [
        _trend(nights, Axis("Library", _format_size), library, size_marks),
        _trend(nights, Axis("Install", _format_size), install, size_marks),
    ]
    if any(seconds for _, seconds in build_time):
        charts.append(_trend(nights, Axis("Build time", format_duration), build_time, time_marks))
    return charts


def _trend(nights: list[str], y: Axis, points: Sequence[Point], marks: dict[float, str]) -> Chart:
    last, peak = len(nights) - 1, max(value for _, value in points)
    low, high = (0, last) if last else (-1, 1)  # A single night is centred.
    x = Axis("", lambda index: nights[int(index)], low=low, high=high, ticks=sorted({0, last}))
    y = y._replace(high=peak or 1, ticks=sorted({0, peak}))
    alt_text = (
        f"{y.label} over {nights[0]} to {nights[-1]}, from {y.format(points[0][1])} "
        f"to {y.format(points[-1][1])}, at most {y.format(peak)}"
    )
    return Chart(x, y, [Series("", points, verdicts=marks)], alt_text)
