"""Rules about a process that ends up with two copies of one library."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from auditor.core.model.install import File
from auditor.core.names import Severity
from auditor.rules.analysis.loader import USED_DIRECTLY, Process
from auditor.rules.analysis.paths import PLUGIN_HOSTS, is_known_plugin, plugin_hosts
from auditor.rules.context import RuleContext
from auditor.rules.registry import Violation, linked_files, rule

# Each pattern captures what differs between incompatible releases. Wheels add a hash.
_RELEASES = {
    project: re.compile(rf"{name}(?:-[0-9a-f]{{8}})*\.so\.(\d+).*")
    for project, name in {
        "hwloc": "libhwloc",
        "PMIx": "libpmix",
        "libevent": r"libevent(?:_core|_extra|_pthreads)?-(\d+\.\d+)",
        "the CUDA runtime": "libcudart",
    }.items()
}
_HAS_RELEASES = re.compile("lib(hwloc|pmix|event|cudart)")
_PLUGIN_DIRECTORIES = ("ucx", "ucc", "hwloc", "pmix", "libfabric")
_MPI_FAMILIES = {
    "MPICH": re.compile(
        r"libmpi(ch\w*[.-].*|(fort|cxx|_cray|_gnu\w*|_intel)?(-\w{8})?\.so\.12\b.*)"
    ),
    "Open MPI": re.compile(r"libmpi(_(cxx|mpifh|usempi\w*))?(-\w{8})?\.so\.(20|40|80)\b.*"),
}


@rule(
    "mixed-mpi",
    "error",
    remedy="Build the file and everything that it links with one MPI's wrappers, and keep other "
    "MPIs off the build host's search paths.",
)
def mixed_mpi(context: RuleContext) -> Iterator[Violation]:
    """A file loads both MPICH and Open MPI.

    They define the same functions with different types, so calls go to whichever loads first, and
    the program crashes or hangs. Only the file that brings the two together is reported.
    """
    files, loader = linked_files(context), context.loader
    mpis_by_path = {file.path: _loaded_mpis(context, file) for file in files}
    for file in files:
        is_inherited = any(
            len(mpis_by_path[library.path]) > 1 and file not in loader.closure(library)[0]
            for library in filter(None, (loader.library(file, name) for name in file.needed))
        )
        if len(mpis := mpis_by_path[file.path]) > 1 and not is_inherited:
            names = " and ".join(f"{name} ({family})" for family, name in sorted(mpis.items()))
            message = f"Loads {names}, whose functions clash."
            yield Violation(file.path, ", ".join(sorted(mpis.values())), message)


def _loaded_mpis(context: RuleContext, file: File) -> dict[str, str]:
    """Map each MPI family to the first of its libraries that the file loads."""
    loaded, _ = context.loader.closure(file)
    names = [name for library in loaded for name in (library.soname, *library.needed)]
    return {family: name for name in reversed(names) if name and (family := _family_of(name))}


@lru_cache(maxsize=4096)
def _family_of(name: str) -> str | None:
    matches = (
        family
        for family, pattern in _MPI_FAMILIES.items()
        if pattern.fullmatch(posixpath.basename(name))
    )
    return next(matches, None)


@rule(
    "mixed-versions",
    "error",
    remedy="Build MPI, its plugins and its dependencies against the same release of that library.",
    per_target=True,
)
def mixed_versions(context: RuleContext) -> Iterator[Violation]:
    """One process loads two major versions of hwloc, PMIx, libevent or the CUDA runtime.

    Both define the same functions, so calls go to whichever loads first, with the wrong structures.
    The plugins that MPI and its dependencies load count too, and so do the target's libraries. Two
    CUDA runtimes keep their functions apart, but not their state or driver requirements, so they
    are a warning.
    """
    linked_files(context)
    plugins = defaultdict[str, list[Process]](list)
    for process in context.loader.processes:
        for host in process.hosts:
            plugins[host.path].append(process)
    for process in context.loader.processes:
        if process.role in (*USED_DIRECTLY, "plugin"):
            yield from _check_releases(list(_needs(context, process, plugins)))


def _needs(
    context: RuleContext, first: Process, plugins: dict[str, list[Process]]
) -> Iterator[tuple[File, File, str]]:
    """Yield the file to report, the file that needs a library, and that library's name."""
    processes = [first]
    for process in processes:
        for file in process.files:
            users = [file, *_plugins_on_target(context, file)]
            for user in users:
                names = map(posixpath.basename, filter(_HAS_RELEASES.search, user.needed))
                yield from ((process.blamed(file), user, name) for name in names)
            processes += (
                p for p in plugins.get(file.path, ()) if not any(p is q for q in processes)
            )


def _plugins_on_target(context: RuleContext, host: File) -> Iterator[File]:
    if not (context.target and host.is_on_target and PLUGIN_HOSTS.match(host.name)):
        return
    root, parent = context.target.root, posixpath.dirname(host.path)
    for directory in (f"{parent}/{name}" for name in _PLUGIN_DIRECTORIES):
        for name in root.names(directory):
            file = root.file_at(f"{directory}/{name}") if ".so" in name else None
            if file and is_known_plugin(file) and plugin_hosts(file).match(host.name):
                yield file


def _check_releases(needs: list[tuple[File, File, str]]) -> Iterator[Violation]:
    for project, pattern in _RELEASES.items():
        matches = [(match, *need) for need in needs if (match := pattern.fullmatch(need[2]))]
        for match, file, user, name in matches[1:]:
            first_match, _, first_user, first_name = matches[0]
            if match.groups() != first_match.groups():
                message = f"Brings {name} into a process that also has {first_name}."
                evidence = f"{user.path} needs one, and {first_user.path} the other"
                severity: Severity = "warning" if "CUDA" in project else "error"
                yield Violation(file.path, name, message, severity=severity, evidence=evidence)
