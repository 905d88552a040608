"""Checks and findings as items. What is required passes only if it was judged."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from auditor.core.model.findings import Check, Finding, failing_findings
from auditor.core.model.install import install_bytes
from auditor.core.model.signoff import Item, ItemStatus, make_item
from auditor.core.names import Severity
from auditor.core.units import abbreviated_list, format_size, plural
from auditor.rules.analysis.size import SizeLimits
from auditor.rules.context import RuleContext
from auditor.rules.registry import RULES
from auditor.spec.policy import Budgets, Policy

_RULES = {
    "max_file_size": "oversized-file",
    "max_size_of": "oversized-file",
    "max_component_size": "oversized-component",
    "max_install_size": "oversized-install",
}
_FULLEST_FILES = 3


@dataclass(frozen=True)
class ChecklistSection:
    name: str
    fail_on: Severity
    variant: str | None = None

    def item(
        self, label: str, status: ItemStatus, detail: str = "", findings: Iterable[Finding] = ()
    ) -> Item:
        return make_item(self.name, label, status, detail, findings, self.variant)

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
        by_id = {id(each): each for each in (*failing_findings(findings, self.fail_on), *binding)}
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
    return f"{plural(len(findings), 'finding')} of {abbreviated_list(rules)}."


def merge_budgets(common: Budgets, own: Budgets) -> tuple[Policy, list[str]]:
    """As a policy, with the rules that judge it."""
    budgets = common.model_dump(exclude_none=True)
    for key, value in own.model_dump(exclude_none=True).items():
        budgets[key] = budgets.get(key, {}) | value if isinstance(value, dict) else value
    return Policy(**budgets), sorted({_RULES[key] for key in budgets})


def describe_budgets(context: RuleContext) -> str:
    uses = (
        f"{what}: {format_size(size)} of {format_size(most)}."
        for what, size, most in _uses(context)
    )
    return " ".join(uses)


def _uses(context: RuleContext) -> Iterator[tuple[str, int, int]]:
    files, policy, limits = (
        context.install.files,
        context.policy,
        SizeLimits(context.install, context.variant),
    )
    budgeted = [
        (file.name, file.bytes, most)
        for file in files
        if (most := limits.of(file)) and getattr(policy, limits.key_for(file))
    ]
    yield from sorted(budgeted, key=lambda use: -use[1] / use[2])[:_FULLEST_FILES]
    for name, most in (policy.max_component_size or {}).items():
        yield name, max((file.components.get(name, 0) for file in files), default=0), most
    if policy.max_install_size:
        yield "The install", install_bytes(files), policy.max_install_size
