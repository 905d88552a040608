"""What `evidence` and `measure` save."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from auditor.document import Check, Document, Finding, Verdict
from auditor.formats.results.probe import Probe
from auditor.formats.results.table import Table
from auditor.rules.memory_growth import Fit
from auditor.rules.registry import Severity


class Result(Table):
    explanation: list[str] = []
    fit: Fit | None = None
    baseline: Table | None = None


class Measurement(BaseModel):
    name: str
    where: Literal["container", "host"]
    machine: str
    cores: int
    library: str | None
    library_sha256: str | None
    libraries: dict[str, str] | None = None
    """The sha256 of each that a rank loaded or that lies beside `library`: the tie to a build."""
    at: datetime | None = None
    probes: list[Probe]


class Evidence(Document):
    tool_version: str
    created: datetime
    verdict: Verdict
    fail_on: Severity
    sources: list[str]
    written: datetime | None = None
    """When the oldest source was written."""
    tolerance: float | None = None
    findings: list[Finding]
    checks: list[Check]
    results: list[Result]
    measurements: list[Measurement] = []

    @property
    def remedies(self) -> None:
        return None
