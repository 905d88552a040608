"""Rules about RPATH and RUNPATH, in a file or in what a wrapper gives users' programs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from auditor.formats.flags import run_paths
from auditor.inventory.facts import File
from auditor.rules.folders import (
    has_lost_origin,
    is_stubs_folder,
    is_system_folder,
    is_unanchored,
)
from auditor.rules.loader import search_entries
from auditor.rules.registry import Case, Fault, rule
from auditor.rules.selection import linked_files, some
from auditor.rules.stray_paths import why_stray


@dataclass(frozen=True)
class _Entry:
    file: File
    text: str
    line: int | None = None

    def fault(self, searches: str) -> Fault:
        """`searches` goes on from that verb."""
        message = f"{'Makes programs search' if self.line else 'Searches'} {searches}."
        tags = {path.tag for path in self.file.search_paths if path.entry == self.text}
        evidence = f"in {' and '.join(sorted(tags)) or '-Wl,-rpath'}"
        return Fault(self.file.path, self.text, message, line=self.line, evidence=evidence)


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


def _entries_by_file(case: Case) -> list[list[_Entry]]:
    files = [file for file in case.install.files if file.is_linked or _handed_on(file)]
    return [_own_entries(file) + _handed_on(file) for file in some(case, files, "linked file")]


def _entries(case: Case) -> Iterator[_Entry]:
    return (entry for entries in _entries_by_file(case) for entry in entries)


@rule(
    "rpath-build-dir",
    "error",
    remedy="Link with the final prefix or $ORIGIN, and install with make install (and DESTDIR), "
    "not by copying. For a finished file, use patchelf --set-rpath.",
)
def rpath_build_dir(case: Case) -> Iterator[Fault]:
    """A search path leads to a build or scratch folder.

    On users' machines the folder is missing, or whoever creates it decides which libraries get
    loaded. The install's own prefix is no build folder, wherever it is. The exception is a
    prefix that only the files name, that looks like a build folder, and that they have left, as in
    a wheel; `--prefix` overrules that. Any other folder must be accounted for: by the configure
    line or `policy.library_path`, as part of a software tree such as `/opt`, as the prefix of one
    of MPI's dependencies, or by a library that the install needs and lacks. That last does not
    hold in a home directory, unless the prefix is in one too.
    """
    for file in linked_files(case):
        for entry in _own_entries(file):
            if why := why_stray(case, file, entry.text):
                yield entry.fault(f"{entry.text}, {why}")


@rule(
    "rpath-stubs",
    "error",
    remedy="Give the stubs folder to the linker with -L or -Wl,-rpath-link, never with -rpath.",
)
def rpath_stubs(case: Case) -> Iterator[Fault]:
    """A search path leads to a folder of stub libraries.

    CUDA's `stubs` folder holds a libcuda that exists only to be linked against. Loaded in place
    of the driver, it makes every CUDA call fail.
    """
    for entry in _entries(case):
        if is_stubs_folder(entry.text) and not _is_own(case, entry):
            yield entry.fault(f"{entry.text}, so a stub can load in place of the driver")


def _is_own(case: Case, entry: _Entry) -> bool:
    """The prefix itself may be called `stubs`."""
    inside = case.install.mapping.inside(entry.text, entry.file.path)
    return inside is not None and "stubs" not in PurePosixPath(inside).parts


@rule(
    "rpath-insecure",
    "error",
    remedy="Remove the entry, or start it with $ORIGIN (written $$ORIGIN in a makefile). "
    "An empty one usually comes from an unset variable.",
)
def rpath_insecure(case: Case) -> Iterator[Fault]:
    """A search path is empty or relative.

    The loader takes it from the current folder, so a library that someone left where a job
    starts is loaded in place of the real one. `/../lib` is reported too: it is what a shell leaves
    of an unquoted `$ORIGIN/../lib`.
    """
    for entry in _entries(case):
        if has_lost_origin(entry.text):
            yield entry.fault(f"{entry.text}, which has lost its $ORIGIN and means the host's")
        elif is_unanchored(entry.text):
            what = f"the relative entry {entry.text}" if entry.text else "an empty entry"
            yield entry.fault(f"{what}, so libraries load from wherever a job starts")


@rule(
    "rpath-system-first",
    "warning",
    remedy="Leave system folders out of the run path. They come from options such as "
    "--with-hwloc=/usr, for which a bare --with-hwloc will do.",
)
def rpath_system_first(case: Case) -> Iterator[Fault]:
    """A system folder comes before a private one in a search path.

    The host's copy of a library then wins over the one that the file was built with, as an old
    libstdc++ over the compiler's own.
    """
    for entries in _entries_by_file(case):
        used = [e for e in entries if e.line or e.text in search_entries(e.file)]
        for at, entry in enumerate(used):
            later = [e.text for e in used[at:] if e.text and not is_system_folder(e.text)]
            if is_system_folder(entry.text) and later:
                yield entry.fault(f"{entry.text} before {later[0]}, so the host's libraries win")
