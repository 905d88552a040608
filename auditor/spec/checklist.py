"""The release checklist file that `mpiaudit signoff` checks."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from auditor.core import resources
from auditor.core.model.fields import Name
from auditor.core.rule_ids import RuleId
from auditor.spec import shipped
from auditor.spec.fields import LocalPaths, Percent, SpecModel, Text, comma_separated, split_names
from auditor.spec.layers import Layer, read_file
from auditor.spec.policy import Budgets
from auditor.spec.problems import SpecError, did_you_mean
from auditor.spec.validation import validate

ProbeName = Literal[
    "compile",
    "point-to-point",
    "collectives",
    "datatypes",
    "device-buffers",
    "latency",
    "packing",
    "memory",
]
PROBES: tuple[str, ...] = get_args(ProbeName)
_Rules = Annotated[list[RuleId], comma_separated]
_Names = Annotated[list[Name], comma_separated]


def _names_to_section(value: Any) -> Any:
    """Accept a list of names in place of a section with an empty entry for each name."""
    names = split_names(value) if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names, "")
    return {k: v or "" for k, v in value.items()} if isinstance(value, dict) else value


_empty_as_section = BeforeValidator(lambda section: section or {})


class Requirements(SpecModel):
    rules: _Rules = []
    budgets: Budgets = Budgets()
    probes: Annotated[list[ProbeName], comma_separated] = []
    targets: LocalPaths = []


class VariantRequirements(Requirements):
    new: bool = False
    """Whether the variant is new since the baseline release."""
    install: LocalPaths = []
    """What to audit, if it was built elsewhere and is not among the runs."""
    variant: Text | None = None
    """With `install`, the variant that it must match."""
    baseline: LocalPaths = []
    """This variant's last release, in place of the checklist's baseline."""


class EvidenceSpec(SpecModel):
    files: Annotated[LocalPaths, Field(min_length=1)]
    kind: Literal["imb", "osu", "caliper", "memory", "probe"] | None = None
    variant: Name | None = None
    baseline: LocalPaths = []
    tolerance: Percent | None = None
    binary: LocalPaths = []
    rules: _Rules = []


class Checklist(Requirements):
    schema_version: Literal["1"] = Field("1", alias="schema")
    name: Name
    description: str = ""
    variants: Annotated[
        dict[Name, VariantRequirements], Field(min_length=1), BeforeValidator(_names_to_section)
    ]
    fail_on: Literal["error", "warning", "note"] = "error"
    baseline: LocalPaths = []
    waivers: LocalPaths = []
    groups: Annotated[dict[Name, Annotated[_Names, Field(min_length=2)]], _empty_as_section] = {}
    evidence: Annotated[dict[Name, EvidenceSpec], _empty_as_section] = {}
    manual: Annotated[dict[Name, Text], _empty_as_section] = {}


def find_checklist(reference: str) -> Path:
    return resources.RELEASE if reference == resources.RELEASE.stem else Path(reference)


def load_checklist(path: Path) -> Checklist:
    file = read_file(path)
    file.data.setdefault("name", shipped.name_of(path))
    checklist = validate(file, Checklist)
    _check_references(file, checklist)
    if file.problems:
        raise SpecError(file.problems)
    return checklist


def _check_references(file: Layer, checklist: Checklist) -> None:
    uses = [(("groups", job), name) for job, names in checklist.groups.items() for name in names]
    for (key, name), count in Counter(uses).items():
        if count > 1:
            file.add_problem(key, f"names {name} twice")
    for label, evidence in checklist.evidence.items():
        if evidence.variant:
            uses.append((("evidence", label), evidence.variant))
    for name, part in checklist.variants.items():
        if part.variant and not part.install:
            message = "is only for an `install`; a run records its own variant"
            file.add_problem(("variants", name, "variant"), message)
    if any("heterogeneous" in part.rules for part in (checklist, *checklist.variants.values())):
        message = "heterogeneous compares several variants"
        file.add_problem(("rules",), message, "List them in `groups`.")
    for key, name in uses:
        if name not in checklist.variants:
            suggestion = did_you_mean(name, checklist.variants)
            file.add_problem(key, f"{name} is not in `variants`", suggestion)
