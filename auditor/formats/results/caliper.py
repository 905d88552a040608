"""Caliper's mpi-report, with or without its header."""

import re
from collections.abc import Sequence

from auditor.core.model.tables import Row, Table, key_for
from auditor.formats.results.lines import Line, number

_HEADINGS = ("Function", "Count (min)", "Count (max)", "Time (min)", "Time (max)", "Time (avg)")
_COLUMNS = {key_for(heading): heading for heading in (*_HEADINGS, "Time %")}
_HEADER = re.compile(r"Function\s+Count \(min\)")
_ROW = re.compile(r"(P?MPIX?_\w+\s+)?(\d+\s+){2}([\d.e+-]+\s+){3}[\d.e+-]+")
START = re.compile(rf"{_HEADER.pattern}|(P?MPIX?_\w+\s+)?(\d+\s+){{2}}(\d+\.\d{{6}}\s*){{4}}$")
"""Its header, or a row with the six decimals that no benchmark prints."""
_CUT_ROW = re.compile(r"P?MPIX?_\w+(\s+[\d.]+){1,5}")


def read_caliper(lines: Sequence[Line]) -> list[Table]:
    tables = [table := _new()]
    functions: set[object] = set()
    for at, text in lines:
        row = _row(text)
        if _HEADER.match(text) or (row and row["function"] in functions):
            tables.append(table := _new())
            functions.clear()
        if row:
            functions.add(row["function"])
            table.rows.append(row)
            table.line = table.line or at
        elif _CUT_ROW.fullmatch(text):
            table.fail(at, f"The row `{' '.join(text.split())}` is cut short.")
    return [table for table in tables if any(row["function"] for row in table.rows)]


def _new() -> Table:
    return Table(kind="caliper", name="mpi-report", columns=_COLUMNS)


def _row(text: str) -> Row | None:
    """The row that has no name is the time outside MPI."""
    if not (found := _ROW.fullmatch(text)):
        return None
    figures = list(map(number, text.split()[-6:]))
    name = found[1].strip() if found[1] else None
    return None if None in figures else dict(zip(_COLUMNS, [name, *figures], strict=True))
