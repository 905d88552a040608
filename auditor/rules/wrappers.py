"""Rules about what users inherit from compiler wrappers, .pc files and .la files."""

import re
from collections.abc import Iterator

from auditor.core.model.flags import WrapperFlag
from auditor.core.model.install import File
from auditor.core.names import Severity
from auditor.rules.analysis.paths import is_build_directory, is_source_directory
from auditor.rules.analysis.profiles import load_data
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    Violation,
    raise_if_unchecked,
    rule,
    wrapper_files,
)

_PATH = re.compile(r"(?:^|^-[ILRB]|(?<=[=,: ]))(/[^\s=,:]*)")
_BUILD_TIME_COMPILER = re.compile(r"/lib/spack/env/|/libexec/spack/")
_PLACEHOLDER = re.compile(r"@[A-Za-z_]\w*@|@\{\w+\}")
_TAKE_OUT = {
    "wrapper": "Give MPICH its own flags as MPICHLIB_CFLAGS, MPICHLIB_FCFLAGS and the like "
    "(mpich.cflags, mpich.fflags); it copies plain CFLAGS and LDFLAGS into its wrappers.",
    "open-mpi-wrapper": "Take it out of configure's --with-wrapper-cflags or "
    "--with-wrapper-ldflags, or out of the file.",
    "pkg-config": "Take it out of the .pc file. MPICH copies LDFLAGS there; from 4.3, use "
    "MPICHLIB_LDFLAGS.",
    "libtool": "Delete the .la files.",
}
_TAKE_OUT_ELSEWHERE = _TAKE_OUT | {
    "wrapper": "Take it out of the script, or keep the build from copying its own flags there.",
    "pkg-config": "Take it out of the .pc file.",
}


def fault_at(
    file: File,
    flag: WrapperFlag,
    subject: str,
    message: str,
    remedy: str | None = None,
    severity: Severity | None = None,
) -> Violation:
    evidence = f"{flag.text} in {flag.variable}" if flag.variable else flag.text
    return Violation(
        file.path, subject, message, remedy, severity, line=flag.line, evidence=evidence
    )


@rule("wrapper-flag-leak", "warning", remedy=_TAKE_OUT["wrapper"])
def wrapper_flag_leak(context: RuleContext) -> Iterator[Violation]:
    """A wrapper or .pc file forces the builder's flags on users.

    Flags that change how a user's code is compiled or linked are reported; paths, libraries and
    harmless linker flags are not. Only what applies by default counts, not a branch for static
    linking or a comment. `mpif77` has `-fallow-argument-mismatch` by design, so there it is a note.
    """
    files = wrapper_files(context)
    for file in files:
        for flag in file.wrapper_flags:
            effect = _effect_of(flag.text)
            if effect and flag.role == "flag" and not _is_the_wanted_tag(context, flag):
                is_by_design = file.name.startswith("mpif77") and "-fallow-" in flag.text
                message = f"Passes on {flag.text}, which {effect}."
                remedies = _TAKE_OUT if context.is_mpich(file.path) else _TAKE_OUT_ELSEWHERE
                remedy = remedies[str(file.wrapper)]
                yield fault_at(
                    file, flag, flag.text, message, remedy, "note" if is_by_design else None
                )
    untold = sum(
        file.wrapper == "wrapper" and all(each.role == "folder" for each in file.wrapper_flags)
        for file in files
    )
    raise_if_unchecked(untold, len(files), "a wrapper's command could not be told")


def _effect_of(flag: str) -> str | None:
    leaks = load_data("leaks").items()
    return next((effect for effect, flags in leaks if re.fullmatch("|".join(flags), flag)), None)


def _is_the_wanted_tag(context: RuleContext, flag: WrapperFlag) -> bool:
    """MPICH's --with-wrapper-dl-type=rpath asks for it by name."""
    return "dtags" in flag.text and (
        "dtags" in flag.variable or context.profile.rpath_style == "RPATH"
    )


@rule(
    "wrapper-build-path",
    "warning",
    remedy="Configure with the final prefix and the compilers that users have, or rewrite the "
    "paths when packaging. Keep -ffile-prefix-map out of plain CFLAGS and FCFLAGS.",
)
def wrapper_build_path(context: RuleContext) -> Iterator[Violation]:
    """A wrapper, .pc or .la file names a directory or compiler of the build.

    Users' builds then fail, or search a directory that anyone may create. conda's padded prefix is
    fine in the files for which the package declares it. The same path in the library's record of
    its build is inert.
    """
    for file in wrapper_files(context):
        found: dict[str, WrapperFlag] = {}
        for flag in (each for each in file.wrapper_flags if each.role != "field"):
            for path in _PATH.findall(flag.text):
                is_scratch = is_build_directory(context.install, context.build_dir, path, file.path)
                if flag.text.startswith("-L"):
                    is_scratch |= is_source_directory(context.install, path, file.path)
                if is_scratch or _BUILD_TIME_COMPILER.search(path):
                    found.setdefault(path.rstrip("/"), flag)
        for path, flag in found.items():
            if not any(path.startswith(f"{other}/") for other in found):
                what = "Runs a compiler" if flag.role == "compiler" else "Names a directory"
                message = f"{what} that only the builder had, so users' builds can fail."
                yield fault_at(file, flag, path, message)


@rule(
    "wrapper-placeholder",
    "error",
    remedy="Have the build substitute it (AC_SUBST, or the install's sed), or write the value in.",
)
def wrapper_placeholder(context: RuleContext) -> Iterator[Violation]:
    """A wrapper, .pc or .la file still holds a template's placeholder.

    `@NAME@` or `@{name}` reaches the user's compiler as it is. Comments do not count, nor does Open
    MPI's wrapper data, where `@{libdir}` is expanded at run time.
    """
    for file in wrapper_files(context):
        for flag in file.wrapper_flags:
            for placeholder in _PLACEHOLDER.findall(flag.text):
                message = f"Hands users {placeholder}, which was never filled in."
                yield fault_at(file, flag, placeholder, message)


@rule(
    "libtool-archive",
    "note",
    remedy="Delete them after installing: find PREFIX -name '*.la' -delete.",
)
def libtool_archive(context: RuleContext) -> Iterator[Violation]:
    """The install has libtool's .la files.

    A user's libtool reads them, links every private dependency too, and fails once one has moved.
    """
    if not any(file.contains_code or file.wrapper == "libtool" for file in context.install.files):
        raise NotApplicableError("the install has no library")
    for file in context.install.files:
        if file.wrapper == "libtool":
            message = "Makes a user's libtool link this library's private dependencies."
            yield Violation(file.path, ".la", message)
