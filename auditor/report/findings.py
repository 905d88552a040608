"""Findings in groups, and which of them a report has room for."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from auditor.core.model.findings import Finding, failing_findings, sort_by_severity
from auditor.core.names import Severity
from auditor.core.units import plural

_Key = TypeVar("_Key", bound=Hashable)
_NEXT_SENTENCE = re.compile(r"(?<=\.) (?=[A-Z])")


@dataclass(frozen=True)
class FindingGroup:
    """One rule's findings that are equally grave."""

    is_waived: bool
    severity: Severity
    rule: str
    findings: list[Finding]
    shown: list[Finding]

    @property
    def left_out(self) -> int:
        return len(self.findings) - len(self.shown)

    @property
    def label(self) -> str:
        return f"waived {self.severity}" if self.is_waived else self.severity

    @property
    def see_remedies(self) -> bool:
        return all(each.see_remedies and not waiver_line(each) for each in self.findings)


def groups(findings: Iterable[Finding], *, each: int = 1, room: int = 0) -> list[FindingGroup]:
    """Gravest first. Every group shows `each`, and the gravest share `room` for more."""
    alike = _by(sort_by_severity(findings), lambda one: (one.waived, one.severity, one.rule))
    shares = {}
    for _, equally_grave in groupby(alike, key=lambda key: key[:2]):
        fewest_first = sorted(equally_grave, key=lambda key: len(alike[key]))
        for served, key in enumerate(fewest_first):
            more = min(max(len(alike[key]) - each, 0), room // (len(fewest_first) - served))
            shares[key], room = each + more, room - more
    return [FindingGroup(*key, found, _largest(found, shares[key])) for key, found in alike.items()]


def _largest(findings: list[Finding], most: int) -> list[Finding]:
    return sorted(findings, key=lambda each: -(each.bytes or 0))[:most]


def blocking(findings: Iterable[Finding], fail_on: Severity) -> list[FindingGroup]:
    return groups(failing_findings(findings, fail_on))


def by_remedy(findings: Iterable[Finding]) -> dict[tuple[str, str | None], list[Finding]]:
    """What to do about them, and the waiver that puts it off."""
    return _by(findings, lambda each: (each.remedy, waiver_line(each) if each.waived else None))


def by_message(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    return _by(findings, lambda each: " ".join(filter(None, [each.message, each.not_waived])))


def _by(findings: Iterable[Finding], key: Callable[[Finding], _Key]) -> dict[_Key, list[Finding]]:
    grouped = defaultdict(list)
    for each in findings:
        grouped[key(each)].append(each)
    return grouped


def place(finding: Finding) -> str:
    return f"{finding.path}:{finding.line}" if finding.line else finding.path


def places(findings: Sequence[Finding]) -> str:
    first, others = place(findings[0]), len({each.path for each in findings}) - 1
    return f"{first} and {plural(others, 'other file')}" if others else first


def waiver_line(finding: Finding) -> str | None:
    if waiver := finding.waiver:
        return f"Waived by {waiver.owner} until {waiver.expires}: {waiver.reason}"
    return finding.not_waived


def in_words(findings: Sequence[Finding]) -> list[str]:
    """A line for each, with its subject where nothing else tells it from another."""
    lines = [
        " ".join(filter(None, [f"{place(each)}: {each.message}", waiver_line(each)]))
        for each in findings
    ]
    times = Counter(lines)
    pairs = zip(lines, findings, strict=True)
    return [f"{line} ({each.subject})" if times[line] > 1 else line for line, each in pairs]


def first_step(finding: Finding) -> str:
    """A remedy opens with what to do, and goes on to the alternatives."""
    return _NEXT_SENTENCE.split(finding.remedy, maxsplit=1)[0]


def remainder(number: int, noun: str = "finding") -> str:
    return f"And {plural(number, f'more {noun}')}, which the JSON has."
