"""The libraries that a prefix loads from other prefixes of its store.

Spack's MPICH 4 keeps its kernels in `libyaksa.so`, so its own prefix tells only half.
"""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from auditor.core.model.install import File, Package
from auditor.core.model.prefix import PrefixMap, normalize_path
from auditor.core.paths import as_text
from auditor.inventory.scan import Scanned, unreadable
from auditor.inventory.spack.store import is_locked, is_store, record_in, spec_at, store_around
from auditor.inventory.tree import Tree
from auditor.spec.spack.recipe import PARTS_OF_MPI


def prefix_by_run_paths(tree: Tree, found: Iterable[Scanned]) -> str | None:
    """Spack rewrites run paths when it moves a prefix, and a copy of a store keeps the old ones."""
    if tree.container or not record_in(tree.root):
        return None
    entries = [
        PurePosixPath(normalize_path(p.entry)) for each in found for p in each.file.search_paths
    ]
    directories = (
        directory for entry in entries if entry.is_absolute() for directory in entry.parents
    )
    if own := next((each for each in directories if each.name == tree.root.name), None):
        return str(own)
    is_in_place = any(entry.is_relative_to(tree.root.parent) for entry in entries)
    return as_text(tree.root) if is_in_place else None


class Dependencies:
    """Paths are from the audited prefix, as in `../yaksa-0.3-<hash>/lib/libyaksa.so.0.0.0`."""

    def __init__(
        self, trees: Sequence[Tree], mapping: PrefixMap, scan: Callable[[Path, str], File]
    ) -> None:
        self._root, self._mapping, self._scan = trees[0].root, mapping, scan
        self._named = {tree.root for tree in trees}
        self._packages: dict[Path, Package] = {}
        self._names: dict[Path, str] = {}
        self.found: list[Scanned] = []
        self.links: dict[str, str] = {}
        self.absent: list[File] = []

    @property
    def packages(self) -> list[Package]:
        return list(self._packages.values())

    def follow(self, files: Iterable[File]) -> None:
        if not record_in(self._root) or not (store := store_around(self._root)):
            return
        waiting: list[tuple[File, list[str]]] = [(file, []) for file in files]
        for file, inherited in waiting:
            entries = [self._mapping.expanded(each.entry, file.path) for each in file.search_paths]
            directories = list(dict.fromkeys([*filter(posixpath.isabs, entries), *inherited]))
            for needed in file.needed:
                places = (posixpath.join(directory, needed) for directory in directories or ["/"])
                names = (posixpath.relpath(each, self._mapping.root_destination) for each in places)
                if name := next((each for each in names if self._lies_in(each, store)), None):
                    waiting += [(added, directories) for added in self._take(name, store)]
        if is_store(store):
            self.absent = list(self._absent([file for file, _ in waiting], store))

    def _absent(self, files: list[File], store: Path) -> Iterator[File]:
        """Spack names both lib and lib64 of each dependency, so only a whole prefix is missed."""
        entries = {normalize_path(each.entry) for file in files for each in file.search_paths}
        prefixes = {
            posixpath.dirname(each) for each in entries if each.endswith(("/lib", "/lib64"))
        }
        for name in sorted(
            posixpath.relpath(each, self._mapping.root_destination)
            for each in prefixes
            if "$" not in each
        ):
            path = self._real(name)
            if store in path.parents and is_locked(path) and not any(map(record_in, path.parents)):
                how = "may not be read" if os.path.isdir(path) else "is gone from the store"
                yield unreadable(name, OSError(f"run paths lead to this dependency, which {how}"))

    def _real(self, name: str) -> Path:
        return Path(os.path.realpath(os.path.normpath(self._root / name)))

    def _lies_in(self, name: str, store: Path) -> bool:
        return (
            "\0" not in name
            and self._real(name).is_relative_to(store)
            and os.path.isfile(self._real(name))
        )

    def _take(self, name: str, store: Path) -> Iterator[File]:
        path = self._real(name)
        prefix = next(filter(record_in, path.parents), None)
        if not prefix or prefix in self._named or not prefix.is_relative_to(store):
            return
        is_new, directory = path not in self._names, posixpath.dirname(name)
        own_name = self._names.setdefault(path, f"{directory}/{as_text(path.name)}")
        if name != own_name:
            self.links[name] = posixpath.relpath(own_name, directory)
        if not is_new:
            return
        package = self._package(prefix, own_name)
        file = self._scan(path, own_name).model_copy(update={"package": package.label})
        self.found.append(Scanned(path, file))
        yield file
        # A transport's plugins are opened by name, from a directory such as lib/ucx.
        plugins = path.parent.glob(f"{package.name}/*.so*") if package.name in PARTS_OF_MPI else ()
        for plugin in sorted(plugins):
            plugin_name = f"{directory}/{package.name}/{as_text(plugin.name)}"
            if self._lies_in(plugin_name, store):
                yield from self._take(plugin_name, store)

    def _package(self, prefix: Path, name: str) -> Package:
        if prefix not in self._packages:
            label = as_text(prefix.name)
            directory = next(
                (each for each in PurePosixPath(name).parents if self._real(str(each)) == prefix),
                PurePosixPath(name).parent,
            )
            spec = spec_at(prefix)
            told = {"name": spec.name, "version": spec.version, "hash": spec.hash} if spec else {}
            package = {"label": label, "profile": "spack", "folder": str(directory), **told}
            self._packages[prefix] = Package.model_validate(package)
        return self._packages[prefix]
