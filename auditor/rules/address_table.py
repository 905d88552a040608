"""The rule about ch4's address table, which has an entry in each rank for every rank of the job."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from auditor.core.model.audit import AddressTable
from auditor.core.model.install import Install, series_of
from auditor.core.units import format_size, plural
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    NotCheckedError,
    NotNeededError,
    UnknownError,
    Violation,
    rule,
    size_limit,
)
from auditor.spec.variant import Scale

_MAX_NICS, _FABRIC_ADDRESS_BYTES, _INT_BYTES = 8, 8, 4
_NO_DOMAINS = re.compile(r"--(disable-ofi-domain|enable-ofi-domain=['\"]?no)\b")


@dataclass(frozen=True)
class _EntryLayout:
    """The inputs to sizeof(MPIDI_av_entry_t); see ch4's mpidpre.h, ofi_pre.h and ucx_pre.h."""

    series: tuple[int, int]
    netmods: tuple[str, ...]
    vcis: int
    pointer_bytes: int
    has_domains: bool

    def address_bytes(self, netmod: str) -> int:
        if netmod == "ucx":
            return self.pointer_bytes * self.vcis**2
        if self.series >= (5, 0):
            return 2 * _FABRIC_ADDRESS_BYTES + self.pointer_bytes
        vcis = self.vcis if self.has_domains else 1
        return _FABRIC_ADDRESS_BYTES * vcis * (_MAX_NICS if self.series >= (4, 0) else vcis)

    @property
    def largest_netmod(self) -> str:
        return max(self.netmods, key=self.address_bytes)

    @property
    def entry_bytes(self) -> int:
        ints = 2 if self.series >= (4, 2) else 1
        size = self.address_bytes(self.largest_netmod) + ints * _INT_BYTES
        if "ucx" in self.netmods and self.series >= (4, 3):
            size += self.pointer_bytes
        padding = -size % self.pointer_bytes
        return size + padding


def _entry_layout(install: Install) -> _EntryLayout:
    identity = install.identity
    if identity.implementation == "openmpi" or (identity.device or "").startswith("ch3"):
        raise NotNeededError("only MPICH's ch4 has this table")
    if identity.derivative:
        raise UnknownError(f"the table's layout in {identity.derivative} is not known")
    if not (identity.device and identity.max_vcis and identity.version):
        raise UnknownError("could not determine MPICH's version, device and VCIs")
    netmods = tuple(re.findall(r"\b(ucx|ofi)\b", identity.device))
    if not netmods or not (series := series_of(identity.version)):
        raise UnknownError(f"the layout for {identity.device} in {identity.version} is not known")
    if series < (3, 4):
        raise UnknownError("the table's layout before MPICH 3.4 is not known")
    library = next(f for f in install.files if f.path == identity.evidence["device"].path)
    has_domains = not _NO_DOMAINS.search(identity.configure or "")
    return _EntryLayout(series, netmods, identity.max_vcis, (library.bits or 64) // 8, has_domains)


def table_if_known(context: RuleContext) -> AddressTable | None:
    with suppress(NotCheckedError):
        return _compute_table(context)
    return None


def _compute_table(context: RuleContext) -> AddressTable:
    scale = context.variant.scale if context.variant else None
    if not scale or not (scale.nodes or scale.ranks_per_node):
        raise NotApplicableError("no variant sets scale")
    layout = _entry_layout(context.install)
    if not (scale.nodes and scale.ranks_per_node):
        raise UnknownError("both scale.nodes and scale.ranks_per_node must be set")
    entries = scale.nodes * scale.ranks_per_node**2
    table = AddressTable(
        entry_bytes=layout.entry_bytes,
        netmod=layout.largest_netmod,
        vcis=layout.vcis,
        nodes=scale.nodes,
        ranks_per_node=scale.ranks_per_node,
        bytes_per_node=entries * layout.entry_bytes,
        limit=size_limit("address-table", context.policy),
    )
    sizes = {n: entries * replace(layout, vcis=n).entry_bytes for n in range(1, layout.vcis + 1)}
    vcis = max((vcis for vcis, size in sizes.items() if size <= table.limit), default=1)
    if sizes[vcis] == table.bytes_per_node:
        return table
    return table.model_copy(update={"fitting_vcis": vcis, "fitting_bytes_per_node": sizes[vcis]})


def _scale_key(context: RuleContext) -> str | None:
    return "scale" if context.variant and context.variant.scale != Scale() else None


@rule(
    "address-table",
    "warning",
    remedy="Build with fewer VCIs (mpich.max_vcis, or --with-ch4-max-vcis), run fewer ranks per "
    "node, or raise policy.limits.",
    asked_by=_scale_key,
    limit=1_000_000_000,
)
def address_table(context: RuleContext) -> Iterator[Violation]:
    """MPICH reserves too much memory for addresses at the variant's scale.

    Each rank keeps an entry for every rank of the job. Entries grow with the build's maximum number
    of VCIs, which is 64 by default since 4.1. The limit is 1 GB per node (`policy.limits`). The
    figure is address space, so only touched pages are resident. It is also a lower bound, because
    UCX and libfabric keep their own tables.
    """
    table = _compute_table(context)
    if (size := table.bytes_per_node) > table.limit:
        scale = f"{plural(table.nodes, 'node')} of {plural(table.ranks_per_node, 'rank')}"
        message = (
            f"Reserves at least {format_size(size)} on each node, at {scale}; the limit is "
            f"{format_size(table.limit)}. That is a lower bound: the network library uses more."
        )
        source = context.install.identity.evidence["max_vcis"]
        vcis = plural(table.vcis, "VCI") + (", the release's default" if source.inferred else "")
        evidence = f"{table.entry_bytes:,} bytes for each pair of ranks: {table.netmod} with {vcis}"
        fix = _remedy(table, _entry_layout(context.install))
        yield Violation(source.path, "address table", message, fix, evidence=evidence, bytes=size)


def _remedy(table: AddressTable, layout: _EntryLayout) -> str:
    vcis, new_size = table.fitting_vcis, table.fitting_bytes_per_node
    alternatives = "run fewer ranks per node, or raise policy.limits."
    if not vcis or not new_size:
        return f"Fewer VCIs would not shrink the table; {alternatives}"
    remedy = (
        f"Set mpich.max_vcis: {vcis}, or --with-ch4-max-vcis={vcis}, which leaves "
        f"{format_size(new_size)}. A rank's threads then share {plural(vcis, 'network context')}; "
        "programs use only one anyway unless they set MPIR_CVAR_CH4_NUM_VCIS."
    )
    if new_size > table.limit:
        remedy += f" That is still too much: {alternatives}"
    if "ofi" in layout.netmods and (layout.series < (5, 0) or table.netmod == "ucx"):
        remedy += " Since MPICH 5.0, a build with only ch4:ofi always takes 32 bytes per entry."
    return remedy
