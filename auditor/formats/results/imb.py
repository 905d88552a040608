"""Parse the output of the Intel MPI Benchmarks. A run is complete only if it prints its ending."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from auditor.core.model.tables import BYTES, Table, key_for
from auditor.core.units import plural
from auditor.formats.results.body import Body, check_has_rows, check_sizes, detect_decimals
from auditor.formats.results.lines import Line, add_message, is_crash_message

TITLE = re.compile(r"#\s+Intel ?(\(R\) )?MPI Benchmark")
BLOCK = re.compile(r"#?\s*Benchmarking ([A-Z][\w-]*( \(\d+( x \d+)+\))?)$")
HEADER = re.compile(r"(Group\s+)?(#bytes\s+)?#repetitions\s")
_UNNAMED = "IMB"
_END = re.compile(r"All processes entering MPI_Finalize")
_DATE = re.compile(r"#\s+Date\s*: \w{3} (\w{3}) +(\d\d?) (\d\d):(\d\d):(\d\d) (\d{4})")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MACHINE = re.compile(r"#\s+Machine\s*: *(\S.{0,200})")
_PROCESSES = re.compile(r"#processes = (\d{1,9})(?: \(threads: (\d{1,9})\))?")
_WINDOW = re.compile(r"# window_size = (\d{1,9})")
_GROUPS = re.compile(r"(\d{1,9}) groups of (\d{1,9}) processes")
_MAX_SIZE = re.compile(r"# Maximum message length in bytes: +(\d{1,20})")
_CUSTOM_SIZES = re.compile(r"#.* -msg(sz|len) ")
_MAX_ELEMENT = 16
_SINGLE_SIZE_BENCHMARK = re.compile("(Multi-)?(Fetch_and_op|Compare_and_swap)")
_MODE = re.compile(r"#+\s+MODE: (\S+)")
_FAILED_SIZE = re.compile(r"(?:^|(?<=\s))(\d+) (time-out|out-of-mem|int-overflow)\b")
_DEFECT = re.compile(
    r"Error .*size = \d+, ?sample|Got invalid buffer|Benchmark unsuccessful|CHECK FAILURES: "
    r"|BENCHMARKS? FAILED"
)
_NO_EXECUTIONS = "NO SUCCESSFUL EXECUTIONS"
_INVALID = re.compile(r"#+ !! (Benchmark (\S+) (?:is )?invalid for (\d{1,9}) process(?:es)?) !!")
_LATENCY_KEYS = ("t_avg_usec", "t_usec", "t_pure_usec", "t_max_usec")


class _Run:
    """One execution of an IMB program. When a file contains several, each needs its own ending."""

    def __init__(self, lineno: int, decimals: int, *, has_title: bool, is_mt: bool) -> None:
        self.is_mt = is_mt
        """IMB-MT prints no header, and ends with an empty line instead of MPI_Finalize."""
        self.is_open = True
        self._decimals, self._has_title = decimals, has_title
        # The first body is a placeholder until a real table starts.
        self._bodies = [Body(Table(kind="imb", name=_UNNAMED, line=lineno), decimals)]
        self._started: datetime | None = None
        self._machine: str | None = None
        self._max_size: int | None = None
        self._has_custom_sizes = False
        self._follows_row = False
        self._has_closing_blank = False
        """An empty line came straight after the last row. It may also start the next block."""

    @property
    def table(self) -> Table:
        return self._bodies[-1].table

    def tables(self) -> list[Table]:
        for body in self._bodies:
            body.table.started, body.table.machine = self._started, self._machine
        return [body.table for body in self._bodies]

    def read(self, line: Line) -> None:
        lineno, text = line
        follows_row, self._follows_row = self._follows_row, False
        if block := BLOCK.match(text):
            self._begin_table(Table(kind="imb", name=block[1], line=lineno))
        elif invalid := _INVALID.match(text):
            self._skip(lineno, invalid[2], int(invalid[3]), f"{invalid[1]}.")
        elif HEADER.match(text):
            self._read_header(lineno, text)
        elif _END.search(text):
            self._finish()
        elif _DEFECT.search(text):
            if self.table.complete:
                self.table.fail(lineno, f"The benchmark reports wrong data: {text}")
        elif text.startswith("#"):
            self._read_run_info(text)
            self._read_table_info(lineno, text)
        elif self.table.columns and (failed := _FAILED_SIZE.search(text)):
            self.table.fail(lineno, f"The row for {failed[1]} bytes says {failed[2]}.")
        elif not text:
            self._has_closing_blank |= follows_row
        elif not text.startswith("[ "):
            self._read_table_info(lineno, text)
            rows = len(self.table.rows)
            self._bodies[-1].read(line)
            if len(self.table.rows) > rows:
                self._follows_row, self._has_closing_blank = True, False

    def close_at_eof(self, lineno: int | None, *, is_in_heading: bool) -> None:
        """Allow for IMB-MT's final empty line being missing, since editors and shells trim it."""
        if not (self.is_open and self.is_mt and self.table.rows) or is_in_heading:
            self._close(lineno, has_ended=False)
            return
        has_earlier_sizes = any(BYTES in body.table.columns for body in self._bodies[:-1])
        is_comparable = self._has_title and has_earlier_sizes
        if BYTES in self.table.columns and not (self._has_closing_blank or is_comparable):
            self.table.may_be_cut = True
        self._close(lineno, has_ended=True)

    def close_before_next_run(self, lineno: int) -> None:
        self._close(lineno, has_ended=self._has_closing_blank)

    def _close(self, lineno: int | None, *, has_ended: bool) -> None:
        if not self.is_open:
            return
        self.is_open = False
        sizes = [size for _, size in self.table.figures(BYTES)]
        stops = "The run stops" + (f" after {plural(int(sizes[-1]), 'byte')}" if sizes else "")
        if not self.is_mt:
            self.table.fail(lineno, f"{stops}, and never reaches MPI_Finalize.")
        elif has_ended:
            self._bodies[-1].check_end()
            self._finish()
        elif self.table.complete:
            self.table.fail(lineno, f"{stops}, without the empty line that ends IMB-MT's output.")

    def _finish(self) -> None:
        self.is_open = False
        check_has_rows(self.table)
        if all(body.table.skipped for body in self._bodies):
            self.table.fail(self.table.line, "Every benchmark of the run was skipped.")
        sized = [
            body
            for body in self._bodies
            if BYTES in body.table.columns and not _SINGLE_SIZE_BENCHMARK.fullmatch(body.table.name)
        ]
        final_sizes = {body.table.largest_size for body in sized}
        furthest = max(final_sizes, default=0)
        for body in sized:
            table = body.table
            if self._max_size:
                # Reductions skip the sizes that are smaller than one element.
                is_short = self._max_size >= _MAX_ELEMENT and table.largest_size < self._max_size
            elif self.is_mt and self._has_title:
                is_short = table.largest_size < furthest
            else:
                is_short = len(final_sizes) > 1 and body.ends_in_message
            if is_short and table.complete:
                table.fail(table.line, f"The rows stop early, at {table.largest_size:,} bytes.")
            if self._max_size and not self._has_custom_sizes and table.complete:
                check_sizes(table)

    def _begin_table(self, table: Table) -> None:
        if self.table.name == _UNNAMED and not self.table.columns and self.table.complete:
            self._bodies.pop()
        else:
            check_has_rows(self.table)
        self._bodies.append(Body(table, self._decimals))
        self._has_closing_blank = False

    def _skip(self, lineno: int, name: str, processes: int, reason: str) -> None:
        self._begin_table(table := Table(kind="imb", name=name, line=lineno, processes=processes))
        if processes > 1:
            table.skipped = True
            add_message(table, lineno, reason)
        else:
            # One process suggests another MPI's launcher, which starts each rank as its own job.
            table.fail(lineno, reason)

    def _read_header(self, lineno: int, text: str) -> None:
        if self.table.skipped:
            self._begin_table(Table(kind="imb", name=_UNNAMED, line=lineno))
        elif self.table.columns:
            self._begin_sibling(lineno)
        table = self.table
        table.columns = {key_for(word): word for word in text.split()}
        table.latency = next((key for key in _LATENCY_KEYS if key in table.columns), None)
        table.bandwidth = "mbytes_per_sec" if "mbytes_per_sec" in table.columns else None

    def _begin_sibling(self, lineno: int) -> None:
        """Start another table for the same benchmark, since one block may contain several."""
        shared_fields = self.table.model_dump(include={"kind", "name", "processes", "groups"})
        self._begin_table(Table(**shared_fields, line=lineno))

    def _read_run_info(self, text: str) -> None:
        if max_size := _MAX_SIZE.match(text):
            self._max_size = int(max_size[1])
        elif machine := _MACHINE.match(text):
            self._machine = machine[1]
        elif date := _DATE.match(text):
            day, hour, minute, second, year = map(int, date.groups()[1:])
            with suppress(ValueError):
                month = _MONTHS.index(date[1]) + 1
                self._started = datetime(year, month, day, hour, minute, second)
        elif _CUSTOM_SIZES.match(text):
            self._has_custom_sizes = True

    def _read_table_info(self, lineno: int, text: str) -> None:
        if self.table.columns and text.startswith("# #processes = "):
            # A message has garbled the benchmark's name. Keep its rows out of the previous table.
            self._begin_table(Table(kind="imb", name=_UNNAMED, line=lineno))
        table = self.table
        if mode := _MODE.match(text):
            if table.columns:
                self._begin_sibling(lineno)
            self.table.setting = mode[1].lower()
        elif _NO_EXECUTIONS in text:
            table.fail(lineno, "The benchmark reports no successful executions.")
        elif table.columns:
            return
        elif groups := _GROUPS.search(text):
            table.groups, table.processes = int(groups[1]), int(groups[2])
        elif processes := _PROCESSES.search(text):
            table.processes = int(processes[1])
            table.setting = plural(int(processes[2]), "thread") if processes[2] else None
        elif window := _WINDOW.match(text):
            table.setting = "; ".join(filter(None, [table.setting, f"window size {window[1]}"]))


def read_imb(lines: Sequence[Line]) -> list[Table]:
    decimals = detect_decimals(lines)
    runs: list[_Run] = []
    for line in lines:
        lineno, text = line
        run = runs[-1] if runs and runs[-1].is_open else None
        title, block = TITLE.match(text), BLOCK.match(text)
        is_mt = bool((title and "MT part" in text) or (block and block[1].endswith("MT")))
        starts_new_run = title or (block and run and run.is_mt != is_mt)
        if starts_new_run or (not run and (block or HEADER.match(text) or _INVALID.match(text))):
            if run:
                run.close_before_next_run(lineno)
            runs.append(run := _Run(lineno, decimals, has_title=bool(title), is_mt=is_mt))
        if run:
            run.read(line)
        elif runs and is_crash_message(text):
            add_message(runs[-1].table, lineno, text)
    if runs:
        is_in_heading = any(text.startswith("#-") for _, text in lines[-2:])
        last = next((lineno for lineno, text in reversed(lines) if text), None)
        runs[-1].close_at_eof(last, is_in_heading=is_in_heading)
    return [table for run in runs for table in run.tables()]
