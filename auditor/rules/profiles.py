"""Which profile applies, and what it holds."""

from typing import Literal

from auditor.inventory.facts import Facts, Install
from auditor.rules.tables import table
from auditor.spec.policy import Level, Policy, ProfileName
from auditor.spec.rule_ids import RuleId

ChosenBy = Literal["option", "policy", "input", "default"]


class Profile(Facts):
    name: ProfileName
    chosen_by: ChosenBy
    rpath_style: Literal["RPATH", "RUNPATH", "any"]
    run_paths: Literal["any", "private", "relative"]
    needs_run_path: bool
    hardening: list[Literal["pie", "relro", "now"]]
    cpus: list[str]
    severity: dict[RuleId, Level]


def choose_profile(install: Install, policy: Policy, option: ProfileName | None) -> Profile:
    candidates = [
        ("option", option),
        ("policy", policy.profile),
        *(("input", package.profile) for package in install.packages),
        ("default", "generic"),
    ]
    chosen_by, name = next((source, name) for source, name in candidates if name)
    profiles = table("profiles")
    told = profiles["generic"] | profiles[name] | {"name": name, "chosen_by": chosen_by}
    return Profile.model_validate(
        told | ({"rpath_style": policy.rpath_style} if policy.rpath_style else {})
    )
