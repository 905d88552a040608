"""Everything that a rule about evidence may look at."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from auditor.formats.results.table import Table
from auditor.rules.registry import NotApplicableError
from auditor.spec.policy import Policy

BENCHMARKS = ("imb", "osu", "probe")
USUAL_TOLERANCE = 10.0
# Before version 7, OSU sent the same and did not say so.
_USUAL_DATATYPE = "Datatype: MPI_CHAR"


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
