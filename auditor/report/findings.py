"""Group and describe findings, and choose the ones that a report has space for."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from auditor.core.model.findings import Finding, failing_findings, sort_by_severity
from auditor.core.names import Severity
from auditor.core.rule_ids import ONE_CAUSE, ONE_CAUSE_PER_FILE
from auditor.core.units import plural

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)
_SENTENCE_BREAK = re.compile(r"(?<=\.) (?=[A-Z])")


@dataclass(frozen=True)
class FindingGroup:
    """The findings of one rule that have the same severity."""

    is_waived: bool
    severity: Severity
    rule: str
    findings: list[Finding]
    shown: list[Finding]

    @property
    def omitted(self) -> int:
        return len(self.findings) - len(self.shown)

    @property
    def label(self) -> str:
        return f"waived {self.severity}" if self.is_waived else self.severity

    @property
    def is_fixed_by_plan(self) -> bool:
        return all(finding.see_remedies and not waiver_line(finding) for finding in self.findings)


def cause_of(finding: Finding) -> tuple[str, str]:
    if finding.rule in ONE_CAUSE:
        return finding.rule, ""
    return finding.rule, finding.path if finding.rule in ONE_CAUSE_PER_FILE else finding.subject


def group_by(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def group_findings(
    findings: Iterable[Finding], *, per_group: int = 1, extra: int = 0
) -> list[FindingGroup]:
    """Each group shows `per_group` findings. `extra` more are shared out, most severe first."""
    groups = group_by(sort_by_severity(findings), lambda f: (f.waived, f.severity, f.rule))
    shown = {}
    for _, same_severity in groupby(groups, key=lambda key: key[:2]):
        # The smallest groups go first, so that larger ones get the space that they leave unused.
        keys = sorted(same_severity, key=lambda key: len(groups[key]))
        for index, key in enumerate(keys):
            share = min(max(len(groups[key]) - per_group, 0), extra // (len(keys) - index))
            extra -= share
            shown[key] = sorted(groups[key], key=_most_relevant_first)[: per_group + share]
    return [FindingGroup(*key, members, shown[key]) for key, members in groups.items()]


def _most_relevant_first(finding: Finding) -> tuple[int, int]:
    return finding.distance_from_mpi, -(finding.bytes or 0)


def group_failing(findings: Iterable[Finding], fail_on: Severity) -> list[FindingGroup]:
    return group_findings(failing_findings(findings, fail_on))


def group_by_remedy(findings: Iterable[Finding]) -> dict[tuple[str, str | None], list[Finding]]:
    """Group findings by their remedy and, if they are waived, by their waiver line."""
    return group_by(findings, lambda f: (f.remedy, waiver_line(f) if f.waived else None))


def group_by_message(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    return group_by(findings, lambda f: " ".join(filter(None, [f.message, f.not_waived])))


def location(finding: Finding) -> str:
    place = f"{finding.path}:{finding.line}" if finding.line else finding.path
    return f"{place} ({finding.package})" if finding.package else place


def locations(findings: Sequence[Finding]) -> str:
    first, others = location(findings[0]), len({finding.path for finding in findings}) - 1
    return f"{first} and {plural(others, 'other file')}" if others else first


def waiver_line(finding: Finding) -> str | None:
    if waiver := finding.waiver:
        count = (
            f" ({waiver.path} matches {plural(waiver.matched, 'finding')})"
            if waiver.matched
            else ""
        )
        return f"Waived by {waiver.owner} until {waiver.expires}{count}: {waiver.reason}"
    return finding.not_waived


def describe_findings(findings: Sequence[Finding]) -> list[str]:
    """Return one line per finding. Lines that would be identical also show their subject."""
    lines = [
        " ".join(filter(None, [f"{location(f)}: {f.message}", waiver_line(f)])) for f in findings
    ]
    counts = Counter(lines)
    pairs = zip(lines, findings, strict=True)
    return [f"{line} ({finding.subject})" if counts[line] > 1 else line for line, finding in pairs]


def short_remedy(finding: Finding) -> str:
    """Return the remedy's first sentence, which is the main fix. The rest gives alternatives."""
    return _SENTENCE_BREAK.split(finding.remedy, maxsplit=1)[0]


def omitted_line(count: int, noun: str = "finding") -> str:
    return f"And {plural(count, f'more {noun}')} in the JSON report."
