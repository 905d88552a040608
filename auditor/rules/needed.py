"""Rules about the libraries that a file needs."""

import posixpath
import re
from collections.abc import Iterator

from auditor.core.model.install import File
from auditor.rules.analysis.loader import UnresolvedLibrary, search_entries
from auditor.rules.analysis.paths import is_build_directory, is_runtime, is_unanchored, library_stem
from auditor.rules.context import RuleContext
from auditor.rules.registry import PassedInPartError, Violation, dynamic_files, linked_files, rule

# The compiler adds these by itself, and libm too for C++ and Fortran.
_ADDED_UNASKED = re.compile(r"lib(c|dl|rt|pthread|util|gcc_s|quadmath)\.so|ld")
_BRINGS_LIBM = re.compile(r"lib(stdc\+\+|c\+\+|gfortran)[.-]")
_LOADED_FOR_ITS_EFFECT = re.compile(r"lib(\w+san|tcmalloc\w*|jemalloc|tbbmalloc\w*|profiler)\.so")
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
    "with patchelf. If a module puts the directory on LD_LIBRARY_PATH, say so in policy.library_path.",
)
def needed_unresolved(context: RuleContext) -> Iterator[Violation]:
    """A file needs a library of this install, and will not get it.

    The install holds the library, but no search path leads there, so the file fails to load or
    silently takes the host's copy. The loader also stops at a file of that name that is no library,
    such as a link that became text. Where the install holds only another SONAME of it, or one for
    another machine, the file was linked against something else, and it is a warning, as is a
    library named by a path of the build. Any other that is not here is taken for the system's.
    """
    damaged = {library_stem(file.name) for file in context.install.files if file.error}
    for file in linked_files(context):
        for needed in dict.fromkeys(file.needed):
            miss = context.loader.misses.get((file.path, needed))
            if miss and not miss.held.is_linked:
                message = "Finds a file that is no library under a name it needs, and stops there."
                remedy = "Make that file the library or a link to it, or link against its SONAME."
                yield Violation(file.path, needed, message, remedy, evidence=_searched(miss))
            elif miss:
                message = (
                    "Cannot reach a library that this install holds, so it fails to load or "
                    "silently takes the host's copy."
                )
                yield Violation(file.path, needed, message, evidence=_searched(miss))
            elif context.loader.library(file, needed) or library_stem(needed) in damaged:
                continue
            elif "/" in needed and _is_the_builders(context, file, needed):
                message = "Names a library by a path that only the builder had, so it cannot load."
                remedy = "Give that library a SONAME, and link again; or patchelf --replace-needed."
                yield Violation(file.path, needed, message, remedy, "warning", evidence=needed)
            elif other := _other_kind(context, file, needed):
                message = f"Needs {needed}, which is not the one that this install holds."
                remedy = "Link against the library that is shipped: put its -L first, and rebuild."
                yield Violation(file.path, needed, message, remedy, "warning", evidence=other)
    if entry := context.loader.assumed:
        raise PassedInPartError(f"{entry} was taken to lead into this install; give --prefix")


def _is_the_builders(context: RuleContext, file: File, path: str) -> bool:
    return is_unanchored(path) or is_build_directory(
        context.install, context.build_dir, path, file.path
    )


def _searched(miss: UnresolvedLibrary) -> str:
    entries = ":".join(search_entries(miss.file))
    searches = f"searches {entries}" if entries else "has no search path"
    loaded = "" if miss.started_by is miss.file else f", when {miss.started_by.path} loads it"
    return f"needs {miss.needed}, which is {miss.held.path}; {searches}{loaded}"


def _other_kind(context: RuleContext, file: File, needed: str) -> str | None:
    index = context.loader.index
    if is_runtime(needed):
        return None
    if other := index.named(needed):
        return f"{other.path} is for {other.bits}-bit {other.machine}"
    # A library that keeps an old SONAME alive needs the new one.
    other = next((each for each in index.versions_of(needed) if each.path != file.path), None)
    return f"{other.path} has the SONAME {other.soname or other.name}" if other else None


@rule(
    "needed-unused",
    "note",
    remedy="Take the library off the link line, or link with -Wl,--as-needed.",
)
def needed_unused(context: RuleContext) -> Iterator[Violation]:
    """A file needs a library from which it takes no symbol.

    It does not start where that library is missing, and every rank opens one more file. What the
    compiler adds by itself is not reported, and a library that is not among the audited files only
    when every symbol is known to come from another.
    """
    for file, symbols in dynamic_files(context):
        wanted = symbols.imports.keys() | symbols.weak_imports
        supplied, unused = set(), []
        for needed in dict.fromkeys(file.needed):
            library = context.loader.library(file, needed)
            offered = library.dynamic_symbols if library else None
            taken = wanted & offered.exports if offered else set()
            supplied |= taken
            if not taken and all(each.library != needed for each in symbols.needed_versions):
                unused.append((needed, bool(offered) or is_runtime(needed)))
        is_all_explained = all(v or name in supplied for name, v in symbols.imports.items())
        for needed, is_certain in unused:
            if (is_certain or is_all_explained) and not _is_excused(file, needed):
                yield Violation(file.path, needed, f"Needs {needed}, and takes no symbol from it.")


def _is_excused(file: File, needed: str) -> bool:
    is_implied = needed.startswith("libm.") and any(map(_BRINGS_LIBM.match, file.needed))
    return is_implied or bool(_ADDED_UNASKED.match(needed) or _LOADED_FOR_ITS_EFFECT.match(needed))


@rule(
    "mixed-mpi",
    "error",
    remedy="Build it and everything that it links with one MPI's wrappers, and with no other MPI "
    "on the build host's paths.",
)
def mixed_mpi(context: RuleContext) -> Iterator[Violation]:
    """A file loads both MPICH and Open MPI.

    They define the same functions with different types, so calls go to whichever loads first, and
    the program crashes or hangs. It is reported in the file where the two first meet.
    """
    files = linked_files(context)
    loads = {file.path: _mpis(context, file) for file in files}
    for file in files:
        below = (context.loader.library(file, needed) for needed in file.needed)
        is_inherited = any(
            each and len(loads[each.path]) > 1 and file not in context.loader.closure(each)[0]
            for each in below
        )
        if len(mpis := loads[file.path]) > 1 and not is_inherited:
            names = " and ".join(f"{name} ({family})" for family, name in sorted(mpis.items()))
            message = f"Loads {names}, whose functions clash."
            yield Violation(file.path, ", ".join(sorted(mpis.values())), message)


def _mpis(context: RuleContext, file: File) -> dict[str, str]:
    names = [
        name for each in context.loader.closure(file)[0] for name in (each.soname, *each.needed)
    ]
    return {
        family: name
        for name in reversed(names)
        for family, pattern in _MPI_FAMILIES.items()
        if name and pattern.fullmatch(posixpath.basename(name))
    }


@rule(
    "dangling-symlink",
    "note",
    remedy="Remove the link, or ship its target. If another package has that, audit both.",
)
def dangling_symlink(context: RuleContext) -> Iterator[Violation]:
    """A link names a file that the install does not have.

    For a library's link, `-lmpi` then fails or falls back to the static archive. A link that leads
    out of the install, to another package's directory or to Debian's alternatives is not judged.
    """
    namespace, mapping = context.loader.namespace, context.install.mapping
    for link in context.install.links:
        end = namespace.resolve(mapping.home(link.path))
        is_inside = mapping.inside(end, link.path) is not None
        if str(mapping.root_destination) == "/":
            is_inside &= namespace.exists(posixpath.dirname(end))
        if is_inside and not namespace.exists(end) and not end.startswith("/etc/alternatives/"):
            message = "Is a link to nothing, so whatever opens it fails."
            yield Violation(link.path, link.target, message, evidence=f"leads to {link.target}")
