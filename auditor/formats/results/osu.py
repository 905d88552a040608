"""The OSU Micro-Benchmarks. They print no last line, so a death shows only in what follows."""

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
    decimals_in,
    size_after,
)
from auditor.formats.results.lines import LONGEST_MESSAGE, Line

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
"""In the order in which they are joined, whichever order a version prints them in."""
_SETTING = re.compile(rf"#\s*({'|'.join(map(re.escape, _SETTINGS))})")
_ABOVE_THE_TITLE = re.compile(r"#\s*Number of |Warning! Limiting max")
_WRONG_DATA = re.compile("DATA VALIDATION ERROR|FAILED: .*(validation|combinations of ops)")
_TIMES = ("latency_us", "avg_latency_us", "pure_comm_us")
_RATES = ("bandwidth_mb_per_s", "bi_bandwidth_mb_per_s", "mb_per_s")
_WITHOUT_A_TABLE = re.compile("Init|Hello World")
_MESSAGE_RATE = "Multiple Bandwidth / Message Rate"

_FULL = "Min Latency(us) Max Latency(us) Iterations"
_FULL_OVERLAP = (
    "Overall(us) Compute(us) Coll. Init(us) MPI_Test(us) MPI_Wait(us) Pure Comm.(us) "
    "Min Comm.(us) Max Comm.(us) Overlap(%)"
)
_BARRIER_HEADERS = {
    (False, 1): "Avg Latency(us)",
    (False, 4): f"Avg Latency(us) {_FULL}",
    (True, 4): "Overall(us) Compute(us) Pure Comm.(us) Overlap(%)",
    (True, 9): _FULL_OVERLAP,
}
"""7.1 prints none. By whether the barrier is non-blocking, and the number of cells."""
_UNFILLED = {"Barrier Latency": "Validation", "Multi Latency": r"P\d+ Tail Lat\(us\)"}
"""Headings with nothing below them, in 5.9 and in 7.4."""

_DEFAULT_LARGEST_SIZES = {
    r"(Multi |Multi-threaded |Multi-process )?Latency( Persistent)?": 2**22,
    rf"(Bi-Directional )?Bandwidth( Persistent)?|{_MESSAGE_RATE}": 2**22,
    r"MPI_(Put|Get|Accumulate|Get_accumulate) .*": 2**22,
    r".*(All-?to-?all|Broadcast|Gather|Reduce|Scatter).* Latency": 2**20,
}
"""By name. They are the same from 5.3 to 7.5."""
_ACCELERATOR = re.compile(r"^MPI-[A-Z]+ |-(?:CUDA|ROCM|OPENACC|MANAGED|SYCL)\b")
_LIMITED = re.compile(r"Limiting max message size to: ([1-9]\d{0,18})")


def starts_in(lines: Sequence[Line]) -> list[int]:
    """Where each benchmark's output starts; in a paste that has no titles, the first header's."""
    titles = [n for n, (_, text) in enumerate(lines) if TITLE.match(text)]
    if titles:
        return [_start(lines, n, _ABOVE_THE_TITLE) for n in titles if not _is_repeated(lines, n)]
    headers = (n for n, (_, text) in enumerate(lines) if _HEADER.match(text))
    return [_start(lines, n, _SETTING) for n in islice(headers, 1)]


def _is_repeated(lines: Sequence[Line], index: int) -> bool:
    """7.1 and 7.2 print one benchmark's title twice."""
    titles = (TITLE.match(text) for _, text in lines[index - 1 : index + 1])
    return index > 0 and all(title and _MESSAGE_RATE in title[1] for title in titles)


def _start(lines: Sequence[Line], index: int, preamble: re.Pattern[str]) -> int:
    start = index
    for above in range(index - 1, -1, -1):
        if preamble.match(lines[above][1]):
            start = above
        elif lines[above][1]:
            break
    return start


class _Benchmark:
    def __init__(self, name: str, at: int, decimals: int) -> None:
        self._name, self._decimals = name, decimals
        self.bodies = [Body(Table(kind="osu", name=name, line=at), decimals)]
        self._settings: dict[str, str] = {}
        self._has_own_datatype = False
        self._first_header = ""
        """Kept only if the first datatype came below it, as from 7.1 to 7.3."""
        self._header = ""
        self._largest = _default_largest_size(name)

    @property
    def _table(self) -> Table:
        return self.bodies[-1].table

    def read(self, line: Line) -> None:
        at, text = line
        if setting := _SETTING.match(text):
            self._set(at, setting[1], " ".join(text.lstrip("#").split()).removesuffix("."))
        elif _HEADER.match(text) or text.partition("  ")[0] == "# Size":
            if self._table.columns:
                self._next_table(at)
            self._set_columns(self._corrected(text.lstrip("#")))
        else:
            if (limited := _LIMITED.search(text)) and self._largest and not self._table.rows:
                self._largest = min(self._largest, 2 ** (int(limited[1]).bit_length() - 1))
            if not self._table.rows and text[:1].isdecimal():
                self._fit_header(text.split())
            self.bodies[-1].read(line)
        if _WRONG_DATA.search(text) and self._table.complete:
            told = " ".join(text.split())[:LONGEST_MESSAGE]
            self._table.fail(at, f"It reports wrong data: {told}")

    def finish(self) -> list[Table]:
        for body in self.bodies:
            table = body.table
            if "window size: varied" in (table.setting or "") and table.complete:
                table.fail(table.line, "Its grid of window sizes is not read; run it without -V.")
            check_has_rows(table)
            body.check_end()
            check_sizes(table)
            table.default_largest_size = self._largest if BYTES in table.columns else None
        return [body.table for body in self.bodies]

    def _set(self, at: int, key: str, text: str) -> None:
        is_datatype = key == _DATATYPE
        if self._table.rows or (is_datatype and self._has_own_datatype):
            self._next_table(at)
        elif is_datatype and self._table.columns:
            self._first_header = self._header
        self._has_own_datatype |= is_datatype
        self._settings[key] = text
        self._table.setting = "; ".join(self._settings[k] for k in _SETTINGS if k in self._settings)

    def _next_table(self, at: int) -> None:
        table = Table(kind="osu", name=self._name, line=at, setting=self._table.setting)
        self.bodies.append(Body(table, self._decimals))
        self._has_own_datatype = False

    def _corrected(self, header: str) -> str:
        """With several datatypes, 7.1 and 7.2 head every table after the first as a latency,
        even one of bandwidths."""
        is_a_later_one = self._first_header and self._has_own_datatype
        return self._first_header if is_a_later_one else header

    def _set_columns(self, header: str) -> None:
        table, self._header = self._table, header
        table.columns = {key_for(heading): heading for heading in _HEADING.findall(header)}
        table.latency = next((key for key in _TIMES if key in table.columns), None)
        table.bandwidth = next((key for key in _RATES if key in table.columns), None)

    def _fit_header(self, cells: list[str]) -> None:
        """To the cells of the first row. Some versions print no header, or one with fewer or more
        columns than their rows have."""
        figure = rf"\d+\.\d{{{self._decimals}}}"
        if not all(re.fullmatch(rf"\d{{1,30}}|{figure}", c) or OUTCOME.fullmatch(c) for c in cells):
            return
        if cells[0].isdecimal():
            following = size_after(int(cells[0]))
            if any(c.isdecimal() and c.endswith(following) for c in cells[1:-1]):
                return  # Two rows share the line.
        if not self._table.columns and "Barrier" in self._name:
            if any(each.text[0].isdecimal() for each in self._table.messages):
                return  # This may be the second half of the row.
            is_non_blocking = "Non-blocking" in self._name
            self._set_columns(_BARRIER_HEADERS.get((is_non_blocking, len(cells)), ""))
        elif not self._table.columns and len(self.bodies) > 1:
            self._set_columns(self._header)
        if unfilled := _UNFILLED.get(self._name):
            header = re.sub(unfilled, "", self._header)
            if len(_HEADING.findall(header)) == len(cells):
                self._set_columns(header)
        surplus = cells[len(self._table.columns) :]
        if self._table.columns and surplus and not surplus[0].isdecimal():
            headings = [_FULL] if [c.isdecimal() for c in surplus[:3]] == [0, 0, 1] else []
            for place, cell in enumerate(surplus[3 * len(headings) :], 1):
                headings.append(VALIDATION.title() if cell.isalpha() else f"other_{place}")
            self._set_columns(" ".join([self._header, *headings]))


def read_osu(lines: Sequence[Line]) -> list[Table]:
    """The lines are those of one benchmark, from one of `starts_in`."""
    titles = ((at, title[1]) for at, text in lines if (title := TITLE.match(text)))
    at, name = next(titles, (lines[0][0], "OSU"))
    name = name.removeprefix("MPI ")
    benchmark = _Benchmark(name, at, decimals_in(lines))
    for line in lines:
        if not TITLE.match(line[1]):
            benchmark.read(line)
    if _WITHOUT_A_TABLE.fullmatch(name) and benchmark.bodies[0].table.complete:
        return []
    return benchmark.finish()


def _default_largest_size(name: str) -> int | None:
    plain = _ACCELERATOR.sub("", name)
    if "CCL" in plain:
        return None
    sizes = _DEFAULT_LARGEST_SIZES.items()
    return next((size for names, size in sizes if re.fullmatch(names, plain, re.IGNORECASE)), None)
