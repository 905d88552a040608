"""The shared libraries that an install holds, by each name that they go by."""

import posixpath
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from auditor.inventory.facts import File
from auditor.rules import libraries
from auditor.rules.namespace import Namespace

# Copies that are shipped to be linked against or chosen by hand, and not to be found.
_SET_ASIDE = {"stubs", "compat", "sysroot"}
_PATH = attrgetter("path")


def target_of(file: File) -> tuple[object, ...]:
    """The loader passes over a library for any other."""
    return file.machine, file.bits, file.byte_order


class Holdings:
    def __init__(self, linked: Iterable[File], namespace: Namespace) -> None:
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
                self._by_stem[libraries.stem(name)].append(file)

    def named(self, name: str) -> File | None:
        """For any machine."""
        return self._first.get(name)

    def versions_of(self, name: str) -> list[File]:
        """One library for each SONAME that differs from this in its version alone."""
        return self._by_stem.get(libraries.stem(name), [])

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
