"""Look up paths on a target, whether it is a directory, an image or a saved description."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from auditor.core.model.install import File
from auditor.core.model.target import TargetFacts

MAX_LINKS = 40
Kind = Literal["directory", "file", "link", "absent", "unknown"]


class Entry(NamedTuple):
    kind: Kind
    path: str = ""
    """A link's target, or the real path that a lookup ended at."""


class FileSystem(Protocol):
    """Every path is absolute, and has no link or `..` above its last part."""

    def entry(self, path: str) -> Entry: ...

    def names(self, directory: str) -> list[str]: ...

    def read(self, path: str) -> File:
        """Return what the loader needs to know about a file."""


class Root:
    """A file system whose links are followed inside it, as after chroot."""

    def __init__(self, files: FileSystem) -> None:
        self.files = files
        self.seen: dict[str, Entry] = {}
        self._found: dict[str, Entry] = {}
        self._read: dict[str, File] = {}

    def find(self, path: str) -> Entry:
        if path not in self._found:
            self._found[path] = self._follow_links(path)
        return self._found[path]

    def file_at(self, path: str) -> File | None:
        kind, real_path = self.find(path)
        if kind == "file" and real_path not in self._read:
            self._read[real_path] = self.files.read(real_path)
        return self._read[real_path] if kind == "file" else None

    def names(self, directory: str) -> list[str]:
        kind, real_path = self.find(directory)
        return sorted(self.files.names(real_path)) if kind == "directory" else []

    def _follow_links(self, path: str) -> Entry:
        current, remaining, followed = "/", path.split("/"), 0
        while remaining:
            name = remaining.pop(0)
            if name in ("", ".", ".."):
                current = posixpath.dirname(current) if name == ".." else current
                continue
            child = posixpath.join(current, name)
            kind, target = self.seen.get(child) or self.seen.setdefault(
                child, self.files.entry(child)
            )
            if kind == "directory":
                current = child
            elif kind == "link" and (followed := followed + 1) <= MAX_LINKS:
                current = "/" if target.startswith("/") else current
                remaining = target.split("/") + remaining
            else:
                is_dead_end = kind == "link" or (kind == "file" and bool(remaining))
                rest = posixpath.normpath("/".join([child, *remaining]))
                return Entry("absent" if is_dead_end else kind, rest)
        return Entry("directory", current)


class System(NamedTuple):
    facts: TargetFacts
    root: Root
    loader_cache: Mapping[str, Sequence[str]] | None

    @property
    def system_directories(self) -> list[str]:
        return system_directories(self.facts.system_directory)


def system_directories(lib: str) -> list[str]:
    """Return the directories that the loader searches last. Debian's also has plain lib."""
    names = (lib, "lib") if "/" in lib else (lib,)
    return [f"{top}/{name}" for name in names for top in ("", "/usr")]
