"""Everything that a rule about evidence may look at."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from auditor.formats.results.table import Table
from auditor.rules.registry import NotApplicableError
from auditor.spec.policy import Policy

BENCHMARKS = ("imb", "osu", "probe")
USUAL_TOLERANCE = 10.0


@dataclass(frozen=True)
class Results:
    tables: Sequence[Table]
    baseline: Sequence[Table] = ()
    tolerance: float = USUAL_TOLERANCE
    """In percent."""
    nodes: int | None = None
    """What memory is projected to."""
    policy: Policy = field(default_factory=Policy)
    saved_pairs: Sequence[tuple[Table, Table]] = ()
    """Tables that were saved with a counterpart, which they keep."""

    def of_kind(self, what: str, *kinds: str) -> list[Table]:
        if not (tables := [table for table in self.tables if table.kind in kinds]):
            raise NotApplicableError(f"there is no {what}")
        return tables

    def earlier(self, table: Table) -> Table | None:
        """Its counterpart in the baseline: the second for the second of one title, and so on."""

        def alike(tables: Sequence[Table]) -> list[Table]:
            return [each for each in tables if (each.kind, each.title) == (table.kind, table.title)]

        if saved := next((before for each, before in self.saved_pairs if each is table), None):
            return saved
        place = next(n for n, each in enumerate(alike(self.tables)) if each is table)
        return next(reversed(alike(self.baseline)[: place + 1]), None)
