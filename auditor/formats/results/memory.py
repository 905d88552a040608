"""Parse a table of memory use by node count, exported from a spreadsheet or written by hand."""

import csv
import re
from collections.abc import Sequence

from auditor.core.errors import UsageError
from auditor.core.model.tables import MEMORY, NODES, Table
from auditor.core.units import parse_size
from auditor.formats.results.lines import Line, number

_NODES = re.compile(r"(#|n|no\.?|num|number of)?[ _]?nodes?([ _]count)?", re.IGNORECASE)
_UNIT = re.compile(r"(?<![a-z])([kmgt]i?b|bytes)(?![a-z])", re.IGNORECASE)
_MEMORY_HEADING = re.compile(f"mem|rss|usage|{_UNIT.pattern}", re.IGNORECASE)
_PER = re.compile(r"(?:per[ _-]|/ ?)(socket|node|rank|process|core)", re.IGNORECASE)
_DELIMITERS = "\t;|, "
_COLUMNS = {NODES: "Nodes", MEMORY: "Memory"}
_Row = tuple[int, list[str]]  # The line number and the cells.


def read_memory(lines: Sequence[Line], source: str) -> list[Table]:
    """Return one table for each memory column."""
    for index, (lineno, text) in enumerate(lines):
        if "node" not in text.lower():
            continue
        for delimiter in (character for character in _DELIMITERS if character in text):
            headings = _split_cells(text, delimiter)
            nodes = next((n for n, cell in enumerate(headings) if _NODES.fullmatch(cell)), None)
            columns = [n for n, cell in enumerate(headings) if _MEMORY_HEADING.search(cell)]
            if nodes is not None and columns:
                body = [(n, _split_cells(row, delimiter)) for n, row in lines[index + 1 :]]
                rows = [(n, cells) for n, cells in body if _is_data(cells)]
                return [_build_table(source, (lineno, headings), rows, nodes, n) for n in columns]
    return []


def _split_cells(text: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return re.split(r"\s+(?![\[(]|[kKMGT]i?B(?:\s|$))", text)
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_data(cells: list[str]) -> bool:
    """Exclude separator lines, comments and prose."""
    filled = list(filter(None, cells))
    return bool(filled) and filled[0][0] != "#" and any(cell[0].isdecimal() for cell in filled[:2])


def _build_table(source: str, header: _Row, rows: list[_Row], nodes: int, column: int) -> Table:
    """`nodes` and `column` are the indexes of the node count and of the memory value."""
    lineno, headings = header
    heading = headings[column]
    per, unit = _PER.search(heading), _UNIT.search(heading)
    table = Table(kind="memory", name=heading, line=lineno, columns=_COLUMNS)
    table.setting = f"per {per[1].lower()}" if per else None
    for row_lineno, cells in rows:
        where = f"{source}:{row_lineno}"
        if len(cells) <= max(nodes, column) or any(cells[len(headings) :]):
            raise UsageError(f"{where}: has {len(cells)} cells under {len(headings)} headings")
        if not re.fullmatch(r"[1-9]\d{0,8}(\.0{1,2})?", cells[nodes]):
            raise UsageError(f"{where}: {cells[nodes]!r} is not a node count; write it like 1024")
        if cells[column]:
            size = _parse_cell_size(where, cells[column], unit[1] if unit else None)
            table.rows.append({NODES: int(float(cells[nodes])), MEMORY: size})
    if len({row[NODES] for row in table.rows}) < 2:
        raise UsageError(f"{source}:{lineno}: {heading} needs values for at least two node counts")
    table.rows.sort(key=lambda row: int(row[NODES] or 0))
    return table


def _parse_cell_size(where: str, cell: str, unit: str | None) -> int:
    if re.match(r"[1-9]\d{0,2},\d{3}(?![\d.,])", cell):
        raise UsageError(f"{where}: a comma in {cell!r} may mark thousands or decimals; use a dot")
    text = re.sub(r"^(\d+),(\d+)(?![\d.,])", r"\1.\2", cell).replace(",", "")
    if (value := number(text)) is not None:
        if not unit:
            raise UsageError(f"{where}: {cell!r} has no unit; use a heading like memory_gb")
        text = f"{value:f}{unit.lower().replace('bytes', '')}"
    try:
        return parse_size(text[:40])
    except ValueError:
        raise UsageError(f"{where}: {cell!r} is not a size like 22.5 or 22.5 GB") from None
