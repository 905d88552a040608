"""The OSU Micro-Benchmarks. They print no last line, so a death shows only in what follows."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise

from auditor.formats.results.lines import Line, add_message, add_row, is_an_error
from auditor.formats.results.table import BYTES, Table, key_for

TITLE = re.compile(r"#?\s*OSU (MPI.*?) Test(?: v\d\S*)?$")
_HEADING = re.compile(
    r"Size|Iterations|Validation|Messages/s|MB/s|[A-Z][^()]{0,80}?\s?\((?:us|MB/s|%)\)|\S+"
)
_HEADER = re.compile(r"#?\s*(Size\s|Avg Latency|Overall\(us\))")
_UNIT = re.compile(r"\(us\)|MB/s")
_SETTING = re.compile(r"#\s*(Datatype: |Send Buffer on |\[ pairs|Window creation|Synchronization)")
_WRONG_DATA = "DATA VALIDATION ERROR"
_TIMES = ("latency_us", "avg_latency_us", "pure_comm_us")
_RATES = ("bandwidth_mb_per_s", "bi_bandwidth_mb_per_s", "mb_per_s")
_WITHOUT_A_TABLE = re.compile("^(Init|Hello World)$")
_VALIDATION = "validation"


def starts_in(lines: Sequence[Line]) -> list[int]:
    """Its titles or, in a paste that has none, the first header."""
    titles = [n for n, (_, text) in enumerate(lines) if TITLE.match(text)]
    headers = (n for n, (_, text) in enumerate(lines) if _HEADER.match(text) and _UNIT.search(text))
    return titles or list(islice(headers, 1))


def read_osu(lines: Sequence[Line]) -> list[Table]:
    """The lines start at a title or a header, and hold no other title."""
    start, first = lines[0]
    title = TITLE.match(first)
    name = re.sub("^MPI ", "", title[1]) if title else "OSU"
    tables: list[Table] = [Table(kind="osu", name=name, line=start)]
    rows: list[Line] = []
    error: Line | None = None
    settings: dict[str, str] = {}
    for line in lines[1:] if title else lines:
        at, text = line
        table = tables[-1]
        if setting := _SETTING.match(text):
            settings[setting[1]] = " ".join(text.lstrip("#").split()).removesuffix(".")
        elif _HEADER.match(text):
            if table.columns:
                _check_end(table, rows, error)
                rows = []
                tables.append(table := Table(kind="osu", name=name, line=at))
            _set_columns(table, text.lstrip("#"))
            table.setting = "; ".join(settings.values()) or None
        elif _is_row(table, line):
            rows.append(line)
            error = None
        elif not text.startswith("#"):
            error = line if is_an_error(text) else error
            add_message(table, line)
        if _WRONG_DATA in text and table.complete:
            table.fail(at, f"It reports wrong data: {' '.join(text.split())}")
    if _WITHOUT_A_TABLE.search(name) and tables[0].complete:
        return []
    for table in tables:
        _check_sizes(table)
    _check_end(tables[-1], rows, error)
    return tables


def _set_columns(table: Table, header: str) -> None:
    table.columns = {key_for(heading): heading for heading in _HEADING.findall(header)}
    table.latency = next((key for key in _TIMES if key in table.columns), None)
    table.bandwidth = next((key for key in _RATES if key in table.columns), None)


def _is_row(table: Table, line: Line) -> bool:
    outcome = re.search(r"\s(Pass|Fail)\w*", line[1]) if _VALIDATION in table.columns else None
    figures = line[1].replace(outcome.group(), " ") if outcome else line[1]
    keys, before = [key for key in table.columns if key != _VALIDATION], len(table.rows)
    if not keys or not add_row(table, (line[0], figures), keys):
        return False
    if outcome and len(table.rows) > before:
        table.rows[-1][_VALIDATION] = outcome[1].lower()
        if outcome[1] == "Fail" and table.complete:
            table.fail(line[0], f"It reports wrong data: {' '.join(line[1].split())}")
    return True


def _check_sizes(table: Table) -> None:
    if not table.rows and table.complete:
        table.fail(table.line, "It has no rows.")
    steps = list(pairwise(size for _, size in table.figures(BYTES) if size))
    doubles = sum(after == 2 * before for before, after in steps)
    for before, after in steps if doubles > len(steps) / 2 else ():
        if after > 2 * before:
            table.fail(table.line, f"The row for {2 * before:,} bytes is missing.")


def _check_end(table: Table, rows: list[Line], error: Line | None) -> None:
    if not rows or not table.complete:
        return
    at, last = rows[-1]
    if error:
        table.fail(error[0], f"Its rows end at an error: {error[1][:300]}")
    decimals = [len(text.split()[-1].partition(".")[2]) for _, text in rows[-2:]]
    is_plain = all(re.fullmatch(r"[\d\s.]+", text) for _, text in rows[-2:])
    if is_plain and decimals[-1] < decimals[0] and table.rows:
        table.rows.pop()
        table.fail(at, f"The row `{' '.join(last.split())}` is cut short.")
