"""The rule about installs that will run together in one job."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from auditor.core.model.install import IMPLEMENTATION_NAMES, File, Identity, Install, series_of
from auditor.core.names import Severity
from auditor.core.units import abbreviated_list
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    NotNeededError,
    PassedInPartError,
    UnknownError,
    Violation,
    rule,
)

_USE_ONE_RELEASE = "Build the same release of one MPI, with the same device, for every node."
_RUN_SEPARATELY = "Run these machines as separate jobs."


class _Difference(NamedTuple):
    aspect: str
    value: str
    """Waivers record this text, so its wording must not change."""
    effect: str = ""
    remedy: str = _USE_ONE_RELEASE
    severity: Severity = "error"


@dataclass(frozen=True)
class _Mpi:
    library: File
    identity: Identity

    @property
    def name(self) -> str | None:
        return self.identity.derivative or IMPLEMENTATION_NAMES.get(
            self.identity.implementation or ""
        )

    @property
    def series(self) -> tuple[int, int] | None:
        return series_of(self.identity.version)

    @property
    def abi(self) -> str | None:
        """libtool's current and age. The revision is dropped, as it changes no interface."""
        match = re.fullmatch(r"([1-9]\d*):\d+:(\d+)", self.identity.abi or "")
        return f"{match[1]}:{match[2]}" if match else None

    @property
    def soname_version(self) -> str | None:
        return (self.library.soname or "").partition(".so.")[2] or None

    def why_cannot_convert(self) -> str | None:
        """Explain why this MPI cannot convert byte order, or return None if it can."""
        if self.identity.heterogeneous is None:
            return f"It is not known whether {self.name or 'this MPI'} converts data between them."
        if self.identity.heterogeneous and self.series and self.series < (5, 0):
            return None
        if self.identity.implementation == "mpich":
            return "MPICH dropped support for such jobs in 3.3."
        if self.identity.heterogeneous:
            return "Open MPI's manual says that --enable-heterogeneous is broken from 5.0."
        return "This Open MPI was built without --enable-heterogeneous."


def _find_mpi(install: Install) -> _Mpi | None:
    source = install.identity.evidence.get("implementation")
    libraries = [file for file in install.files if file.is_core_library and file.byte_order]
    libraries.sort(key=lambda file: (not source or file.path != source.path, not file.is_linked))
    return _Mpi(libraries[0], install.identity) if libraries else None


@rule(
    "heterogeneous",
    "error",
    remedy=_USE_ONE_RELEASE,
    asked_by=lambda context: "--peer" if context.peers else None,
    needs="peer",
)
def heterogeneous(context: RuleContext) -> Iterator[Violation]:
    """Installs that will run in one job are incompatible.

    They differ in byte order, word size, MPI implementation or ABI, or share no netmod. Such a job
    may start, and then corrupt its messages. MPICH dropped support for these jobs in 3.3. Open MPI
    converts byte order only before 5.0 and when built to; that case is a warning, as are two
    releases with one ABI. Name the other installs with `audit --peer`, or as a checklist's group.
    """
    if not context.peers:
        raise NotApplicableError("no peer was given")
    if context.image:
        raise NotNeededError("the peer replaces the image's MPI")
    mpi, unknowns, machines = _find_mpi(context.install), [], set()
    for label, install in context.peers.items():
        peer = _find_mpi(install)
        if not mpi or not peer:
            unknowns.append(f"{label if mpi else 'this install'} contains no libmpi")
            continue
        for aspect, value, effect, remedy, severity in _differences(mpi, peer):
            message = f"Differs from {label} in {aspect}: {value}. {effect}".rstrip()
            subject = f"{aspect} of {label}"
            yield Violation(mpi.library.path, subject, message, remedy, severity, value=value)
        if not mpi.name or not peer.name:
            unknowns.append(
                f"could not identify the MPI in {label if mpi.name else 'this install'}"
            )
        machines |= {str(mpi.library.machine), str(peer.library.machine)}
    if unknowns:
        raise UnknownError(unknowns[0])
    if len(machines) > 1:
        names = abbreviated_list(sorted(machines))
        raise PassedInPartError(f"{names} may lay out long double differently")


def _differences(mpi: _Mpi, peer: _Mpi) -> Iterator[_Difference]:
    libraries = mpi.library, peer.library
    if mpi.library.byte_order != peer.library.byte_order:
        value = " against ".join(f"{file.byte_order}-endian {file.machine}" for file in libraries)
        if why := mpi.why_cannot_convert() or peer.why_cannot_convert():
            effect = f"Messages would be corrupt. {why}"
            yield _Difference("byte order", value, effect, _RUN_SEPARATELY)
        else:
            effect = "Both have --enable-heterogeneous, which Open MPI advises against."
            yield _Difference("byte order", value, effect, _RUN_SEPARATELY, "warning")
    if mpi.library.bits != peer.library.bits:
        value = f"{mpi.library.bits} bits against {peer.library.bits}"
        yield _Difference("word size", value, "MPI_LONG and MPI_Aint differ.", _RUN_SEPARATELY)
    if not mpi.name or not peer.name:
        return
    if mpi.name != peer.name:
        value = f"{mpi.name} against {peer.name}"
        yield _Difference("MPI implementation", value, "They share no wire protocol.")
        return
    versions = f"{mpi.identity.version} against {peer.identity.version}"
    pairs = (mpi.abi, peer.abi), (mpi.soname_version, peer.soname_version)
    if abis := next((pair for pair in pairs if all(pair) and pair[0] != pair[1]), None):
        yield _Difference("ABI", f"{abis[0]} against {abis[1]} ({versions})")
    elif mpi.series and peer.series and mpi.identity.version != peer.identity.version:
        effect = "The wire protocol may change between releases."
        yield _Difference("release", versions, effect, severity="warning")
    device, peer_device = mpi.identity.device, peer.identity.device
    if device and peer_device and _transports(device).isdisjoint(_transports(peer_device)):
        yield _Difference("device", f"{device} against {peer_device}", "They cannot connect.")


def _transports(device: str) -> set[tuple[str, str]]:
    channel, _, netmods = device.partition(":")
    return {(channel, netmod) for netmod in re.split("[ ,]+", netmods)}
