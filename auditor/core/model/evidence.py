"""The documents that `mpiaudit evidence` and `mpiaudit measure` save."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from auditor.core.model.base import Document, Facts
from auditor.core.model.findings import Check, Finding, Verdict
from auditor.core.model.tables import Table
from auditor.core.names import Severity


class Probe(BaseModel):
    name: str
    status: Literal["passed", "failed", "not-applicable", "unknown"]
    reason: str | None = None


class LinearFit(Facts):
    base_bytes: int
    bytes_per_node: int
    largest_error: int
    nodes: int
    """The node count that `projected_bytes` is for."""
    projected_bytes: int

    def at(self, nodes: int) -> int:
        return self.base_bytes + self.bytes_per_node * nodes


class CheckedTable(Table):
    explanation: list[str] = []
    fit: LinearFit | None = None
    baseline: Table | None = None


class Measurement(BaseModel):
    name: str
    where: Literal["container", "host"]
    machine: str
    cores: int
    library: str | None
    library_sha256: str | None
    libraries: dict[str, str] | None = None
    """The sha256 of each library loaded by a rank or next to `library`, to identify the build."""
    glibc: str | None = None
    """The version of glibc that the probe ran on."""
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
    results: list[CheckedTable]
    measurements: list[Measurement] = []

    @property
    def remedies(self) -> None:
        return None
