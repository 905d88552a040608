"""Record as much of a target as audits need, in a file that can be copied from a compute node."""

import posixpath
import re
from collections.abc import Iterable

from auditor.core.errors import UsageError
from auditor.core.model.base import now
from auditor.core.model.install import File
from auditor.core.model.prefix import expand_origin
from auditor.core.model.system import Root, System
from auditor.core.model.target import Target, TargetLibrary
from auditor.core.version import __version__

_LIBRARY_NAME = re.compile(r".*\.so(\..*)?")
# The subdirectories in which the loader, or MPI's dependencies, look for more libraries.
_SUBDIRECTORY = re.compile(
    r"glibc-hwcaps|x86-64-v\d|power\d+|z\d+|tls|x86_64|aarch64|haswell|uc[xc]|hwloc|pmix|libfabric"
)
# Listing these shows that a run path into one of them leads nowhere.
_PARENTS = ("/", "/opt", "/usr", "/usr/local", "/usr/lib", "/usr/lib64")


def describe(system: System, more_directories: Iterable[str] = ()) -> Target:
    facts, root = system.facts, Root(system.root.files)
    waiting = list(more_directories)
    for directory in waiting:
        if not directory.startswith("/") or root.find(directory).kind != "directory":
            raise UsageError(
                f"--directory {directory} is not an absolute path of a directory there"
            )
    waiting += [*facts.library_path, *facts.loader_directories, *system.system_directories]
    cached = (path for paths in (system.loader_cache or {}).values() for path in paths)
    waiting += map(posixpath.dirname, cached)
    listed: dict[str, list[str]] = {}
    libraries: dict[str, TargetLibrary] = {}
    for directory in waiting:
        for path in _list_once(root, directory, listed):
            name = posixpath.basename(path)
            if _SUBDIRECTORY.fullmatch(name):
                waiting.append(path)
            kind, real_path = root.find(path)
            is_new = kind == "file" and _LIBRARY_NAME.fullmatch(name) and real_path not in libraries
            # Reading past the root's cache keeps only one library's symbols in memory.
            if is_new and (file := root.files.read(real_path)).is_linked:
                libraries[real_path] = TargetLibrary.of(file)
                waiting += _run_path_directories(file)
    for directory in (*_PARENTS, *facts.program_path):
        _list_once(root, directory, listed)
    elsewhere = {p: e.kind for p, e in root.seen.items() if posixpath.dirname(p) not in listed}
    return Target(
        tool_version=__version__,
        created=now(),
        system=facts,
        loader_cache=system.loader_cache and {n: list(p) for n, p in system.loader_cache.items()},
        directories=dict(sorted(listed.items())),
        paths=sorted(_marked(root, p) for p, k in elsewhere.items() if k in ("file", "directory")),
        absent=sorted(path for path, kind in elsewhere.items() if kind == "absent"),
        links={
            path: entry.path for path, entry in sorted(root.seen.items()) if entry.kind == "link"
        },
        libraries=[libraries[path] for path in sorted(libraries)],
    )


def _run_path_directories(file: File) -> list[str]:
    origin = posixpath.dirname(file.path)
    entries = (expand_origin(path.entry, origin) for path in file.search_paths)
    return list(filter(posixpath.isabs, entries))


def _list_once(root: Root, directory: str, listed: dict[str, list[str]]) -> list[str]:
    """Record a directory, and return the paths in it."""
    kind, real_path = root.find(directory)
    if kind != "directory" or real_path in listed:
        return []
    paths = [posixpath.join(real_path, name) for name in root.names(real_path)]
    for path in paths:
        root.find(path)
    kept = (path for path in paths if root.seen[path].kind != "absent")
    listed[real_path] = [_marked(root, path).removeprefix(real_path).lstrip("/") for path in kept]
    return paths


def _marked(root: Root, path: str) -> str:
    return f"{path}/" if root.seen[path].kind == "directory" else path
