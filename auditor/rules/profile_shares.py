"""What a Caliper profile says, and what it is taken to say."""

from collections.abc import Iterator

from auditor.formats.results.table import Row, Table
from auditor.rules.registry import Fault, rule
from auditor.rules.results import Results

_LEAST_WAITING_PERCENT = 10


def _figures(row: Row) -> tuple[float, float, float, float]:
    least, most, mean, share = (
        float(row[key] or 0) for key in ("time_min", "time_max", "time_avg", "time_percent")
    )
    return least, most, mean, share


def _seconds(value: float) -> str:
    return f"{value:,.0f} s" if value >= 100 else f"{value:.3g} s"


def in_words(table: Table) -> list[str]:
    told = [
        "Percentages are shares of all ranks' summed time, not of the run's length or of the "
        "slowest rank's. Times are seconds, as the least, most and mean of a rank."
    ]
    outside = next((row for row in table.rows if not row["function"]), None)
    if outside is None:
        return [*told, "An unnamed row would be the time outside MPI; this table lacks it."]
    _, most, mean, share = _figures(outside)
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
)
def load_imbalance(results: Results) -> Iterator[Fault]:
    """Ranks spend their time in an MPI call waiting for others.

    The rank that comes last needs only the call's own cost, which is its least time. The rule
    speaks when that is under half of the mean, and the rest is over 10% of all ranks' time.
    """
    for table in results.of_kind("profile", "caliper"):
        for row in table.rows:
            least, most, mean, share = _figures(row)
            if not row["function"] or least >= mean / 2:
                continue
            if share * (1 - least / mean) > _LEAST_WAITING_PERCENT:
                message = (
                    f"{row['function']} is {share:.2f}% of all ranks' time, and that is waiting: "
                    f"the quickest rank spent {_seconds(least)} in it, the mean "
                    f"{_seconds(mean)} and the slowest {_seconds(most)}."
                )
                yield Fault(table.source, str(row["function"]), message, line=table.line)
