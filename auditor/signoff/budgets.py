"""A checklist's budgets: which hold for a variant, and how much of each it uses."""

from collections.abc import Iterator

from auditor.rules.limits import Limits
from auditor.rules.registry import Case
from auditor.rules.surplus import install_bytes
from auditor.spec.policy import Budgets, Policy
from auditor.units import format_size

_RULES = {
    "max_file_size": "oversized-file",
    "max_size_of": "oversized-file",
    "max_component_size": "oversized-component",
    "max_install_size": "oversized-install",
}
_FULLEST_FILES = 3


def merged(common: Budgets, own: Budgets) -> tuple[Policy, list[str]]:
    """As a policy, with the rules that judge it."""
    budgets = common.model_dump(exclude_none=True)
    for key, value in own.model_dump(exclude_none=True).items():
        budgets[key] = budgets.get(key, {}) | value if isinstance(value, dict) else value
    return Policy(**budgets), sorted({_RULES[key] for key in budgets})


def in_words(case: Case) -> str:
    uses = (
        f"{what}: {format_size(size)} of {format_size(most)}." for what, size, most in _uses(case)
    )
    return " ".join(uses)


def _uses(case: Case) -> Iterator[tuple[str, int, int]]:
    files, policy, limits = case.install.files, case.policy, Limits(case.install, case.variant)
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
