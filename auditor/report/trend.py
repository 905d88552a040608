"""A figure night by night, as the coordinates of a chart whose scale starts at zero."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from auditor.release.results import CellResult, Measures
from auditor.units import format_duration, format_size

_MOST_PLAIN_MARKS = 45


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
    figure: Callable[[Measures], float],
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
        stands_out = result.verdict != "pass" or len(results) <= _MOST_PLAIN_MARKS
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
