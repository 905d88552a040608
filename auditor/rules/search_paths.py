"""Rules about RPATH and RUNPATH."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from auditor.inventory.facts import File, Location, SearchPath
from auditor.inventory.location import normalised, starts_at_origin
from auditor.rules.registry import Case, Fault, rule
from auditor.rules.selection import linked_files

_ROOT = PurePosixPath("/")
_SCRATCH_ROOTS = list(map(PurePosixPath, ["/tmp", "/var/tmp", "/dev/shm", "/home/runner/work"]))
_BUILD_FOLDER = re.compile(
    r"_?builds?|BUILD|BUILDROOT|builddir|build_artifacts|_build_env|conda-bld"
    r"|spack-(stage|src|build).*|__w|_work|CMakeFiles|\.libs"
)
# Conda rewrites its padded prefix when it installs a package.
_CONDA_PLACEHOLDER = "_placehold"


def _entries(case: Case) -> Iterator[tuple[File, SearchPath]]:
    for file in linked_files(case):
        for path in {path.entry: path for path in file.search_paths}.values():
            yield file, path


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
    a wheel; `--prefix` overrules that.
    """
    for file, path in _entries(case):
        if _is_build_folder(case, path):
            message = f"Searches {path.entry}, a build folder that users do not have."
            yield Fault(file.path, path.entry, message)


def _is_build_folder(case: Case, path: SearchPath) -> bool:
    folder = PurePosixPath(normalised(path.entry))
    if starts_at_origin(path.entry):
        return path.inside is None and _has_build_name(folder.parts[1:])
    if not folder.is_absolute():
        return False
    if ".libs" in folder.parts or _is_staging_folder(case.install.location, folder):
        return True
    # What the path shares with the install's home says nothing: a Spack store may lie in /tmp.
    location = case.install.location
    home = _home(location)
    shared = next(parent for parent in (folder, *folder.parents) if home.is_relative_to(parent))
    if location.prefix_from == "assumed" and shared != home:
        shared = _ROOT
    scratch = [*_SCRATCH_ROOTS, *([PurePosixPath(case.build_dir)] if case.build_dir else [])]
    return _has_build_name(folder.relative_to(shared).parts) or any(
        folder.is_relative_to(root) and root not in shared.parents for root in scratch
    )


def _is_staging_folder(location: Location, folder: PurePosixPath) -> bool:
    """Whether it leads to where the install lies, although that is bound for somewhere else."""
    prefix = PurePosixPath(location.prefix)
    # A recorded prefix may be out of date, as after a move; then only a DESTDIR tree is proof.
    is_stated = location.prefix_from in ("option", "variant")
    return not folder.is_relative_to(prefix) and any(
        folder.is_relative_to(root if is_stated else f"{root}{prefix}")
        for root in location.roots
        if not prefix.is_relative_to(root)
    )


def _home(location: Location) -> PurePosixPath:
    """The prefix, unless that is itself a build folder which the files have left, as in a wheel."""
    prefix = PurePosixPath(location.prefix)
    is_left_behind = (
        location.prefix_from in ("configure", "pkg-config")
        and _has_build_name(prefix.parts)
        and _CONDA_PLACEHOLDER not in location.prefix
        and not any(PurePosixPath(root).is_relative_to(prefix) for root in location.roots)
    )
    return _ROOT if is_left_behind else prefix


def _has_build_name(parts: tuple[str, ...]) -> bool:
    return any(map(_BUILD_FOLDER.fullmatch, parts))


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
    for file, path in _entries(case):
        if "stubs" in PurePosixPath(normalised(path.entry)).parts[-2:] and not _is_own(case, path):
            message = f"Searches {path.entry}, so a stub can load in place of the driver."
            yield Fault(file.path, path.entry, message)


def _is_own(case: Case, path: SearchPath) -> bool:
    """The prefix itself may be called `stubs`."""
    return path.inside is not None and "stubs" not in PurePosixPath(path.inside).parts


@rule(
    "rpath-insecure",
    "error",
    remedy="Remove the entry, or start it with $ORIGIN (written $$ORIGIN in a makefile). "
    "An empty one usually comes from an unset variable.",
)
def rpath_insecure(case: Case) -> Iterator[Fault]:
    """A search path is empty or relative.

    The loader takes it from the current folder, so a library that someone left where a job
    starts is loaded in place of the real one.
    """
    for file, path in _entries(case):
        if not path.entry.startswith("/") and not starts_at_origin(path.entry):
            entry = f"the relative entry {path.entry}" if path.entry else "an empty entry"
            message = f"Its search path has {entry}, so libraries load from wherever a job starts."
            yield Fault(file.path, path.entry, message)
