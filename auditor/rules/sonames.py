"""Rules about the name that programs record when they are linked against a library."""

import re
from collections.abc import Iterator

from auditor.core.model.install import File, series_of
from auditor.rules.analysis.paths import is_not_for_loading, is_searched_by_default
from auditor.rules.analysis.search import is_loose
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, Violation, require_files, rule

_ABI_LIBRARY = re.compile(r"libmpi_abi(-[0-9a-f]{8})?\.so(\.\d+)*")
_ABI_SONAME = "libmpi_abi.so.1"


def _libraries(context: RuleContext) -> list[File]:
    files = require_files(context, lambda file: file.kind == "shared-library", "shared library")
    return [f for f in files if not (context.loader.is_plugin(f) or is_not_for_loading(f))]


@rule("soname-missing", "warning", remedy="Link it with -Wl,-soname,libNAME.so.MAJOR.")
def soname_missing(context: RuleContext) -> Iterator[Violation]:
    """A library that programs link has no SONAME.

    Programs then record whichever name or path the linker was given, so an incompatible release
    replaces it unnoticed, and a distribution cannot depend on it. Plugins are not reported. It is a
    note for a wheel, whose libraries are usually opened by path.
    """
    loader = context.loader
    if len(context.paths) == 1 and all(map(is_loose, context.install.files)):
        raise NotApplicableError("a file that is audited by itself may be a plugin")
    for file in _libraries(context):
        if not file.soname and (loader.is_linkable(file) or loader.dependents(file)):
            is_private = context.profile.name == "wheel" and not file.is_mpi_library
            message = (
                "Has no SONAME, so programs record the name or path that the linker was given."
            )
            yield Violation(file.path, "SONAME", message, severity="note" if is_private else None)


@rule(
    "soname-mismatch",
    "error",
    remedy="Link it with the right -Wl,-soname, or libtool's -version-info.",
)
def soname_mismatch(context: RuleContext) -> Iterator[Violation]:
    """A library's SONAME disagrees with its ABI, or names no file.

    A program that is linked against one MPI's `libmpi_abi` runs on another only if both are called
    `libmpi_abi.so.1`, as MPI 5.0 specifies. MPICH 4.3's draft of that ABI has version 0. If any
    other library that users link has a SONAME that no file has, their programs cannot start, which
    is a warning.
    """
    identity, loader = context.install.identity, context.loader
    for file in (file for file in _libraries(context) if file.soname):
        soname = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", str(file.soname))
        if _ABI_LIBRARY.fullmatch(file.name):
            is_standard = "MPI_Abi_get_version" in (file.exports or ())
            is_draft = not is_standard and (series_of(identity.version) or (5, 0)) < (5, 0)
            if soname != _ABI_SONAME and not (is_draft and soname == "libmpi_abi.so.0"):
                message = f"Has the SONAME {file.soname}, but the standard ABI's is {_ABI_SONAME}."
                yield Violation(file.path, str(file.soname), message)
        elif loader.is_linkable(file) and _lacks_link(context, file):
            message = f"No file is named {file.soname}, its SONAME, so programs cannot load it."
            remedy = "Add a link with that name, or correct the SONAME."
            yield Violation(file.path, str(file.soname), message, remedy, "warning")


def _lacks_link(context: RuleContext, file: File) -> bool:
    """ldconfig makes the link in a system directory, and a wheel cannot have one."""
    directory = context.install.mapping.home(file.path).rpartition("/")[0]
    if is_loose(file) or is_searched_by_default(directory) or context.profile.name == "wheel":
        return False
    is_reported_elsewhere = file.is_core_library or context.loader.dependents(file)
    return file.soname not in context.basenames and not is_reported_elsewhere
