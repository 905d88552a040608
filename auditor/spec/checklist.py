"""What a release checklist can say."""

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


def _by_name(value: Any) -> Any:
    """A list of names is a section whose entries say nothing more."""
    names = split_names(value) if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names, "")
    return {k: v or "" for k, v in value.items()} if isinstance(value, dict) else value


_Section = BeforeValidator(lambda section: section or {})


class Requirements(SpecModel):
    rules: _Rules = []
    budgets: Budgets = Budgets()
    probes: Annotated[list[ProbeName], comma_separated] = []


class VariantRequirements(Requirements):
    new: bool = False
    """The baseline release did not have it."""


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
        dict[Name, VariantRequirements], Field(min_length=1), BeforeValidator(_by_name)
    ]
    fail_on: Literal["error", "warning", "note"] = "error"
    baseline: LocalPaths = []
    waivers: LocalPaths = []
    groups: Annotated[dict[Name, Annotated[_Names, Field(min_length=2)]], _Section] = {}
    evidence: Annotated[dict[Name, EvidenceSpec], _Section] = {}
    manual: Annotated[dict[Name, Text], _Section] = {}


def find_checklist(reference: str) -> Path:
    return resources.RELEASE if reference == resources.RELEASE.stem else Path(reference)


def load_checklist(path: Path) -> Checklist:
    file = read_file(path)
    file.data.setdefault("name", shipped.name_of(path))
    checklist = validate(file, Checklist)
    _check_names(file, checklist)
    if file.problems:
        raise SpecError(file.problems)
    return checklist


def _check_names(file: Layer, checklist: Checklist) -> None:
    named = [(("groups", job), name) for job, names in checklist.groups.items() for name in names]
    for (key, name), uses in Counter(named).items():
        if uses > 1:
            file.complain(key, f"names {name} twice")
    for evidence_spec, wanted in checklist.evidence.items():
        named += [(("evidence", evidence_spec), wanted.variant)] if wanted.variant else []
    if any("heterogeneous" in each.rules for each in (checklist, *checklist.variants.values())):
        file.complain(
            ("rules",), "heterogeneous is about several variants", "Name them in `groups`."
        )
    for key, name in named:
        if name not in checklist.variants:
            file.complain(
                key, f"{name} is not in `variants`", did_you_mean(name, checklist.variants)
            )
