"""Resolve each NEEDED entry among the audited files, as glibc's loader would."""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product
from operator import attrgetter
from pathlib import PurePosixPath

from auditor.core.model.install import File, Install
from auditor.core.model.prefix import normalize_path
from auditor.rules.analysis.paths import (
    is_build_directory,
    is_known_plugin,
    is_python_extension,
    is_searched_by_default,
    is_system_directory,
    library_stem,
    looks_like_a_plugin,
)

# Libraries in these directories are for linking or manual use; the loader should not find them.
_NOT_FOR_LOADING = {"stubs", "compat", "sysroot"}
_PATH = attrgetter("path")
_MAX_LINKS = 40
_HWCAPS = "/glibc-hwcaps/"
_LIB = re.compile(r"\$(LIB\b|\{LIB\})")
_PLATFORM = re.compile(r"\$(PLATFORM\b|\{PLATFORM\})")


def target_of(file: File) -> tuple[object, ...]:
    """The loader skips a library whose target differs from that of the file that needs it."""
    return file.machine, file.bits, file.byte_order


class InstallRoot:
    """The audited files and links, at the paths that they will have once installed."""

    def __init__(self, install: Install) -> None:
        self._mapping = install.mapping
        self.files = {self._mapping.home(file.path): file for file in install.files}
        self.links = {self._mapping.home(link.path): link.target for link in install.links}
        self.directories: set[str] = set()
        for path in (*self.files, *self.links):
            while (path := posixpath.dirname(path)) not in self.directories:
                self.directories.add(path)
        self._hwcaps_directories = defaultdict(list)
        for directory in sorted(self.directories):
            if _HWCAPS in directory:
                self._hwcaps_directories[directory.partition(_HWCAPS)[0]].append(directory)
        self._roots = [PurePosixPath(normalize_path(root)) for root in install.location.roots]
        self._resolved: dict[str, str] = {}

    def resolve(self, path: str) -> str:
        """Follow every link. A path into the audited tree is mapped to its installed path."""
        if path not in self._resolved:
            self._resolved[path] = self._follow_links(path)
        return self._resolved[path]

    def file_at(self, path: str) -> File | None:
        return self.files.get(self.resolve(path))

    def exists(self, path: str) -> bool:
        return self.resolve(path) in self.files or self.resolve(path) in self.directories

    def candidate_paths(self, directories: Iterable[str], name: str) -> Iterator[str]:
        """Yield the paths to try. In each directory, the one for the oldest CPU comes first."""
        for directory in directories:
            yield f"{directory}/{name}"
            if self._hwcaps_directories and posixpath.isabs(directory):
                for subdirectory in self._hwcaps_directories[self.resolve(directory)]:
                    yield f"{subdirectory}/{name}"

    def _follow_links(self, path: str) -> str:
        current, remaining, followed = "/", self._to_installed_path(path).split("/"), 0
        while remaining:
            current = normalize_path(posixpath.join(current, remaining.pop(0)))
            if current in self.links and (followed := followed + 1) <= _MAX_LINKS:
                target = posixpath.join(posixpath.dirname(current), self.links[current])
                current, remaining = "/", self._to_installed_path(target).split("/") + remaining
        return current

    def _to_installed_path(self, path: str) -> str:
        normalized = PurePosixPath(normalize_path(path))
        if str(normalized.parent) not in self.directories or str(normalized.parent) == "/":
            for root in filter(normalized.is_relative_to, self._roots):
                return self._mapping.home(str(normalized.relative_to(root)))
        return path


class LibraryIndex:
    def __init__(self, linked: Iterable[File], root: InstallRoot) -> None:
        named = [(name, file) for file in linked for name in {file.name, file.soname or file.name}]
        for link in root.links:
            if target := root.file_at(link):
                named.append((posixpath.basename(link), target))
        self._by_name: dict[str, File] = {}
        self._by_target: dict[tuple[object, ...], list[File]] = defaultdict(list)
        for name, file in named:
            if file.kind == "shared-library" and _NOT_FOR_LOADING.isdisjoint(file.path.split("/")):
                self._by_name.setdefault(name, file)
                self._by_target[name, name == file.name, target_of(file)].append(file)
        for files in self._by_target.values():
            files.sort(key=_PATH)
        self._by_stem: dict[str, list[File]] = defaultdict(list)
        for name, file in self._by_name.items():
            if name == (file.soname or file.name):
                self._by_stem[library_stem(name)].append(file)

    def named(self, name: str) -> File | None:
        """Return the first library with this name, whatever its target."""
        return self._by_name.get(name)

    def versions_of(self, name: str) -> list[File]:
        """Return one library for each SONAME that differs from `name` only in its version."""
        return self._by_stem.get(library_stem(name), [])

    def nearest(self, file: File, needed: str) -> File | None:
        """Return the match closest to `file`, since an install may have one per compiler."""

        def common_prefix(other: File) -> str:
            return posixpath.commonprefix([other.path, file.path])

        name, best = posixpath.basename(needed), []
        for is_file_name in (True, False):
            if usable := self._by_target.get((name, is_file_name, target_of(file))):
                # In a sorted list, the path with the longest common prefix is a neighbour.
                index = bisect_left(usable, file.path, key=_PATH)
                start = max(map(common_prefix, usable[max(index - 1, 0) : index + 1]), key=len)
                best.append(usable[bisect_left(usable, start, key=_PATH)])
        return max(best, key=lambda other: len(common_prefix(other)), default=None)


class SearchList:
    """A search path indexed by file name, since module files can list thousands of directories."""

    def __init__(self, root: InstallRoot, directories: Iterable[str]) -> None:
        names = defaultdict(list)
        for path in (*root.files, *root.links):
            directory, name = posixpath.split(path)
            names[directory.partition(_HWCAPS)[0]].append(name)
        self._directories_by_name: dict[str, list[str]] = defaultdict(list)
        for directory in directories:
            for name in names.pop(root.resolve(directory), ()):
                self._directories_by_name[name].append(directory)

    def directories_with(self, name: str) -> list[str]:
        return self._directories_by_name.get(name, [])


@dataclass(frozen=True)
class UnresolvedLibrary:
    """`library` is the install's copy of `needed`: either out of reach, or not a library."""

    file: File
    needed: str
    library: File
    started_by: File


@dataclass(frozen=True)
class _LoadedFile:
    file: File
    origin: str
    inherited: tuple[str, ...] = ()
    """The RPATH directories of the files that caused this one to be loaded."""


def search_entries(file: File, tag: str | None = None) -> list[str]:
    """Return the run path entries in effect. A RUNPATH disables the file's RPATH."""
    used = "RUNPATH" if file.has_runpath else "RPATH"
    return [path.entry for path in file.search_paths if path.tag == used and tag in (None, used)]


def _is_loose(file: File) -> bool:
    """A file that was audited on its own has no known install directory."""
    return "/" not in file.path and not file.package


class Loader:
    def __init__(self, install: Install, library_path: Sequence[str]) -> None:
        self._install, self.root = install, InstallRoot(install)
        linked = [file for file in install.files if file.is_linked]
        self.index = LibraryIndex(linked, self.root)
        self._dependents: dict[str, list[File]] = defaultdict(list)
        for file in linked:
            for name in file.needed:
                self._dependents[posixpath.basename(name)].append(file)
        in_prefix = (posixpath.join(install.location.prefix, path) for path in library_path)
        self._library_path = SearchList(self.root, [*install.library_path, *in_prefix])
        from_ldconfig = map(self.root.resolve, install.ldconfig_directories)
        self._defaults = [
            *filter(self.root.exists, from_ldconfig),
            *sorted(filter(is_searched_by_default, self.root.directories)),
        ]
        is_prefix_assumed = install.location.prefix_from == "assumed"
        self._is_prefix_uncertain = is_prefix_assumed or any(map(_is_loose, linked))
        self.misses: dict[tuple[str, str], UnresolvedLibrary] = {}
        self.assumed: str | None = None
        """A run path that was assumed to mean an audited directory, because no prefix is known."""
        self._guesses: dict[tuple[str, str], str] = {}
        self._visited: set[str] = set()
        self._loaded: dict[tuple[str, str], File] = {}
        self._loaded_by_hosts: set[str] = set()
        for file in sorted(linked, key=lambda f: (self.is_plugin(f), bool(self.dependents(f)))):
            if file.path not in self._visited:
                self._simulate_process(file)

    def is_plugin(self, file: File) -> bool:
        # The name alone is too little evidence for a file that is audited by itself.
        is_alone = len(self._install.files) == 1 and "/" not in file.path
        is_unlinked = looks_like_a_plugin(file) and not (is_alone or self.dependents(file))
        return is_unlinked or is_known_plugin(file) or is_python_extension(file)

    def dependents(self, file: File) -> list[File]:
        return self._dependents.get(file.soname or file.name) or self._dependents.get(file.name, [])

    def library(self, file: File, needed: str) -> File | None:
        """Return the audited library that `file` loads, or else the one that it should load."""
        return self._loaded.get((file.path, needed)) or self.index.nearest(file, needed)

    def closure(self, file: File) -> tuple[list[File], set[str]]:
        """Return the file and all its audited dependencies, and the names of the external ones."""
        files, seen, external = [file], {file.path}, set()
        for dependent in files:
            for needed in dependent.needed:
                if not (library := self.library(dependent, needed)):
                    external.add(needed)
                elif library.path not in seen:
                    seen.add(library.path)
                    files.append(library)
        return files, external

    def _simulate_process(self, first: File) -> None:
        origin = posixpath.dirname(self._install.mapping.home(first.path))
        waiting, process = deque([_LoadedFile(first, origin)]), {first.path}
        names: dict[str, File | None] = {first.soname or "": first}
        while waiting:
            dependent = waiting.popleft()
            for needed in dependent.file.needed:
                if needed not in names:
                    loaded = self._load(dependent, needed, first)
                    names[needed] = loaded.file if loaded else None
                    if loaded and loaded.file.path not in process:
                        names.setdefault(loaded.file.soname or needed, loaded.file)
                        process.add(loaded.file.path)
                        waiting.append(loaded)
                if library := names[needed]:
                    self._loaded.setdefault((dependent.file.path, needed), library)
        self._visited |= process
        if not self.is_plugin(first):
            self._loaded_by_hosts |= process - {first.path}

    def _load(self, dependent: _LoadedFile, needed: str, first: File) -> _LoadedFile | None:
        file = dependent.file
        own_rpath = tuple(self._run_path_directories(dependent, "RPATH"))
        runpath = list(self._run_path_directories(dependent, "RUNPATH"))
        rpath = [] if file.has_runpath else [*own_rpath, *dependent.inherited]
        # Loose files may end up anywhere, so assume that they can find each other.
        beside = [dependent.origin] if _is_loose(file) else []
        library_path = self._library_path.directories_with(needed)
        directories = chain(rpath, library_path, runpath, self._default_directories(file), beside)
        paths: Iterable[str] = self.root.candidate_paths(directories, needed)
        if "/" in needed:
            paths = [self._install.mapping.expanded(needed, file.path, dependent.origin)]
        for path in filter(posixpath.isabs, paths):
            if not (library := self.root.file_at(path)):
                continue
            if not library.is_linked:
                if not library.error:
                    self._record_miss(UnresolvedLibrary(file, needed, library, first))
                return None
            if target_of(library) == target_of(file):
                directory = posixpath.dirname(path)
                self.assumed = self._guesses.get((file.path, directory), self.assumed)
                return _LoadedFile(library, directory, (*own_rpath, *dependent.inherited))
        library = self.index.nearest(file, needed)
        if library and not self._is_found_anyway(library, file, first):
            self._record_miss(UnresolvedLibrary(file, needed, library, first))
        return None

    def _record_miss(self, miss: UnresolvedLibrary) -> None:
        self.misses.setdefault((miss.file.path, miss.needed), miss)

    def _default_directories(self, file: File) -> list[str]:
        if file.has_nodefaultlib:
            return [directory for directory in self._defaults if not is_system_directory(directory)]
        return self._defaults

    def _run_path_directories(self, dependent: _LoadedFile, tag: str) -> Iterator[str]:
        file, install = dependent.file, self._install
        for entry in search_entries(file, tag):
            directory = install.mapping.expanded(entry, file.path, dependent.origin)
            libs = ("lib", "lib64", f"lib/{file.machine}-linux-gnu")
            yield from dict.fromkeys(
                _PLATFORM.sub(platform, _LIB.sub(lib, directory))
                for lib, platform in product(libs, (file.machine or "", "haswell"))
            )
            is_elsewhere = entry.startswith("/") and not self.root.exists(entry)
            if not (self._is_prefix_uncertain and is_elsewhere) or is_system_directory(entry):
                continue
            if not is_build_directory(install, None, entry, file.path):
                for guess in self._guess_directories(entry):
                    self._guesses[file.path, guess] = entry
                    yield guess

    def _guess_directories(self, entry: str) -> Iterator[str]:
        """Without a known prefix, /sw/x/lib may mean the audited lib directory."""
        parts = normalize_path(entry).split("/")
        return (self._install.mapping.home("/".join(parts[n:])) for n in range(1, len(parts) + 1))

    def _is_found_anyway(self, library: File, file: File, first: File) -> bool:
        directory = posixpath.dirname(self._install.mapping.home(library.path))
        # ldconfig creates a missing SONAME link, and loose files may have been copied without it.
        are_both_loose = _is_loose(file) and "/" not in library.path
        if directory in self._default_directories(file) or are_both_loose:
            return True
        if not self.is_plugin(first) or self.is_plugin(library) or is_python_extension(first):
            return False
        is_above = posixpath.dirname(first.path).startswith(f"{posixpath.dirname(library.path)}/")
        # A plugin that has a run path is meant to find its libraries by itself.
        is_host = is_above and not first.search_paths
        return is_known_plugin(first) or is_host or library.path in self._loaded_by_hosts
