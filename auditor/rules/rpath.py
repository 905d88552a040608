"""Rules about RPATH and RUNPATH, both in files and in the flags that wrappers pass on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath

from auditor.core.model.install import File
from auditor.core.model.prefix import normalize_path, starts_at_origin
from auditor.formats.flags import run_paths
from auditor.rules.analysis.paths import (
    has_lost_origin,
    is_runtime,
    is_stubs_directory,
    is_system_directory,
    is_unanchored,
)
from auditor.rules.analysis.search import search_entries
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
from auditor.rules.wrappers import wrapper_violation

_TAG_FLAGS = {"RPATH": "-Wl,--disable-new-dtags", "RUNPATH": "-Wl,--enable-new-dtags"}
_TAG_DRAWBACKS = {
    "RPATH": "users cannot override it with LD_LIBRARY_PATH",
    "RUNPATH": "LD_LIBRARY_PATH overrides it, and dependencies do not inherit it",
}
_MPICH_WRAPPER_REMEDY = "Configure MPICH with --with-wrapper-dl-type=rpath."
_PRIVATE_DIRECTORY = re.compile(r"(/usr)?/lib(32|64|exec)?/.+|/opt/.+")
# Every node has these in a system directory, or gets them from its driver.
_ON_EVERY_NODE = re.compile(r"lib(cuda|nvidia-ml|crypt|nsl)\.so")


@dataclass(frozen=True)
class _Entry:
    """One directory of a run path. Only a wrapper's entries have a line number."""

    file: File
    text: str
    line: int | None = None

    def violation(self, description: str) -> Violation:
        message = f"{'Makes programs search' if self.line else 'Searches'} {description}."
        tags = {path.tag for path in self.file.search_paths if path.entry == self.text}
        evidence = f"in {' and '.join(sorted(tags)) or '-Wl,-rpath'}"
        return Violation(self.file.path, self.text, message, line=self.line, evidence=evidence)


def _elf_entries(file: File) -> list[_Entry]:
    return [_Entry(file, path.entry) for path in file.search_paths]


def _wrapper_entries(file: File) -> list[_Entry]:
    """Skip entries that contain a variable or a command's output, whose value is unknown."""
    return [
        _Entry(file, entry, flag.line)
        for flag in file.wrapper_flags
        for entry in run_paths(flag.text)
        if re.fullmatch(r"/.*|[\w.][\w./-]*", entry) or (not entry and ":" in flag.text)
    ]


def _entries_by_file(context: RuleContext) -> list[list[_Entry]]:
    files = require_files(context, lambda f: f.is_linked or _wrapper_entries(f), "linked file")
    return [_elf_entries(file) + _wrapper_entries(file) for file in files]


@rule(
    "rpath-build-dir",
    "error",
    remedy="Link with the final prefix or $ORIGIN, and install with make install (and DESTDIR), "
    "not by copying. To fix an existing file, use patchelf --set-rpath.",
)
def rpath_build_dir(context: RuleContext) -> Iterator[Violation]:
    """A search path points to a build or scratch directory.

    On users' machines the directory is missing, or whoever creates it controls which libraries
    load. The install's prefix is allowed, unless only the files record it, it looks like a build
    directory, and the files have been moved out of it, as in a wheel; `--prefix` overrides that.
    Any other directory needs a reason: it is on the configure line or in `policy.library_path`, is
    in a software tree such as `/opt`, is the prefix of an MPI dependency, or could supply a library
    that the install lacks. The last reason covers a home directory only if the prefix is in one.
    """
    for file in linked_files(context):
        for entry in _elf_entries(file):
            if why := why_stray(context, file, entry.text):
                yield entry.violation(f"{entry.text}, {why}")


@rule(
    "rpath-stubs",
    "error",
    remedy="Pass the stubs directory to the linker with -L or -Wl,-rpath-link, never with -rpath.",
)
def rpath_stubs(context: RuleContext) -> Iterator[Violation]:
    """A search path points to a directory of stub libraries.

    CUDA's `stubs` directory contains a libcuda that exists only for linking. If it loads instead of
    the driver, every CUDA call fails.
    """
    for entry in chain.from_iterable(_entries_by_file(context)):
        if is_stubs_directory(entry.text):
            # The prefix itself may be called `stubs`, so look only at the part below it.
            inside = context.install.mapping.inside(entry.text, entry.file.path)
            if inside is None or "stubs" in PurePosixPath(inside).parts:
                yield entry.violation(f"{entry.text}, so a stub can load instead of the driver")


@rule(
    "rpath-insecure",
    "error",
    remedy="Remove the entry, or start it with $ORIGIN (written $$ORIGIN in a makefile). "
    "An empty entry usually comes from an unset variable.",
)
def rpath_insecure(context: RuleContext) -> Iterator[Violation]:
    """A search path is empty or relative.

    The loader resolves it against the current directory, so a library that someone left where a job
    starts can replace the real one. `/../lib` is reported too, because a shell turns an unquoted
    `$ORIGIN/../lib` into that.
    """
    for entry in chain.from_iterable(_entries_by_file(context)):
        if has_lost_origin(entry.text):
            yield entry.violation(f"{entry.text}, which has lost its $ORIGIN and is a host path")
        elif is_unanchored(entry.text):
            name = f"the relative entry {entry.text}" if entry.text else "an empty entry"
            yield entry.violation(f"{name}, so libraries load from wherever a job starts")


@rule(
    "rpath-system-first",
    "warning",
    remedy="Leave system directories out of the run path. They come from options such as "
    "--with-hwloc=/usr, where a plain --with-hwloc is enough.",
)
def rpath_system_first(context: RuleContext) -> Iterator[Violation]:
    """A system directory comes before a private one in a search path.

    The host's copy of a library then wins over the one that the file was built with. For example,
    an old system libstdc++ replaces the compiler's.
    """
    for entries in _entries_by_file(context):
        used = [e for e in entries if e.line or e.text in search_entries(e.file)]
        for index, entry in enumerate(used):
            later = [e.text for e in used[index:] if e.text and not is_system_directory(e.text)]
            if is_system_directory(entry.text) and later:
                yield entry.violation(f"{entry.text} before {later[0]}, so host libraries win")


@rule(
    "rpath-style",
    "warning",
    remedy="Link with the other tag, or set policy.rpath_style.",
    asked_by=policy_key("rpath_style"),
)
def rpath_style(context: RuleContext) -> Iterator[Violation]:
    """A file has RUNPATH where the profile expects RPATH, or the reverse.

    Spack relies on RPATH, which a module's LD_LIBRARY_PATH cannot override. Debian expects RUNPATH,
    which it can. Under Spack, a wrapper that gives users' programs RUNPATH is reported too.
    """
    expected = context.profile.rpath_style
    if expected == "any":
        raise NotNeededError(f"the {context.profile.name} profile allows either tag")
    wrong = "RUNPATH" if expected == "RPATH" else "RPATH"
    problem = f"{wrong} instead of {expected}: {_TAG_DRAWBACKS[wrong]}."
    remedy = f"Link with {_TAG_FLAGS[expected]}."
    for file in context.install.files:
        if entries := search_entries(file, wrong):
            yield Violation(file.path, wrong, f"Has {problem}", remedy, evidence=":".join(entries))
        for flag in file.wrapper_flags:
            if flag.text == _TAG_FLAGS[wrong] and expected == "RPATH":
                fix = _MPICH_WRAPPER_REMEDY if context.is_mpich(file.path) else remedy
                yield wrapper_violation(file, flag, flag.text, f"Gives programs {problem}", fix)
    # This raises if there is no linked file, so that a clean wrapper alone does not pass.
    linked_files(context)


@rule(
    "rpath-forbidden",
    "warning",
    remedy="Remove the entry with patchelf or chrpath, or link without it (--disable-rpath).",
)
def rpath_forbidden(context: RuleContext) -> Iterator[Violation]:
    """A file has a search path that the profile does not allow.

    Debian and RPM distributions allow only a private directory under `/usr/lib` or `/opt`; for
    Debian the finding is an error. A conda package or a wheel may search only its own environment,
    so that no host libraries are mixed in. Entries that another rule reports are not repeated.
    """
    allowed = context.profile.run_paths
    if allowed == "any":
        raise NotApplicableError(f"the {context.profile.name} profile allows any run path")
    why_forbidden = _why_not_private if allowed == "private" else _why_outside_environment
    for file in linked_files(context):
        for entry in search_entries(file):
            if is_unanchored(entry) or is_stubs_directory(entry) or why_stray(context, file, entry):
                continue  # Another rule reports it.
            if why := why_forbidden(context, file, entry):
                yield Violation(file.path, entry, f"Searches {entry}, {why}.")


def _why_not_private(context: RuleContext, file: File, entry: str) -> str | None:
    if is_system_directory(entry):
        return "a default directory, which then takes priority over the site's ld.so.conf"
    is_in_package = starts_at_origin(entry) or context.loader.root.exists(entry)
    if is_in_package or _PRIVATE_DIRECTORY.fullmatch(normalize_path(entry)):
        return None
    return "where no package installs libraries, and loads whatever it finds there"


def _why_outside_environment(context: RuleContext, file: File, entry: str) -> str | None:
    may_be_inside = starts_at_origin(entry) and context.install.location.prefix_from == "assumed"
    if may_be_inside or context.install.mapping.inside(entry, file.path) is not None:
        return None
    return "which is outside its environment, so host libraries get mixed in"


@rule(
    "rpath-missing",
    "warning",
    remedy="Link through Spack's compiler wrapper, or pass -Wl,-rpath for each dependency. With "
    "hipcc, look for empty items among the run paths.",
)
def rpath_missing(context: RuleContext) -> Iterator[Violation]:
    """A file has no search path, but the profile relies on search paths.

    Under Spack, the file then loads the host's copy of each library, or fails. Plugins are not
    reported, nor are files that need only glibc, gcc's runtime and the GPU's driver.
    """
    if not context.profile.needs_run_path:
        raise NotApplicableError(f"the {context.profile.name} profile needs no run path")
    for file in linked_files(context):
        external = [
            name
            for name in file.needed
            if not (is_runtime(name) or _ON_EVERY_NODE.match(name) or "/" in name)
            and not context.loader.library(file, name)
        ]
        if external and not file.search_paths and not context.loader.is_plugin(file):
            message = "Has no search path, so it loads the host's libraries or fails."
            yield Violation(file.path, "RPATH", message, evidence=f"needs {', '.join(external)}")
