"""Checks and findings as items. What is required passes only if it was judged."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from auditor.document import Check, Finding
from auditor.judgement import failing
from auditor.rules.registry import RULES, Severity
from auditor.signoff.document import Item, ItemStatus, item
from auditor.units import count, some_of


@dataclass(frozen=True)
class Section:
    name: str
    fail_on: Severity
    variant: str | None = None

    def item(
        self, label: str, status: ItemStatus, detail: str = "", findings: Iterable[Finding] = ()
    ) -> Item:
        return item(self.name, label, status, detail, findings, self.variant)

    def judged(
        self,
        label: str,
        checks: Sequence[Check],
        findings: Sequence[Finding],
        required: Sequence[str] = (),
        passed: str = "",
        unmet: Sequence[Check] = (),
    ) -> Item:
        """It fails on a finding as grave as `fail_on`, or on one of a required rule.

        `unmet` are checks that a variant or an option asked for, and that could not be made.
        """
        binding = [f for f in _counting(findings, required) if not f.waived]
        by_id = {id(each): each for each in (*failing(findings, self.fail_on), *binding)}
        against = list(by_id.values())
        shown = [f for f in findings if f.severity != "note" or f.waived or id(f) in by_id]
        if against:
            return self.item(label, "failed", _tally(against), shown)
        if unjudged := dict.fromkeys(_unjudged(checks, required)):
            return self.item(label, "unknown", " ".join(unjudged), shown)
        if unmet:
            return self.item(label, "unknown", " ".join(each.why_unmet for each in unmet), shown)
        waived = [each for each in findings if each.waived]
        told = f"{passed} Waived: {_tally(waived)}".lstrip() if waived else passed
        return self.item(label, "waived" if waived else "passed", told, shown)

    def rule(self, rule_id: str, checks: Sequence[Check], findings: Sequence[Finding]) -> Item:
        own = _counting(findings, [rule_id])
        caveat = next((check.reason for check in checks if check.rule == rule_id), None)
        told = f"In part: {caveat}." if caveat else ""
        return self.judged(f"rule {rule_id}", checks, own, [rule_id], told)


def _counting(findings: Iterable[Finding], rules: Sequence[str]) -> list[Finding]:
    """Not the notes that a graver rule gives where nothing can be done."""
    own = (each for each in findings if each.rule in rules)
    return [f for f in own if f.severity != "note" or RULES[f.rule].severity == "note"]


def _unjudged(checks: Sequence[Check], required: Iterable[str]) -> Iterator[str]:
    """In a group, a rule has several checks, and each of them counts."""
    for rule in required:
        if not (own := [check for check in checks if check.rule == rule]):
            yield f"{rule} was not judged here."
        for check in own:
            if check.status == "failed" and check.reason:
                yield f"{rule} is unknown in part: {check.reason}."
            elif check.status not in ("passed", "failed"):
                yield f"{rule} is {check.status.replace('-', ' ')}: {check.reason}."


def _tally(findings: Sequence[Finding]) -> str:
    rules = list(dict.fromkeys(each.rule for each in findings))
    return f"{count(len(findings), 'finding')} of {some_of(rules)}."
