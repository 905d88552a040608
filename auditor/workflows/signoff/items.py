"""Turn checks and findings into checklist items. A required rule passes only if it was run."""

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

_BUDGET_RULES = {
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

    def evaluate(
        self,
        label: str,
        checks: Sequence[Check],
        findings: Sequence[Finding],
        required: Sequence[str] = (),
        detail: str = "",
        unmet: Sequence[Check] = (),
    ) -> Item:
        """Return an item that fails on a finding of a `required` rule, or as severe as `fail_on`.

        `unmet` are requested checks that could not be run. `detail` is shown if the item passes.
        """
        of_required = [f for f in _binding_findings(findings, required) if not f.waived]
        failing = {id(f): f for f in (*failing_findings(findings, self.fail_on), *of_required)}
        shown = [f for f in findings if f.severity != "note" or f.waived or id(f) in failing]
        if failing:
            return self.item(label, "failed", _tally(list(failing.values())), shown)
        if reasons := dict.fromkeys(_unchecked_reasons(checks, required)):
            return self.item(label, "unknown", " ".join(reasons), shown)
        if unmet:
            return self.item(label, "unknown", " ".join(check.why_unmet for check in unmet), shown)
        if waived := [finding for finding in findings if finding.waived]:
            return self.item(label, "waived", f"{detail} Waived: {_tally(waived)}".lstrip(), shown)
        return self.item(label, "passed", detail, shown)

    def rule_item(self, rule: str, checks: Sequence[Check], findings: Sequence[Finding]) -> Item:
        binding = _binding_findings(findings, [rule])
        caveat = next((check.reason for check in checks if check.rule == rule), None)
        detail = f"In part: {caveat}." if caveat else ""
        return self.evaluate(f"rule {rule}", checks, binding, [rule], detail)


def _binding_findings(findings: Iterable[Finding], rules: Sequence[str]) -> list[Finding]:
    """Return the rules' findings, except those lowered to notes because nothing can be done."""
    matching = (finding for finding in findings if finding.rule in rules)
    return [f for f in matching if f.severity != "note" or RULES[f.rule].severity == "note"]


def _unchecked_reasons(checks: Sequence[Check], required: Iterable[str]) -> Iterator[str]:
    """In a group of variants a rule has several checks, and every one must have been run."""
    for rule in required:
        if not (rule_checks := [check for check in checks if check.rule == rule]):
            yield f"{rule} was not checked here."
        for check in rule_checks:
            if check.status == "failed" and check.reason:
                yield f"{rule} is partly unknown: {check.reason}."
            elif check.status not in ("passed", "failed"):
                yield f"{rule} is {check.status.replace('-', ' ')}: {check.reason}."


def _tally(findings: Sequence[Finding]) -> str:
    rules = list(dict.fromkeys(finding.rule for finding in findings))
    return f"{plural(len(findings), 'finding')} of {abbreviated_list(rules)}."


def merge_budgets(common: Budgets, specific: Budgets) -> tuple[Policy, list[str]]:
    """Return the merged budgets as a policy, and the rules that enforce them."""
    budgets = common.model_dump(exclude_none=True)
    for key, value in specific.model_dump(exclude_none=True).items():
        budgets[key] = budgets.get(key, {}) | value if isinstance(value, dict) else value
    return Policy(**budgets), sorted({_BUDGET_RULES[key] for key in budgets})


def describe_budgets(context: RuleContext) -> str:
    return " ".join(
        f"{name}: {format_size(size)} of {format_size(limit)}."
        for name, size, limit in _budget_usage(context)
    )


def _budget_usage(context: RuleContext) -> Iterator[tuple[str, int, int]]:
    """Yield the name, size and limit of each budget. Only the fullest files are included."""
    files, policy = context.install.files, context.policy
    limits = SizeLimits(context.install, context.variant)
    budgeted = [
        (file.name, file.bytes, limit)
        for file in files
        if (limit := limits.limit_for(file)) and getattr(policy, limits.key_for(file))
    ]
    yield from sorted(budgeted, key=lambda use: -use[1] / use[2])[:_FULLEST_FILES]
    for name, limit in (policy.max_component_size or {}).items():
        yield name, max((file.components.get(name, 0) for file in files), default=0), limit
    if policy.max_install_size:
        yield "The install", install_bytes(files), policy.max_install_size
