"""Which waiver excuses which finding, and the rules about waivers themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from auditor.core.model.findings import Waiver
from auditor.rules.registry import NotApplicableError, Violation, rule


@dataclass
class WaiverUsage:
    """What became of each waiver."""

    today: date
    considered: dict[Waiver, None] = field(default_factory=dict)
    judged: set[Waiver] = field(default_factory=set)
    """Their rules were judged, so they had the chance to match."""
    matched: set[Waiver] = field(default_factory=set)

    def has_expired(self, waiver: Waiver) -> bool:
        return waiver.expires < self.today


def _waivers(usage: WaiverUsage) -> list[Waiver]:
    if not usage.considered:
        raise NotApplicableError("there are no waivers")
    return list(usage.considered)


def _fault(waiver: Waiver, told: str) -> Violation:
    message = f"The waiver of {waiver.rule} for {waiver.subject} in {waiver.path} {told}"
    subject = f"{waiver.rule} {waiver.path} {waiver.subject}"
    return Violation(
        waiver.file, subject, message, line=waiver.line, evidence=f"owner: {waiver.owner}"
    )


@rule(
    "waiver-expired",
    "error",
    remedy="Mend the finding and remove the waiver, or have its owner set a new date.",
    scope="waivers",
    waivable=False,
)
def waiver_expired(usage: WaiverUsage) -> Iterator[Violation]:
    """A waiver is past its date.

    It holds to the end of that day in UTC, and then excuses nothing.
    """
    for waiver in filter(usage.has_expired, _waivers(usage)):
        yield _fault(waiver, f"expired on {waiver.expires}.")


@rule(
    "waiver-unused",
    "warning",
    remedy="Remove it. If it is for other builds, name them in its `variants`.",
    scope="waivers",
    waivable=False,
)
def waiver_unused(usage: WaiverUsage) -> Iterator[Violation]:
    """A waiver matches no finding.

    The fault is gone, and the waiver would let it come back unseen. A waiver is not called unused
    when its rule is unknown, or lacks the baseline, peer, log or evidence that it reads.
    """
    for waiver in _waivers(usage):
        if waiver in usage.judged and waiver not in usage.matched:
            hint = " Waivers take no globs." if "*" in waiver.path + waiver.subject else ""
            if not usage.has_expired(waiver):
                yield _fault(waiver, f"matches no finding.{hint}")
