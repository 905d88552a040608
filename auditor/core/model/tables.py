"""One table of results, whichever program printed it."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, NaiveDatetime, WithJsonSchema

from auditor.core.units import plural

NODES, MEMORY = "nodes", "memory_bytes"
Row = dict[str, int | float | str | None]
BYTES = "bytes"
PLACE = (BYTES, "group", "depth", "blocks")
"""The keys that tell one row from another."""
# JSON Schema's date-time format demands a time zone.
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
    """What else tells it from a table of the same name: a mode, a datatype."""
    started: _LocalTime | None = None
    """When its run began, in the local time of the machine that ran it. Only IMB prints this."""
    machine: str | None = None
    """What `uname -m` said there. Only IMB prints this."""
    default_largest_size: int | None = None
    """Of an OSU benchmark, the largest size that it reaches when it is given no -m."""
    may_be_cut: bool = False
    """The file ends at an IMB-MT table's row, and no other table shows that it is the last."""
    skipped: bool = False
    """The benchmark does not apply to this number of ranks, and so has no rows."""
    complete: bool = True
    problems: list[Remark] = []
    """Why it is not complete."""
    messages: list[Remark] = []
    """Errors and warnings that were printed among its rows."""
    columns: dict[str, str] = {}
    """The keys of a row, and their headings."""
    latency: str | None = None
    """The key of its main time, in microseconds."""
    bandwidth: str | None = None
    """The key of its bandwidth, in MB/s."""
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
        """The rows that have a number there."""
        values = ((row, row.get(key)) for row in self.rows)
        return [(row, value) for row, value in values if isinstance(value, int | float)]


def key_for(heading: str) -> str:
    """`t_avg[usec]` is t_avg_usec, and `Bandwidth (MB/s)` is bandwidth_mb_per_s."""
    spelled = heading.lower().replace("/", " per ").replace("%", " percent ")
    key = "_".join(re.findall(r"[a-z0-9]+", spelled))
    return BYTES if key == "size" else key


def memory_points(table: Table) -> list[tuple[int, int]]:
    return [(int(row[NODES] or 0), int(size)) for row, size in table.figures(MEMORY)]
