"""Rules about RPATH and RUNPATH, in a file or in what a wrapper gives users' programs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from auditor.core.model.install import File
from auditor.core.model.prefix import normalize_path, starts_at_origin
from auditor.formats.flags import run_paths
from auditor.rules.analysis.loader import search_entries
from auditor.rules.analysis.paths import (
    has_lost_origin,
    is_runtime,
    is_stubs_directory,
    is_system_directory,
    is_unanchored,
)
from auditor.rules.analysis.stray_paths import why_stray
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    NotNeededError,
    Violation,
    linked_files,
    policy_key,
    require_files,
    rule,
)
from auditor.rules.wrappers import fault_at

_OTHER_TAG = {
    "RPATH": (
        "RUNPATH",
        "--enable-new-dtags",
        "LD_LIBRARY_PATH overrules it, and its libraries do not inherit it",
        "Link with -Wl,--disable-new-dtags.",
    ),
    "RUNPATH": (
        "RPATH",
        "--disable-new-dtags",
        "users cannot overrule it with LD_LIBRARY_PATH",
        "Link with -Wl,--enable-new-dtags.",
    ),
}
_FOR_MPICHS_WRAPPERS = "Configure MPICH with --with-wrapper-dl-type=rpath."
_PRIVATE_DIRECTORY = re.compile(r"(/usr)?/lib(32|64|exec)?/.+|/opt/.+")
# Every node has these in a system directory, or gets them from its driver.
_ON_EVERY_NODE = re.compile(r"lib(cuda|nvidia-ml|crypt|nsl)\.so")


@dataclass(frozen=True)
class _Entry:
    file: File
    text: str
    line: int | None = None

    def fault(self, searches: str) -> Violation:
        """`searches` goes on from that verb."""
        message = f"{'Makes programs search' if self.line else 'Searches'} {searches}."
        tags = {path.tag for path in self.file.search_paths if path.entry == self.text}
        evidence = f"in {' and '.join(sorted(tags)) or '-Wl,-rpath'}"
        return Violation(self.file.path, self.text, message, line=self.line, evidence=evidence)


def _own_entries(file: File) -> list[_Entry]:
    return [_Entry(file, path.entry) for path in file.search_paths]


def _handed_on(file: File) -> list[_Entry]:
    """But for those with a variable or a command's output in them, which cannot be told."""
    return [
        _Entry(file, entry, flag.line)
        for flag in file.wrapper_flags
        for entry in run_paths(flag.text)
        if re.fullmatch(r"/.*|[\w.][\w./-]*", entry) or (not entry and ":" in flag.text)
    ]


def _entries_by_file(context: RuleContext) -> list[list[_Entry]]:
    files = [file for file in context.install.files if file.is_linked or _handed_on(file)]
    return [
        _own_entries(file) + _handed_on(file)
        for file in require_files(context, files, "linked file")
    ]


def _entries(context: RuleContext) -> Iterator[_Entry]:
    return (entry for entries in _entries_by_file(context) for entry in entries)


@rule(
    "rpath-build-dir",
    "error",
    remedy="Link with the final prefix or $ORIGIN, and install with make install (and DESTDIR), "
    "not by copying. For a finished file, use patchelf --set-rpath.",
)
def rpath_build_dir(context: RuleContext) -> Iterator[Violation]:
    """A search path leads to a build or scratch directory.

    On users' machines the directory is missing, or whoever creates it decides which libraries get
    loaded. The install's own prefix is no build directory, wherever it is. The exception is a
    prefix that only the files name, that looks like a build directory, and that they have left, as in
    a wheel; `--prefix` overrules that. Any other directory must be accounted for: by the configure
    line or `policy.library_path`, as part of a software tree such as `/opt`, as the prefix of one
    of MPI's dependencies, or by a library that the install needs and lacks. That last does not
    hold in a home directory, unless the prefix is in one too.
    """
    for file in linked_files(context):
        for entry in _own_entries(file):
            if why := why_stray(context, file, entry.text):
                yield entry.fault(f"{entry.text}, {why}")


@rule(
    "rpath-stubs",
    "error",
    remedy="Give the stubs directory to the linker with -L or -Wl,-rpath-link, never with -rpath.",
)
def rpath_stubs(context: RuleContext) -> Iterator[Violation]:
    """A search path leads to a directory of stub libraries.

    CUDA's `stubs` directory holds a libcuda that exists only to be linked against. Loaded in place
    of the driver, it makes every CUDA call fail.
    """
    for entry in _entries(context):
        if is_stubs_directory(entry.text) and not _is_own(context, entry):
            yield entry.fault(f"{entry.text}, so a stub can load in place of the driver")


def _is_own(context: RuleContext, entry: _Entry) -> bool:
    """The prefix itself may be called `stubs`."""
    inside = context.install.mapping.inside(entry.text, entry.file.path)
    return inside is not None and "stubs" not in PurePosixPath(inside).parts


@rule(
    "rpath-insecure",
    "error",
    remedy="Remove the entry, or start it with $ORIGIN (written $$ORIGIN in a makefile). "
    "An empty one usually comes from an unset variable.",
)
def rpath_insecure(context: RuleContext) -> Iterator[Violation]:
    """A search path is empty or relative.

    The loader takes it from the current directory, so a library that someone left where a job
    starts is loaded in place of the real one. `/../lib` is reported too: it is what a shell leaves
    of an unquoted `$ORIGIN/../lib`.
    """
    for entry in _entries(context):
        if has_lost_origin(entry.text):
            yield entry.fault(f"{entry.text}, which has lost its $ORIGIN and means the host's")
        elif is_unanchored(entry.text):
            what = f"the relative entry {entry.text}" if entry.text else "an empty entry"
            yield entry.fault(f"{what}, so libraries load from wherever a job starts")


@rule(
    "rpath-system-first",
    "warning",
    remedy="Leave system directories out of the run path. They come from options such as "
    "--with-hwloc=/usr, for which a bare --with-hwloc will do.",
)
def rpath_system_first(context: RuleContext) -> Iterator[Violation]:
    """A system directory comes before a private one in a search path.

    The host's copy of a library then wins over the one that the file was built with, as an old
    libstdc++ over the compiler's own.
    """
    for entries in _entries_by_file(context):
        used = [e for e in entries if e.line or e.text in search_entries(e.file)]
        for at, entry in enumerate(used):
            later = [e.text for e in used[at:] if e.text and not is_system_directory(e.text)]
            if is_system_directory(entry.text) and later:
                yield entry.fault(f"{entry.text} before {later[0]}, so the host's libraries win")


@rule(
    "rpath-style",
    "warning",
    remedy="Link with the other tag, or set policy.rpath_style.",
    asked_by=policy_key("rpath_style"),
)
def rpath_style(context: RuleContext) -> Iterator[Violation]:
    """A file has RUNPATH where the profile wants RPATH, or the reverse.

    Spack relies on RPATH, which a module's LD_LIBRARY_PATH cannot overrule. Debian wants RUNPATH,
    which it can. A wrapper that gives users' programs RUNPATH under Spack is reported too.
    """
    wanted = context.profile.rpath_style
    if wanted == "any":
        raise NotNeededError(f"the {context.profile.name} profile takes either tag")
    other, linker_flag, effect, remedy = _OTHER_TAG[wanted]
    for file in context.install.files:
        if entries := search_entries(file, other):
            message = f"Has {other} and not {wanted}: {effect}."
            yield Violation(file.path, other, message, remedy, evidence=":".join(entries))
        for flag in file.wrapper_flags:
            if flag.text == f"-Wl,{linker_flag}" and wanted == "RPATH":
                message = f"Gives users' programs {other} and not {wanted}: {effect}."
                fix = _FOR_MPICHS_WRAPPERS if context.is_mpich(file.path) else remedy
                yield fault_at(file, flag, flag.text, message, fix)
    # With no linked file this raises, so that a clean wrapper alone is no pass.
    linked_files(context)


@rule(
    "rpath-forbidden",
    "warning",
    remedy="Remove the entry with patchelf or chrpath, or link without it (--disable-rpath).",
)
def rpath_forbidden(context: RuleContext) -> Iterator[Violation]:
    """A search path is of a kind that the profile does not allow.

    Debian, where it is an error, and RPM distributions allow only a private directory under `/usr/lib`
    or `/opt`. A conda package or a wheel may search only its own environment, or it mixes in the
    host's libraries. An entry that another rule reports is not reported again.
    """
    allowed = context.profile.run_paths
    if allowed == "any":
        raise NotApplicableError(f"the {context.profile.name} profile allows any run path")
    for file in linked_files(context):
        for entry in search_entries(file):
            is_reported = (
                is_unanchored(entry) or is_stubs_directory(entry) or why_stray(context, file, entry)
            )
            why = (
                _not_private(context, file, entry)
                if allowed == "private"
                else _not_own(context, file, entry)
            )
            if why and not is_reported:
                yield Violation(file.path, entry, f"Searches {entry}, {why}.")


def _not_private(context: RuleContext, file: File, entry: str) -> str | None:
    if is_system_directory(entry):
        return "which the loader does anyway, and so overrules the site's ld.so.conf"
    is_own = starts_at_origin(entry) or context.loader.namespace.exists(entry)
    if is_own or _PRIVATE_DIRECTORY.fullmatch(normalize_path(entry)):
        return None
    return "where no package puts libraries, so that anything found there is loaded"


def _not_own(context: RuleContext, file: File, entry: str) -> str | None:
    is_unplaced = starts_at_origin(entry) and context.install.location.prefix_from == "assumed"
    if is_unplaced or context.install.mapping.inside(entry, file.path) is not None:
        return None
    return "which is outside its environment, so that the host's libraries get mixed in"


@rule(
    "rpath-missing",
    "warning",
    remedy="Link through Spack's compiler wrapper, or give -Wl,-rpath for each dependency. With "
    "hipcc, look for empty items among the run paths.",
)
def rpath_missing(context: RuleContext) -> Iterator[Violation]:
    """A file has no search path, where the profile finds dependencies by nothing else.

    Under Spack it then loads the host's copy of each library, or none. Plugins are not reported,
    nor is a file that needs only glibc, gcc's runtime and the GPU's driver.
    """
    if not context.profile.needs_run_path:
        raise NotApplicableError(f"the {context.profile.name} profile needs no run path")
    for file in linked_files(context):
        elsewhere = [
            name
            for name in file.needed
            if not (is_runtime(name) or _ON_EVERY_NODE.match(name) or "/" in name)
            and not context.loader.library(file, name)
        ]
        if elsewhere and not file.search_paths and not context.loader.is_plugin(file):
            message = "Has no search path, so it loads the host's libraries or fails."
            yield Violation(file.path, "RPATH", message, evidence=f"needs {', '.join(elsewhere)}")
