"""The saved result of `slim`."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from auditor.core.model.base import Document
from auditor.core.names import Codec


class ArchitectureChange(BaseModel):
    arch: str
    bytes_before: int
    bytes_after: int


class SlimmedFile(BaseModel):
    path: str
    status: Literal["slimmed", "unchanged", "refused"]
    reason: str | None = None
    """Why the file was not slimmed."""
    bytes_before: int
    bytes_after: int
    sha256_before: str
    sha256_after: str | None
    """Null if a slimmed file was not written."""
    hard_link_to: str | None = None
    architectures: list[ArchitectureChange] = []
    gpus_kept: list[str] = []
    gpus_lost: list[str] = []
    notices: list[str] = []


class Slimming(Document):
    tool_version: str
    created: datetime
    verdict: Literal["pass", "fail", "refused"]
    """`fail` if a GPU would not be served, and `refused` if the only file was."""
    source: str
    destination: str | None
    is_dry_run: bool
    keep: list[str]
    codec: Codec
    problems: list[str]
    """Why nothing was written."""
    notices: list[str]
    files: list[SlimmedFile]

    @property
    def bytes_before(self) -> int:
        return sum(file.bytes_before for file in self.files if not file.hard_link_to)

    @property
    def bytes_after(self) -> int:
        return sum(file.bytes_after for file in self.files if not file.hard_link_to)
