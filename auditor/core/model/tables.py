"""A table of benchmark results, in the same form for every program that prints one."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, NaiveDatetime, WithJsonSchema

from auditor.core.units import plural

NODES, MEMORY = "nodes", "memory_bytes"
Row = dict[str, int | float | str | None]
BYTES = "bytes"
PLACE = (BYTES, "group", "depth", "blocks")
"""The columns that identify a row."""
# JSON Schema's date-time format requires a time zone.
_LocalTime = Annotated[NaiveDatetime, WithJsonSchema({"type": "string"})]


class Remark(BaseModel):
    line: int | None = None
    text: str


class Table(BaseModel):
    kind: Literal["imb", "osu", "caliper", "memory", "probe"]
    name: str
    source: str = ""
    line: int | None = None
    processes: int | None = None
    groups: int | None = None
    setting: str | None = None
    """What distinguishes this table from others of the same name, such as a mode or a datatype."""
    started: _LocalTime | None = None
    """When the run began, in the local time of the machine that ran it. Only IMB prints this."""
    machine: str | None = None
    """The output of `uname -m` on that machine. Only IMB prints this."""
    default_largest_size: int | None = None
    """The largest message size that an OSU benchmark reaches without -m."""
    may_be_cut: bool = False
    """Whether the file ends on an IMB-MT row that no other table confirms to be the last."""
    skipped: bool = False
    """Whether the table is empty because the benchmark does not apply to this number of ranks."""
    complete: bool = True
    problems: list[Remark] = []
    """Why the table is incomplete."""
    messages: list[Remark] = []
    """Errors and warnings that were printed between the rows."""
    columns: dict[str, str] = {}
    """The keys of a row, and their headings."""
    latency: str | None = None
    """The key of the main latency column, in microseconds."""
    bandwidth: str | None = None
    """The key of the bandwidth column, in MB/s."""
    rows: list[Row] = []

    @property
    def title(self) -> str:
        ranks = plural(self.processes, "rank") if self.processes else None
        ranks = f"{self.groups} groups of {ranks}" if self.groups else ranks
        setting = self.setting if self.kind != "memory" else None
        return ", ".join(filter(None, [self.name, ranks, setting]))

    @property
    def largest_size(self) -> int:
        return max((int(size) for _, size in self.figures(BYTES)), default=0)

    def fail(self, line: int | None, text: str) -> None:
        self.complete = False
        self.problems.append(Remark(line=line, text=text))

    def figures(self, key: str) -> list[tuple[Row, float]]:
        """Return each row that has a number in column `key`, with that number."""
        values = ((row, row.get(key)) for row in self.rows)
        return [(row, value) for row, value in values if isinstance(value, int | float)]


def key_for(heading: str) -> str:
    """Turn a heading into a key: `Bandwidth (MB/s)` becomes bandwidth_mb_per_s."""
    spelled = heading.lower().replace("/", " per ").replace("%", " percent ")
    key = "_".join(re.findall(r"[a-z0-9]+", spelled))
    return BYTES if key == "size" else key


def memory_points(table: Table) -> list[tuple[int, int]]:
    return [(int(row[NODES] or 0), int(size)) for row, size in table.figures(MEMORY)]
