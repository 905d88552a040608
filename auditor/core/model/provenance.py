"""The record of how an install was built, which is saved next to it and in its audit."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel

from auditor.core.credentials import mask_credentials

MaskedText = Annotated[str, AfterValidator(mask_credentials)]
"""Credentials are also masked on load, so that one in an old file is not copied to new ones."""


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
    site: dict[str, str] = {}
    """The sha256 of each directory that it mounts, and of each variable that it sets."""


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
    """Whether the install came from the cache. If so, the rest describes the original build."""
    build_dir: str
    toolchain: ToolchainRecord
    sources: list[SourceRecord]
    steps: list[StepRecord]
    unknown_options: list[str] | None = None
    """The configure options that no configure script recognized."""
    ccache: CcacheRecord | None = None
    kernel_compiles_skipped: int | None = None
    """Skipped second compiles of yaksa's GPU kernel files, which only a static library needs."""
