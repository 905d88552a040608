"""Parse OSU Micro-Benchmarks output. It has no closing line, so only later text shows a crash."""

import re
from collections.abc import Sequence
from itertools import islice

from auditor.core.model.tables import BYTES, Table, key_for
from auditor.formats.results.body import (
    OUTCOME,
    VALIDATION,
    Body,
    check_has_rows,
    check_sizes,
    detect_decimals,
    excerpt,
    next_size,
)
from auditor.formats.results.lines import Line

TITLE = re.compile(r"#?\s*OSU ((?:MPI|[NRX]CCL).*?) Test(?: v\d\S*)?$")
_HEADING = re.compile(
    r"(?:Transmit )?Size|Iterations|Validation|Messages/s|MB/s"
    r"|[A-Z][^()]{0,80}?\s?\((?:us|MB/s|%)\)|\S+"
)
_HEADER = re.compile(r"#?\s*(?=Size\s|Avg Latency|Overall\(us\)).*(\(us\)|MB/s)")
_DATATYPE = "Datatype: "
_SETTINGS = (
    "Number of Sender threads",
    "Number of Receiver threads",
    "Number of forked processes in sender",
    "Number of forked processes in receiver",
    "Send Buffer on ",
    "[ pairs",
    "Window creation: ",
    "Synchronization: ",
    _DATATYPE,
    "Rank 0 Memory on ",
)
"""Settings are joined in this order, whatever order an OSU version prints them in."""
_SETTING = re.compile(rf"#\s*({'|'.join(map(re.escape, _SETTINGS))})")
_ABOVE_TITLE = re.compile(r"#\s*Number of |Warning! Limiting max")
_WRONG_DATA = re.compile("DATA VALIDATION ERROR|FAILED: .*(validation|combinations of ops)")
_LATENCY_KEYS = ("latency_us", "avg_latency_us", "pure_comm_us")
_BANDWIDTH_KEYS = ("bandwidth_mb_per_s", "bi_bandwidth_mb_per_s", "mb_per_s")
_NO_TABLE = re.compile("Init|Hello World")
_MESSAGE_RATE = "Multiple Bandwidth / Message Rate"

_FULL_STATISTICS = "Min Latency(us) Max Latency(us) Iterations"
_BARRIER_HEADERS = {
    (False, 1): "Avg Latency(us)",
    (False, 4): f"Avg Latency(us) {_FULL_STATISTICS}",
    (True, 4): "Overall(us) Compute(us) Pure Comm.(us) Overlap(%)",
    (True, 9): "Overall(us) Compute(us) Coll. Init(us) MPI_Test(us) MPI_Wait(us) Pure Comm.(us) "
    "Min Comm.(us) Max Comm.(us) Overlap(%)",
}
"""The barrier headers that OSU 7.1 omits, keyed by (is non-blocking, number of cells)."""
_EMPTY_COLUMNS = {"Barrier Latency": "Validation", "Multi Latency": r"P\d+ Tail Lat\(us\)"}
"""Headings that OSU 5.9 and 7.4 print with no values below them."""

_DEFAULT_LARGEST_SIZES = {
    r"(Multi |Multi-threaded |Multi-process )?Latency( Persistent)?": 2**22,
    rf"(Bi-Directional )?Bandwidth( Persistent)?|{_MESSAGE_RATE}": 2**22,
    r"MPI_(Put|Get|Accumulate|Get_accumulate) .*": 2**22,
    r".*(All-?to-?all|Broadcast|Gather|Reduce|Scatter).* Latency": 2**20,
}
"""The default largest message size by benchmark name, unchanged from OSU 5.3 to 7.5."""
_ACCELERATOR = re.compile(r"^MPI-[A-Z]+ |-(?:CUDA|ROCM|OPENACC|MANAGED|SYCL)\b")
_LIMITED = re.compile(r"Limiting max message size to: ([1-9]\d{0,18})")


def find_starts(lines: Sequence[Line]) -> list[int]:
    """Find the index at which each benchmark starts. With no titles, use the first header."""
    titles = [n for n, (_, text) in enumerate(lines) if TITLE.match(text)]
    if titles:
        unique = (index for index in titles if not _is_repeated_title(lines, index))
        return [_include_preamble(lines, index, _ABOVE_TITLE) for index in unique]
    headers = (n for n, (_, text) in enumerate(lines) if _HEADER.match(text))
    return [_include_preamble(lines, n, _SETTING) for n in islice(headers, 1)]


def _is_repeated_title(lines: Sequence[Line], index: int) -> bool:
    """OSU 7.1 and 7.2 print the title of the message rate benchmark twice."""
    titles = (TITLE.match(text) for _, text in lines[index - 1 : index + 1])
    return index > 0 and all(title and _MESSAGE_RATE in title[1] for title in titles)


def _include_preamble(lines: Sequence[Line], index: int, preamble: re.Pattern[str]) -> int:
    start = index
    for above in range(index - 1, -1, -1):
        if preamble.match(lines[above][1]):
            start = above
        elif lines[above][1]:
            break
    return start


class _Benchmark:
    def __init__(self, name: str, lineno: int, decimals: int) -> None:
        self._name, self._decimals = name, decimals
        self.bodies = [Body(Table(kind="osu", name=name, line=lineno), decimals)]
        self._settings: dict[str, str] = {}
        self._table_has_datatype = False
        self._first_header = ""
        """Set only if the first datatype was printed below the header, as in OSU 7.1 to 7.3."""
        self._header = ""
        self._largest_size = _default_largest_size(name)

    @property
    def _table(self) -> Table:
        return self.bodies[-1].table

    def read(self, line: Line) -> None:
        lineno, text = line
        if setting := _SETTING.match(text):
            self._add_setting(lineno, setting[1], text)
        elif _HEADER.match(text) or text.partition("  ")[0] == "# Size":
            if self._table.columns:
                self._next_table(lineno)
            # OSU 7.1 and 7.2 give later datatypes a latency header, even in a bandwidth benchmark.
            is_later_datatype = self._first_header and self._table_has_datatype
            self._set_columns(self._first_header if is_later_datatype else text.lstrip("#"))
        else:
            if (limited := _LIMITED.search(text)) and self._largest_size and not self._table.rows:
                power_of_two = 2 ** (int(limited[1]).bit_length() - 1)
                self._largest_size = min(self._largest_size, power_of_two)
            if not self._table.rows and text[:1].isdecimal():
                self._fit_header(text.split())
            self.bodies[-1].read(line)
        if _WRONG_DATA.search(text) and self._table.complete:
            self._table.fail(lineno, f"The benchmark reports wrong data: {excerpt(text)}")

    def finish(self) -> list[Table]:
        for body in self.bodies:
            table = body.table
            if "window size: varied" in (table.setting or "") and table.complete:
                table.fail(table.line, "Varied window sizes are not supported; rerun without -V.")
            check_has_rows(table)
            body.check_end()
            check_sizes(table)
            table.default_largest_size = self._largest_size if BYTES in table.columns else None
        return [body.table for body in self.bodies]

    def _add_setting(self, lineno: int, key: str, text: str) -> None:
        is_datatype = key == _DATATYPE
        if self._table.rows or (is_datatype and self._table_has_datatype):
            self._next_table(lineno)
        elif is_datatype and self._table.columns:
            self._first_header = self._header
        self._table_has_datatype |= is_datatype
        self._settings[key] = " ".join(text.lstrip("#").split()).removesuffix(".")
        self._table.setting = "; ".join(self._settings[k] for k in _SETTINGS if k in self._settings)

    def _next_table(self, lineno: int) -> None:
        table = Table(kind="osu", name=self._name, line=lineno, setting=self._table.setting)
        self.bodies.append(Body(table, self._decimals))
        self._table_has_datatype = False

    def _set_columns(self, header: str) -> None:
        table, self._header = self._table, header
        table.columns = {key_for(heading): heading for heading in _HEADING.findall(header)}
        table.latency = next((key for key in _LATENCY_KEYS if key in table.columns), None)
        table.bandwidth = next((key for key in _BANDWIDTH_KEYS if key in table.columns), None)

    def _fit_header(self, cells: list[str]) -> None:
        """Fit the header to the first row, since some versions omit it or miscount its columns."""
        numeric = rf"\d{{1,30}}|\d+\.\d{{{self._decimals}}}"
        if not all(re.fullmatch(numeric, cell) or OUTCOME.fullmatch(cell) for cell in cells):
            return
        if cells[0].isdecimal():
            expected_size = next_size(int(cells[0]))
            if any(cell.isdecimal() and cell.endswith(expected_size) for cell in cells[1:-1]):
                return  # Two rows share the line.
        if not self._table.columns and "Barrier" in self._name:
            if any(message.text[0].isdecimal() for message in self._table.messages):
                return  # This may be the second half of the row.
            is_non_blocking = "Non-blocking" in self._name
            self._set_columns(_BARRIER_HEADERS.get((is_non_blocking, len(cells)), ""))
        elif not self._table.columns and len(self.bodies) > 1:
            self._set_columns(self._header)
        if empty_column := _EMPTY_COLUMNS.get(self._name):
            header = re.sub(empty_column, "", self._header)
            if len(_HEADING.findall(header)) == len(cells):
                self._set_columns(header)
        surplus = cells[len(self._table.columns) :]
        if self._table.columns and surplus and not surplus[0].isdecimal():
            has_statistics = [cell.isdecimal() for cell in surplus[:3]] == [False, False, True]
            headings = [_FULL_STATISTICS] if has_statistics else []
            for position, cell in enumerate(surplus[3:] if has_statistics else surplus, 1):
                headings.append(VALIDATION.title() if cell.isalpha() else f"other_{position}")
            self._set_columns(" ".join([self._header, *headings]))


def read_osu(lines: Sequence[Line]) -> list[Table]:
    """Parse the lines of one benchmark, which begin at an index from `find_starts`."""
    titles = ((lineno, title[1]) for lineno, text in lines if (title := TITLE.match(text)))
    lineno, name = next(titles, (lines[0][0], "OSU"))
    name = name.removeprefix("MPI ")
    benchmark = _Benchmark(name, lineno, detect_decimals(lines))
    for line in lines:
        if not TITLE.match(line[1]):
            benchmark.read(line)
    if _NO_TABLE.fullmatch(name) and benchmark.bodies[0].table.complete:
        return []
    return benchmark.finish()


def _default_largest_size(name: str) -> int | None:
    name = _ACCELERATOR.sub("", name)
    if "CCL" in name:
        return None
    sizes = _DEFAULT_LARGEST_SIZES.items()
    return next((size for regex, size in sizes if re.fullmatch(regex, name, re.IGNORECASE)), None)
