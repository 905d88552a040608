"""The files of a target: in a directory, in an unpacked archive, or in a saved description."""

import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections import defaultdict
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.install import File
from auditor.core.model.system import Entry
from auditor.core.model.target import Target
from auditor.core.paths import as_text
from auditor.formats import elf
from auditor.formats.dynamic import dynamic_symbols
from auditor.formats.region import FormatError
from auditor.inventory.linking import loader_facts
from auditor.inventory.scan import opened, unreadable_file
from auditor.inventory.tree import Tree


class RealFiles(ABC):
    @abstractmethod
    def entry(self, path: str) -> Entry: ...

    @abstractmethod
    def names(self, directory: str) -> list[str]: ...

    @abstractmethod
    def on_host(self, path: str) -> Path: ...

    def read(self, path: str) -> File:
        try:
            with opened(self.on_host(path)) as region:
                if not elf.is_elf(region):
                    return File(path=path, bytes=region.size)
                binary = elf.read_elf(region)
                facts = loader_facts(binary) | {"dynamic_symbols": dynamic_symbols(binary)}
                return File(path=path, kind=binary.kind, bytes=region.size, **facts)
        except (FormatError, OSError) as error:
            return unreadable_file(path, error)


class DirectoryFiles(RealFiles):
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def on_host(self, path: str) -> Path:
        return self._directory / path.lstrip("/")

    def entry(self, path: str) -> Entry:
        try:
            mode = self.on_host(path).lstat().st_mode
            if stat.S_ISLNK(mode):
                return Entry("link", as_text(self.on_host(path).readlink()))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return Entry("absent")
        except OSError:
            return Entry("unknown")
        if stat.S_ISDIR(mode):
            return Entry("directory")
        return Entry("file" if stat.S_ISREG(mode) else "absent")

    def names(self, directory: str) -> list[str]:
        try:
            return list(map(as_text, os.listdir(self.on_host(directory))))  # noqa: PTH208
        except OSError as error:
            raise UsageError(f"cannot list {self.on_host(directory)}: {error.strerror}") from None


class UnpackedFiles(RealFiles):
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._names: dict[str, set[str]] = defaultdict(set)
        for directory in tree.directories:
            self._names.setdefault(directory, set())
        for path in (*tree.files, *tree.links, *tree.directories):
            while path.strip("/"):
                path, name = posixpath.split(path)
                self._names[path].add(name)

    def on_host(self, path: str) -> Path:
        return self._tree.files[path[1:]]

    def entry(self, path: str) -> Entry:
        if (name := path[1:]) in self._tree.links:
            return Entry("link", self._tree.links[name])
        if name in self._tree.files:
            return Entry("file")
        return Entry("directory" if name in self._names else "absent")

    def names(self, directory: str) -> list[str]:
        return list(self._names.get(directory[1:], ()))


class SavedFiles:
    """Whatever is outside the recorded directories is unknown, not absent."""

    def __init__(self, target: Target, source: Path) -> None:
        self._target, self._source = target, source
        self._libraries = {library.path: library for library in target.libraries}
        listed = target.directories.items()
        paths = (posixpath.join(directory, name) for directory, names in listed for name in names)
        self._paths = {*paths, *target.paths}

    def entry(self, path: str) -> Entry:
        if path in self._target.links:
            return Entry("link", self._target.links[path])
        if f"{path}/" in self._paths:
            return Entry("directory")
        if path in self._paths:
            return Entry("file")
        is_known = (
            posixpath.dirname(path) in self._target.directories or path in self._target.absent
        )
        return Entry("absent" if is_known else "unknown")

    def names(self, directory: str) -> list[str]:
        return [name.removesuffix("/") for name in self._target.directories.get(directory, ())]

    def read(self, path: str) -> File:
        if path not in self._libraries:
            return unreadable_file(path, ValueError("it was not recorded as a library"))
        try:
            return self._libraries[path].as_file()
        except ValueError as error:
            raise UsageError(
                f"{self._source}: the symbols of {path} are damaged ({error})"
            ) from None
