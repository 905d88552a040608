"""Rules about what users inherit from compiler wrappers, .pc files and .la files."""

import re
from collections.abc import Iterator
from dataclasses import replace

from auditor.core.model.flags import WrapperFlag
from auditor.core.model.install import File
from auditor.rules.analysis.paths import is_source_directory
from auditor.rules.analysis.profiles import load_data
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    UnknownError,
    Violation,
    raise_if_unchecked,
    require_files,
    rule,
)

_PATH = re.compile(r"(?:^|^-[ILRB]|(?<=[=,: ]))(/[^\s=,:]*)")
_BUILD_TIME_COMPILER = re.compile(r"/lib/spack/env/|/libexec/spack/")
_PLACEHOLDER = re.compile(r"@[A-Za-z_]\w*@|@\{\w+\}")
_UNSET_VARIABLE = {
    "pkg-config": re.compile(r"\$\{(?!pc_top_builddir)[\w.-]+\}"),
    "cmake": re.compile(r"\$\{\w+\}"),
    "open-mpi-wrapper": re.compile(r"\$(?!(?:exec_)?prefix|\w*dir\b)\w+"),
}
_LEAK_REMEDIES = {
    "wrapper": "Remove the flag from the script, or stop the build from copying its flags there.",
    "open-mpi-wrapper": "Remove the flag from configure's --with-wrapper-cflags or "
    "--with-wrapper-ldflags, or from the file.",
    "pkg-config": "Remove the flag from the .pc file.",
    "libtool": "Delete the .la files.",
    "cmake": "Remove the flag from the CMake package file.",
}
_MPICH_LEAK_REMEDIES = _LEAK_REMEDIES | {
    "wrapper": "Pass MPICH's own flags in MPICHLIB_CFLAGS, MPICHLIB_FCFLAGS and so on "
    "(mpich.cflags, mpich.fflags); it copies plain CFLAGS and LDFLAGS into its wrappers.",
    "pkg-config": "Remove the flag from the .pc file. MPICH copies LDFLAGS there; from 4.3, use "
    "MPICHLIB_LDFLAGS.",
}


def wrapper_violation(
    file: File, flag: WrapperFlag, subject: str, message: str, remedy: str | None = None
) -> Violation:
    evidence = f"{flag.text} in {flag.variable}" if flag.variable else flag.text
    return Violation(file.path, subject, message, remedy, line=flag.line, evidence=evidence)


def wrapper_files(context: RuleContext) -> list[File]:
    noun = "wrapper, .pc, .la or CMake package file"
    files = require_files(context, lambda file: file.wrapper and context.is_of_mpi(file), noun)
    if all(file.wrapper == "wrapper" and not file.wrapper_flags for file in files):
        raise UnknownError(f"could not determine the command that {files[0].name} runs")
    return files


@rule("wrapper-flag-leak", "warning", remedy=_MPICH_LEAK_REMEDIES["wrapper"])
def wrapper_flag_leak(context: RuleContext) -> Iterator[Violation]:
    """A wrapper or .pc file forces the builder's flags on users.

    Flags that change how users' code is compiled or linked are reported; paths, libraries and
    harmless linker flags are not. Only flags that apply by default count, so comments and branches
    for static linking are ignored. `mpif77` needs `-fallow-argument-mismatch`, so that is a note.
    """
    files = wrapper_files(context)
    for file in files:
        remedies = _MPICH_LEAK_REMEDIES if context.is_mpich(file.path) else _LEAK_REMEDIES
        for flag in file.wrapper_flags:
            effect = _leak_effect(flag.text)
            if effect and flag.role == "flag" and not _is_intended_dtags(context, flag):
                message, fix = (
                    f"Passes on {flag.text}, which {effect}.",
                    remedies[str(file.wrapper)],
                )
                violation = wrapper_violation(file, flag, flag.text, message, fix)
                is_by_design = file.name.startswith("mpif77") and "-fallow-" in flag.text
                yield replace(violation, severity="note") if is_by_design else violation
    scripts = [file for file in files if file.wrapper == "wrapper"]
    unparsed = sum(all(flag.role == "folder" for flag in file.wrapper_flags) for file in scripts)
    raise_if_unchecked(unparsed, len(files), "could not determine the command that a wrapper runs")


def _leak_effect(flag: str) -> str | None:
    leaks = load_data("leaks").items()
    return next((effect for effect, flags in leaks if re.fullmatch("|".join(flags), flag)), None)


def _is_intended_dtags(context: RuleContext, flag: WrapperFlag) -> bool:
    """Whether the profile, or MPICH's --with-wrapper-dl-type=rpath, asks for this dtags flag."""
    is_intended = "dtags" in flag.variable or context.profile.rpath_style == "RPATH"
    return "dtags" in flag.text and is_intended


@rule(
    "wrapper-build-path",
    "warning",
    remedy="Configure with the final prefix and the compilers that users have, or rewrite the "
    "paths when packaging. Keep -ffile-prefix-map out of plain CFLAGS and FCFLAGS.",
)
def wrapper_build_path(context: RuleContext) -> Iterator[Violation]:
    """A wrapper, .pc, .la or CMake file names a build directory or build-time compiler.

    Users' builds then fail, or search a directory that anyone may create. conda's padded prefix is
    allowed in files that the package declares for prefix replacement. The same path in the
    library's build record is harmless.
    """
    for file in wrapper_files(context):
        build_paths: dict[str, WrapperFlag] = {}
        for flag in (flag for flag in file.wrapper_flags if flag.role != "field"):
            for path in _PATH.findall(flag.text):
                is_build_path = context.is_build_path(path, file)
                if flag.text.startswith("-L"):
                    is_build_path |= is_source_directory(context.install, path, file.path)
                if is_build_path or _BUILD_TIME_COMPILER.search(path):
                    build_paths.setdefault(path.rstrip("/"), flag)
        for path, flag in build_paths.items():
            if not any(path.startswith(f"{parent}/") for parent in build_paths):
                action = "Runs a compiler" if flag.role == "compiler" else "Names a directory"
                message = f"{action} that existed only at build time, so users' builds can fail."
                yield wrapper_violation(file, flag, path, message)


@rule(
    "wrapper-placeholder",
    "error",
    remedy="Make the build substitute it (AC_SUBST, or sed on install), or write in the value.",
)
def wrapper_placeholder(context: RuleContext) -> Iterator[Violation]:
    """A wrapper, .pc, .la or CMake file has a placeholder, or a variable that it never sets.

    `@NAME@` or `@{name}` reaches the user's compiler unchanged. An unset `${name}` stops
    pkg-config, or becomes empty. Comments are ignored, and so are the directories that Open MPI's
    wrapper expands at run time, such as `@{libdir}`.
    """
    for file in wrapper_files(context):
        for flag in file.wrapper_flags:
            for placeholder in _PLACEHOLDER.findall(flag.text):
                message = f"Contains the placeholder {placeholder}, which was never filled in."
                yield wrapper_violation(file, flag, placeholder, message)
            pattern = _UNSET_VARIABLE.get(str(file.wrapper))
            for variable in pattern.findall(flag.text) if pattern else ():
                message = f"Uses the variable {variable}, which it never sets."
                remedy = "Define the variable before it is used, or write in its value."
                violation = wrapper_violation(file, flag, variable, message, remedy)
                # pkgconf, unlike pkg-config, accepts it where no flag uses it.
                yield violation if flag.role == "flag" else replace(violation, severity="warning")


@rule(
    "libtool-archive",
    "note",
    remedy="Delete the .la files after installing: find PREFIX -name '*.la' -delete.",
)
def libtool_archive(context: RuleContext) -> Iterator[Violation]:
    """The install has libtool's .la files.

    A user's libtool reads them, links every private dependency too, and fails if one has moved.
    """
    if not any(file.contains_code or file.wrapper == "libtool" for file in context.install.files):
        raise NotApplicableError("the install has no library")
    for file in context.install.files:
        if file.wrapper == "libtool" and context.is_of_mpi(file):
            message = "Makes a user's libtool link this library's private dependencies."
            yield Violation(file.path, ".la", message)
