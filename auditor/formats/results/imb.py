"""The Intel MPI Benchmarks. A run has finished only if it says so."""

import re
from collections.abc import Sequence

from auditor.formats.results.lines import Line, add_message, add_row, tells_of_death
from auditor.formats.results.table import BYTES, Table, key_for
from auditor.units import count

TITLE = re.compile(r"#\s+Intel ?(\(R\) )?MPI Benchmark")
BLOCK = re.compile(r"#?\s*Benchmarking ([A-Z][\w-]*( \(\d+( x \d+)+\))?)$")
HEADER = re.compile(r"(Group\s+)?(#bytes\s+)?#repetitions\s")
_END = re.compile(r"All processes entering MPI_Finalize")
_PROCESSES = re.compile(r"#processes = (\d{1,9})")
_GROUPS = re.compile(r"(\d{1,9}) groups of (\d{1,9}) processes")
_LARGEST = re.compile(r"# Maximum message length in bytes: +(\d{1,20})")
_LARGEST_ELEMENT = 16
_MODE = re.compile(r"#\s+MODE: (\S+)")
_SKIPPED = re.compile(r"\b(time-out|out-of-mem|int-overflow)\b")
_DEFECT = re.compile(
    r"Error .*size = \d+, ?sample|Got invalid buffer|Benchmark unsuccessful|NO SUCCESSFUL EXEC"
)
_NEVER_RAN = re.compile(r"# !! (Benchmark .* invalid for .*) !!")
_TIMES = ("t_avg_usec", "t_usec", "t_pure_usec", "t_max_usec")


class _Run:
    def __init__(self) -> None:
        self.tables: list[Table] = []
        self._is_open = False
        self._first = 0
        """Of the tables, the first of this run."""
        self._largest: int | None = None
        self._end_in_messages: set[int] = set()

    def read(self, line: Line) -> None:
        at, text = line
        if TITLE.match(text):
            self.close(at)
            self._begin(Table(kind="imb", name="IMB", line=at))
        elif block := BLOCK.match(text):
            self._begin(Table(kind="imb", name=block[1], line=at))
        elif HEADER.match(text):
            self._header(line)
        elif self._is_open:
            self._within(self.tables[-1], line)
        elif self.tables and tells_of_death(text):
            add_message(self.tables[-1], line)

    def close(self, at: int | None) -> None:
        if self._is_open:
            table = self.tables[-1]
            sizes = [size for _, size in table.figures(BYTES)]
            after = f" after {count(int(sizes[-1]), 'byte')}" if sizes else ""
            table.fail(at, f"The run stops{after}, and never reaches MPI_Finalize.")
        self._is_open = False

    def _finish(self) -> None:
        """In a paste of several runs, the last one's end must not vouch for the others."""
        self._is_open = False
        sized = {
            n: t for n, t in enumerate(self.tables[self._first :], self._first) if t.largest_size
        }
        do_differ = len({table.largest_size for table in sized.values()}) > 1
        for number, table in sized.items():
            if self._largest:
                # Reductions leave out sizes that hold no whole element.
                is_short = table.largest_size < self._largest >= _LARGEST_ELEMENT
            else:
                is_short = do_differ and number in self._end_in_messages
            if is_short and table.complete:
                table.fail(table.line, f"Its rows stop early, at {table.largest_size:,} bytes.")

    def _begin(self, table: Table) -> None:
        if not self._is_open:
            self._first, self._largest = len(self.tables), None
        else:
            last = self.tables[-1]
            # The title stands in for a table until the first one comes.
            if last.name == "IMB" and not last.columns and last.complete:
                self.tables.pop()
            else:
                _check_has_rows(last)
        self.tables.append(table)
        self._is_open = True

    def _header(self, line: Line) -> None:
        if not self._is_open:
            self._begin(Table(kind="imb", name="IMB", line=line[0]))
        elif self.tables[-1].columns:
            self._again(line[0])
        table = self.tables[-1]
        table.columns = {key_for(word): word for word in line[1].split()}
        table.latency = next((key for key in _TIMES if key in table.columns), None)
        table.bandwidth = "mbytes_per_sec" if "mbytes_per_sec" in table.columns else None

    def _again(self, at: int) -> None:
        """One block may hold several tables."""
        same = self.tables[-1].model_dump(include={"kind", "name", "processes", "groups"})
        self._begin(Table(**same, line=at))

    def _within(self, table: Table, line: Line) -> None:
        at, text = line
        if _END.search(text):
            _check_has_rows(table)
            self._finish()
        elif largest := _LARGEST.match(text):
            self._largest = int(largest[1])
        elif _DEFECT.search(text):
            if table.complete:
                table.fail(at, f"It reports wrong data: {text}")
        elif never := _NEVER_RAN.match(text):
            table.fail(at, f"{never[1]}.")
        elif groups := _GROUPS.search(text):
            table.groups, table.processes = int(groups[1]), int(groups[2])
        elif processes := _PROCESSES.search(text):
            table.processes = int(processes[1])
        elif mode := _MODE.match(text):
            if table.columns:
                self._again(at)
            self.tables[-1].setting = mode[1].lower()
        elif table.columns and (skipped := _SKIPPED.search(text)) and text[0].isdecimal():
            size = text[: skipped.start()].split()[-1]
            table.fail(at, f"The row for {size} bytes says {skipped[1]}.")
        elif table.columns and add_row(table, line, list(table.columns)):
            self._end_in_messages.discard(len(self.tables) - 1)
            if table.rows and table.rows[-1].get("defects") and table.complete:
                table.fail(at, f"It reports defects: {table.rows[-1]['defects']}.")
        elif re.search("[A-Za-z]{2}", text) and not text.startswith(("#", "[ ")):
            self._end_in_messages.add(len(self.tables) - 1)
            add_message(table, line)


def _check_has_rows(table: Table) -> None:
    if not table.rows and table.complete:
        table.fail(table.line, "It has no rows.")


def read_imb(lines: Sequence[Line]) -> list[Table]:
    run = _Run()
    for line in lines:
        run.read(line)
    run.close(next((at for at, text in reversed(lines) if text), None))
    return run.tables
