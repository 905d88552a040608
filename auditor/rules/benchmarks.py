"""Rules about what benchmarks printed."""

from collections.abc import Iterator

from auditor.formats.results.table import BYTES, PLACE, Row, Table
from auditor.rules.registry import (
    Fault,
    NotApplicableError,
    PassedInPartError,
    UnknownError,
    rule,
)
from auditor.rules.results import BENCHMARKS, Results
from auditor.units import count, some_of

# IMB and OSU print two decimals, so a difference of one in the last means nothing.
_LAST_DIGIT = 0.0101


@rule(
    "benchmark-incomplete",
    "error",
    remedy="Find why it ended in the job's whole output, mend that, and run it again. If its nodes "
    "differ, try `mpiaudit audit --peer`.",
    scope="evidence",
)
def benchmark_incomplete(results: Results) -> Iterator[Fault]:
    """A benchmark was cut short, skipped a size, or found wrong data.

    The rows that it did print look like any others, and must not be taken for a result. IMB has
    finished only if it reaches MPI_Finalize. OSU prints no last line, so it is taken as finished
    unless a row is cut or missing, an error follows the rows, or the baseline has larger sizes.
    """
    for table in results.of_kind("benchmark or profile", *BENCHMARKS, "caliper"):
        if not table.complete:
            told = " ".join(each.text for each in table.problems[:3])
            last = table.messages[-1].text if table.messages else ""
            evidence = f"last message: {last}" if last not in told else None
            line = table.problems[0].line if table.problems else table.line
            yield Fault(
                table.source, table.title, f"{table.title}: {told}", line=line, evidence=evidence
            )


def mark_shorter(results: Results) -> None:
    """Only a baseline can show that an OSU run was killed without a word."""
    for table in results.tables:
        if table.kind == "osu" and table.complete and (earlier := results.earlier(table)):
            now, before = table.largest_size, earlier.largest_size
            if now < before:
                table.fail(
                    table.line, f"It stops at {now:,} bytes, and the baseline at {before:,}."
                )


@rule(
    "benchmark-regression",
    "error",
    remedy="Repeat both runs on the same quiet nodes. If it holds, `mpiaudit diff` shows what "
    "changed in the build.",
    scope="evidence",
)
def benchmark_regression(results: Results) -> Iterator[Fault]:
    """A benchmark is slower than its baseline.

    Tables are matched by name, ranks and setting, and rows by size. The mean latency is compared,
    or else the bandwidth. It speaks past the tolerance, which is 10% unless stated.
    """
    tables = results.of_kind("benchmark", *BENCHMARKS)
    if not results.baseline:
        raise NotApplicableError("there is no baseline")
    alone = []
    for table in tables:
        earlier = results.earlier(table)
        pairs = list(_pairs(table, earlier)) if earlier else []
        if not pairs:
            alone.append(table.title)
        for place, before, now in pairs:
            yield from _if_worse(table, place, before, now, results.tolerance)
    if len(alone) == len(tables):
        raise UnknownError(f"the baseline has no rows like those of {some_of(alone)}")
    titles = {table.title for table in tables}
    lost = [t.title for t in results.baseline if t.kind in BENCHMARKS and t.title not in titles]
    if lost:
        raise UnknownError(f"the baseline also has {some_of([f'`{each}`' for each in lost])}")
    if alone:
        raise PassedInPartError(f"the baseline lacks {count(len(alone), 'table')}")


def _pairs(table: Table, earlier: Table) -> Iterator[tuple[str, float, float]]:
    key, old_key = (each.latency or each.bandwidth or "" for each in (table, earlier))
    before = {_place(row): figure for row, figure in earlier.figures(old_key)}
    for row, now in table.figures(key):
        if (place := _place(row)) in before:
            yield place, before[place], now


def _place(row: Row) -> str:
    size = f" at {row[BYTES]:,} bytes" if row.get(BYTES) is not None else ""
    return size + "".join(f", {key} {row[key]}" for key in PLACE[1:] if key in row)


def _if_worse(table: Table, place: str, before: float, now: float, limit: float) -> Iterator[Fault]:
    what, unit = ("latency", "µs") if table.latency else ("bandwidth", "MB/s")
    loss = now - before if table.latency else before - now
    if before > 0 and loss > max(before * limit / 100, _LAST_DIGIT):
        change = f"from {before:,.2f} to {now:,.2f} {unit} ({now / before - 1:+,.1%})"
        message = f"{table.title}: {what}{place} went {change}; the tolerance is {limit:g}%."
        yield Fault(table.source, f"{table.title}{place}", message, line=table.line)
