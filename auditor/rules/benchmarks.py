"""Rules about what benchmarks printed."""

from collections import Counter
from collections.abc import Iterator
from math import ceil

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
    finished only if it reaches MPI_Finalize. OSU prints no last line: it has failed if a row is cut
    or missing, an error follows the rows, or the baseline has larger sizes, and with no baseline
    it is unknown unless it reaches the default largest size.
    """
    tables = results.of_kind("benchmark or profile", *BENCHMARKS, "caliper")
    for table in tables:
        if not table.complete:
            told = " ".join(each.text for each in table.problems[:3])
            last = table.messages[-1].text if table.messages else ""
            evidence = f"last message: {last}" if last not in told else None
            line = table.problems[0].line if table.problems else table.line
            yield Fault(
                table.source, table.title, f"{table.title}: {told}", line=line, evidence=evidence
            )
    for table in tables:
        if table.complete and (doubt := _doubt_about_the_end(table)) and not results.earlier(table):
            raise UnknownError(
                f"{table.title} stops at {table.largest_size:,} bytes, {doubt}, and only a "
                "baseline can show whether it was meant to"
            )


def _doubt_about_the_end(table: Table) -> str | None:
    if table.largest_size < (table.default_largest_size or 0):
        return f"not OSU's default of {table.default_largest_size:,}"
    return "without the empty line that ends IMB-MT's output" if table.may_be_cut else None


def mark_shorter(results: Results) -> None:
    """Only a baseline can show that a run with no last line was killed without a word."""
    for table in results.tables:
        has_no_last_line = table.kind == "osu" or table.may_be_cut
        if has_no_last_line and table.complete and (earlier := results.earlier(table)):
            now, before = table.largest_size, earlier.largest_size
            if now < before:
                table.fail(
                    table.line, f"It stops at {now:,} bytes, and the baseline at {before:,}."
                )


def _asks_for_a_comparison(results: Results) -> str | None:
    if results.baseline:
        return "the baseline"
    return "the tolerance" if "--tolerance" in results.asked else None


@rule(
    "benchmark-regression",
    "error",
    remedy="Repeat both runs on the same quiet nodes. If it holds, `mpiaudit diff` shows what "
    "changed in the build.",
    scope="evidence",
    asked_by=_asks_for_a_comparison,
)
def benchmark_regression(results: Results) -> Iterator[Fault]:
    """A benchmark is slower than its baseline.

    Tables are matched by name, ranks and setting, and rows by size. The mean latency is compared,
    or else the bandwidth. It speaks past the tolerance, which is 10% unless stated. Each
    of the baseline's tables must be matched, in at least half of its rows and of the run's.
    """
    tables = results.of_kind("benchmark", *BENCHMARKS)
    if not results.baseline:
        raise NotApplicableError("there is no baseline")
    alone, sparse, compared = [], [], Counter[int]()
    for table in tables:
        earlier = results.earlier(table)
        pairs = list(_pairs(table, earlier)) if earlier else []
        compared[id(earlier)] = max(compared[id(earlier)], len(pairs))
        if not pairs and _figures(table):
            alone.append(table.title)
        elif 2 * len(pairs) < (whole := len(_figures(table))):
            sparse.append(
                f"the baseline has only {len(pairs)} of the {whole} rows of {table.title}"
            )
        for place, before, now in pairs:
            yield from _if_worse(table, place, before, now, results.tolerance)
    if not any(compared.values()):
        titles = [table.title for table in tables]
        raise UnknownError(f"the baseline has no rows like those of {some_of(alone or titles)}")
    # A baseline may hold more repeats of a table than the run does.
    titles = [table.title for table in results.baseline if compared[id(table)]]
    _check_is_compared([t for t in results.baseline if t.kind in BENCHMARKS], set(titles), compared)
    if sparse:
        raise UnknownError(sparse[0])
    if alone:
        raise PassedInPartError(f"the baseline lacks {count(len(alone), 'table')}")


def _check_is_compared(baseline: list[Table], titles: set[str], compared: Counter[int]) -> None:
    if lost := [f"`{t.title}`" for t in baseline if _figures(t) and t.title not in titles]:
        raise UnknownError(f"the baseline also has {some_of(lost)}")
    for table in baseline:
        if 0 < 2 * (rows := compared[id(table)]) < (whole := len(_figures(table))):
            raise UnknownError(f"only {rows} of the baseline's {whole} rows of {table.title} match")


def _figures(table: Table) -> dict[str, float]:
    """A figure of 0 cannot be compared with."""
    figures = table.figures(table.latency or table.bandwidth or "")
    return {_place(row): figure for row, figure in figures if figure > 0}


def _pairs(table: Table, earlier: Table) -> Iterator[tuple[str, float, float]]:
    before = _figures(earlier) if bool(table.latency) == bool(earlier.latency) else {}
    for row, now in table.figures(table.latency or table.bandwidth or ""):
        if (place := _place(row)) in before:
            yield place, before[place], now


def _place(row: Row) -> str:
    size = f" at {row[BYTES]:,} bytes" if row.get(BYTES) is not None else ""
    return size + "".join(f", {key} {row[key]}" for key in PLACE[1:] if key in row)


def _if_worse(table: Table, place: str, before: float, now: float, limit: float) -> Iterator[Fault]:
    what, unit = ("latency", "µs") if table.latency else ("bandwidth", "MB/s")
    loss = now - before if table.latency else before - now
    if loss > max(before * limit / 100, _LAST_DIGIT):
        change = f"from {before:,.2f} to {now:,.2f} {unit} ({now / before - 1:+,.1%})"
        message = f"{table.title}: {what}{place} went {change}; the tolerance is {limit:g}%."
        value = f"{ceil(round(100 * loss / before, 6))}%"
        yield Fault(table.source, f"{table.title}{place}", message, line=table.line, value=value)
