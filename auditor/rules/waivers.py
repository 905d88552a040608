"""Rules about the waivers themselves."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from auditor.core.model.findings import Waiver
from auditor.rules.registry import NotApplicableError, Violation, rule


@dataclass
class WaiverUsage:
    today: date
    considered: dict[Waiver, None] = field(default_factory=dict)
    checked: set[Waiver] = field(default_factory=set)
    """Waivers whose rule was checked, so that they could have matched a finding."""
    matched: Counter[Waiver] = field(default_factory=Counter)

    def with_count(self, waiver: Waiver) -> Waiver:
        count = {"matched": self.matched[waiver]}
        return waiver.model_copy(update=count) if waiver.is_pattern else waiver

    def has_expired(self, waiver: Waiver) -> bool:
        return waiver.expires < self.today


def _require_waivers(usage: WaiverUsage) -> list[Waiver]:
    if not usage.considered:
        raise NotApplicableError("there are no waivers")
    return list(usage.considered)


def _violation(waiver: Waiver, problem: str) -> Violation:
    message = f"The waiver of {waiver.rule} for {waiver.subject} in {waiver.path} {problem}"
    subject, evidence = f"{waiver.rule} {waiver.path} {waiver.subject}", f"owner: {waiver.owner}"
    return Violation(waiver.file, subject, message, line=waiver.line, evidence=evidence)


@rule(
    "waiver-expired",
    "error",
    remedy="Fix the finding and remove the waiver, or ask its owner to set a new date.",
    scope="waivers",
    waivable=False,
)
def waiver_expired(usage: WaiverUsage) -> Iterator[Violation]:
    """A waiver has expired.

    A waiver applies until the end of its expiry date in UTC. After that it waives nothing.
    """
    for waiver in filter(usage.has_expired, _require_waivers(usage)):
        yield _violation(waiver, f"expired on {waiver.expires}.")


@rule(
    "waiver-unused",
    "warning",
    remedy="Remove the waiver. If it is meant for other builds, list them in its `variants`.",
    scope="waivers",
    waivable=False,
)
def waiver_unused(usage: WaiverUsage) -> Iterator[Violation]:
    """A waiver matches no finding.

    The fault is gone, and the waiver would hide it if it came back. A waiver is not reported when
    its rule's result is unknown, or the rule lacks the baseline, peer, log or evidence it needs.
    """
    for waiver in _require_waivers(usage):
        if (
            waiver in usage.checked
            and waiver not in usage.matched
            and not usage.has_expired(waiver)
        ):
            hint = " A subject must be exact." if "*" in waiver.subject else ""
            yield _violation(waiver, f"matches no finding.{hint}")
