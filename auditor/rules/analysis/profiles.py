"""Load the rules' data files, and choose the packaging profile."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml

from auditor.core.model.audit import ProfileSource
from auditor.core.model.base import Facts
from auditor.core.model.install import Install
from auditor.core.names import ProfileName, SeveritySetting
from auditor.spec.policy import Policy


@cache
def load_data(name: str) -> dict[str, Any]:
    return dict(yaml.safe_load((Path(__file__).parents[1] / "data" / f"{name}.yaml").read_bytes()))


class Profile(Facts):
    name: ProfileName
    chosen_by: ProfileSource
    rpath_style: Literal["RPATH", "RUNPATH", "any"]
    run_paths: Literal["any", "private", "relative"]
    needs_run_path: bool
    hardening: list[Literal["pie", "relro", "now"]]
    cpus: list[str]
    severity: dict[str, SeveritySetting]


def choose_profile(install: Install, policy: Policy, option: ProfileName | None) -> Profile:
    candidates = [
        ("option", option),
        ("policy", policy.profile),
        *(("input", package.profile) for package in install.packages),
        ("default", "generic"),
    ]
    chosen_by, name = next((source, name) for source, name in candidates if name)
    profiles = load_data("profiles")
    fields = profiles["generic"] | profiles[name] | {"name": name, "chosen_by": chosen_by}
    if policy.rpath_style:
        fields["rpath_style"] = policy.rpath_style
    return Profile.model_validate(fields)
