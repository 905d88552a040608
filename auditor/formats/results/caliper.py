"""Parse Caliper's mpi-report, with or without its header."""

import re
from collections.abc import Sequence

from auditor.core.model.tables import Row, Table, key_for
from auditor.formats.results.lines import Line, number

_HEADINGS = ("Function", "Count (min)", "Count (max)", "Time (min)", "Time (max)", "Time (avg)")
_COLUMNS = {key_for(heading): heading for heading in (*_HEADINGS, "Time %")}
_HEADER = re.compile(r"Function\s+Count \(min\)")
_ROW = re.compile(r"(P?MPIX?_\w+\s+)?(\d+\s+){2}([\d.e+-]+\s+){3}[\d.e+-]+")
START = re.compile(rf"{_HEADER.pattern}|(P?MPIX?_\w+\s+)?(\d+\s+){{2}}(\d+\.\d{{6}}\s*){{4}}$")
"""Matches the report's header, or a row with six decimals, which no benchmark prints."""
_TRUNCATED_ROW = re.compile(r"P?MPIX?_\w+(\s+[\d.]+){1,5}")


def read_caliper(lines: Sequence[Line]) -> list[Table]:
    tables = [table := _new_table()]
    functions: set[object] = set()
    for lineno, text in lines:
        row = _parse_row(text)
        if _HEADER.match(text) or (row and row["function"] in functions):
            tables.append(table := _new_table())
            functions.clear()
        if row:
            functions.add(row["function"])
            table.rows.append(row)
            table.line = table.line or lineno
        elif _TRUNCATED_ROW.fullmatch(text):
            table.fail(lineno, f"The row `{' '.join(text.split())}` is cut short.")
    return [table for table in tables if any(row["function"] for row in table.rows)]


def _new_table() -> Table:
    return Table(kind="caliper", name="mpi-report", columns=_COLUMNS)


def _parse_row(text: str) -> Row | None:
    """Parse a row. The one with no function name is the time spent outside MPI."""
    if not (match := _ROW.fullmatch(text)):
        return None
    values = list(map(number, text.split()[-6:]))
    name = match[1].strip() if match[1] else None
    return None if None in values else dict(zip(_COLUMNS, [name, *values], strict=True))
