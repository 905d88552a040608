"""The saved diff."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel

from auditor.core.model.base import Document, Facts
from auditor.core.model.findings import Check, Finding, Verdict
from auditor.core.units import format_size


class SizeCause(Facts):
    name: str
    delta_bytes: int
    reason: str | None = None

    def __str__(self) -> str:
        # A cause can exceed the change, when something else went the other way.
        told = f"{self.name} explains {format_size(abs(self.delta_bytes))}"
        return f"{told}: {self.reason}." if self.reason else f"{told}."


class Change(BaseModel):
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old is None or self.new is None:
            return f"{self.name} {'removed' if self.new is None else f'added: {self.new}'}"
        return f"{self.name}: {self.old} → {self.new}"


class InputChange(Change):
    kind: Literal["spec", "source", "toolchain", "recipe"]


class Delta(BaseModel):
    added: list[str] = []
    removed: list[str] = []
    reordered: bool = False

    @classmethod
    def of(cls, old: Iterable[str], new: Iterable[str]) -> Self:
        before, after = dict.fromkeys(old), dict.fromkeys(new)
        return cls(
            added=[each for each in after if each not in before],
            removed=[each for each in before if each not in after],
            reordered=[e for e in before if e in after] != [e for e in after if e in before],
        )

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.reordered)


class FileChange(BaseModel):
    old: str | None
    new: str | None
    old_bytes: int
    new_bytes: int
    delta_bytes: int
    components: dict[str, int]
    sections: dict[str, int]
    gpu: dict[str, int]
    """By architecture."""
    gpu_archs: Delta = Delta()
    components_comparable: bool = True
    causes: list[SizeCause] = []
    facts: list[Change] = []
    """Its SONAME, glibc floor, machine and kind."""
    needed: Delta = Delta()
    search_paths: Delta = Delta()
    exports: Delta = Delta()
    wrapper_flags: Delta = Delta()

    @property
    def path(self) -> str:
        return self.new or self.old or ""


class DiffSide(BaseModel):
    label: str
    bytes: int
    verdict: Verdict


class Diff(Document):
    tool_version: str
    created: datetime
    verdict: Verdict
    old: DiffSide
    new: DiffSide
    delta_bytes: int
    summary: list[str] = []
    inputs: list[InputChange] | None
    """Null unless both sides record how they were built."""
    identity: list[Change]
    configure: Delta
    compilers: dict[str, Delta]
    glibc: Change | None
    files: list[FileChange]
    unchanged_files: int
    links: Delta
    retargeted_links: list[Change] = []
    """Those that now lead to another file, and not just to its new version."""
    new_findings: list[Finding]
    fixed_findings: list[Finding]
    unchecked: list[Check] = []
    """What was asked of the new side, and could not be checked."""
