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

BENCHMARKS = ("imb", "osu", "probe")
DEFAULT_TOLERANCE = 10.0
# Before version 7, OSU sent the same and did not say so.
_USUAL_DATATYPE = "Datatype: MPI_CHAR"
# IMB and OSU print two decimals, so a difference of one in the last means nothing.
_LAST_DIGIT = 0.0101
_MIN_WAITING_PERCENT = 10
_POOR_FIT = 0.1


@dataclass(frozen=True)
class EvidenceContext:
    tables: Sequence[Table]
    baseline: Sequence[Table] = ()
    tolerance: float = DEFAULT_TOLERANCE
    """In percent."""
    nodes: int | None = None
    """What memory is projected to."""
    policy: Policy = field(default_factory=Policy)
    saved_pairs: Sequence[tuple[Table, Table]] = ()
    """Tables that were saved with a counterpart, which they keep."""
    asked: Collection[str] = ()
    """The options that ask for a check: `--tolerance`, `--nodes`."""

    def of_kind(self, what: str, *kinds: str) -> list[Table]:
        if not (tables := [table for table in self.tables if table.kind in kinds]):
            raise NotApplicableError(f"there is no {what}")
        return tables

    def earlier(self, table: Table) -> Table | None:
        """Its counterpart in the baseline: the second for the second of one title, and so on."""
        return self._counterparts.get(id(table))

    @cached_property
    def _counterparts(self) -> dict[int, Table]:
        alike = defaultdict(list)
        for table in self.baseline:
            alike[_pairing_key(table)].append(table)
        seen, found = Counter[object](), {}
        for table in self.tables:
            if candidates := alike.get(key := _pairing_key(table)):
                found[id(table)] = candidates[min(seen[key], len(candidates) - 1)]
                seen[key] += 1
        return found | {id(table): before for table, before in self.saved_pairs}


def _pairing_key(table: Table) -> tuple[object, ...]:
    setting = table.setting if table.kind != "memory" else None
    parts = frozenset(filter(None, (setting or "").split("; "))) - {_USUAL_DATATYPE}
    return table.kind, table.name, table.processes, table.groups, parts


@rule(
    "benchmark-incomplete",
    "error",
    remedy="Find why it ended in the job's whole output, mend that, and run it again. If its nodes "
    "differ, try `mpiaudit audit --peer`.",
    scope="evidence",
    waivable=False,
)
def benchmark_incomplete(results: EvidenceContext) -> Iterator[Violation]:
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
            yield Violation(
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


def mark_shorter(results: EvidenceContext) -> None:
    """Only a baseline can show that a run with no last line was killed without a word."""
    for table in results.tables:
        has_no_last_line = table.kind == "osu" or table.may_be_cut
        if has_no_last_line and table.complete and (earlier := results.earlier(table)):
            now, before = table.largest_size, earlier.largest_size
            if now < before:
                table.fail(
                    table.line, f"It stops at {now:,} bytes, and the baseline at {before:,}."
                )


def _asks_for_a_comparison(results: EvidenceContext) -> str | None:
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
    needs="evidence",
)
def benchmark_regression(results: EvidenceContext) -> Iterator[Violation]:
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
        raise UnknownError(
            f"the baseline has no rows like those of {abbreviated_list(alone or titles)}"
        )
    # A baseline may hold more repeats of a table than the run does.
    titles = [table.title for table in results.baseline if compared[id(table)]]
    _check_is_compared([t for t in results.baseline if t.kind in BENCHMARKS], set(titles), compared)
    if sparse:
        raise UnknownError(sparse[0])
    if alone:
        raise PassedInPartError(f"the baseline lacks {plural(len(alone), 'table')}")


def _check_is_compared(baseline: list[Table], titles: set[str], compared: Counter[int]) -> None:
    if lost := [f"`{t.title}`" for t in baseline if _figures(t) and t.title not in titles]:
        raise UnknownError(f"the baseline also has {abbreviated_list(lost)}")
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


def _if_worse(
    table: Table, place: str, before: float, now: float, limit: float
) -> Iterator[Violation]:
    what, unit = ("latency", "µs") if table.latency else ("bandwidth", "MB/s")
    loss = now - before if table.latency else before - now
    if loss > max(before * limit / 100, _LAST_DIGIT):
        change = f"from {before:,.2f} to {now:,.2f} {unit} ({now / before - 1:+,.1%})"
        message = f"{table.title}: {what}{place} went {change}; the tolerance is {limit:g}%."
        value = f"{ceil(round(100 * loss / before, 6))}%"
        yield Violation(
            table.source, f"{table.title}{place}", message, line=table.line, value=value
        )


@rule(
    "probe-failed",
    "error",
    remedy="Do not ship it. The measurement's log has each command and all that it printed.",
    scope="probes",
    asked_by=lambda probes: "the measurement" if probes else None,
    waivable=False,
)
def probe_failed(probes: Sequence[Probe]) -> Iterator[Violation]:
    """A small MPI program did not compile, did not finish, or got wrong data.

    `mpiaudit measure` and `build --measure` run it. A part that could not be tried, as device
    buffers with no GPU, is unknown; a checklist can require it by name.
    """
    if not probes:
        raise NotApplicableError("nothing was run")
    for probe in probes:
        if probe.status == "failed":
            yield Violation(".", probe.name, f"{probe.name}: {probe.reason}")
    if untried := [probe for probe in probes if probe.status == "unknown"]:
        why = f"{', '.join(each.name for each in untried)} unknown, as {untried[0].reason}"
        has_run = any(each.status == "passed" and each.name != "compile" for each in probes)
        raise (PassedInPartError if has_run else UnknownError)(why)


def _profile_figures(row: Row) -> tuple[float, float, float, float]:
    least, most, mean, share = (
        float(row[key] or 0) for key in ("time_min", "time_max", "time_avg", "time_percent")
    )
    return least, most, mean, share


def _seconds(value: float) -> str:
    return f"{value:,.0f} s" if value >= 100 else f"{value:.3g} s"


def describe_profile(table: Table) -> list[str]:
    told = [
        "Percentages are shares of all ranks' summed time, not of the run's length or of the "
        "slowest rank's. Times are seconds, as the least, most and mean of a rank."
    ]
    outside = next((row for row in table.rows if not row["function"]), None)
    if outside is None:
        return [*told, "An unnamed row would be the time outside MPI; this table lacks it."]
    _, most, mean, share = _profile_figures(outside)
    told.append(f"The unnamed row is time outside MPI: {share:.3g}%. Its counts mean nothing.")
    if most > 2 * mean > 0:
        told.append(
            f"One rank spent {_seconds(most)} there, against a mean of {_seconds(mean)}, so "
            "the others may be waiting for it."
        )
    return told


@rule(
    "load-imbalance",
    "warning",
    remedy="Find what the last rank to arrive was doing, such as reading input alone, and share "
    "that work out. A faster MPI would not help.",
    scope="evidence",
    needs="evidence",
)
def load_imbalance(results: EvidenceContext) -> Iterator[Violation]:
    """Ranks spend their time in an MPI call waiting for others.

    The rank that comes last needs only the call's own cost, which is its least time. The rule
    speaks when that is under half of the mean, and the rest is over 10% of all ranks' time.
    """
    for table in results.of_kind("profile", "caliper"):
        for row in table.rows:
            least, most, mean, share = _profile_figures(row)
            if not row["function"] or least >= mean / 2:
                continue
            if share * (1 - least / mean) > _MIN_WAITING_PERCENT:
                message = (
                    f"{row['function']} is {share:.2f}% of all ranks' time, and that is waiting: "
                    f"the quickest rank spent {_seconds(least)} in it, the mean "
                    f"{_seconds(mean)} and the slowest {_seconds(most)}."
                )
                yield Violation(table.source, str(row["function"]), message, line=table.line)


def fit_of(table: Table, nodes: int | None) -> LinearFit:
    """By least squares. With no count to project to, it is twice the largest that was run."""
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


def _signed(size: int) -> str:
    return "-" * (size < 0) + format_size(abs(size))


def describe_memory_growth(table: Table, fit: LinearFit) -> list[str]:
    per = f" {table.setting}" if table.setting else ""
    told = [
        f"A straight line gives {_signed(fit.base_bytes)}{per}, and {_signed(fit.bytes_per_node)} "
        f"more for each node; no point is over {format_size(fit.largest_error)} from it.",
        f"At {plural(fit.nodes, 'node')} that is {format_size(fit.projected_bytes)}{per}.",
    ]
    sizes = [size for _, size in memory_points(table)]
    if len(sizes) == 2:
        told.append("Two points cannot show that the growth is straight.")
    elif fit.largest_error > _POOR_FIT * (max(sizes) - min(sizes)) > 0:
        told.append("The points do not lie on a line, so the projection is weak.")
    return told


@rule(
    "memory-growth",
    "warning",
    remedy="`mpiaudit audit --set scale.nodes=N --set scale.ranks_per_node=N` gives the part that "
    "is MPICH's address table. libfabric also keeps a table for each NIC: try "
    "MPIR_CVAR_CH4_OFI_MAX_NICS=1.",
    scope="evidence",
    asked_by=lambda results: "--nodes" if "--nodes" in results.asked else None,
    needs="evidence",
    limit=1_000_000_000,
)
def memory_growth(results: EvidenceContext) -> Iterator[Violation]:
    """Memory grows with the number of nodes.

    A straight line is fitted to the table. The rule speaks when the part that grows is over 1 GB
    (`policy.limits`) at the stated scale, or else at the largest that was run.
    """
    limit = size_limit("memory-growth", results.policy)
    for table in results.of_kind("table of memory", "memory"):
        fit = fit_of(table, results.nodes or memory_points(table)[-1][0])
        if (growth := fit.bytes_per_node * fit.nodes) > limit:
            message = (
                f"{table.name} grows by {format_size(fit.bytes_per_node)} with each node. At "
                f"{plural(fit.nodes, 'node')} that is {format_size(growth)} of "
                f"{format_size(fit.projected_bytes)}; the limit is {format_size(limit)}."
            )
            yield Violation(table.source, table.name, message, line=table.line, bytes=growth)
