"""The rule about replacing a container image's MPI with the host's."""

import re
from collections.abc import Iterator

from auditor.core.model.install import IMPLEMENTATION_NAMES, File, Install
from auditor.core.model.target import TargetFacts
from auditor.core.names import Severity
from auditor.core.units import abbreviated_list, plural, release_series
from auditor.rules.analysis.paths import library_stem
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotNeededError, PassedInPartError, UnknownError, Violation, rule

_FUNCTION = re.compile(r"MPI_[A-Z][a-z0-9_]+")
_LINKED_BY_PROGRAMS = re.compile(
    r"libmpi(ch)?(_abi|fort|cxx|_cxx|_mpifh|_usempi\w*)?(-[0-9a-f]{8})?\.so(\.\d+)*"
)


def _libraries(install: Install) -> dict[str, File]:
    shared = (file for file in install.files if file.kind == "shared-library")
    return {name: f for f in shared if _LINKED_BY_PROGRAMS.fullmatch(name := f.soname or f.name)}


@rule(
    "mpi-not-replaceable",
    "error",
    remedy="Build the image with an MPI that has the same ABI as the host's, and is no newer.",
    asked_by=lambda context: "--peer" if context.peers and context.image else None,
    needs="peer",
)
def mpi_not_replaceable(context: RuleContext) -> Iterator[Violation]:
    """The host's MPI cannot be mounted over the one in a container image.

    Sites do that to give containers their fast network. Name the host's MPI with `--peer`. It must
    be for the same machine, implement the same ABI, have the SONAMEs that the image's programs were
    linked with, and need no newer glibc than the image has. A missing language binding, or MPI
    functions that only the image's library has, are warnings: not every program uses them.
    """
    if not (context.peers and context.image):
        raise NotNeededError("it needs a container image and --peer")
    ours, unknown = _libraries(context.install), None
    if not (core := next((file for file in ours.values() if file.is_core_library), None)):
        raise UnknownError("the image's MPI is static, so its programs contain it")
    for label, host in context.peers.items():
        theirs = _libraries(host)
        if not (other := next((file for file in theirs.values() if file.is_core_library), None)):
            unknown = f"{label} contains no shared libmpi"
            continue
        abis = [
            IMPLEMENTATION_NAMES.get(i.identity.implementation or "")
            for i in (context.install, host)
        ]
        is_standard = all(any("_abi" in name for name in side) for side in (ours, theirs))
        if other.cpu_family != core.cpu_family:
            message = f"Is for {core.cpu_family}, but {label} is for {other.cpu_family}."
            yield Violation(core.path, f"machine of {label}", message)
        elif all(abis) and abis[0] != abis[1] and not is_standard:
            message = f"Has {abis[0]}'s ABI, but {label} has {abis[1]}'s."
            yield Violation(core.path, f"ABI of {label}", message)
        else:
            yield from _check_names(ours, theirs, host, label)
            yield from _check_glibc(core, host, label, context.image)
            if not all(abis) and not is_standard:
                unknown = f"could not identify the MPI in {label if abis[0] else 'the image'}"
    if unknown or not context.image.glibc:
        raise UnknownError(unknown or "the image has no glibc")
    raise PassedInPartError("the libraries that the host's MPI loads must be mounted with it")


def _check_names(
    ours: dict[str, File], theirs: dict[str, File], host: Install, label: str
) -> Iterator[Violation]:
    by_path = {file.path: file for file in theirs.values()}
    links = host.link_targets().items()
    theirs = {link.rpartition("/")[2]: by_path[to] for link, to in links if to in by_path} | theirs
    for soname, file in ours.items():
        if not (other := theirs.get(soname)):
            similar = [n for n, f in theirs.items() if n == f.soname and _role(n) == _role(soname)]
            message = (
                f"Programs need {soname}, but {label} has {abbreviated_list(similar) or 'none'}."
            )
            is_renamed = similar and similar[0].endswith(soname.partition(".so")[2])
            remedy = f"Mount {similar[0]} under the name {soname}." if is_renamed else None
            severity: Severity | None = None if _role(soname) == "libmpi" else "warning"
            yield Violation(file.path, f"{soname} in {label}", message, remedy, severity)
        elif missing := sorted(_functions(file) - _functions(other)):
            count = plural(len(missing), "MPI function")
            message = f"Has {count} that {label} lacks: {abbreviated_list(missing)}."
            yield Violation(file.path, f"functions of {label}", message, severity="warning")


def _role(soname: str) -> str:
    """Debian calls libmpi libmpich."""
    return library_stem(soname).replace("libmpich", "libmpi")


def _functions(file: File) -> set[str]:
    return set(filter(_FUNCTION.fullmatch, file.exports or ()))


def _check_glibc(core: File, host: Install, label: str, image: TargetFacts) -> Iterator[Violation]:
    """Only libraries are mounted. The host's own programs run outside the container."""
    libraries = [file for file in host.files if file.kind == "shared-library" and file.glibc]
    newest = max(libraries, key=lambda file: release_series(str(file.glibc)), default=None)
    if newest and image.glibc and release_series(str(newest.glibc)) > release_series(image.glibc):
        message = (
            f"The image has glibc {image.glibc}, but {newest.name} of {label} needs {newest.glibc}."
        )
        remedy = f"Base the image on a distribution with glibc {newest.glibc} or later."
        yield Violation(core.path, f"glibc of {label}", message, remedy, value=newest.glibc)
