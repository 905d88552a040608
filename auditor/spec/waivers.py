"""Waiver files, which list accepted findings, each with a reason and an expiry date."""

from itertools import product
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from auditor.core.model.findings import Waiver
from auditor.core.rule_ids import NEVER_WAIVED, SIZED_RULES, RuleId
from auditor.spec.fields import Day, Names, Size, SpecModel, Text, Texts
from auditor.spec.layers import read_file
from auditor.spec.validation import validate

MAX_PAIRS = 10_000


def _check_waivable(rule: RuleId) -> RuleId:
    if rule in NEVER_WAIVED:
        raise ValueError(f"{rule} cannot be waived; fix the problem that it reports")
    return rule


def _check_not_empty(variants: list[str]) -> list[str]:
    if not variants:
        raise ValueError("is empty; list some variants, or omit the key to cover all of them")
    return variants


class WaiverEntry(SpecModel):
    rule: Annotated[RuleId, AfterValidator(_check_waivable)]
    path: Texts
    subject: Texts
    reason: Text
    owner: Text
    expires: Day
    max_size: Size | None = None
    severity: Literal["error", "warning", "note"] = "error"
    variants: Annotated[Names, AfterValidator(_check_not_empty)] = []
    value: Text | None = None

    @model_validator(mode="after")
    def _check_pair_count(self) -> Self:
        if len(self.path) * len(self.subject) > MAX_PAIRS:
            raise ValueError(f"has over {MAX_PAIRS:,} pairs of path and subject; split it")
        return self

    @model_validator(mode="after")
    def _check_max_size(self) -> Self:
        if self.max_size and self.rule not in SIZED_RULES:
            raise ValueError(f"{self.rule} does not report a size; remove max_size")
        return self


class WaiverFile(SpecModel):
    schema_version: Literal["1"] = Field("1", alias="schema")
    waivers: Annotated[list[WaiverEntry], BeforeValidator(lambda entries: entries or [])]


def load_waivers(*paths: Path) -> list[Waiver]:
    waivers = []
    for file in map(read_file, paths):
        for number, entry in enumerate(validate(file, WaiverFile).waivers):
            place = file.place(("waivers", number))[1]
            fields = entry.model_dump() | {"file": place.source, "line": place.line}
            for path, subject in product(entry.path, entry.subject):
                waivers.append(Waiver(**fields | {"path": path, "subject": subject}))
    return waivers
