"""Rules about the libraries that a file needs."""

import posixpath
import re
from collections.abc import Iterator

from auditor.core.model.install import File
from auditor.rules.analysis.loader import UnresolvedLibrary, search_entries
from auditor.rules.analysis.paths import is_runtime, is_unanchored, library_stem
from auditor.rules.context import RuleContext
from auditor.rules.registry import PassedInPartError, Violation, dynamic_files, linked_files, rule

_ADDED_BY_COMPILER = re.compile(r"lib(c|dl|rt|pthread|util|gcc_s|quadmath)\.so|ld")
# The compiler adds libm along with the C++ or Fortran runtime.
_IMPLIES_LIBM = re.compile(r"lib(stdc\+\+|c\+\+|gfortran)[.-]")
_HAS_SIDE_EFFECTS = re.compile(r"lib(\w+san|tcmalloc\w*|jemalloc|tbbmalloc\w*|profiler)\.so")
_MPI_FAMILIES = {
    "MPICH": re.compile(
        r"libmpi(ch\w*[.-].*|(fort|cxx|_cray|_gnu\w*|_intel)?(-\w{8})?\.so\.12\b.*)"
    ),
    "Open MPI": re.compile(r"libmpi(_(cxx|mpifh|usempi\w*))?(-\w{8})?\.so\.(20|40|80)\b.*"),
}


@rule(
    "needed-unresolved",
    "error",
    remedy="Link with a run path to the library, such as -Wl,-rpath,'$ORIGIN/../lib', or set one "
    "with patchelf. If a module adds the directory to LD_LIBRARY_PATH, set policy.library_path.",
)
def needed_unresolved(context: RuleContext) -> Iterator[Violation]:
    """A file needs a library from this install, but the loader will not find it.

    No search path leads to the library, so the file fails to load or silently uses the host's copy.
    The loader also fails if it first finds a non-library with that name, such as a link that became
    text. The finding is a warning if the install has the library only with another SONAME or for
    another machine, or if the file names it by a build path. Any other missing library is assumed
    to come from the system.
    """
    damaged = {library_stem(file.name) for file in context.install.files if file.error}
    for file in linked_files(context):
        for needed in dict.fromkeys(file.needed):
            miss = context.loader.misses.get((file.path, needed))
            if miss and not miss.library.is_linked:
                message = (
                    "Cannot load, because the file found for a needed library is not a library."
                )
                remedy = "Replace that file with the library or a link to it, or link by SONAME."
                yield Violation(file.path, needed, message, remedy, evidence=_describe_miss(miss))
            elif miss:
                message = (
                    "Cannot find a library that is in this install, so it fails to load or "
                    "silently uses the host's copy."
                )
                yield Violation(file.path, needed, message, evidence=_describe_miss(miss))
            elif context.loader.library(file, needed) or library_stem(needed) in damaged:
                continue
            elif "/" in needed and (is_unanchored(needed) or context.is_build_path(needed, file)):
                message = "Needs a library by a path on the build machine, so it cannot load."
                remedy = "Give that library a SONAME and relink, or use patchelf --replace-needed."
                yield Violation(file.path, needed, message, remedy, "warning", evidence=needed)
            elif mismatch := _describe_mismatch(context, file, needed):
                message = f"Needs {needed}, but the install has a different build of that library."
                remedy = "Link against the library that is shipped: put its -L first, and rebuild."
                yield Violation(file.path, needed, message, remedy, "warning", evidence=mismatch)
    if entry := context.loader.assumed:
        raise PassedInPartError(f"{entry} was assumed to point into this install; pass --prefix")


def _describe_miss(miss: UnresolvedLibrary) -> str:
    entries = ":".join(search_entries(miss.file))
    searches = f"searches {entries}" if entries else "has no search path"
    loaded_by = "" if miss.started_by is miss.file else f", when {miss.started_by.path} loads it"
    return f"needs {miss.needed}, which is {miss.library.path}; {searches}{loaded_by}"


def _describe_mismatch(context: RuleContext, file: File, needed: str) -> str | None:
    """Describe the install's copy of the library, if it has another machine type or SONAME."""
    index = context.loader.index
    if is_runtime(needed):
        return None
    if other := index.named(needed):
        return f"{other.path} is for {other.bits}-bit {other.machine}"
    # Skip the file itself: a compatibility library with an old SONAME needs the new one.
    other = next((copy for copy in index.versions_of(needed) if copy.path != file.path), None)
    return f"{other.path} has the SONAME {other.soname or other.name}" if other else None


@rule(
    "needed-unused",
    "note",
    remedy="Remove the library from the link command, or link with -Wl,--as-needed.",
)
def needed_unused(context: RuleContext) -> Iterator[Violation]:
    """A file needs a library but uses none of its symbols.

    The file does not load where that library is missing, and every rank opens one more file.
    Libraries that the compiler adds are not reported. A library outside the audit is reported only
    if every symbol is known to come from somewhere else.
    """
    for file, symbols in dynamic_files(context):
        imports = symbols.imports.keys() | symbols.weak_imports
        resolved, unused = set(), []
        for needed in dict.fromkeys(file.needed):
            library = context.loader.library(file, needed)
            provider = library.dynamic_symbols if library else None
            used = imports & provider.exports if provider else set()
            resolved |= used
            if not used and all(version.library != needed for version in symbols.needed_versions):
                unused.append((needed, bool(provider) or is_runtime(needed)))
        all_resolved = all(version or name in resolved for name, version in symbols.imports.items())
        for needed, is_certain in unused:
            if (is_certain or all_resolved) and not _may_be_unused(file, needed):
                yield Violation(file.path, needed, f"Needs {needed}, but uses none of its symbols.")


def _may_be_unused(file: File, needed: str) -> bool:
    is_implied = needed.startswith("libm.") and any(map(_IMPLIES_LIBM.match, file.needed))
    return is_implied or bool(_ADDED_BY_COMPILER.match(needed) or _HAS_SIDE_EFFECTS.match(needed))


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
    return {
        family: name
        for name in reversed(names)
        for family, pattern in _MPI_FAMILIES.items()
        if name and pattern.fullmatch(posixpath.basename(name))
    }


@rule(
    "dangling-symlink",
    "note",
    remedy="Remove the link, or ship its target. If the target is in another package, audit both.",
)
def dangling_symlink(context: RuleContext) -> Iterator[Violation]:
    """A symbolic link points to a file that the install does not have.

    If it is a library's link, `-lmpi` fails or falls back to the static archive. Links that point
    outside the install, to another package's directory or to Debian's alternatives are not checked.
    """
    root, mapping = context.loader.root, context.install.mapping
    for link in context.install.links:
        target = root.resolve(mapping.home(link.path))
        is_inside = mapping.inside(target, link.path) is not None
        if str(mapping.root_destination) == "/":
            is_inside &= root.exists(posixpath.dirname(target))
        if is_inside and not root.exists(target) and not target.startswith("/etc/alternatives/"):
            message = "Points to a missing file, so opening it fails."
            yield Violation(link.path, link.target, message, evidence=f"points to {link.target}")
