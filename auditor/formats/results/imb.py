"""The Intel MPI Benchmarks. A run has finished only if it says so."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from auditor.core.model.tables import BYTES, Table, key_for
from auditor.core.units import plural
from auditor.formats.results.body import Body, check_has_rows, check_sizes, decimals_in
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
_LARGEST = re.compile(r"# Maximum message length in bytes: +(\d{1,20})")
_OWN_SIZES = re.compile(r"#.* -msg(sz|len) ")
_LARGEST_ELEMENT = 16
_ONE_ELEMENT = re.compile("(Multi-)?(Fetch_and_op|Compare_and_swap)")
_MODE = re.compile(r"#+\s+MODE: (\S+)")
_FAILED_SIZE = re.compile(r"(?:^|(?<=\s))(\d+) (time-out|out-of-mem|int-overflow)\b")
_DEFECT = re.compile(
    r"Error .*size = \d+, ?sample|Got invalid buffer|Benchmark unsuccessful|CHECK FAILURES: "
    r"|BENCHMARKS? FAILED"
)
_NO_EXECUTIONS = "NO SUCCESSFUL EXECUTIONS"
_INVALID = re.compile(r"#+ !! (Benchmark (\S+) (?:is )?invalid for (\d{1,9}) process(?:es)?) !!")
_TIMES = ("t_avg_usec", "t_usec", "t_pure_usec", "t_max_usec")


class _Run:
    """One start of one program. In a paste of several, the last one's end must not vouch for the
    others."""

    def __init__(self, at: int, decimals: int, *, has_title: bool, is_mt: bool) -> None:
        self.is_mt = is_mt
        """IMB-MT prints no header, and ends with an empty line instead of MPI_Finalize."""
        self.is_open = True
        self._decimals, self._has_title = decimals, has_title
        # The first stands in for a table until one comes.
        self._bodies = [Body(Table(kind="imb", name=_UNNAMED, line=at), decimals)]
        self._started: datetime | None = None
        self._machine: str | None = None
        self._largest: int | None = None
        self._has_own_sizes = False
        self._follows_a_row = False
        self._is_at_an_end = False
        """An empty line came straight after the last row. It may also start the next block."""

    @property
    def table(self) -> Table:
        return self._bodies[-1].table

    def tables(self) -> list[Table]:
        for body in self._bodies:
            body.table.started, body.table.machine = self._started, self._machine
        return [body.table for body in self._bodies]

    def read(self, line: Line) -> None:
        at, text = line
        follows_a_row, self._follows_a_row = self._follows_a_row, False
        if block := BLOCK.match(text):
            self._begin(Table(kind="imb", name=block[1], line=at))
        elif invalid := _INVALID.match(text):
            self._skip(at, invalid[2], int(invalid[3]), f"{invalid[1]}.")
        elif HEADER.match(text):
            self._header(line)
        elif _END.search(text):
            self._finish()
        elif _DEFECT.search(text):
            if self.table.complete:
                self.table.fail(at, f"It reports wrong data: {text}")
        elif text.startswith("#"):
            self._about_the_run(text)
            self._about_the_table(line)
        elif self.table.columns and (failed := _FAILED_SIZE.search(text)):
            self.table.fail(at, f"The row for {failed[1]} bytes says {failed[2]}.")
        elif not text:
            self._is_at_an_end |= follows_a_row
        elif not text.startswith("[ "):
            self._about_the_table(line)
            rows = len(self.table.rows)
            self._bodies[-1].read(line)
            if len(self.table.rows) > rows:
                self._follows_a_row, self._is_at_an_end = True, False

    def close_with_the_file(self, at: int | None, *, is_in_a_heading: bool) -> None:
        """Editors and shells trim a file's last empty line, so IMB-MT may have printed it."""
        if not (self.is_open and self.is_mt and self.table.rows) or is_in_a_heading:
            self._close(at, has_ended=False)
            return
        is_the_only_sized = all(BYTES not in body.table.columns for body in self._bodies[:-1])
        is_comparable = self._has_title and not is_the_only_sized
        if BYTES in self.table.columns and not (self._is_at_an_end or is_comparable):
            self.table.may_be_cut = True
        self._close(at, has_ended=True)

    def close_for_another(self, at: int) -> None:
        self._close(at, has_ended=self._is_at_an_end)

    def _close(self, at: int | None, *, has_ended: bool) -> None:
        if not self.is_open:
            return
        self.is_open = False
        sizes = [size for _, size in self.table.figures(BYTES)]
        stops = "The run stops" + (f" after {plural(int(sizes[-1]), 'byte')}" if sizes else "")
        if not self.is_mt:
            self.table.fail(at, f"{stops}, and never reaches MPI_Finalize.")
        elif has_ended:
            self._bodies[-1].check_end()
            self._finish()
        elif self.table.complete:
            self.table.fail(at, f"{stops}, without the empty line that ends IMB-MT's output.")

    def _finish(self) -> None:
        self.is_open = False
        check_has_rows(self.table)
        if all(body.table.skipped for body in self._bodies):
            self.table.fail(self.table.line, "Every benchmark of the run was skipped.")
        sized = [
            body
            for body in self._bodies
            if BYTES in body.table.columns and not _ONE_ELEMENT.fullmatch(body.table.name)
        ]
        reached = {body.table.largest_size for body in sized}
        furthest = max(reached, default=0)
        for body in sized:
            table = body.table
            if self._largest:
                # Reductions leave out sizes that hold no whole element.
                is_short = table.largest_size < self._largest >= _LARGEST_ELEMENT
            elif self.is_mt and self._has_title:
                is_short = table.largest_size < furthest
            else:
                is_short = len(reached) > 1 and body.ends_in_a_message
            if is_short and table.complete:
                table.fail(table.line, f"Its rows stop early, at {table.largest_size:,} bytes.")
            if self._largest and not self._has_own_sizes and table.complete:
                check_sizes(table)

    def _begin(self, table: Table) -> None:
        last = self.table
        if last.name == _UNNAMED and not last.columns and last.complete:
            self._bodies.pop()
        else:
            check_has_rows(last)
        self._bodies.append(Body(table, self._decimals))
        self._is_at_an_end = False

    def _skip(self, at: int, name: str, processes: int, why: str) -> None:
        self._begin(table := Table(kind="imb", name=name, line=at, processes=processes))
        if processes > 1:
            table.skipped = True
            add_message(table, (at, why))
        else:
            # The launcher of another MPI starts each rank as a job of its own.
            table.fail(at, why)

    def _header(self, line: Line) -> None:
        if self.table.skipped:
            self._begin(Table(kind="imb", name=_UNNAMED, line=line[0]))
        elif self.table.columns:
            self._again(line[0])
        table = self.table
        table.columns = {key_for(word): word for word in line[1].split()}
        table.latency = next((key for key in _TIMES if key in table.columns), None)
        table.bandwidth = "mbytes_per_sec" if "mbytes_per_sec" in table.columns else None

    def _again(self, at: int) -> None:
        """One block may hold several tables."""
        same = self.table.model_dump(include={"kind", "name", "processes", "groups"})
        self._begin(Table(**same, line=at))

    def _about_the_run(self, text: str) -> None:
        if largest := _LARGEST.match(text):
            self._largest = int(largest[1])
        elif machine := _MACHINE.match(text):
            self._machine = machine[1]
        elif date := _DATE.match(text):
            day, hour, minute, second, year = map(int, date.groups()[1:])
            with suppress(ValueError):
                month = _MONTHS.index(date[1]) + 1
                self._started = datetime(year, month, day, hour, minute, second)
        elif _OWN_SIZES.match(text):
            self._has_own_sizes = True

    def _about_the_table(self, line: Line) -> None:
        at, text = line
        if self.table.columns and text.startswith("# #processes = "):
            # A message has garbled the name, and the rows must not go under the last one.
            self._begin(Table(kind="imb", name=_UNNAMED, line=at))
        table = self.table
        if mode := _MODE.match(text):
            if table.columns:
                self._again(at)
            self.table.setting = mode[1].lower()
        elif _NO_EXECUTIONS in text:
            table.fail(at, "It reports no successful executions.")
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
    decimals = decimals_in(lines)
    runs: list[_Run] = []
    for line in lines:
        at, text = line
        run = runs[-1] if runs and runs[-1].is_open else None
        title, block = TITLE.match(text), BLOCK.match(text)
        is_mt = bool((title and "MT part" in text) or (block and block[1].endswith("MT")))
        is_another = title or (block and run and run.is_mt != is_mt)
        if is_another or (not run and (block or HEADER.match(text) or _INVALID.match(text))):
            if run:
                run.close_for_another(at)
            runs.append(run := _Run(at, decimals, has_title=bool(title), is_mt=is_mt))
        if run:
            run.read(line)
        elif runs and is_crash_message(text):
            add_message(runs[-1].table, line)
    if runs:
        is_in_a_heading = any(text.startswith("#-") for _, text in lines[-2:])
        last = next((at for at, text in reversed(lines) if text), None)
        runs[-1].close_with_the_file(last, is_in_a_heading=is_in_a_heading)
    return [table for run in runs for table in run.tables()]
