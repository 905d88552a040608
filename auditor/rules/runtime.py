"""Rules about run-time results: benchmarks, probes, profiles and memory use."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from statistics import linear_regression

from auditor.core.model.evidence import LinearFit, Probe
from auditor.core.model.tables import BYTES, PLACE, Row, Table, memory_points
from auditor.core.units import abbreviated_list, format_size, plural
from auditor.rules.registry import (
    NotApplicableError,
    PassedInPartError,
    UnknownError,
    Violation,
    rule,
    size_limit,
)
from auditor.spec.policy import Policy

DEFAULT_TOLERANCE = 10.0
_BENCHMARK_KINDS = ("imb", "osu", "probe")
# Before version 7, OSU used this datatype without printing it.
_DEFAULT_DATATYPE = "Datatype: MPI_CHAR"
# IMB and OSU print two decimals, so a difference of 0.01 may be only rounding.
_ROUNDING_ERROR = 0.0101
_MIN_WAITING_PERCENT = 10
_MAX_FIT_ERROR = 0.1


@dataclass(frozen=True)
class EvidenceContext:
    tables: Sequence[Table]
    baseline: Sequence[Table] = ()
    tolerance: float = DEFAULT_TOLERANCE
    """The allowed slowdown, in percent."""
    nodes: int | None = None
    """The number of nodes to project memory use to."""
    policy: Policy = field(default_factory=Policy)
    saved_pairs: Sequence[tuple[Table, Table]] = ()
    """Tables that were saved with a baseline table, and stay paired with it."""
    asked: Collection[str] = ()
    """The options that the user passed to ask for a check: `--tolerance`, `--nodes`."""

    def require_tables(self, noun: str, *kinds: str) -> list[Table]:
        if not (tables := [table for table in self.tables if table.kind in kinds]):
            raise NotApplicableError(f"there is no {noun}")
        return tables

    def earlier(self, table: Table) -> Table | None:
        """Return the matching baseline table. Repeats of one table are paired in order."""
        return self._baseline_by_id.get(id(table))

    @cached_property
    def _baseline_by_id(self) -> dict[int, Table]:
        by_key = defaultdict(list)
        for table in self.baseline:
            by_key[_pairing_key(table)].append(table)
        repeats, by_id = Counter[object](), {}
        for table in self.tables:
            if candidates := by_key.get(key := _pairing_key(table)):
                by_id[id(table)] = candidates[min(repeats[key], len(candidates) - 1)]
                repeats[key] += 1
        return by_id | {id(table): before for table, before in self.saved_pairs}


def _pairing_key(table: Table) -> tuple[object, ...]:
    setting = table.setting if table.kind != "memory" else None
    parts = frozenset(filter(None, (setting or "").split("; "))) - {_DEFAULT_DATATYPE}
    return table.kind, table.name, table.processes, table.groups, parts


@rule(
    "benchmark-incomplete",
    "error",
    remedy="Find the cause in the job's full output, fix it, and run the benchmark again. If the "
    "job's nodes differ, try `mpiaudit audit --peer`.",
    scope="evidence",
    waivable=False,
)
def benchmark_incomplete(results: EvidenceContext) -> Iterator[Violation]:
    """A benchmark was cut short, skipped a size, or found wrong data.

    The rows that it printed look normal, but are not a valid result. IMB is complete only if it
    reaches MPI_Finalize. OSU prints no closing line, so it fails if a row is truncated or missing,
    an error follows the rows, or the baseline has larger sizes. Without a baseline, an OSU run that
    stops before the default largest size is unknown.
    """
    tables = results.require_tables("benchmark or profile", *_BENCHMARK_KINDS, "caliper")
    for table in tables:
        if not table.complete:
            problems = " ".join(problem.text for problem in table.problems[:3])
            last = table.messages[-1].text if table.messages else ""
            evidence = f"last message: {last}" if last not in problems else None
            line = table.problems[0].line if table.problems else table.line
            message = f"{table.title}: {problems}"
            yield Violation(table.source, table.title, message, line=line, evidence=evidence)
    for table in tables:
        if table.complete and (why := _why_maybe_truncated(table)) and not results.earlier(table):
            raise UnknownError(
                f"{table.title} stops at {table.largest_size:,} bytes, {why}, and only a "
                "baseline can show whether that was intended"
            )


def _why_maybe_truncated(table: Table) -> str | None:
    if table.largest_size < (table.default_largest_size or 0):
        return f"not OSU's default of {table.default_largest_size:,}"
    return "without the empty line that ends IMB-MT's output" if table.may_be_cut else None


def mark_shorter(results: EvidenceContext) -> None:
    """Fail tables that stop before their baseline does, the only sign of a silently killed run."""
    for table in results.tables:
        has_no_closing_line = table.kind == "osu" or table.may_be_cut
        if has_no_closing_line and table.complete and (earlier := results.earlier(table)):
            new, old = table.largest_size, earlier.largest_size
            if new < old:
                table.fail(table.line, f"It stops at {new:,} bytes, and the baseline at {old:,}.")


def _asked_by_comparison(results: EvidenceContext) -> str | None:
    if results.baseline:
        return "the baseline"
    return "the tolerance" if "--tolerance" in results.asked else None


@rule(
    "benchmark-regression",
    "error",
    remedy="Repeat both runs on the same idle nodes. If the slowdown remains, `mpiaudit diff` "
    "shows what changed in the build.",
    scope="evidence",
    asked_by=_asked_by_comparison,
    needs="evidence",
)
def benchmark_regression(results: EvidenceContext) -> Iterator[Violation]:
    """A benchmark is slower than its baseline.

    Tables are matched by name, ranks and setting, and rows by size. The mean latency is compared,
    or else the bandwidth. The default tolerance is 10%. Every baseline table must have a match, and
    at least half of the rows of both tables must be compared.
    """
    tables = results.require_tables("benchmark", *_BENCHMARK_KINDS)
    if not results.baseline:
        raise NotApplicableError("there is no baseline")
    unmatched, gaps, compared_rows = [], [], Counter[int]()
    for table in tables:
        earlier = results.earlier(table)
        pairs = list(_pair_rows(table, earlier)) if earlier else []
        compared_rows[id(earlier)] = max(compared_rows[id(earlier)], len(pairs))
        total = len(_comparable_rows(table))
        if total and not pairs:
            unmatched.append(table.title)
        elif 2 * len(pairs) < total:
            gaps.append(f"the baseline has only {len(pairs)} of the {total} rows of {table.title}")
        for label, old, new in pairs:
            yield from _check_row(table, label, old, new, results.tolerance)
    if not any(compared_rows.values()):
        titles = abbreviated_list(unmatched or [table.title for table in tables])
        raise UnknownError(f"the baseline has no rows like those of {titles}")
    _raise_if_baseline_unmatched(results.baseline, compared_rows)
    if gaps:
        raise UnknownError(gaps[0])
    if unmatched:
        raise PassedInPartError(f"the baseline lacks {plural(len(unmatched), 'table')}")


def _raise_if_baseline_unmatched(baseline: Sequence[Table], compared_rows: Counter[int]) -> None:
    # Go by title, because a baseline may have more repeats of a table than the run does.
    titles = {table.title for table in baseline if compared_rows[id(table)]}
    tables = [table for table in baseline if table.kind in _BENCHMARK_KINDS]
    if unmatched := [
        f"`{t.title}`" for t in tables if _comparable_rows(t) and t.title not in titles
    ]:
        raise UnknownError(f"the baseline also has {abbreviated_list(unmatched)}")
    for table in tables:
        rows, total = compared_rows[id(table)], len(_comparable_rows(table))
        if 0 < 2 * rows < total:
            raise UnknownError(f"only {rows} of the baseline's {total} rows of {table.title} match")


def _comparable_rows(table: Table) -> dict[str, float]:
    """Map each row's label to its figure. Zeros are dropped, since they give no ratio."""
    figures = table.figures(table.latency or table.bandwidth or "")
    return {_row_label(row): figure for row, figure in figures if figure > 0}


def _pair_rows(table: Table, earlier: Table) -> Iterator[tuple[str, float, float]]:
    old = _comparable_rows(earlier) if bool(table.latency) == bool(earlier.latency) else {}
    for row, new in table.figures(table.latency or table.bandwidth or ""):
        if (label := _row_label(row)) in old:
            yield label, old[label], new


def _row_label(row: Row) -> str:
    size = f" at {row[BYTES]:,} bytes" if row.get(BYTES) is not None else ""
    return size + "".join(f", {key} {row[key]}" for key in PLACE[1:] if key in row)


def _check_row(
    table: Table, label: str, old: float, new: float, tolerance: float
) -> Iterator[Violation]:
    metric, unit = ("latency", "µs") if table.latency else ("bandwidth", "MB/s")
    loss = new - old if table.latency else old - new
    if loss > max(old * tolerance / 100, _ROUNDING_ERROR):
        change = f"from {old:,.2f} to {new:,.2f} {unit} ({new / old - 1:+,.1%})"
        message = f"{table.title}: {metric}{label} went {change}; the tolerance is {tolerance:g}%."
        value = f"{ceil(round(100 * loss / old, 6))}%"
        yield Violation(table.source, table.title + label, message, line=table.line, value=value)


@rule(
    "probe-failed",
    "error",
    remedy="Do not ship this build. The measurement's log has each command and its output.",
    scope="probes",
    asked_by=lambda probes: "the measurement" if probes else None,
    waivable=False,
)
def probe_failed(probes: Sequence[Probe]) -> Iterator[Violation]:
    """A small MPI program did not compile, did not finish, or got wrong data.

    `mpiaudit measure` and `build --measure` run the program. A probe that cannot run, such as
    device buffers without a GPU, is unknown; a checklist can require it by name.
    """
    if not probes:
        raise NotApplicableError("nothing was run")
    for probe in probes:
        if probe.status == "failed":
            yield Violation(".", probe.name, f"{probe.name}: {probe.reason}")
    if unknown := [probe for probe in probes if probe.status == "unknown"]:
        reason = f"{', '.join(probe.name for probe in unknown)} unknown, as {unknown[0].reason}"
        has_run = any(probe.status == "passed" and probe.name != "compile" for probe in probes)
        raise PassedInPartError(reason) if has_run else UnknownError(reason)


def _profile_figures(row: Row) -> list[float]:
    return [float(row[key] or 0) for key in ("time_min", "time_max", "time_avg", "time_percent")]


def _format_seconds(value: float) -> str:
    return f"{value:,.0f} s" if value >= 100 else f"{value:.3g} s"


def describe_profile(table: Table) -> list[str]:
    notes = [
        "Percentages are shares of all ranks' summed time, not of the run's length or of the "
        "slowest rank's time. Times are the minimum, maximum and mean per rank, in seconds."
    ]
    outside_mpi = next((row for row in table.rows if not row["function"]), None)
    if outside_mpi is None:
        return [*notes, "This table lacks the unnamed row that shows the time outside MPI."]
    _, max_time, mean, percent = _profile_figures(outside_mpi)
    notes.append(f"The unnamed row is time outside MPI: {percent:.3g}%. Ignore its call counts.")
    if max_time > 2 * mean > 0:
        notes.append(
            f"One rank spent {_format_seconds(max_time)} there, against a mean of "
            f"{_format_seconds(mean)}, so the others may be waiting for it."
        )
    return notes


@rule(
    "load-imbalance",
    "warning",
    remedy="Find what the last rank to arrive was doing, such as reading input alone, and spread "
    "that work across the ranks. A faster MPI would not help.",
    scope="evidence",
    needs="evidence",
)
def load_imbalance(results: EvidenceContext) -> Iterator[Violation]:
    """Ranks spend their time in an MPI call waiting for other ranks.

    The last rank to arrive does not wait, so the minimum time is the call's real cost. A call is
    reported if its minimum is under half of its mean, and the wait is over 10% of all ranks' time.
    """
    for table in results.require_tables("profile", "caliper"):
        for row in table.rows:
            min_time, max_time, mean, percent = _profile_figures(row)
            if not row["function"] or min_time >= mean / 2:
                continue
            if percent * (1 - min_time / mean) > _MIN_WAITING_PERCENT:
                message = (
                    f"{row['function']} is {percent:.2f}% of all ranks' time, mostly waiting: "
                    f"the quickest rank spent {_format_seconds(min_time)} in it, the mean "
                    f"{_format_seconds(mean)} and the slowest {_format_seconds(max_time)}."
                )
                yield Violation(table.source, str(row["function"]), message, line=table.line)


def fit_of(table: Table, nodes: int | None) -> LinearFit:
    """Fit a least-squares line, and project it to `nodes`, or to twice the largest run."""
    points = memory_points(table)
    slope, base = linear_regression([x for x, _ in points], [y for _, y in points])
    nodes = nodes or 2 * points[-1][0]
    return LinearFit(
        base_bytes=round(base),
        bytes_per_node=round(slope),
        largest_error=round(max(abs(y - base - slope * x) for x, y in points)),
        nodes=nodes,
        projected_bytes=max(round(base + slope * nodes), 0),
    )


def _format_signed_size(size: int) -> str:
    return f"-{format_size(-size)}" if size < 0 else format_size(size)


def describe_memory_growth(table: Table, fit: LinearFit) -> list[str]:
    setting = f" {table.setting}" if table.setting else ""
    base, slope = _format_signed_size(fit.base_bytes), _format_signed_size(fit.bytes_per_node)
    notes = [
        f"A straight line gives {base}{setting}, and {slope} more for each node; no point is "
        f"over {format_size(fit.largest_error)} from it.",
        f"At {plural(fit.nodes, 'node')} that is {format_size(fit.projected_bytes)}{setting}.",
    ]
    sizes = [size for _, size in memory_points(table)]
    if len(sizes) == 2:
        notes.append("Two points cannot show that the growth is linear.")
    elif fit.largest_error > _MAX_FIT_ERROR * (max(sizes) - min(sizes)) > 0:
        notes.append("The points do not lie on a line, so the projection is unreliable.")
    return notes


@rule(
    "memory-growth",
    "warning",
    remedy="`mpiaudit audit --set scale.nodes=N --set scale.ranks_per_node=N` shows how much of it "
    "is MPICH's address table. libfabric also keeps a table for each NIC: try "
    "MPIR_CVAR_CH4_OFI_MAX_NICS=1.",
    scope="evidence",
    asked_by=lambda results: "--nodes" if "--nodes" in results.asked else None,
    needs="evidence",
    limit=1_000_000_000,
)
def memory_growth(results: EvidenceContext) -> Iterator[Violation]:
    """Memory use grows with the number of nodes.

    A straight line is fitted to the table. Growth is reported when it exceeds 1 GB
    (`policy.limits`) at the requested scale, or else at the largest scale that was run.
    """
    limit = size_limit("memory-growth", results.policy)
    for table in results.require_tables("table of memory use", "memory"):
        fit = fit_of(table, results.nodes or memory_points(table)[-1][0])
        if (growth := fit.bytes_per_node * fit.nodes) > limit:
            message = (
                f"{table.name} grows by {format_size(fit.bytes_per_node)} with each node. At "
                f"{plural(fit.nodes, 'node')} that is {format_size(growth)} of "
                f"{format_size(fit.projected_bytes)}; the limit is {format_size(limit)}."
            )
            yield Violation(table.source, table.name, message, line=table.line, bytes=growth)
