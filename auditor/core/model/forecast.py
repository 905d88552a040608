"""The saved forecast."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from auditor.core.model.base import Document
from auditor.core.model.findings import Check, Finding, Verdict
from auditor.core.model.gpu import GpuCode
from auditor.core.model.remedies import Remedies
from auditor.core.names import Severity


class GroupForecast(BaseModel):
    name: str
    files: int
    sampled: int
    bytes: int
    cpu_seconds: float


class Forecast(Document):
    tool_version: str
    created: datetime
    verdict: Verdict
    fail_on: Severity
    library_bytes: int
    low: int
    high: int
    budget_bytes: int | None
    archive_bytes: int | None
    compile_seconds: float
    """The time to compile with `jobs` parallel jobs, on the machine that made the forecast."""
    cpu_seconds: float
    jobs: int
    seconds: float
    """The time that the forecast itself took, without preparing the toolchain."""
    groups: list[GroupForecast]
    gpu: list[GpuCode]
    findings: list[Finding]
    checks: list[Check]
    remedies: Remedies
    variant: dict[str, Any]

    @property
    def is_near_budget(self) -> bool:
        return self.budget_bytes is not None and self.low <= self.budget_bytes < self.high
