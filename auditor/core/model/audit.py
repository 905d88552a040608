"""The saved audit. Reports and later comparisons read it instead of the installed files."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel

from auditor.core.credentials import split_credentials, variable_prefix
from auditor.core.model.base import Document, Facts
from auditor.core.model.evidence import Probe
from auditor.core.model.findings import Check, Finding, Verdict, Waiver
from auditor.core.model.gpu import GpuAdvice, GpuSupport
from auditor.core.model.install import File, Identity, Link, Location, Package, SizeReference
from auditor.core.model.provenance import Provenance
from auditor.core.model.remedies import Remedies
from auditor.core.model.target import Requirements, TargetFacts
from auditor.core.names import ProfileName, Severity

ProfileSource = Literal["option", "policy", "input", "default"]
_LONG_FIELDS = ("findings", "files", "links", "installs", "unaudited")


class AddressTable(Facts):
    entry_bytes: int
    netmod: str
    """The netmod with the largest address, which determines the size of an entry."""
    vcis: int
    nodes: int
    ranks_per_node: int
    bytes_per_node: int
    limit: int
    fitting_vcis: int | None = None
    """If the table is over the limit, the largest VCI count that would fit, or 1 if none does."""
    fitting_bytes_per_node: int | None = None


class Waste(Facts):
    """Bytes that could be removed. Each byte counts only in the first category that applies."""

    duplicates: int
    static_archives: int
    debug_info: int
    total: int


def _without_credentials(variant: dict[str, Any]) -> dict[str, Any]:
    for project in ("mpich", "ucx"):
        match variant.get(project):
            case {"source": {"url": str(url)} as source}:
                source["url"] = split_credentials(url, variable_prefix(project))[0]
    return variant


SavedVariant = Annotated[dict[str, Any], AfterValidator(_without_credentials)]
"""Credentials are also removed on load, so that one in an old file is not copied to new ones."""


class SkippedInstall(BaseModel):
    spec: str
    reason: str
    is_a_gap: bool = False
    """Whether skipping this install prevents the audit from passing."""


class Audit(Document):
    tool_version: str
    created: datetime
    verdict: Verdict
    fail_on: Severity
    location: Location
    label: str | None = None
    """The name of one of several installs."""
    base: str | None = None
    """For one of several installs, what its paths start with in the audit of them all."""
    profile: ProfileName | None = None
    profile_from: ProfileSource | None = None
    packages: list[Package] = []
    build_logs: list[str] = []
    baseline: str | None = None
    reference: SizeReference | None = None
    peers: list[str] = []
    targets: list[TargetFacts] = []
    requirements: Requirements | None = None
    """What any node must provide."""
    waivers: list[Waiver] = []
    identity: Identity
    findings: list[Finding]
    checks: list[Check]
    remedies: Remedies | None = None
    waste: Waste | None = None
    gpu_support: GpuSupport | None = None
    gpu_advice: list[GpuAdvice] = []
    address_table: AddressTable | None = None
    probes: list[Probe] = []
    variant: SavedVariant | None = None
    overrides: list[str] = []
    """The keys of the variant that `--set` changed."""
    provenance: Provenance | None = None
    files: list[File]
    links: list[Link] = []
    installs: list["Audit"] = []
    """Each install of a store, tree, channel or image. The fields above summarize them."""
    unaudited: list[SkippedInstall] = []

    def as_json(self) -> str:
        return "".join(self.json_pieces())

    def json_pieces(self) -> Iterator[str]:
        """Yield the JSON a few files at a time, since all of it may not fit in memory."""
        yield from self._pieces("")
        yield "\n"

    def _pieces(self, indent: str) -> Iterator[str]:
        separator = "{"
        for is_long, names in groupby(type(self).model_fields, _LONG_FIELDS.__contains__):
            if not is_long:
                text = self.model_dump_json(indent=1, include=set(names))[1:-2]
                yield separator + text.replace("\n", f"\n{indent}")
            for name in names if is_long else ():
                yield f',\n{indent} "{name}": '
                yield from _list_pieces(getattr(self, name), f"{indent} ")
            separator = ","
        yield f"\n{indent}}}"


def _list_pieces(items: Iterable[BaseModel], indent: str) -> Iterator[str]:
    separator, new_line = "[", f"\n{indent} "
    for item in items:
        yield separator + new_line
        if isinstance(item, Audit):
            yield from item._pieces(f"{indent} ")
        else:
            yield item.model_dump_json(indent=1).replace("\n", new_line)
        separator = ","
    yield "[]" if separator == "[" else f"\n{indent}]"
