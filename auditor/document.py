"""The saved audit. Reports and every later comparison read this, and never the files again."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from auditor.credentials import split_credentials
from auditor.errors import UsageError
from auditor.formats.results.probe import Probe
from auditor.inventory.facts import File, Identity, Link, Location, Package, SizeReference
from auditor.provenance import Provenance
from auditor.rules.address_table import AddressTable
from auditor.rules.gpu_support import GpuSupport
from auditor.rules.profiles import ChosenBy
from auditor.rules.registry import Severity
from auditor.rules.remedies.records import Remedies
from auditor.rules.surplus import Waste
from auditor.spec.policy import ProfileName
from auditor.spec.problems import dotted
from auditor.spec.variant import variable_prefix
from auditor.spec.waivers import Waiver

AUDIT, INSTALL = "audit.json", "install"
"""In a run's folder."""
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
Verdict = Literal["pass", "fail", "incomplete"]
Status = Literal["passed", "failed", "not-applicable", "unknown"]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Finding(BaseModel):
    rule: str
    severity: Severity
    path: str
    subject: str
    message: str
    remedy: str
    waived: bool = False
    fingerprint: str
    see_remedies: bool = False
    """The audit's `remedies` mend it."""
    line: int | None = None
    evidence: str | None = None
    bytes: int | None = None
    value: str | None = None
    """What was found, where the subject does not say."""
    waiver: Waiver | None = None
    not_waived: str | None = None
    """Why a waiver that matches does not excuse it."""


class Check(BaseModel):
    rule: str
    status: Status
    summary: str
    """What it is that the rule looks for."""
    reason: str | None = None
    """Why it was not applicable or unknown, or what a pass leaves out."""
    asked_by: str | None = None
    """The key or option with which the user asked for it."""

    @property
    def is_unknown(self) -> bool:
        """In full or, after it found something, in part."""
        return self.status == "unknown" or (self.status == "failed" and self.reason is not None)

    @property
    def is_unmet(self) -> bool:
        """It was asked for and could not be made, so the verdict is not a pass."""
        return self.is_unknown and self.asked_by is not None

    @property
    def why_unmet(self) -> str:
        return (
            f"{self.rule} could not be checked, though {self.asked_by} asks for it: {self.reason}."
        )


class Judged(Protocol):
    """What an audit and a forecast have in common."""

    verdict: Verdict
    findings: list[Finding]
    checks: list[Check]

    @property
    def remedies(self) -> Remedies | None: ...


class Document(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    schema_version: Literal[1] = Field(1, alias="schema")

    def as_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"

    @classmethod
    def from_json(cls, stored: bytes | str, source: object, kind: str) -> Self:
        """`kind` completes "SOURCE is not ..."."""
        try:
            return cls.model_validate(json.loads(stored))
        except ValidationError as error:
            first = error.errors()[0]
            reason = f"{dotted(first['loc']) or 'the whole'}: {first['msg'].lower()}"
            if first["loc"] == ("schema",):
                reason = f"its schema is {first['input']}, so a later mpiaudit wrote it"
        except (ValueError, RecursionError) as error:
            reason = f"it cannot be read as JSON: {error}"
        raise UsageError(f"{source} is not {kind} ({reason})")


def _without_credentials(variant: dict[str, Any]) -> dict[str, Any]:
    for project in ("mpich", "ucx"):
        match variant.get(project):
            case {"source": {"url": str(url)} as source}:
                source["url"] = split_credentials(url, variable_prefix(project))[0]
    return variant


SavedVariant = Annotated[dict[str, Any], AfterValidator(_without_credentials)]
"""Cleaned when it is read too, so that a credential in a stored file is not copied onwards."""


class Unaudited(BaseModel):
    spec: str
    reason: str
    is_a_gap: bool = False
    """It keeps the audit from passing."""


class Audit(Document):
    tool_version: str
    created: datetime
    verdict: Verdict
    fail_on: Severity
    location: Location
    profile: ProfileName | None = None
    profile_from: ChosenBy | None = None
    packages: list[Package] = []
    build_logs: list[str] = []
    baseline: str | None = None
    reference: SizeReference | None = None
    peers: list[str] = []
    waivers: list[Waiver] = []
    identity: Identity
    findings: list[Finding]
    checks: list[Check]
    remedies: Remedies | None = None
    waste: Waste | None = None
    gpu_support: GpuSupport | None = None
    address_table: AddressTable | None = None
    probes: list[Probe] = []
    variant: SavedVariant | None = None
    overrides: list[str] = []
    """The keys of the variant that `--set` changed."""
    provenance: Provenance | None = None
    files: list[File]
    links: list[Link] = []
    installs: list["Audit"] = []
    """Of a Spack store or environment: each MPI's own audit, which the fields above sum up."""
    unaudited: list[Unaudited] = []
