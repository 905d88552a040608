"""Detect run paths that belong to neither the prefix nor a dependency."""

import re
from pathlib import PurePosixPath

from auditor.core.model.install import File
from auditor.core.model.prefix import configured_prefix, normalize_path
from auditor.rules.analysis.paths import (
    is_build_directory,
    is_searched_by_default,
    is_source_directory,
    is_stubs_directory,
    is_unanchored,
    library_stem,
)
from auditor.rules.context import RuleContext

_SOFTWARE_TREE = re.compile(
    r"/(usr|opt|lib(32|64)?|nix|gnu|cvmfs|snap)(/|$)"
    r"|.*/(sw|soft(ware)?|apps?|applications|packages|pkgs?|modules|spack|easybuild|envs?|\w*conda\d?)/",
    re.IGNORECASE,
)
_BUILD_WORD = re.compile(
    r"(?!easy|p?re)\w*builds?\d*|builddir|bld|obj|objdir|workspaces?|stag(e|ing)", re.IGNORECASE
)
_HOME = re.compile(r"/(home|Users|root)/")
_CONFIGURED_PATH = re.compile(r"--with-[\w-]+=(/[^\s'\"]+)")
_DEPENDENCY = re.compile(
    r"(lib)?(uc[xc]|fabric|ofi|hwloc|pmix?|event|slurm|yaksa|cuda|rocm|hip|[nr]ccl|gdrcopy|xpmem|knem"
    r"|hcoll|psm|rdma-core|numa|lustre|gcc|llvm|intel|oneapi|nvhpc|hpcx)(?![a-z])",
    re.IGNORECASE,
)
_MPI_NAME = re.compile(r"(mpich|mvapich|open-?mpi|ompi)(?![a-z])", re.IGNORECASE)
_BUILD_DIRECTORY_REASON = "a build directory that users do not have"


def why_stray(context: RuleContext, file: File, entry: str) -> str | None:
    """Return why users will not have the directory that `entry` names, or None if they may."""
    install = context.install
    is_in_build_tree = is_build_directory(install, context.build_dir, entry, file.path)
    if is_in_build_tree or is_source_directory(install, entry, file.path):
        return _BUILD_DIRECTORY_REASON
    directory = PurePosixPath(normalize_path(install.mapping.installed(entry, file.path)))
    if not entry.startswith("/") or is_unanchored(entry) or is_stubs_directory(entry):
        return None
    if _is_accounted_for(context, file, entry, directory):
        return None
    prefix = PurePosixPath(install.location.prefix)
    is_prefix_known = install.location.prefix_from != "assumed"
    shared = next(parent for parent in directory.parents if prefix.is_relative_to(parent))
    parts = directory.relative_to(shared).parts if is_prefix_known else directory.parts
    is_software = bool(_SOFTWARE_TREE.match(str(directory)))
    # Only a library that the install lacks could come from there.
    wanted = context.wanted_from.get(entry, set())
    stems = tuple(library_stem(name).removeprefix("lib").lower() for name in wanted)
    is_dependency = any(_DEPENDENCY.match(p) or p.lower().startswith(stems) for p in parts)
    words = (word for part in parts for word in re.split("[-_.]", part))
    if any(map(_BUILD_WORD.fullmatch, words)) and not (is_software and wanted and is_dependency):
        return _BUILD_DIRECTORY_REASON
    is_beside_prefix = shared != PurePosixPath("/") and len(shared.parts) > 2
    if is_software or is_beside_prefix or is_dependency or not is_prefix_known:
        return None
    if not wanted:
        return "which is outside the prefix, and can supply no library that the install needs"
    is_linked_against = f"-L{entry}" in (install.identity.configure or "")
    if _HOME.match(entry) and not (_HOME.match(f"{prefix}/") or is_linked_against):
        return "which is in the builder's home directory, although the prefix is not"
    is_mpi_copy = _MPI_NAME.match(directory.parent.name) and any(
        library.is_core_library for library in context.loader.closure(file)[0]
    )
    return "a copy of this MPI outside the prefix" if is_mpi_copy else None


def _is_accounted_for(
    context: RuleContext, file: File, entry: str, directory: PurePosixPath
) -> bool:
    """Return whether the directory belongs to the system, the install or a declared dependency."""
    install = context.install
    if is_searched_by_default(str(directory)) or install.mapping.inside(entry, file.path):
        return True
    configure = install.identity.configure or ""
    known = [
        *(context.policy.library_path or ()),
        *install.library_path,
        *install.location.roots,
        *_CONFIGURED_PATH.findall(configure),
        configured_prefix(configure) or install.location.prefix,
    ]
    # Spack gives every dependency a run path, whether or not the file needs it.
    return context.profile.name == "spack" or any(map(directory.is_relative_to, known))
