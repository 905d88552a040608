"""The result of `signoff check`. With an approval, it is the record of `signoff approve`."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from auditor.core.model.audit import SavedVariant
from auditor.core.model.base import Document
from auditor.core.model.findings import Finding, Verdict
from auditor.core.model.provenance import Provenance

_HEAD_BYTES = 4096
ItemStatus = Literal["passed", "waived", "failed", "unknown", "pending"]


class Item(BaseModel):
    name: str
    status: ItemStatus
    section: str
    variant: str | None = None
    """The variant whose install contains the paths in `findings`."""
    detail: str = ""
    findings: list[Finding] = []

    @property
    def label(self) -> str:
        return self.name.removeprefix(f"{self.section}: ")

    @property
    def is_met(self) -> bool:
        return self.status in ("passed", "waived")


def make_item(
    section: str,
    label: str,
    status: ItemStatus,
    detail: str = "",
    findings: Iterable[Finding] = (),
    variant: str | None = None,
) -> Item:
    fields = {"section": section, "variant": variant, "detail": detail, "findings": list(findings)}
    return Item.model_validate({"name": f"{section}: {label}", "status": status, **fields})


class TreeContents(BaseModel):
    files: dict[str, str | None] = {}
    """The sha256 of each file."""
    links: dict[str, str] = {}
    modes: dict[str, str] | None = None
    """The permissions of each file and directory, in octal. None if they were not recorded."""


class ApprovedBuild(BaseModel):
    variant: str
    run: str | None
    """None for an install that was built elsewhere."""
    sources: list[str] = []
    """The paths that were audited for such an install. They may contain others too."""
    directory: str | None = None
    """Where such an install is, unless it is in packages or an image."""
    inputs: dict[str, str] = {}
    """The sha256 of the packages, image, module files and dependencies that it was read from."""
    packages: list[str] = []
    """The digests in `inputs` that are of its own packages or image."""
    library: str
    library_sha256: str | None
    install: TreeContents
    beside: dict[str, str]
    """The sha256 of the run's audit, variant, provenance, measurement and tarballs."""
    spec: SavedVariant | None = None
    """The resolved variant."""
    overrides: list[str] = []
    provenance: Provenance | None = None


class Approval(BaseModel):
    by: str
    at: datetime
    comment: str | None = None
    signed: bool = False


class Signoff(Document):
    tool_version: str
    created: datetime
    verdict: Verdict
    checklist: str
    description: str = ""
    notices: list[str] = []
    """Warnings that the approver must read first, even if no item fails."""
    items: list[Item]
    builds: list[ApprovedBuild]
    inputs: dict[str, str]
    """The sha256 of the checklist, and of the waivers, baselines and evidence that it names."""
    attachments: dict[str, str] = {}
    """The sha256 of the SBOM that was written with the record."""
    approval: Approval | None = None
    digest: str | None = None
    """A hash of the rest of the record, to detect accidents. Only a signature detects forgery."""


def verdict_of(items: Iterable[Item]) -> Verdict:
    unmet = {item.status for item in items if not item.is_met}
    return "fail" if unmet - {"pending"} else "incomplete" if unmet else "pass"


def read_record(path: Path) -> dict[str, Any] | None:
    """Return the unvalidated JSON of an approval record, or None for any other file."""
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file():
            with path.open("rb") as stream:
                # An audit may be hundreds of megabytes, and has no such key at its start.
                if b'"checklist"' in (head := stream.read(_HEAD_BYTES)):
                    stored = json.loads(head + stream.read())
                    if isinstance(stored, dict) and stored.get("approval") and stored.get("digest"):
                        return stored
    return None
