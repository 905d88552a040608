"""Rules that check that the whole install is there and can be read."""

import posixpath
import re
from collections.abc import Iterator

from auditor.core.model.install import File, is_core_library_name
from auditor.core.names import UNREADABLE
from auditor.core.units import abbreviated_list, plural
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, UnknownError, Violation, rule

_ABI, _EMPTY_ARCHIVE = "_abi", "!<arch>\n"
# Any one of these may be a package of its own, but two kinds together are an MPI.
_PARTS_OF_AN_MPI = [
    re.compile(r"mpi\.h"),
    re.compile(r"mpi(cc|cxx|c\+\+|fort|f77|f90)|(mpich|ompi)\.pc|opal_wrapper"),
    re.compile(r"mpi(exec|run)(\.hydra)?|hydra_pmi_proxy"),
    re.compile(r"mpichversion|mpivars|ompi_info"),
    re.compile(r"libmpi(fort|cxx|_mpifh|_usempi\w+)\.so[.\d]*"),
]


@rule(
    UNREADABLE,
    "error",
    remedy="Restore the file from its package or build, or mend its permissions, and audit again.",
    waivable=False,
)
def unreadable_file(context: RuleContext) -> Iterator[Violation]:
    """A file, package or log is damaged or cannot be opened.

    The other rules did not see it, so the audit cannot pass. When nothing else fails, the
    verdict is `incomplete` and the exit code is 4.
    """
    for file in context.install.files:
        if file.error:
            yield Violation(file.path, "file", f"Could not be read: {file.error}.")
        elif damaged := file.damaged_gpu_code:
            images = plural(sum(each.images for each in damaged), "GPU image")
            archs = abbreviated_list(list(dict.fromkeys(each.arch for each in damaged)))
            yield Violation(file.path, "GPU code", f"{images} for {archs} could not be decoded.")


@rule(
    "mpi-library-missing",
    "error",
    remedy="Install or unpack it again, with its links. If another package has the library, audit "
    "both together.",
)
def mpi_library_missing(context: RuleContext) -> Iterator[Violation]:
    """An MPI install has no MPI library that can be loaded.

    libmpi is deleted, is a link that leads nowhere or out of the install, or is a file of text, so
    no MPI program starts. A package for `/usr` may leave the library to another package.
    """
    install, namespace = context.install, context.loader.namespace
    names = set(map(posixpath.basename, _paths(context)))
    needed = [name for file in install.files for name in file.needed if is_core_library_name(name)]
    libraries = list(filter(_is_loadable_mpi, install.files))
    if libraries and all(_ABI in file.name for file in libraries):
        # MPICH 5's second library does not stand in for the first.
        for name in sorted({name for name in needed if _ABI not in name} - names):
            yield Violation(".", name, f"The install has no {name}, which its own files need.")
    sonames = {file.soname for file in libraries}
    # The package with the header also has the linker's libmpi.so.
    is_split = install.location.prefix == "/usr" and (
        "mpi.h" not in names or any(map(is_core_library_name, names))
    )
    broken = []
    for path in _paths(context):
        name = posixpath.basename(path)
        if not is_core_library_name(name) or name.endswith(".a"):
            continue
        found = namespace.file_at(install.mapping.home(path))
        if found and (_is_loadable_mpi(found) or found.error):
            continue
        # libmpi.so is only for the linker, and may be a script.
        if (
            name in (*sonames, *needed)
            if libraries
            else not (is_split and _is_in_dependency(name, found))
        ):
            broken.append(Violation(path, name, _why_not(context, path, found)))
    yield from broken
    for file in libraries if _is_an_mpi(context) and not is_split else ():
        if file.is_core_library and file.soname and file.soname not in names:
            message = f"Nothing has its SONAME, {file.soname}, so no MPI program can load it."
            yield Violation(file.path, file.soname, message)
    if libraries or broken:
        return
    if any(file.error for file in install.files):
        raise UnknownError("no MPI library could be read")
    archives = [file for file in install.files if file.is_core_library and file.kind == "archive"]
    if any(file.bytes > len(_EMPTY_ARCHIVE) for file in archives) and not needed:
        return
    if is_split or not _is_an_mpi(context):
        raise NotApplicableError("these files are not a whole MPI")
    yield Violation(".", next(iter(needed), "libmpi.so"), "The install has no MPI library.")


def _paths(context: RuleContext) -> list[str]:
    return [file.path for file in context.install.files] + [
        link.path for link in context.install.links
    ]


def _is_loadable_mpi(file: File) -> bool:
    """Vendors give it other names, such as libmpi_gnu_123.so."""
    exports = file.dynamic_symbols.exports if file.dynamic_symbols else ()
    is_named_so = file.is_core_library and (file.soname or "libmp").startswith("libmp")
    return file.kind == "shared-library" and (is_named_so or b"PMPI_Init" in exports)


def _is_in_dependency(name: str, found: File | None) -> bool:
    """A development package's link, whose target comes with the library's package."""
    return name.endswith(".so") and (found is None or found.kind == "other")


def _why_not(context: RuleContext, path: str, found: File | None) -> str:
    mapping = context.install.mapping
    if found:
        what = "is another library" if found.is_linked else "is no shared library"
    elif mapping.inside(context.loader.namespace.resolve(mapping.home(path)), path) is None:
        what = "leads out of the install"
    else:
        what = "leads to nothing"
    return f"Should be the MPI library, but it {what}, so no MPI program can load it."


def _is_an_mpi(context: RuleContext) -> bool:
    install, variant = context.install, context.variant
    names = set(map(posixpath.basename, _paths(context)))
    kinds = sum(any(map(part.fullmatch, names)) for part in _PARTS_OF_AN_MPI)
    is_described = bool(variant and (variant.toolchain or variant.mpich.model_fields_set))
    is_a_part = len(names) == 1 and install.files and "/" not in install.files[0].path
    return kinds >= 2 or (bool(kinds) and is_described and not is_a_part) or context.is_built_here
