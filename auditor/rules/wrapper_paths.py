"""Rules about the libraries, directories and compilers that wrappers and package files name."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from auditor.core.model.flags import WrapperFlag
from auditor.core.model.install import File
from auditor.core.model.prefix import ENVIRONMENT
from auditor.core.names import Severity
from auditor.rules.analysis.paths import is_searched_by_default, library_stem
from auditor.rules.analysis.search import unaudited_dependencies
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    UnknownError,
    Violation,
    asked_by_target,
    rule,
)
from auditor.rules.wrappers import wrapper_files, wrapper_violation

_PLAIN_PATH = re.compile(r"/[^$@`\ufffc\ufffd]*")
_LIBRARY_FLAG = re.compile(r"-l(:?)([\w.+-]+)")
_LIBRARY_PATH = re.compile(r".*/(lib[^/]+\.(so[\d.]*|a)|[^/]+\.cmake)")
_BELOW_PREFIX = re.compile(r"(.*)/(lib(32|64)?|share)/.*")
# These come with the compiler, or with glibc's development package.
_COMPILERS_OWN = re.compile(
    r"c|m|mvec|dl|rt|pthread|util|resolv|gcc\w*|s(td|up)c\+\+\w*|c\+\+\w*|gfortran|quadmath|g?omp"
    r"|atomic|gcov|\w+san|flang\w*|Fortran\w+|if(core|port)\w*|imf|svml|irc|intlc|iomp5|nv(f|c|omp)"
)
_HEADER = re.compile(r".*\.(h|hpp|mod)")


def _files_to_check(context: RuleContext) -> list[File]:
    files = [file for file in wrapper_files(context) if file.wrapper != "libtool"]
    if (
        not any(f.kind in ("shared-library", "archive") for f in context.install.files)
        and not context.nodes
    ):
        raise NotApplicableError("the install has no library, so they are in another package")
    return files


def _is_split(context: RuleContext) -> bool:
    """A distribution puts wrappers, headers and libraries in separate packages."""
    return context.profile.name in ("debian", "rpm") or context.install.location.prefix == "/usr"


def _installed_path(context: RuleContext, file: File, text: str) -> str | None:
    """Return None for a path that depends on something unknown, or that another rule reports."""
    home = context.install.mapping.home(file.path)
    prefix = match[1] if (match := _BELOW_PREFIX.fullmatch(home)) else "$"
    path = text.replace("$pcfiledir", posixpath.dirname(home)).replace("$importprefix", prefix)
    if not _PLAIN_PATH.fullmatch(path) or (path == text and context.is_build_path(text, file)):
        return None
    return posixpath.normpath(context.install.mapping.installed(path, file.path))


def _is_inside(context: RuleContext, file: File, path: str) -> bool:
    return not _is_split(context) and context.install.mapping.inside(path, file.path) is not None


def _exists(context: RuleContext, file: File, path: str) -> bool | None:
    """Return None if only an unknown system, or another package, could have the path."""
    root = context.loader.root
    if root.exists(path) or root.is_directory(path):
        return True
    if _is_inside(context, file, real := root.resolve(path)):
        return None if unaudited_dependencies(context.install) else False
    is_assumed = context.install.location.prefix_from == "assumed"
    if not context.nodes or is_assumed or _is_only_for_running(context):
        return None
    return {"absent": False, "unknown": None}.get(context.nodes.root.find(real).kind, True)


@rule(
    "wrapper-library-missing",
    "error",
    remedy="Install the library and its link for the linker, or correct the file. If its language "
    "was not built, leave the wrapper out.",
    asked_by=asked_by_target,
    per_target=True,
)
def wrapper_library_missing(context: RuleContext) -> Iterator[Violation]:
    """A wrapper, .pc or CMake file links a library that is not there.

    Users' programs then fail to link. With no target, only the install's own libraries are looked
    for: MPI's, the one that the file is named after, and any that the install has without a link
    for the linker. A distribution's package may leave them to another package. A target must have
    the others, except those that come with a compiler.
    """
    doubts: list[str] = []
    for file in _files_to_check(context):
        flags = [flag for flag in file.wrapper_flags if flag.role == "flag"]
        directories = [
            _installed_path(context, file, f.text[2:]) for f in flags if f.text.startswith("-L")
        ]
        for flag in flags:
            if match := _LIBRARY_FLAG.fullmatch(flag.text):
                names = [match[2]] if match[1] else [f"lib{match[2]}.so", f"lib{match[2]}.a"]
                if not _COMPILERS_OWN.fullmatch(match[2]):
                    yield from _check_library(context, file, flag, names, directories, doubts)
            elif _LIBRARY_PATH.fullmatch(flag.text) and not flag.text.startswith("-"):
                path = _installed_path(context, file, flag.text)
                if path and _exists(context, file, path) is False:
                    yield wrapper_violation(file, flag, path, f"Uses {path}, which is not there.")
    if doubts:
        raise UnknownError(doubts[0])


def _check_library(
    context: RuleContext,
    file: File,
    flag: WrapperFlag,
    names: list[str],
    directories: list[str | None],
    doubts: list[str],
) -> Iterator[Violation]:
    """`directories` are those of the -L flags, with None for one that cannot be worked out."""
    root, searched = context.loader.root, list(filter(None, directories))
    paths = [f"{directory}/{name}" for directory in searched for name in names]
    copies = [path for name in names for path in context.installed_by_name.get(name, ())]
    # A dependency is on the linker's path through its module, or Spack's compiler wrapper.
    found = filter(None, map(root.file_at, copies))
    is_a_dependencys = any(context.install.dependency_at(copy.path) for copy in found)
    if is_a_dependencys or any(_exists(context, file, path) for path in paths):
        return
    if usable := [
        path for path in copies if _exists(context, file, root.resolve(path)) is not False
    ]:
        directory = posixpath.dirname(usable[0])
        if searched and all(directories) and _is_fixed_and_private(context, directory):
            message = f"Looks for {names[0]} in {searched[0]}, but it is in {directory}."
            remedy = "Correct the directory in the file, or install at the prefix that it names."
            violation = wrapper_violation(file, flag, flag.text, message, remedy)
            # Another directory may have another copy.
            is_certain = all(_is_inside(context, file, directory) for directory in searched)
            yield violation if is_certain else replace(violation, severity="warning")
    elif copies or _is_own_library(context, file, names[0]):
        message = f"Links {flag.text}, but the install has no {names[0]}."
        yield wrapper_violation(file, flag, flag.text, message)
    elif context.nodes and all(directories) and not unaudited_dependencies(context.install):
        defaults = ("/usr/local/lib", *context.nodes.system_directories)
        paths += (f"{directory}/{name}" for directory in defaults for name in names)
        kinds = {context.nodes.root.find(path).kind for path in paths}
        if "unknown" in kinds and "file" not in kinds:
            doubts.append(
                f"{context.nodes.facts.name} does not show where {file.name} looks for {flag.text}"
            )
        elif kinds == {"absent"}:
            message = f"Links {flag.text}, but {context.nodes.facts.name} has no {names[0]}."
            remedy = "Install its development package where users compile, or remove the flag."
            violation = wrapper_violation(file, flag, flag.text, message, remedy)
            yield (
                replace(violation, severity="note") if _is_only_for_running(context) else violation
            )


def _is_only_for_running(context: RuleContext) -> bool:
    """Whether the install is in an image that has no linker."""
    nodes = context.nodes
    if not (nodes and nodes.facts.is_image):
        return False
    return all(nodes.root.find(f"{path}/ld").kind != "file" for path in nodes.facts.program_path)


def _is_fixed_and_private(context: RuleContext, directory: str) -> bool:
    is_movable = (
        context.install.location.prefix_from == "assumed" or context.profile.name == "wheel"
    )
    return not (is_movable or is_searched_by_default(directory) or _is_split(context))


def _is_own_library(context: RuleContext, file: File, name: str) -> bool:
    stem, install = library_stem(name), context.install
    is_mpis = stem.startswith("libmpi") and any(other.is_core_library for other in install.files)
    is_namesake = file.name in (f"{stem}.pc", f"{stem[3:]}.pc") and not unaudited_dependencies(
        install
    )
    return not _is_split(context) and bool(
        is_mpis or is_namesake or context.loader.index.versions_of(name)
    )


@rule(
    "wrapper-directory-missing",
    "error",
    remedy="Install what belongs in the directory, or correct the file.",
    per_target=True,
)
def wrapper_directory_missing(context: RuleContext) -> Iterator[Violation]:
    """A wrapper, .pc or CMake file names a directory that is not there.

    The compiler then misses the headers or takes another MPI's, which is a warning. CMake refuses
    an imported target's missing include directory, which is an error. Directories outside the
    install are checked only on a target. It is a note if the install has no headers at all, and
    names only its `include`.
    """
    has_headers = any(map(_HEADER.fullmatch, context.basenames))
    for file in _files_to_check(context):
        flags = (flag for flag in file.wrapper_flags if flag.role == "flag")
        for flag in (flag for flag in flags if flag.text.startswith(("-I", "-L"))):
            path = _installed_path(context, file, flag.text[2:])
            if path and _exists(context, file, path) is False:
                is_plain = not has_headers and path.endswith("/include") and file.wrapper != "cmake"
                severity: Severity = "note" if is_plain else "warning"
                is_refused = flag.variable.startswith("INTERFACE_") and flag.text.startswith("-I")
                severity = "error" if is_refused else severity
                shown = path.replace(ENVIRONMENT, "$PREFIX")
                violation = wrapper_violation(
                    file, flag, shown, f"Names {shown}, which is not there."
                )
                yield replace(violation, severity=severity)


@rule(
    "compiler-missing",
    "error",
    remedy="Install the compiler or load its module before `mpiaudit target`, or make the wrapper "
    "name one that users have. If nobody compiles on these nodes, turn this rule off.",
    for_mpich="A variant names them in `wrappers`.",
    asked_by=asked_by_target,
    per_target=True,
)
def compiler_missing(context: RuleContext) -> Iterator[Violation]:
    """A wrapper runs a compiler that the target does not have.

    It is looked for in the install and on the target's PATH. A conda package's compilers come from
    its users' environments, and are not checked. In an audited image this is a note, since many
    images are only for running programs.
    """
    if not context.nodes or context.profile.name == "conda":
        raise NotApplicableError("no target is meant to have the compilers")
    unknown = None
    for file, flag in compilers(context):
        command = context.install.mapping.installed(flag.text, file.path)
        search_path = [
            posixpath.dirname(context.install.mapping.home(file.path)),
            *context.nodes.facts.program_path,
        ]
        paths = (
            [command] if "/" in command else [f"{directory}/{command}" for directory in search_path]
        )
        if any(map(context.loader.root.exists, paths)):
            continue
        kinds = {
            context.nodes.root.find(path).kind for path in (paths if "/" in command else paths[1:])
        }
        if kinds <= {"absent", "directory"}:
            message = f"Runs {command}, which {context.nodes.facts.name} does not have."
            violation = wrapper_violation(file, flag, command, message)
            yield replace(violation, severity="note") if context.nodes.facts.is_image else violation
        elif "file" not in kinds:
            unknown = f"{context.nodes.facts.name} does not show {command}"
    if unknown:
        raise UnknownError(unknown)


def compilers(context: RuleContext) -> Iterator[tuple[File, WrapperFlag]]:
    for file in filter(context.is_of_mpi, context.install.files):
        for flag in file.wrapper_flags:
            if (
                flag.role == "compiler"
                and re.fullmatch(r"[\w/][\w./+-]*", flag.text)
                and flag.text not in ("no", "none")
            ):
                yield file, flag
