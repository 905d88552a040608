"""Lay out line charts: benchmark curves, and a figure's trend over nights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from auditor.core.model.audit import AddressTable
from auditor.core.model.history import CellMetrics, CellResult
from auditor.core.units import format_duration, format_size, plural

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 440, 250, 62, 414, 10, 208
_MAX_TICKS = 6
Point = tuple[float, float]
_MAX_PLAIN_MARKS = 45


class Series(NamedTuple):
    label: str
    points: Sequence[Point]
    style: str = "main"
    """`main` has marks, `other` is dashed, and `limit` is dotted."""


class Axis(NamedTuple):
    label: str
    told: Callable[[float], str]
    base: int | None = None
    """Of a logarithmic one."""


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[tuple[Series, list[tuple[float, float, str]]]]


def plot(x: Axis, y: Axis, series: Sequence[Series]) -> Plot | None:
    """None unless the first has two points that can be drawn."""

    def can_be_drawn(point: Point) -> bool:
        return all(value > 0 or not axis.base for value, axis in zip(point, (x, y), strict=True))

    series = [each._replace(points=sorted(filter(can_be_drawn, each.points))) for each in series]
    if len({across for across, _ in series[0].points}) < 2:
        return None
    points = [point for each in series for point in each.points]
    across, x_ticks = _scale(x, [point[0] for point in points], LEFT, RIGHT)
    up, y_ticks = _scale(y, [point[1] for point in points], BOTTOM, TOP)
    lines = [
        (each, [(across(a), up(b), f"{x.told(a)}: {y.told(b)}") for a, b in each.points])
        for each in series
        if each.points
    ]
    return Plot(y.label, x.label, x_ticks, y_ticks, lines)


def _scale(
    axis: Axis, values: list[float], start: int, end: int
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    def along(value: float) -> float:
        return math.log(value, axis.base) if axis.base else value

    if axis.base:
        low = math.floor(along(min(values)) + 1e-9)
        high = max(math.ceil(along(max(values)) - 1e-9), low + 1)
        stride = math.ceil((high - low) / (_MAX_TICKS - 1))
        marks = [float(axis.base) ** power for power in range(low, high + 1, stride)]
        first, last = float(low), float(high)
    else:
        rough = max(*values, 1) / (_MAX_TICKS - 1)
        unit = 10 ** max(math.floor(math.log10(rough)), 0)
        step = next(n * unit for n in (1, 2, 5, 10) if n * unit >= rough)
        marks = [n * step for n in range(math.ceil(max(*values, 1) / step) + 1)]
        first, last = 0, marks[-1]

    def place(value: float) -> float:
        return round(start + (end - start) * (max(along(value), first) - first) / (last - first), 1)

    return place, [(place(mark), axis.told(mark)) for mark in marks]


def plain(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def size(value: float) -> str:
    return format_size(round(value)).replace(".0 ", " ")


def message_size(value: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if value >= scale:
            return f"{value / scale:.4g} {unit}"
    return f"{value:g} B"


def address_table_plot(table: AddressTable) -> Plot | None:
    steps = sorted({*(2**n for n in range(table.nodes.bit_length() + 1)), table.nodes})

    def line(label: str, at_scale: int, style: str) -> Series:
        return Series(label, [(n, at_scale * n / table.nodes) for n in steps], style)

    series = [line(f"This build, {plural(table.vcis, 'VCI')}", table.bytes_per_node, "main")]
    if table.fitting_vcis and table.fitting_bytes_per_node:
        fewer = f"With {plural(table.fitting_vcis, 'VCI')}"
        series.append(line(fewer, table.fitting_bytes_per_node, "other"))
    series.append(Series("The limit", [(n, table.limit) for n in (1, steps[-1])], "limit"))
    nodes = Axis(f"Nodes of {plural(table.ranks_per_node, 'rank')}", plain, 2)
    return plot(nodes, Axis("Reserved on each node, at least", size, 10), series)


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    verdict: str
    label: str


@dataclass(frozen=True)
class Trend:
    """On a canvas of 100 by 100."""

    title: str
    line: str
    area: str
    marks: list[Mark]
    first: str
    last: str
    top: str
    nights: tuple[str, str]


def trends(results: Sequence[tuple[str, CellResult]]) -> list[Trend]:
    """A night that took its install from the cache keeps that build's time, and has no mark."""
    if not any(result.measures for _, result in results):
        return []
    return [
        _trend("Library", results, lambda m: m.library_bytes, _size),
        _trend("Install", results, lambda m: m.install_bytes, _size),
        _trend("Build time", results, lambda m: m.build_seconds, format_duration, built_only=True),
    ]


def _size(value: float) -> str:
    return format_size(int(value))


def _trend(
    title: str,
    results: Sequence[tuple[str, CellResult]],
    figure: Callable[[CellMetrics], float],
    told: Callable[[float], str],
    *,
    built_only: bool = False,
) -> Trend:
    values = [figure(result.measures) for _, result in results if result.measures]
    top, points, marks = max(values) or 1, [], []
    for number, (night, result) in enumerate(results):
        if not (measures := result.measures):
            continue
        x = round(100 * number / (len(results) - 1), 2) if len(results) > 1 else 50
        y = round(100 - 100 * figure(measures) / top, 1)
        points.append((x, y))
        stands_out = result.verdict != "pass" or len(results) <= _MAX_PLAIN_MARKS
        if not measures.cached if built_only else stands_out:
            marks.append(Mark(x, y, result.verdict, f"{night}: {told(figure(measures))}"))
    line = " ".join(f"{x},{y}" for x, y in [points[0], *points])
    return Trend(
        title=title,
        line=line,
        area=f"{points[0][0]},100 {line} {points[-1][0]},100",
        marks=marks,
        first=told(values[0]),
        last=told(values[-1]),
        top=told(max(values)),
        nights=(results[0][0], results[-1][0]),
    )
