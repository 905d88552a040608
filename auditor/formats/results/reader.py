"""Read a results file, and parse the tables in it."""

import csv
from itertools import pairwise
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.tables import Table
from auditor.core.units import format_size
from auditor.formats.results import caliper, imb, osu
from auditor.formats.results.lines import Line, shorten, split_joined_lines, split_lines
from auditor.formats.results.memory import read_memory

MAX_FILE_BYTES = 100_000_000


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text[:100]:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8")
    if len(text) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over {format_size(MAX_FILE_BYTES)}; trim it to the results")
    return text


def tables_in(text: str, source: str) -> list[Table]:
    full_lines = split_lines(text)
    parts = [(n, shorten(part)) for n, line in full_lines for part in split_joined_lines(line)]
    lines = [(n, shorten(line)) for n, line in full_lines]
    tables = _read_benchmarks(parts) + caliper.read_caliper(lines)
    try:
        tables = tables or read_memory(lines, source)
    except csv.Error as error:
        raise UsageError(f"{source} is not a table: {error}") from None
    if not tables:
        raise UsageError(
            f"{source} contains no results that mpiaudit recognises.\n"
            "    It reads IMB's and OSU's output with their headings, Caliper's mpi-report, and a "
            "table with headings such as `nodes,gb_per_node`."
        )
    for table in tables:
        table.source = source
    return sorted(tables, key=lambda table: table.line or 0)


def _read_benchmarks(lines: list[Line]) -> list[Table]:
    """Parse the OSU and IMB tables. One job's output may come from several programs."""
    tables = []
    starts = [*osu.find_starts(lines), len(lines)]
    others = lines[: starts[0]]
    for start, limit in pairwise(starts):
        end = next((n for n in range(start, limit) if _starts_imb_or_caliper(lines[n][1])), limit)
        tables += osu.read_osu(lines[start:end])
        others += lines[end:limit]
    return tables + imb.read_imb(others)


def _starts_imb_or_caliper(text: str) -> bool:
    return any(start.match(text) for start in (imb.TITLE, imb.BLOCK, imb.HEADER, caliper.START))
