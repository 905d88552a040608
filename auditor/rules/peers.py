"""The rule about installs that are to run as one job."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from auditor.core.model.install import File, Identity, Install, series_of
from auditor.core.names import Severity
from auditor.core.units import abbreviated_list
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    PassedInPartError,
    UnknownError,
    Violation,
    rule,
)

_NAMES = {"mpich": "MPICH", "openmpi": "Open MPI"}
_ONE_RELEASE = "Build one release of one MPI, with one device, for every node of the job."
_APART = "Run these machines as separate jobs."


@dataclass(frozen=True)
class _Member:
    library: File
    identity: Identity

    @property
    def name(self) -> str | None:
        return self.identity.derivative or _NAMES.get(self.identity.implementation or "")

    @property
    def series(self) -> tuple[int, int] | None:
        return series_of(self.identity.version)

    @property
    def abi(self) -> str | None:
        """libtool's current and age; its revision changes no interface."""
        if told := re.fullmatch(r"([1-9]\d*):\d+:(\d+)", self.identity.abi or ""):
            return f"{told[1]}:{told[2]}"
        return None

    @property
    def soname_version(self) -> str | None:
        return (self.library.soname or "").partition(".so.")[2] or None

    @property
    def converts(self) -> bool:
        """Open MPI's own manual calls its support broken from 5.0."""
        is_early = self.series is not None and self.series < (5, 0)
        return bool(self.identity.heterogeneous) and is_early

    @property
    def support(self) -> str:
        if self.identity.heterogeneous is None:
            return f"It is not known that {self.name or 'this MPI'} converts data between them."
        if self.identity.implementation == "mpich":
            return "MPICH dropped support for such jobs in 3.3."
        if self.identity.heterogeneous:
            return "Open MPI's --enable-heterogeneous is broken from 5.0."
        return "This Open MPI was built without --enable-heterogeneous."


def _member(install: Install) -> _Member | None:
    told_by = install.identity.evidence.get("implementation")
    libraries = [file for file in install.files if file.is_core_library and file.byte_order]
    libraries.sort(key=lambda file: (not told_by or file.path != told_by.path, not file.is_linked))
    return _Member(libraries[0], install.identity) if libraries else None


@rule(
    "heterogeneous",
    "error",
    remedy=_ONE_RELEASE,
    asked_by=lambda context: "--peer" if context.peers else None,
    needs="peer",
)
def heterogeneous(context: RuleContext) -> Iterator[Violation]:
    """Installs that are to run as one job do not fit together.

    They differ in byte order, word size, MPI implementation or ABI, or share no netmod. Such a job
    may start, and then corrupt its messages. MPICH dropped its support in 3.3. Open MPI converts
    byte order only before 5.0 and when built for it; that is a warning, and so are two releases of
    one ABI. Name the others with `audit --peer`, or as a group in a checklist.
    """
    if not context.peers:
        raise NotApplicableError("no peer is named")
    ours, untold, machines = _member(context.install), [], set()
    for label, peer in context.peers.items():
        theirs = _member(peer)
        if not ours or not theirs:
            untold.append(f"{label if ours else 'this install'} holds no libmpi")
            continue
        for what, told, remedy, severity in _differences(ours, theirs):
            message = f"Differs from {label} in {what}: {told}"
            value = re.split(r", |\. |\.$", told)[0]
            subject = f"{what} of {label}"
            yield Violation(ours.library.path, subject, message, remedy, severity, value=value)
        if not ours.name or not theirs.name:
            untold.append(f"{label if ours.name else 'this install'} does not tell its MPI")
        machines |= {str(each.library.machine) for each in (ours, theirs)}
    if untold:
        raise UnknownError(untold[0])
    if len(machines) > 1:
        raise PassedInPartError(
            f"{abbreviated_list(sorted(machines))} may lay out long double differently"
        )


def _differences(ours: _Member, theirs: _Member) -> Iterator[tuple[str, str, str, Severity]]:
    here, there = ours.library, theirs.library
    if here.byte_order != there.byte_order:
        told = f"{here.byte_order}-endian {here.machine} against "
        told += f"{there.byte_order}-endian {there.machine}. "
        if lacking := next((each for each in (ours, theirs) if not each.converts), None):
            yield (
                "byte order",
                f"{told}Messages would be corrupt. {lacking.support}",
                _APART,
                "error",
            )
        else:
            told += "Both have --enable-heterogeneous, which Open MPI advises against."
            yield "byte order", told, _APART, "warning"
    if here.bits != there.bits:
        told = f"{here.bits} bits against {there.bits}, so MPI_LONG and MPI_Aint differ."
        yield "word size", told, _APART, "error"
    if not ours.name or not theirs.name:
        return
    if ours.name != theirs.name:
        told = f"{ours.name} against {theirs.name}, which share no wire protocol."
        yield "MPI implementation", told, _ONE_RELEASE, "error"
        return
    yield from _within_one_mpi(ours, theirs)


def _within_one_mpi(ours: _Member, theirs: _Member) -> Iterator[tuple[str, str, str, Severity]]:
    versions = f"{ours.identity.version} against {theirs.identity.version}"
    pairs = (ours.abi, theirs.abi), (ours.soname_version, theirs.soname_version)
    if abis := next((pair for pair in pairs if all(pair) and pair[0] != pair[1]), None):
        yield "ABI", f"{abis[0]} against {abis[1]} ({versions}).", _ONE_RELEASE, "error"
    elif ours.series and theirs.series and ours.identity.version != theirs.identity.version:
        told = f"{versions}. No wire protocol is promised between releases."
        yield "release", told, _ONE_RELEASE, "warning"
    here, there = ours.identity.device, theirs.identity.device
    if here and there and _transports(here).isdisjoint(_transports(there)):
        yield "device", f"{here} against {there}, which cannot connect.", _ONE_RELEASE, "error"


def _transports(device: str) -> set[tuple[str, str]]:
    channel, _, netmods = device.partition(":")
    return {(channel, netmod) for netmod in re.split("[ ,]+", netmods)}
