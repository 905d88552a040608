"""The install as nested boxes, laid out here so that the page needs no script."""

from dataclasses import dataclass
from typing import Any

import squarify

from auditor.inventory.facts import File
from auditor.report.parts import Part, parts
from auditor.units import count

_WIDTH, _HEIGHT = 200.0, 90.0
_SMALLEST_SHARE = 0.01


@dataclass(frozen=True)
class Box:
    """Positions are percentages of the box around it."""

    part: Part
    left: float
    top: float
    width: float
    height: float
    children: list["Box"]


def treemap(largest_first: list[File]) -> list[Box]:
    total = sum(file.bytes for file in largest_first)
    shown = [file for file in largest_first if file.bytes > total * _SMALLEST_SHARE]
    nested = [(Part(file.name, "file", file.bytes), parts(file)) for file in shown]
    if rest := total - sum(file.bytes for file in shown):
        label = count(len(largest_first) - len(shown), "smaller file")
        nested.append((Part(label, "other", rest), []))
    return _lay_out(sorted(nested, key=lambda each: -each[0].bytes), _WIDTH, _HEIGHT)


def _lay_out(nested: list[tuple[Part, list[Part]]], width: float, height: float) -> list[Box]:
    if not nested:
        return []
    areas = squarify.normalize_sizes([part.bytes for part, _ in nested], width, height)
    places: list[dict[str, Any]] = squarify.squarify(areas, 0, 0, width, height)
    return [
        Box(
            part,
            left=100 * place["x"] / width,
            top=100 * place["y"] / height,
            width=100 * place["dx"] / width,
            height=100 * place["dy"] / height,
            children=_lay_out([(child, []) for child in children], place["dx"], place["dy"]),
        )
        for (part, children), place in zip(nested, places, strict=True)
    ]
