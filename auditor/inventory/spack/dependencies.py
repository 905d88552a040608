"""Scan the libraries that a Spack prefix loads from other prefixes in its store.

Spack's MPICH 4 keeps its GPU kernels in `libyaksa.so`, so its own prefix is not enough to audit.
"""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from auditor.core.model.install import File, Package
from auditor.core.model.prefix import PrefixMap, normalize_path
from auditor.core.paths import as_text
from auditor.inventory.scan import ScannedFile, scan_file, unreadable_file
from auditor.inventory.spack.store import (
    enclosing_store,
    find_spec_file,
    installed_spec,
    is_inaccessible,
    is_store,
)
from auditor.inventory.tree import Tree
from auditor.spec.spack.recipe import PARTS_OF_MPI


def prefix_from_run_paths(tree: Tree, files: Iterable[ScannedFile]) -> str | None:
    """Find the installed prefix. Spack updates run paths when it relocates; a copy does not."""
    if tree.container or not find_spec_file(tree.root):
        return None
    search_paths = (path for _, file in files for path in file.search_paths)
    entries = [PurePosixPath(normalize_path(path.entry)) for path in search_paths]
    parents = (parent for entry in entries if entry.is_absolute() for parent in entry.parents)
    if prefix := next((parent for parent in parents if parent.name == tree.root.name), None):
        return str(prefix)
    is_in_place = any(entry.is_relative_to(tree.root.parent) for entry in entries)
    return as_text(tree.root) if is_in_place else None


class Dependencies:
    """Collects libraries, named relative to the audited prefix: `../yaksa-0.3-<hash>/lib/...`."""

    def __init__(self, trees: Sequence[Tree], mapping: PrefixMap, *, kernels: bool) -> None:
        self._root, self._mapping, self._kernels = trees[0].root, mapping, kernels
        self._audited_roots = {tree.root for tree in trees}
        self._names: dict[Path, str] = {}
        self.packages: dict[Path, Package] = {}
        self.files: list[ScannedFile] = []
        self.links: dict[str, str] = {}
        self.missing: list[File] = []

    def follow(self, files: Iterable[File]) -> None:
        """Add every library in the store that the files load, directly or indirectly."""
        if not find_spec_file(self._root) or not (store := enclosing_store(self._root)):
            return
        queue: list[tuple[File, list[str]]] = [(file, []) for file in files]
        for file, inherited in queue:
            entries = [self._mapping.expanded(path.entry, file.path) for path in file.search_paths]
            directories = list(dict.fromkeys([*filter(posixpath.isabs, entries), *inherited]))
            for needed in file.needed:
                paths = (posixpath.join(directory, needed) for directory in directories or ["/"])
                names = (posixpath.relpath(path, self._mapping.root_destination) for path in paths)
                if name := next((name for name in names if self._is_in_store(name, store)), None):
                    queue += [(added, directories) for added in self._add_library(name, store)]
        if is_store(store):
            self.missing = list(self._find_missing([file for file, _ in queue], store))

    def _find_missing(self, files: list[File], store: Path) -> Iterator[File]:
        # Spack lists both lib and lib64 of each dependency, so only a missing prefix is a fault.
        entries = {normalize_path(path.entry) for file in files for path in file.search_paths}
        prefixes = {posixpath.dirname(e) for e in entries if e.endswith(("/lib", "/lib64"))}
        root = self._mapping.root_destination
        for name in sorted(posixpath.relpath(p, root) for p in prefixes if "$" not in p):
            path = self._resolve(name)
            is_unavailable = store in path.parents and is_inaccessible(path)
            if is_unavailable and not any(map(find_spec_file, path.parents)):
                problem = "is not readable" if os.path.isdir(path) else "is missing from the store"
                error = OSError(f"run paths lead to this dependency, which {problem}")
                yield unreadable_file(name, error)

    def _resolve(self, name: str) -> Path:
        return Path(os.path.realpath(os.path.normpath(self._root / name)))

    def _is_in_store(self, name: str, store: Path) -> bool:
        if "\0" in name:
            return False
        path = self._resolve(name)
        return path.is_relative_to(store) and os.path.isfile(path)

    def _add_library(self, name: str, store: Path) -> Iterator[File]:
        """Scan a library and its plugins, and yield those that were not scanned before."""
        path = self._resolve(name)
        prefix = next(filter(find_spec_file, path.parents), None)
        if not prefix or prefix in self._audited_roots or not prefix.is_relative_to(store):
            return
        is_new, directory = path not in self._names, posixpath.dirname(name)
        real_name = self._names.setdefault(path, f"{directory}/{as_text(path.name)}")
        if name != real_name:
            self.links[name] = posixpath.relpath(real_name, directory)
        if not is_new:
            return
        package = self._add_package(prefix, real_name)
        file = scan_file(path, real_name, kernels=self._kernels)
        file = file.model_copy(update={"package": package.label})
        self.files.append(ScannedFile(path, file))
        yield file
        # A transport loads its plugins by name, from a directory such as lib/ucx.
        plugins = path.parent.glob(f"{package.name}/*.so*") if package.name in PARTS_OF_MPI else ()
        for plugin in sorted(plugins):
            plugin_name = f"{directory}/{package.name}/{as_text(plugin.name)}"
            if self._is_in_store(plugin_name, store):
                yield from self._add_library(plugin_name, store)

    def _add_package(self, prefix: Path, library: str) -> Package:
        if prefix not in self.packages:
            parents = PurePosixPath(library).parents
            directory = next((p for p in parents if self._resolve(str(p)) == prefix), parents[0])
            fields = {"label": as_text(prefix.name), "profile": "spack", "folder": str(directory)}
            spec = installed_spec(prefix)
            known = {"name": spec.name, "version": spec.version, "hash": spec.hash} if spec else {}
            self.packages[prefix] = Package.model_validate(fields | known)
        return self.packages[prefix]
