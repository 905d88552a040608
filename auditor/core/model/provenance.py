"""How an install was built, as saved beside it and inside its audit."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel

from auditor.core.credentials import mask_credentials

MaskedText = Annotated[str, AfterValidator(mask_credentials)]
"""Also when it is read, so that a credential in a stored file is not copied onwards."""


class SourceRecord(BaseModel):
    name: str
    origin: MaskedText
    sha256: str


class StepRecord(BaseModel):
    phase: str
    command: str
    seconds: float
    files_compiled: int = 0


class ToolchainRecord(BaseModel):
    name: str
    description: str
    origin: str
    packages: dict[str, str]


class CcacheRecord(BaseModel):
    version: str
    hits: int | None = None
    misses: int | None = None


class Provenance(BaseModel):
    key: str
    """The hash of the commands, sources and toolchain."""
    tool_version: str
    engine: str
    machine: str
    jobs: int
    started: datetime
    seconds: float
    cached: bool = False
    """Whether this run took the install from an earlier one, which the rest describes."""
    build_dir: str
    toolchain: ToolchainRecord
    sources: list[SourceRecord]
    steps: list[StepRecord]
    unknown_options: list[str] | None = None
    """Those of the configure commands that no script which they ran knew."""
    ccache: CcacheRecord | None = None
    kernel_compiles_skipped: int | None = None
    """yaksa's second compile of each GPU kernel file, which only a static library would link."""
