"""Rules about RPATH and RUNPATH."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from auditor.inventory.facts import File, SearchPath
from auditor.inventory.location import normalised, starts_at_origin
from auditor.rules.registry import Case, Fault, rule
from auditor.rules.selection import linked_files

_SCRATCH_ROOTS = [PurePosixPath(root) for root in ("/tmp", "/var/tmp", "/dev/shm")]
_BUILD_FOLDER = re.compile(
    r"_?builds?|BUILD|BUILDROOT|builddir|build_artifacts|_build_env|conda-bld"
    r"|spack-(stage|src|build).*|__w|_work|CMakeFiles"
)
_GITHUB_RUNNER = PurePosixPath("/home/runner/work")
_LIBTOOL_FOLDER = ".libs"


def _entries(case: Case) -> Iterator[tuple[File, SearchPath]]:
    for file in linked_files(case):
        for path in {path.entry: path for path in file.search_paths}.values():
            yield file, path


@rule(
    "rpath-build-dir",
    "error",
    remedy="Link with the final prefix or $ORIGIN, and install with `make install` (and DESTDIR), "
    "not by copying. For a finished file, use patchelf --set-rpath.",
)
def rpath_build_dir(case: Case) -> Iterator[Fault]:
    """A search path leads to a build or scratch folder.

    On users' machines the folder is missing, or whoever creates it decides which libraries get
    loaded. A path under the install's own prefix is never reported, wherever that is.
    """
    for file, path in _entries(case):
        if _is_build_folder(case, path):
            message = f"{path.tag} searches {path.entry}, a build folder that users do not have."
            yield Fault(file.path, path.entry, message)


def _is_build_folder(case: Case, path: SearchPath) -> bool:
    folder = PurePosixPath(normalised(path.entry))
    if starts_at_origin(path.entry):
        return path.inside is None and _has_build_name(folder.parts[1:])
    if not folder.is_absolute():
        return False
    location = case.install.location
    prefix = PurePosixPath(location.prefix)
    if prefix.name and folder.is_relative_to(prefix):
        return _LIBTOOL_FOLDER in folder.relative_to(prefix).parts
    if case.build_dir and folder.is_relative_to(case.build_dir):
        return True
    # What the path shares with the prefix says nothing: a Spack store may lie under /tmp.
    shared = next(parent for parent in (folder, *folder.parents) if prefix.is_relative_to(parent))
    if location.prefix_from == "assumed":
        shared = PurePosixPath("/")
    return _has_build_name(folder.relative_to(shared).parts) or any(
        folder.is_relative_to(root) and root not in shared.parents
        for root in (*_SCRATCH_ROOTS, _GITHUB_RUNNER)
    )


def _has_build_name(parts: tuple[str, ...]) -> bool:
    return _LIBTOOL_FOLDER in parts or any(map(_BUILD_FOLDER.fullmatch, parts))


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
            message = f"{path.tag} searches {path.entry}: a stub can load in place of the driver."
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
            message = f"{path.tag} has {entry}, so libraries load from wherever a job starts."
            yield Fault(file.path, path.entry, message)
