"""Run paths that neither the prefix nor a dependency accounts for."""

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
_WORK_WORD = re.compile(
    r"(?!easy|p?re)\w*builds?\d*|builddir|bld|obj|objdir|workspaces?|stag(e|ing)", re.IGNORECASE
)
_HOME = re.compile(r"/(home|Users|root)/")
_CONFIGURED_PATH = re.compile(r"--with-[\w-]+=(/[^\s'\"]+)")
_DEPENDENCY = re.compile(
    r"(lib)?(uc[xc]|fabric|ofi|hwloc|pmix?|event|slurm|yaksa|cuda|rocm|hip|[nr]ccl|gdrcopy|xpmem|knem"
    r"|hcoll|psm|rdma-core|numa|lustre|gcc|llvm|intel|oneapi|nvhpc|hpcx)(?![a-z])",
    re.IGNORECASE,
)
_OWN_NAME = re.compile(r"(mpich|mvapich|open-?mpi|ompi)(?![a-z])", re.IGNORECASE)


def why_stray(context: RuleContext, file: File, entry: str) -> str | None:
    """Why users will not have the directory that `entry` names, or None if they may."""
    install = context.install
    if is_build_directory(install, context.build_dir, entry, file.path) or is_source_directory(
        install, entry, file.path
    ):
        return "a build directory that users do not have"
    directory = PurePosixPath(normalize_path(install.mapping.installed(entry, file.path)))
    if not entry.startswith("/") or is_unanchored(entry) or is_stubs_directory(entry):
        return None
    if _is_accounted_for(context, file, entry, directory):
        return None
    prefix, is_prefix_known = PurePosixPath(install.location.prefix), _is_prefix_known(context)
    shared = next(parent for parent in directory.parents if prefix.is_relative_to(parent))
    own = directory.relative_to(shared).parts if is_prefix_known else directory.parts
    is_software = bool(_SOFTWARE_TREE.match(str(directory)))
    # Only a library that the install lacks could come from there.
    wanted = context.wanted_from.get(entry, set())
    stems = tuple(library_stem(name).removeprefix("lib").lower() for name in wanted)
    is_a_dependencys = any(_DEPENDENCY.match(p) or p.lower().startswith(stems) for p in own)
    is_for_work = any(
        _WORK_WORD.fullmatch(word) for part in own for word in re.split("[-_.]", part)
    )
    if is_for_work and not (is_software and wanted and is_a_dependencys):
        return "a build directory that users do not have"
    is_beside_prefix = shared != PurePosixPath("/") and len(shared.parts) > 2
    if is_software or is_beside_prefix or is_a_dependencys or not is_prefix_known:
        return None
    if not wanted:
        return "which is outside the prefix, and can supply no library that the install needs"
    is_linked_against = f"-L{entry}" in (install.identity.configure or "")
    if _HOME.match(entry) and not (_HOME.match(f"{prefix}/") or is_linked_against):
        return "which is in the home of whoever built it, though the prefix is not"
    is_a_copy = _OWN_NAME.match(directory.parent.name) and any(
        each.is_core_library for each in context.loader.closure(file)[0]
    )
    return "a copy of this MPI outside the prefix" if is_a_copy else None


def _is_prefix_known(context: RuleContext) -> bool:
    return context.install.location.prefix_from != "assumed"


def _is_accounted_for(
    context: RuleContext, file: File, entry: str, directory: PurePosixPath
) -> bool:
    """It is the system's or the install's, or something names it as a dependency's."""
    install = context.install
    if is_searched_by_default(str(directory)) or install.mapping.inside(entry, file.path):
        return True
    configure = install.identity.configure or ""
    named = [
        *(context.policy.library_path or ()),
        *install.library_path,
        *install.location.roots,
        *_CONFIGURED_PATH.findall(configure),
        configured_prefix(configure) or install.location.prefix,
    ]
    # Spack gives every dependency a run path, whether or not the file needs it.
    return context.profile.name == "spack" or any(map(directory.is_relative_to, named))
