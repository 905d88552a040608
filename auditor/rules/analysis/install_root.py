"""Index the audited files by the paths and names that they will have once installed."""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from pathlib import PurePosixPath

from auditor.core.model.install import File, Install
from auditor.core.model.prefix import normalize_path
from auditor.core.model.system import MAX_LINKS
from auditor.rules.analysis.paths import is_not_for_loading, library_stem

_PATH = attrgetter("path")
# The subdirectories that the loader tries, depending on the processor and on glibc's release.
_SUBDIRECTORY = re.compile(
    r"(.*?)/(glibc-hwcaps/(?:x86-64-v[234]|power\d+|z1\d)"
    r"|(?:tls/)?(?:x86_64|haswell|aarch64|power\d+)|tls)"
)


def machine_of(file: File) -> tuple[object, ...]:
    """The loader skips a library whose machine differs from that of the file that needs it."""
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
        self._empty_directories = set(map(self._mapping.home, install.directories))
        self._subdirectories = defaultdict(list)
        for match in filter(None, map(_SUBDIRECTORY.fullmatch, sorted(self.directories)[::-1])):
            self._subdirectories[match[1]].append(match[2])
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

    def is_directory(self, path: str) -> bool:
        """Unlike `exists`, this also knows the directories that contain no file."""
        return (real := self.resolve(path)) in self.directories or real in self._empty_directories

    def subdirectories(self, directory: str) -> list[str]:
        """List those that the loader may search, with the one for the newest processor first."""
        return self._subdirectories.get(self.resolve(directory), []) if self._subdirectories else []

    def _follow_links(self, path: str) -> str:
        current, remaining, followed = "/", self._to_installed_path(path).split("/"), 0
        while remaining:
            current = normalize_path(posixpath.join(current, remaining.pop(0)))
            if current in self.links and (followed := followed + 1) <= MAX_LINKS:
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
        self._by_machine: dict[tuple[object, ...], list[File]] = defaultdict(list)
        for name, file in named:
            if file.kind == "shared-library" and not is_not_for_loading(file):
                self._by_name.setdefault(name, file)
                self._by_machine[name, name == file.name, machine_of(file)].append(file)
        for files in self._by_machine.values():
            files.sort(key=_PATH)
        self._by_stem: dict[str, list[File]] = defaultdict(list)
        for name, file in self._by_name.items():
            if name == (file.soname or file.name):
                self._by_stem[library_stem(name)].append(file)

    def named(self, name: str) -> File | None:
        """Return the first library with this name, whatever its machine."""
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
            if usable := self._by_machine.get((name, is_file_name, machine_of(file))):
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
            names[directory].append(name)
            if match := _SUBDIRECTORY.fullmatch(directory):
                names[match[1]].append(name)
        self._directories_by_name: dict[str, list[str]] = defaultdict(list)
        for directory in directories:
            for name in names.pop(root.resolve(directory), ()):
                self._directories_by_name[name].append(directory)

    def directories_with(self, name: str) -> list[str]:
        return self._directories_by_name.get(name, [])
