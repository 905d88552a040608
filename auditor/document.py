"""The saved audit. Reports and every later comparison read this, and never the files again."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from auditor.inventory.facts import File, Identity, Link, Location
from auditor.provenance import Provenance
from auditor.rules.registry import Severity

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
Verdict = Literal["pass", "fail", "incomplete"]
Status = Literal["passed", "failed", "not-applicable", "unknown"]


class Finding(BaseModel):
    rule: str
    severity: Severity
    path: str
    subject: str
    message: str
    remedy: str
    waived: bool = False
    fingerprint: str


class Check(BaseModel):
    rule: str
    status: Status
    summary: str
    """What it is that the rule looks for."""
    reason: str | None = None
    """Why it was not applicable, or unknown."""


class Audit(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    schema_version: Literal[1] = Field(1, alias="schema")
    tool_version: str
    created: datetime
    verdict: Verdict
    fail_on: Severity
    location: Location
    identity: Identity
    findings: list[Finding]
    checks: list[Check]
    variant: dict[str, Any] | None = None
    provenance: Provenance | None = None
    files: list[File]
    links: list[Link] = []

    def as_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"
