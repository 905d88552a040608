"""A straight line through memory against nodes."""

from collections.abc import Iterator
from statistics import linear_regression

from auditor.formats.results.memory import MEMORY, NODES
from auditor.formats.results.table import Table
from auditor.inventory.facts import Facts
from auditor.rules.registry import Fault, rule
from auditor.rules.results import Results
from auditor.units import count, format_size

_LIMIT = 1_000_000_000
_POOR_FIT = 0.1


class Fit(Facts):
    base_bytes: int
    bytes_per_node: int
    largest_error: int
    nodes: int
    """What it is projected to."""
    projected_bytes: int

    def at(self, nodes: int) -> int:
        return self.base_bytes + self.bytes_per_node * nodes


def points_of(table: Table) -> list[tuple[int, int]]:
    return [(int(row[NODES] or 0), int(size)) for row, size in table.figures(MEMORY)]


def fit_of(table: Table, nodes: int | None) -> Fit:
    """By least squares. With no count to project to, it is twice the largest that was run."""
    points = points_of(table)
    slope, base = linear_regression([x for x, _ in points], [y for _, y in points])
    nodes = nodes or 2 * points[-1][0]
    return Fit(
        base_bytes=round(base),
        bytes_per_node=round(slope),
        largest_error=round(max(abs(y - base - slope * x) for x, y in points)),
        nodes=nodes,
        projected_bytes=max(round(base + slope * nodes), 0),
    )


def _signed(size: int) -> str:
    return "-" * (size < 0) + format_size(abs(size))


def in_words(table: Table, fit: Fit) -> list[str]:
    per = f" {table.setting}" if table.setting else ""
    told = [
        f"A straight line gives {_signed(fit.base_bytes)}{per}, and {_signed(fit.bytes_per_node)} "
        f"more for each node; no point is over {format_size(fit.largest_error)} from it.",
        f"At {count(fit.nodes, 'node')} that is {format_size(fit.projected_bytes)}{per}.",
    ]
    sizes = [size for _, size in points_of(table)]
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
)
def memory_growth(results: Results) -> Iterator[Fault]:
    """Memory grows with the number of nodes.

    A straight line is fitted to the table. The rule speaks when the part that grows is over 1 GB
    (`policy.limits`) at the stated scale, or else at the largest that was run.
    """
    limit = (results.policy.limits or {}).get("memory-growth", _LIMIT)
    for table in results.of_kind("table of memory", "memory"):
        fit = fit_of(table, results.nodes or points_of(table)[-1][0])
        if (growth := fit.bytes_per_node * fit.nodes) > limit:
            message = (
                f"{table.name} grows by {format_size(fit.bytes_per_node)} with each node. At "
                f"{count(fit.nodes, 'node')} that is {format_size(growth)} of "
                f"{format_size(fit.projected_bytes)}; the limit is {format_size(limit)}."
            )
            yield Fault(table.source, table.name, message, line=table.line, bytes=growth)
