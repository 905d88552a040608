"""The rule about what happened when the library ran."""

from collections.abc import Iterator, Sequence

from auditor.formats.results.probe import Probe
from auditor.rules.registry import Fault, NotApplicableError, PassedInPartError, UnknownError, rule


@rule(
    "probe-failed",
    "error",
    remedy="Do not ship it. The measurement's log has each command and all that it printed.",
    scope="probes",
    asked_by=lambda probes: "the measurement" if probes else None,
)
def probe_failed(probes: Sequence[Probe]) -> Iterator[Fault]:
    """A small MPI program did not compile, did not finish, or got wrong data.

    `mpiaudit measure` and `build --measure` run it. A part that could not be tried, as device
    buffers with no GPU, is unknown; a checklist can require it by name.
    """
    if not probes:
        raise NotApplicableError("nothing was run")
    for probe in probes:
        if probe.status == "failed":
            yield Fault(".", probe.name, f"{probe.name}: {probe.reason}")
    if untried := [probe for probe in probes if probe.status == "unknown"]:
        why = f"{', '.join(each.name for each in untried)} unknown, as {untried[0].reason}"
        has_run = any(each.status == "passed" and each.name != "compile" for each in probes)
        raise (PassedInPartError if has_run else UnknownError)(why)
