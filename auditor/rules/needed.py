"""Rules about the libraries that a file needs."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from auditor.core.model.install import File
from auditor.core.model.system import System
from auditor.core.names import Severity
from auditor.rules.analysis.loader import Process, UnresolvedLibrary
from auditor.rules.analysis.paths import GPU_DRIVER, is_runtime, is_unanchored, library_stem
from auditor.rules.analysis.search import search_entries
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    UnknownError,
    Violation,
    asked_by_target,
    dynamic_files,
    linked_files,
    rule,
)

_STANDARD_LOADERS = {
    "x86_64": "/lib64/ld-linux-x86-64.so.2",
    "aarch64": "/lib/ld-linux-aarch64.so.1",
    "ppc64le": "/lib64/ld64.so.2",
}
_ADDED_BY_COMPILER = re.compile(r"lib(c|dl|rt|pthread|util|gcc_s|quadmath)\.so|ld")
# The compiler adds libm along with the C++ or Fortran runtime.
_IMPLIES_LIBM = re.compile(r"lib(stdc\+\+|c\+\+|gfortran)[.-]")
_HAS_SIDE_EFFECTS = re.compile(r"lib(\w+san|tcmalloc\w*|jemalloc|tbbmalloc\w*|profiler)\.so")


@rule(
    "needed-unresolved",
    "error",
    remedy="Link with a run path to the library, such as -Wl,-rpath,'$ORIGIN/../lib', or set one "
    "with patchelf. If a module adds the directory to LD_LIBRARY_PATH, set policy.library_path.",
    asked_by=asked_by_target,
    per_target=True,
)
def needed_unresolved(context: RuleContext) -> Iterator[Violation]:
    """A file needs a library that the loader will not find.

    If the library is in the install but no search path leads to it, the file fails to load or
    silently uses the host's copy. An MPI library must load by itself, without the RPATH of the
    install's programs. The loader also fails if it first finds a non-library with that name, such
    as a link that became text. With a target, every other library must be there. With none, it is
    assumed to come from the system, and there is only a warning if the install has it with another
    SONAME or for another machine, or if the file names it by a build path. A fault in a file that
    nothing loads is a note.
    """
    loader = context.loader
    for process in (process for process in loader.processes if process.role != "plugin"):
        for miss in process.unresolved:
            violation = unresolved_violation(context, process, miss)
            yield replace(violation, severity=loader.severity(process, process.blamed(miss.file)))
    for file in linked_files(context):
        yield from _check_interpreter(context, file)
        yield from () if context.target else _check_external(context, file)
    if loader.doubts:
        raise UnknownError(loader.doubts[0])


def unresolved_violation(
    context: RuleContext, process: Process, miss: UnresolvedLibrary
) -> Violation:
    file, needed = process.blamed(miss.file), miss.needed
    entries = ":".join(search_entries(miss.file))
    searches = f"searches {entries}" if entries else "has no search path"
    searches += "" if process.first is file else f", when {process.first.path} loads it"
    if not miss.library:
        assert context.target
        message = f"Needs {needed}, which the loader does not find on {context.target.facts.name}."
        evidence = f"through {miss.file.path}" if miss.file is not file else searches
        remedy = _absent_remedy(context.target, needed)
        return Violation(file.path, needed, message, remedy, evidence=evidence)
    evidence = f"needs {needed}, which is {miss.library.path}; {searches}"
    if not miss.library.is_linked:
        message = "Cannot load, because the file found for a needed library is not a library."
        remedy = "Replace that file with the library or a link to it, or link by SONAME."
        return Violation(file.path, needed, message, remedy, evidence=evidence)
    outcome = "fails to load" if context.nodes else "fails to load or silently uses the host's copy"
    outcome = f"silently uses {miss.instead.path}" if context.nodes and miss.instead else outcome
    message = f"Cannot find a library that is in this install, so it {outcome}."
    return Violation(file.path, needed, message, evidence=evidence)


def _absent_remedy(target: System, needed: str) -> str:
    for directory in target.facts.loader_directories if target.loader_cache else ():
        if target.root.find(f"{directory}/{needed}").kind == "file":
            return f"It is in {directory}, but not in ld.so.cache. Run ldconfig on the target."
    if GPU_DRIVER.match(needed):
        return "It comes with NVIDIA's driver. Use a CPU build on nodes that have no GPU."
    names = (name for d in target.system_directories for name in target.root.names(d))
    others = (name for name in names if library_stem(name) == library_stem(needed))
    if other := next(
        (name for name in others if not name.endswith(".so") and name != needed), None
    ):
        return f"The target has {other}. Build against that, or ship the library with a run path."
    return (
        "Install the library on the nodes, or ship it with a run path. If a module provides it, "
        "set policy.library_path."
    )


def _check_interpreter(context: RuleContext, file: File) -> Iterator[Violation]:
    """The standard loader comes with glibc, which is checked as a library."""
    path, standard = file.interpreter, _STANDARD_LOADERS.get(str(file.cpu_family))
    if not path or path == standard or not context.loader.runs_on_target(file):
        return
    found, why_unknown = context.loader.search.file_at(
        context.install.mapping.installed(path, file.path)
    )
    is_absent = context.nodes and not why_unknown
    if not found and (is_absent or context.is_build_path(path, file)):
        message = f"Is started by the loader {path}, which nodes do not have."
        remedy = "Link it with the system's loader, or use patchelf --set-interpreter."
        severity = context.loader.severity_of_file(file) if context.nodes else "warning"
        yield Violation(file.path, path, message, remedy, severity)


def _check_external(context: RuleContext, file: File) -> Iterator[Violation]:
    """Look for signs that a library which the install lacks is not the system's either."""
    severity: Severity = "note" if context.loader.severity_of_file(file) == "note" else "warning"
    for needed in dict.fromkeys(file.needed):
        if context.loader.library(file, needed) or library_stem(needed) in context.damaged_stems:
            continue
        if "/" in needed and (is_unanchored(needed) or context.is_build_path(needed, file)):
            message = "Needs a library by a path on the build machine, so it cannot load."
            remedy = "Give that library a SONAME and relink, or use patchelf --replace-needed."
            yield Violation(file.path, needed, message, remedy, severity, evidence=needed)
        elif mismatch := _describe_mismatch(context, file, needed):
            message = f"Needs {needed}, but the install has a different build of that library."
            remedy = "Link against the library that is shipped: put its -L first, and rebuild."
            yield Violation(file.path, needed, message, remedy, severity, evidence=mismatch)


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
    "dangling-symlink",
    "note",
    remedy="Remove the link, or ship its target. If the target is in another package, audit both.",
    cause="rule",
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
