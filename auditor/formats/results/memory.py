"""A table of memory against nodes, as a spreadsheet or a person writes it."""

import csv
import re
from collections.abc import Sequence

from auditor.core.model.tables import MEMORY, NODES, Table
from auditor.core.units import parse_size
from auditor.formats.results.lines import Line, number

_NODES = re.compile(r"(#|n|no\.?|num|number of)?[ _]?nodes?([ _]count)?", re.IGNORECASE)
_UNIT = re.compile(r"(?<![a-z])([kmgt]i?b|bytes)(?![a-z])", re.IGNORECASE)
_OF_MEMORY = re.compile("mem|rss|usage", re.IGNORECASE)
_PER = re.compile(r"(?:per[ _-]|/ ?)(socket|node|rank|process|core)", re.IGNORECASE)
_DELIMITERS = "\t;|, "


class TableError(ValueError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


def read_memory(lines: Sequence[Line]) -> list[Table]:
    """One table for each column of memory."""
    for index, (at, text) in enumerate(lines):
        for delimiter in filter(text.__contains__, _DELIMITERS if "node" in text.lower() else ""):
            headings = _cells(text, delimiter)
            nodes = next((n for n, each in enumerate(headings) if _NODES.fullmatch(each)), None)
            columns = [n for n, h in enumerate(headings) if _UNIT.search(h) or _OF_MEMORY.search(h)]
            if nodes is not None and columns:
                body = [(line, _cells(row, delimiter)) for line, row in lines[index + 1 :]]
                rows = [(line, cells) for line, cells in body if _is_data(cells)]
                return [_table(at, headings, nodes, column, rows) for column in columns]
    return []


def _cells(text: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return re.split(r"\s+(?![\[(]|[kKMGT]i?B(?:\s|$))", text)
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_data(cells: list[str]) -> bool:
    """Not a rule, a comment or a line of prose."""
    filled = list(filter(None, cells))
    return bool(filled) and filled[0][0] != "#" and any(cell[0].isdecimal() for cell in filled[:2])


def _table(
    at: int, headings: list[str], nodes: int, column: int, rows: list[tuple[int, list[str]]]
) -> Table:
    heading = headings[column]
    per, unit = _PER.search(heading), _UNIT.search(heading)
    table = Table(kind="memory", name=heading, line=at, columns={NODES: "Nodes", MEMORY: "Memory"})
    table.setting = f"per {per[1].lower()}" if per else None
    for line, cells in rows:
        if len(cells) <= max(nodes, column) or any(cells[len(headings) :]):
            raise TableError(line, f"has {len(cells)} cells under {len(headings)} headings")
        if not re.fullmatch(r"[1-9]\d{0,8}(\.0{1,2})?", cells[nodes]):
            raise TableError(line, f"{cells[nodes]!r} is not a count of nodes; write it like 1024")
        if cells[column]:
            size = _size(line, cells[column], unit[1] if unit else None)
            table.rows.append({NODES: int(float(cells[nodes])), MEMORY: size})
    if len({row[NODES] for row in table.rows}) < 2:
        raise TableError(at, f"{heading} needs figures for two counts of nodes, or more")
    table.rows.sort(key=lambda row: int(row[NODES] or 0))
    return table


def _size(line: int, cell: str, unit: str | None) -> int:
    if re.match(r"[1-9]\d{0,2},\d{3}(?![\d.,])", cell):
        raise TableError(line, f"the comma in {cell!r} may mark thousands or decimals; use a point")
    figure = re.sub(r"^(\d+),(\d+)(?![\d.,])", r"\1.\2", cell).replace(",", "")
    if (plain := number(figure)) is not None:
        if not unit:
            raise TableError(line, f"{cell!r} has no unit; name one in the heading, as memory_gb")
        figure = f"{plain:f}{unit.lower().replace('bytes', '')}"
    try:
        return parse_size(figure[:40])
    except ValueError:
        raise TableError(line, f"{cell!r} is not a size; write it like 22.5 or 22.5 GB") from None
