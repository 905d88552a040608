"""The audited files at the places where they will be installed, and nothing of the host."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from auditor.inventory.facts import File, Install
from auditor.inventory.location import normalised

_MOST_LINKS = 40
_FOR_NEWER_CPUS = "/glibc-hwcaps/"


class Namespace:
    def __init__(self, install: Install) -> None:
        self._mapping = install.mapping
        self.files = {self._mapping.home(file.path): file for file in install.files}
        self.links = {self._mapping.home(link.path): link.target for link in install.links}
        self.folders: set[str] = set()
        for path in (*self.files, *self.links):
            while (path := posixpath.dirname(path)) not in self.folders:
                self.folders.add(path)
        self._for_newer_cpus = defaultdict(list)
        for folder in sorted(self.folders):
            if _FOR_NEWER_CPUS in folder:
                self._for_newer_cpus[folder.partition(_FOR_NEWER_CPUS)[0]].append(folder)
        self._roots = [PurePosixPath(normalised(root)) for root in install.location.roots]
        self._resolved: dict[str, str] = {}

    def resolve(self, path: str) -> str:
        """With every link followed. Where the install lies is another name for where it lives."""
        if path not in self._resolved:
            self._resolved[path] = self._followed(path)
        return self._resolved[path]

    def file_at(self, path: str) -> File | None:
        return self.files.get(self.resolve(path))

    def exists(self, path: str) -> bool:
        return self.resolve(path) in self.files or self.resolve(path) in self.folders

    def places(self, folder: str, name: str) -> Iterator[str]:
        """Where the loader looks in a folder; first where it does on the oldest processor."""
        yield f"{folder}/{name}"
        if self._for_newer_cpus and posixpath.isabs(folder):
            yield from (f"{each}/{name}" for each in self._for_newer_cpus[self.resolve(folder)])

    def _followed(self, path: str) -> str:
        here, ahead, followed = "/", self._at_home(path).split("/"), 0
        while ahead:
            here = normalised(posixpath.join(here, ahead.pop(0)))
            if here in self.links and (followed := followed + 1) <= _MOST_LINKS:
                target = posixpath.join(posixpath.dirname(here), self.links[here])
                here, ahead = "/", self._at_home(target).split("/") + ahead
        return here

    def _at_home(self, path: str) -> str:
        place = PurePosixPath(normalised(path))
        if str(place.parent) not in self.folders or str(place.parent) == "/":
            for root in filter(place.is_relative_to, self._roots):
                return self._mapping.home(str(place.relative_to(root)))
        return path


class SearchList:
    """Folders in order, of which a site's module files give thousands."""

    def __init__(self, namespace: Namespace, folders: Iterable[str]) -> None:
        names = defaultdict(list)
        for path in (*namespace.files, *namespace.links):
            folder, name = posixpath.split(path)
            names[folder.partition(_FOR_NEWER_CPUS)[0]].append(name)
        self._holding: dict[str, list[str]] = defaultdict(list)
        for folder in folders:
            for name in names.pop(namespace.resolve(folder), ()):
                self._holding[name].append(folder)

    def holding(self, name: str) -> list[str]:
        return self._holding.get(name, [])
