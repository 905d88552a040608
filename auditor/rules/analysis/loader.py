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
    is_for_python,
    is_known_plugin,
    is_searched_by_default,
    is_system_directory,
    library_stem,
    looks_like_a_plugin,
)

# Copies that are shipped to be linked against or chosen by hand, and not to be found.
_SET_ASIDE = {"stubs", "compat", "sysroot"}
_PATH = attrgetter("path")
_MAX_LINKS = 40
_FOR_NEWER_CPUS = "/glibc-hwcaps/"
_LIB = re.compile(r"\$(LIB\b|\{LIB\})")
_PLATFORM = re.compile(r"\$(PLATFORM\b|\{PLATFORM\})")


def target_of(file: File) -> tuple[object, ...]:
    """The loader passes over a library for any other."""
    return file.machine, file.bits, file.byte_order


class InstallRoot:
    def __init__(self, install: Install) -> None:
        self._mapping = install.mapping
        self.files = {self._mapping.home(file.path): file for file in install.files}
        self.links = {self._mapping.home(link.path): link.target for link in install.links}
        self.directories: set[str] = set()
        for path in (*self.files, *self.links):
            while (path := posixpath.dirname(path)) not in self.directories:
                self.directories.add(path)
        self._for_newer_cpus = defaultdict(list)
        for directory in sorted(self.directories):
            if _FOR_NEWER_CPUS in directory:
                self._for_newer_cpus[directory.partition(_FOR_NEWER_CPUS)[0]].append(directory)
        self._roots = [PurePosixPath(normalize_path(root)) for root in install.location.roots]
        self._resolved: dict[str, str] = {}

    def resolve(self, path: str) -> str:
        """With every link followed. Where the install lies is another name for where it lives."""
        if path not in self._resolved:
            self._resolved[path] = self._followed(path)
        return self._resolved[path]

    def file_at(self, path: str) -> File | None:
        return self.files.get(self.resolve(path))

    def exists(self, path: str) -> bool:
        return self.resolve(path) in self.files or self.resolve(path) in self.directories

    def places(self, directory: str, name: str) -> Iterator[str]:
        """Where the loader looks in a directory; first where it does on the oldest processor."""
        yield f"{directory}/{name}"
        if self._for_newer_cpus and posixpath.isabs(directory):
            yield from (f"{each}/{name}" for each in self._for_newer_cpus[self.resolve(directory)])

    def _followed(self, path: str) -> str:
        here, ahead, followed = "/", self._at_home(path).split("/"), 0
        while ahead:
            here = normalize_path(posixpath.join(here, ahead.pop(0)))
            if here in self.links and (followed := followed + 1) <= _MAX_LINKS:
                target = posixpath.join(posixpath.dirname(here), self.links[here])
                here, ahead = "/", self._at_home(target).split("/") + ahead
        return here

    def _at_home(self, path: str) -> str:
        place = PurePosixPath(normalize_path(path))
        if str(place.parent) not in self.directories or str(place.parent) == "/":
            for root in filter(place.is_relative_to, self._roots):
                return self._mapping.home(str(place.relative_to(root)))
        return path


class LibraryIndex:
    def __init__(self, linked: Iterable[File], namespace: InstallRoot) -> None:
        named = [(name, file) for file in linked for name in {file.name, file.soname or file.name}]
        for link in namespace.links:
            if target := namespace.file_at(link):
                named.append((posixpath.basename(link), target))
        self._first: dict[str, File] = {}
        self._usable: dict[tuple[object, ...], list[File]] = defaultdict(list)
        for name, file in named:
            if file.kind == "shared-library" and _SET_ASIDE.isdisjoint(file.path.split("/")):
                self._first.setdefault(name, file)
                self._usable[name, name == file.name, target_of(file)].append(file)
        for files in self._usable.values():
            files.sort(key=_PATH)
        self._by_stem: dict[str, list[File]] = defaultdict(list)
        for name, file in self._first.items():
            if name == (file.soname or file.name):
                self._by_stem[library_stem(name)].append(file)

    def named(self, name: str) -> File | None:
        """For any machine."""
        return self._first.get(name)

    def versions_of(self, name: str) -> list[File]:
        """One library for each SONAME that differs from this in its version alone."""
        return self._by_stem.get(library_stem(name), [])

    def nearest(self, file: File, needed: str) -> File | None:
        """An install may have several, as one for each compiler."""

        def shared(other: File) -> str:
            return posixpath.commonprefix([other.path, file.path])

        name, best = posixpath.basename(needed), []
        for is_own_name in (True, False):
            if usable := self._usable.get((name, is_own_name, target_of(file))):
                # In sorted paths, the one that shares most with another is its neighbour.
                at = bisect_left(usable, file.path, key=_PATH)
                start = max(map(shared, usable[max(at - 1, 0) : at + 1]), key=len)
                best.append(usable[bisect_left(usable, start, key=_PATH)])
        return max(best, key=lambda other: len(shared(other)), default=None)


class SearchList:
    """Directories in order, of which a site's module files give thousands."""

    def __init__(self, namespace: InstallRoot, directories: Iterable[str]) -> None:
        names = defaultdict(list)
        for path in (*namespace.files, *namespace.links):
            directory, name = posixpath.split(path)
            names[directory.partition(_FOR_NEWER_CPUS)[0]].append(name)
        self._holding: dict[str, list[str]] = defaultdict(list)
        for directory in directories:
            for name in names.pop(namespace.resolve(directory), ()):
                self._holding[name].append(directory)

    def holding(self, name: str) -> list[str]:
        return self._holding.get(name, [])


@dataclass(frozen=True)
class UnresolvedLibrary:
    """The loader does not get to `held`, or stops at it since it is no library."""

    file: File
    needed: str
    held: File
    started_by: File


@dataclass(frozen=True)
class _Loaded:
    file: File
    origin: str
    inherited: tuple[str, ...] = ()
    """The RPATH directories of those that loaded it."""


def search_entries(file: File, tag: str | None = None) -> list[str]:
    """A RUNPATH turns the file's RPATH off."""
    used = "RUNPATH" if file.has_runpath else "RPATH"
    return [path.entry for path in file.search_paths if path.tag == used and tag in (None, used)]


class Loader:
    def __init__(self, install: Install, library_path: Sequence[str]) -> None:
        self._install, self.namespace = install, InstallRoot(install)
        linked = [file for file in install.files if file.is_linked]
        self.index = LibraryIndex(linked, self.namespace)
        self._askers: dict[str, list[File]] = defaultdict(list)
        for file in linked:
            for name in file.needed:
                self._askers[posixpath.basename(name)].append(file)
        in_prefix = (posixpath.join(install.location.prefix, each) for each in library_path)
        self._library_path = SearchList(self.namespace, [*install.library_path, *in_prefix])
        self._defaults = [
            *filter(
                self.namespace.exists, map(self.namespace.resolve, install.ldconfig_directories)
            ),
            *sorted(filter(is_searched_by_default, self.namespace.directories)),
        ]
        self._is_vague = install.location.prefix_from == "assumed" or any(
            "/" not in file.path and not file.package for file in linked
        )
        self.misses: dict[tuple[str, str], UnresolvedLibrary] = {}
        self.assumed: str | None = None
        """A run path that was taken to mean an audited directory, for want of a prefix."""
        self._guesses: dict[tuple[str, str], str] = {}
        self._judged: set[str] = set()
        self._found: dict[tuple[str, str], File] = {}
        self._hosted: set[str] = set()
        for file in sorted(linked, key=lambda f: (self.is_plugin(f), bool(self.askers(f)))):
            if file.path not in self._judged:
                self._start(file)

    def is_plugin(self, file: File) -> bool:
        # The name of a file that is audited by itself says little.
        is_alone = len(self._install.files) == 1 and "/" not in file.path
        is_unlinked = looks_like_a_plugin(file) and not (is_alone or self.askers(file))
        return is_unlinked or is_known_plugin(file) or is_for_python(file)

    def askers(self, file: File) -> list[File]:
        return self._askers.get(file.soname or file.name) or self._askers.get(file.name, [])

    def library(self, file: File, needed: str) -> File | None:
        """The one that it gets, or else the one that it is meant to. None if that is not here."""
        return self._found.get((file.path, needed)) or self.index.nearest(file, needed)

    def closure(self, file: File) -> tuple[list[File], set[str]]:
        """The file with all that it needs from here, and the names that it needs from elsewhere."""
        files, outside = {file.path: file}, set()
        waiting = [file]
        for each in waiting:
            for needed in each.needed:
                if not (library := self.library(each, needed)):
                    outside.add(needed)
                elif library.path not in files:
                    files[library.path] = library
                    waiting.append(library)
        return waiting, outside

    def _start(self, first: File) -> None:
        origin = posixpath.dirname(self._install.mapping.home(first.path))
        waiting, process = deque([_Loaded(first, origin)]), {first.path}
        names: dict[str, File | None] = {first.soname or "": first}
        while waiting:
            each = waiting.popleft()
            for needed in each.file.needed:
                if needed not in names:
                    loaded = self._load(each, needed, first)
                    names[needed] = loaded.file if loaded else None
                    if loaded and loaded.file.path not in process:
                        names.setdefault(loaded.file.soname or needed, loaded.file)
                        process.add(loaded.file.path)
                        waiting.append(loaded)
                if library := names[needed]:
                    self._found.setdefault((each.file.path, needed), library)
        self._judged |= process
        if not self.is_plugin(first):
            self._hosted |= process - {first.path}

    def _load(self, asker: _Loaded, needed: str, first: File) -> _Loaded | None:
        file = asker.file
        own_rpath = tuple(self._directories(asker, "RPATH"))
        runpath = list(self._directories(asker, "RUNPATH"))
        rpath = [] if file.has_runpath else [*own_rpath, *asker.inherited]
        # Files that were named one by one may be bound for anywhere.
        own = [asker.origin] if "/" not in file.path and not file.package else []
        directories = chain(
            rpath, self._library_path.holding(needed), runpath, self._defaults_of(file), own
        )
        places: Iterator[str] = (
            place for each in directories for place in self.namespace.places(each, needed)
        )
        if "/" in needed:
            places = iter([self._install.mapping.expanded(needed, file.path, asker.origin)])
        for place in filter(posixpath.isabs, places):
            if not (library := self.namespace.file_at(place)):
                continue
            if not library.is_linked:
                if not library.error:
                    self.misses.setdefault(
                        (file.path, needed), UnresolvedLibrary(file, needed, library, first)
                    )
                return None
            if target_of(library) == target_of(file):
                self.assumed = self._guesses.get(
                    (file.path, posixpath.dirname(place)), self.assumed
                )
                return _Loaded(library, posixpath.dirname(place), (*own_rpath, *asker.inherited))
        held = self.index.nearest(file, needed)
        if held and not self._is_found_anyway(held, file, first):
            self.misses.setdefault(
                (file.path, needed), UnresolvedLibrary(file, needed, held, first)
            )
        return None

    def _defaults_of(self, file: File) -> list[str]:
        if file.has_nodefaultlib:
            return [directory for directory in self._defaults if not is_system_directory(directory)]
        return self._defaults

    def _directories(self, asker: _Loaded, tag: str) -> Iterator[str]:
        file, install = asker.file, self._install
        for entry in search_entries(file, tag):
            directory = install.mapping.expanded(entry, file.path, asker.origin)
            libs = ("lib", "lib64", f"lib/{file.machine}-linux-gnu")
            yield from dict.fromkeys(
                _PLATFORM.sub(platform, _LIB.sub(lib, directory))
                for lib, platform in product(libs, (file.machine or "", "haswell"))
            )
            is_elsewhere = entry.startswith("/") and not self.namespace.exists(entry)
            may_be_here = self._is_vague and is_elsewhere and not is_system_directory(entry)
            if may_be_here and not is_build_directory(install, None, entry, file.path):
                for guess in self._perhaps_meant(entry):
                    self._guesses[file.path, guess] = entry
                    yield guess

    def _perhaps_meant(self, entry: str) -> Iterator[str]:
        """With no prefix to go by, /sw/x/lib may be the audited lib."""
        parts = normalize_path(entry).split("/")
        return (self._install.mapping.home("/".join(parts[at:])) for at in range(1, len(parts) + 1))

    def _is_found_anyway(self, held: File, file: File, first: File) -> bool:
        directory = posixpath.dirname(self._install.mapping.home(held.path))
        # ldconfig makes the link, and a loose file may have lost it.
        if directory in self._defaults_of(file) or not (
            "/" in held.path + file.path or file.package
        ):
            return True
        if not self.is_plugin(first) or self.is_plugin(held) or is_for_python(first):
            return False
        is_above = posixpath.dirname(first.path).startswith(f"{posixpath.dirname(held.path)}/")
        # One that has a run path means to find its libraries by itself.
        is_host = is_above and not first.search_paths
        return is_known_plugin(first) or is_host or held.path in self._hosted
