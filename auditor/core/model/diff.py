"""The saved comparison of two installs."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel

from auditor.core.model.base import Document, Facts
from auditor.core.model.findings import Check, Finding, Verdict
from auditor.core.model.gpu import SlimRecord
from auditor.core.units import format_size


class SizeCause(Facts):
    name: str
    delta_bytes: int
    reason: str | None = None

    def __str__(self) -> str:
        # A cause can exceed the total change, if something else changed in the opposite direction.
        text = f"{self.name} explains {format_size(abs(self.delta_bytes))}"
        return f"{text}: {self.reason}." if self.reason else f"{text}."


class Change(BaseModel):
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.new is None:
            return f"{self.name} removed"
        if self.old is None:
            return f"{self.name} added: {self.new}"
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
            added=[item for item in after if item not in before],
            removed=[item for item in before if item not in after],
            reordered=[x for x in before if x in after] != [x for x in after if x in before],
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
    """The change in bytes of GPU code, by architecture."""
    gpu_archs: Delta = Delta()
    components_comparable: bool = True
    causes: list[SizeCause] = []
    facts: list[Change] = []
    """Changes to the file's SONAME, minimum glibc, machine and kind."""
    slimmed: SlimRecord | None = None
    """The new file's record, if it was slimmed and the old file was not slimmed the same way."""
    is_slimmed_from_old: bool = False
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
    """Changes to the build inputs. Null unless both sides record how they were built."""
    identity: list[Change]
    configure: Delta
    compilers: dict[str, Delta]
    glibc: Change | None
    files: list[FileChange]
    unchanged_files: int
    links: Delta
    retargeted_links: list[Change] = []
    """Links that now point to a different file, not just to a new version of the same one."""
    new_findings: list[Finding]
    fixed_findings: list[Finding]
    unchecked: list[Check] = []
    """Checks that were requested for the new side, but could not run."""
