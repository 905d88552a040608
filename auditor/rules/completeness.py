"""Rules that check that the install is complete and readable."""

import posixpath
import re
from collections.abc import Iterator

from auditor.core.model.install import File, is_core_library_name
from auditor.core.names import UNREADABLE
from auditor.core.units import abbreviated_list, plural
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, UnknownError, Violation, rule

_EMPTY_ARCHIVE = "!<arch>\n"
# Any one of these parts may be packaged separately, but two together indicate an MPI install.
_MPI_PARTS = [
    re.compile(r"mpi\.h"),
    re.compile(r"mpi(cc|cxx|c\+\+|fort|f77|f90)|(mpich|ompi)\.pc|opal_wrapper"),
    re.compile(r"mpi(exec|run)(\.hydra)?|hydra_pmi_proxy"),
    re.compile(r"mpichversion|mpivars|ompi_info"),
    re.compile(r"libmpi(fort|cxx|_mpifh|_usempi\w+)\.so[.\d]*"),
]


@rule(
    UNREADABLE,
    "error",
    remedy="Restore the file from its package or build, or fix its permissions, and audit again.",
    waivable=False,
    cause="path",
)
def unreadable_file(context: RuleContext) -> Iterator[Violation]:
    """A file, package or log is damaged or cannot be opened.

    The other rules could not check it, so the audit cannot pass. If nothing else fails, the
    verdict is `incomplete` and the exit code is 4.
    """
    for file in context.install.files:
        if file.error:
            yield Violation(file.path, "file", f"Could not be read: {file.error}.")
        elif damaged := file.damaged_gpu_code:
            images = plural(sum(code.images for code in damaged), "GPU image")
            archs = abbreviated_list(list(dict.fromkeys(code.arch for code in damaged)))
            yield Violation(file.path, "GPU code", f"{images} for {archs} could not be decoded.")


@rule(
    "mpi-library-missing",
    "error",
    remedy="Reinstall or unpack the install again, keeping its links. If the library is in another "
    "package, audit both together.",
)
def mpi_library_missing(context: RuleContext) -> Iterator[Violation]:
    """An MPI install has no MPI library that can be loaded.

    libmpi is missing, is a text file, or is a link that dangles or points outside the install, so
    no MPI program can start. A package for `/usr` may leave the library to another package.
    """
    install, names = context.install, context.basenames
    needed = [name for file in install.files for name in file.needed if is_core_library_name(name)]
    libraries = list(filter(_is_loadable_mpi, install.files))
    if libraries and all("_abi" in file.name for file in libraries):
        # MPICH 5's libmpi_abi cannot replace libmpi.
        for name in sorted({name for name in needed if "_abi" not in name} - names):
            yield Violation(".", name, f"The install has no {name}, which its own files need.")
    # A split package that has the header also has the linker's libmpi.so.
    is_split_package = install.location.prefix == "/usr" and (
        "mpi.h" not in names or any(map(is_core_library_name, names))
    )
    is_complete_mpi = _looks_like_mpi(context) and not is_split_package
    # These names exclude libmpi.so, which is only for the linker and may be a script.
    run_time_names = {*needed, *(file.soname for file in libraries)}
    broken = []
    for path, name, target in _unloadable_libraries(context):
        is_development_link = name.endswith(".so") and (target is None or target.kind == "other")
        is_in_other_package = is_split_package and is_development_link
        is_required = (name in run_time_names) if libraries else not is_in_other_package
        if is_required:
            message = f"{_why_unloadable(context, path, target)}, so no MPI program can load it."
            broken.append(Violation(path, name, message))
    yield from broken
    for file in libraries:
        if is_complete_mpi and file.is_core_library and file.soname and file.soname not in names:
            message = f"No file is named {file.soname}, its SONAME, so no MPI program can load it."
            yield Violation(file.path, file.soname, message)
    if libraries or broken:
        return
    if any(file.error for file in install.files):
        raise UnknownError("no MPI library could be read")
    archives = [file for file in install.files if file.is_core_library and file.kind == "archive"]
    if any(file.bytes > len(_EMPTY_ARCHIVE) for file in archives) and not needed:
        return
    if not is_complete_mpi:
        raise NotApplicableError("these files are not a complete MPI install")
    yield Violation(".", next(iter(needed), "libmpi.so"), "The install has no MPI library.")


def _is_loadable_mpi(file: File) -> bool:
    """Also look for PMPI_Init, because vendors use other names, such as libmpi_gnu_123.so."""
    exports = file.dynamic_symbols.exports if file.dynamic_symbols else ()
    has_mpi_name = file.is_core_library and (file.soname or "libmp").startswith("libmp")
    return file.kind == "shared-library" and (has_mpi_name or b"PMPI_Init" in exports)


def _unloadable_libraries(context: RuleContext) -> Iterator[tuple[str, str, File | None]]:
    """Yield the path, name and target of whatever is named like a shared libmpi but is not one."""
    for path in context.paths:
        name = posixpath.basename(path)
        if is_core_library_name(name) and not name.endswith(".a"):
            target = context.loader.root.file_at(context.install.mapping.home(path))
            if not (target and (_is_loadable_mpi(target) or target.error)):
                yield path, name, target


def _why_unloadable(context: RuleContext, path: str, target: File | None) -> str:
    if target:
        return "Contains a non-MPI library" if target.is_linked else "Not a shared library"
    mapping = context.install.mapping
    if mapping.inside(context.loader.root.resolve(mapping.home(path)), path) is None:
        return "Points outside the install"
    return "Points to a missing file"


def _looks_like_mpi(context: RuleContext) -> bool:
    files, variant, names = context.install.files, context.variant, context.basenames
    parts = sum(any(map(part.fullmatch, names)) for part in _MPI_PARTS)
    expects_mpi = bool(variant and (variant.toolchain or variant.mpich.model_fields_set))
    is_single_file = len(names) == 1 and files and "/" not in files[0].path
    return context.is_built_here or parts >= 2 or (parts > 0 and expects_mpi and not is_single_file)


@rule(
    "dependency-missing",
    "warning",
    remedy="Add the dependency, or say where its module is with --modules. If it comes from "
    "another build cache or tree, waive this.",
)
def dependency_missing(context: RuleContext) -> Iterator[Violation]:
    """A dependency that a spec, module file or easyconfig names could not be read.

    Users cannot install or load the MPI without it, unless they have it from somewhere else. Its
    libraries were not audited, and are assumed to come from the system.
    """
    for name, reason in context.install.missing_dependencies.items():
        yield Violation(".", name, f"Needs {name}, which {reason}.")
