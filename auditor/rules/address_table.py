"""The table of addresses that each rank of ch4 reserves for every rank of the job."""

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

_NICS, _FABRIC_ADDRESS, _INT = 8, 8, 4
_NO_DOMAINS = re.compile(r"--(disable-ofi-domain|enable-ofi-domain=['\"]?no)\b")


@dataclass(frozen=True)
class Layout:
    """What decides sizeof(MPIDI_av_entry_t), from ch4's mpidpre.h, ofi_pre.h and ucx_pre.h."""

    series: tuple[int, int]
    netmods: tuple[str, ...]
    vcis: int
    pointer: int = 8
    has_domains: bool = True

    def address_bytes(self, netmod: str) -> int:
        if netmod == "ucx":
            return self.pointer * self.vcis**2
        if self.series >= (5, 0):
            return 2 * _FABRIC_ADDRESS + self.pointer
        vcis = self.vcis if self.has_domains else 1
        return _FABRIC_ADDRESS * vcis * (_NICS if self.series >= (4, 0) else vcis)

    @property
    def largest(self) -> str:
        return max(self.netmods, key=self.address_bytes)

    @property
    def entry_bytes(self) -> int:
        size = self.address_bytes(self.largest) + _INT * (2 if self.series >= (4, 2) else 1)
        if "ucx" in self.netmods and self.series >= (4, 3):
            size += self.pointer
        return size + -size % self.pointer


def layout_of(install: Install) -> Layout:
    identity = install.identity
    if identity.implementation == "openmpi" or (identity.device or "").startswith("ch3"):
        raise NotNeededError("only MPICH's ch4 has this table")
    if identity.derivative:
        raise UnknownError(f"the table of {identity.derivative} is not known")
    if not (identity.device and identity.max_vcis and identity.version):
        raise UnknownError("these files do not tell MPICH's version, device and VCIs")
    netmods = tuple(re.findall(r"\b(ucx|ofi)\b", identity.device))
    if not netmods or not (series := series_of(identity.version)):
        raise UnknownError(f"the table of {identity.device} in {identity.version} is not known")
    if series < (3, 4):
        raise UnknownError("the table is known from MPICH 3.4")
    library = next(f for f in install.files if f.path == identity.evidence["device"].path)
    has_domains = not _NO_DOMAINS.search(identity.configure or "")
    pointer = (library.bits or 64) // 8
    return Layout(series, netmods, identity.max_vcis, pointer, has_domains)


def table_if_known(context: RuleContext) -> AddressTable | None:
    with suppress(NotCheckedError):
        return _table(context)
    return None


def _table(context: RuleContext) -> AddressTable:
    scale = context.variant.scale if context.variant else None
    if not scale or not (scale.nodes or scale.ranks_per_node):
        raise NotApplicableError("no variant has a scale")
    layout = layout_of(context.install)
    if not (scale.nodes and scale.ranks_per_node):
        raise UnknownError("it needs both scale.nodes and scale.ranks_per_node")
    entries, limit = (
        scale.nodes * scale.ranks_per_node**2,
        size_limit("address-table", context.policy),
    )
    table = AddressTable(
        entry_bytes=layout.entry_bytes,
        netmod=layout.largest,
        vcis=layout.vcis,
        nodes=scale.nodes,
        ranks_per_node=scale.ranks_per_node,
        bytes_per_node=entries * layout.entry_bytes,
        limit=limit,
    )
    sizes = {n: entries * replace(layout, vcis=n).entry_bytes for n in range(1, layout.vcis + 1)}
    fitting = max((vcis for vcis, size in sizes.items() if size <= limit), default=1)
    if sizes[fitting] == table.bytes_per_node:
        return table
    less = {"fitting_vcis": fitting, "fitting_bytes_per_node": sizes[fitting]}
    return table.model_copy(update=less)


@rule(
    "address-table",
    "warning",
    remedy="Build with fewer VCIs (mpich.max_vcis, or --with-ch4-max-vcis), run fewer ranks on a "
    "node, or raise policy.limits.",
    asked_by=lambda context: (
        "scale" if context.variant and context.variant.scale != Scale() else None
    ),
    limit=1_000_000_000,
)
def address_table(context: RuleContext) -> Iterator[Violation]:
    """MPICH reserves too much memory for addresses at the variant's scale.

    Each rank keeps an entry for every rank of the job, sized by the most VCIs that the build
    allows: 64 by default from 4.1. The rule speaks above 1 GB a node (`policy.limits`). Its figure
    is address space, of which only touched pages are resident, and it is a lower bound: UCX and
    libfabric keep tables of their own.
    """
    table = _table(context)
    if table.bytes_per_node > table.limit:
        message = (
            f"Reserves at least {format_size(table.bytes_per_node)} on each node, at "
            f"{plural(table.nodes, 'node')} of {plural(table.ranks_per_node, 'rank')}; the limit is "
            f"{format_size(table.limit)}. That is a lower bound: the network library keeps more."
        )
        stated = context.install.identity.evidence["max_vcis"]
        evidence = f"{table.entry_bytes:,} bytes for each pair of ranks: {table.netmod} with "
        evidence += plural(table.vcis, "VCI") + (", the release's default" * stated.inferred)
        remedy = _remedy(table, layout_of(context.install))
        size = table.bytes_per_node
        yield Violation(
            stated.path, "address table", message, remedy, evidence=evidence, bytes=size
        )


def _remedy(table: AddressTable, layout: Layout) -> str:
    vcis, left = table.fitting_vcis, table.fitting_bytes_per_node
    otherwise = "run fewer ranks on a node, or raise policy.limits."
    if not vcis or not left:
        return f"Fewer VCIs would not shrink it; {otherwise}"
    told = (
        f"Set mpich.max_vcis: {vcis}, or --with-ch4-max-vcis={vcis}, which leaves "
        f"{format_size(left)}. Threads of one rank then share {plural(vcis, 'network context')}; "
        "a program that sets no MPIR_CVAR_CH4_NUM_VCIS uses one anyway."
    )
    if left > table.limit:
        told += f" That is still too much: {otherwise}"
    if "ofi" in layout.netmods and (layout.series < (5, 0) or table.netmod == "ucx"):
        told += " From MPICH 5.0, ch4:ofi alone takes 32 bytes an entry, whatever the VCIs."
    return told
