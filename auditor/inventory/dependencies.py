"""Scan the libraries that an install loads from the other prefixes of its store, tree or image.

Spack's MPICH 4 keeps its GPU kernels in `libyaksa.so`, so its own prefix is not enough to audit.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from auditor.core.errors import UsageError
from auditor.core.model.install import File, Package
from auditor.core.model.prefix import PrefixMap, normalize_path
from auditor.core.model.system import Root
from auditor.core.paths import as_text
from auditor.inventory.scan import ScannedFile, scan_file
from auditor.inventory.target.file_systems import DirectoryFiles, RealFiles
from auditor.spec.spack.recipe import PARTS_OF_MPI


@dataclass(frozen=True)
class Surroundings:
    files: RealFiles
    origin: str
    """The path of the audited root in `files`."""
    package_at: Callable[[str], Package | None]
    """Describes the dependency whose prefix is this directory of `files`, if there is one."""
    plugin_directories: Sequence[str] = ()
    """Where plugins are besides their library's directory, relative to the audited root."""


class Dependencies:
    """Collects libraries, named relative to the audited prefix: `../yaksa-0.3-<hash>/lib/...`."""

    def __init__(self, surroundings: Surroundings, mapping: PrefixMap, *, kernels: bool) -> None:
        self._surroundings, self._mapping, self._kernels = surroundings, mapping, kernels
        self._root = Root(surroundings.files)
        self._names: dict[str, str] = {}
        self.packages: dict[str, Package] = {}
        self.files: list[ScannedFile] = []
        self.links: dict[str, str] = {}
        self.directories: list[str] = []
        self.digests: dict[str, str] = {}
        """The sha256 of each library by its real path, unless it was unpacked."""

    def follow(self, files: Iterable[File], library_path: Sequence[str]) -> None:
        """Add every library of a dependency that the files load, directly or indirectly."""
        queue: list[tuple[File, list[str]]] = [(file, []) for file in files]
        # Spack's compiler wrapper adds -L for each dependency, as a module's LIBRARY_PATH does.
        run_paths = (path.entry for file, _ in queue for path in file.search_paths)
        link_path = list(dict.fromkeys([*library_path, *filter(posixpath.isabs, run_paths)]))
        for file, _ in list(queue):
            queue += ((library, []) for library in self._add_linked_by(file, link_path))
        for directory in self._surroundings.plugin_directories:
            queue += ((plugin, []) for plugin in self._add_plugins(directory))
        for file, inherited in queue:
            entries = [self._mapping.expanded(path.entry, file.path) for path in file.search_paths]
            directories = list(dict.fromkeys([*filter(posixpath.isabs, entries), *inherited]))
            order = (library_path, directories) if file.has_runpath else (directories, library_path)
            for needed in file.needed:
                found = self._add_first(needed, [*order[0], *order[1], "/"])
                queue += [(added, directories) for added in found]

    def _add_linked_by(self, wrapper: File, link_path: Sequence[str]) -> Iterator[File]:
        """Add the directories and libraries of dependencies that a wrapper or .pc file names."""
        flags = [flag.text for flag in wrapper.wrapper_flags]
        for directory in (flag[2:] for flag in flags if flag.startswith(("-I/", "-L/"))):
            kind, path = self._root.find(self._path_of(name := self._name_of(directory)))
            if kind == "directory" and self._owner(f"{path}/any"):
                self.directories.append(name)
        searched = [*(flag[2:] for flag in flags if flag.startswith("-L/")), *link_path]
        for stem in (f"lib{flag[2:]}" for flag in flags if flag.startswith("-l")):
            is_shared = any(self._is_known(self._name_of(f"{d}/{stem}.so")) for d in searched)
            yield from self._add_first(f"{stem}.so" if is_shared else f"{stem}.a", searched)

    def _add_first(self, library: str, directories: Sequence[str]) -> Iterator[File]:
        names = (self._name_of(posixpath.join(directory, library)) for directory in directories)
        if name := next(filter(self._is_known, names), None):
            yield from self._add_library(name)

    def _name_of(self, installed_path: str) -> str:
        return posixpath.relpath(installed_path, self._mapping.root_destination)

    def _path_of(self, name: str) -> str:
        return normalize_path(f"{self._surroundings.origin}/{name}")

    def _is_known(self, name: str) -> bool:
        """Whether the name leads to a file of the install or of a dependency."""
        kind, path = self._root.find(self._path_of(name))
        is_own = PurePosixPath(path).is_relative_to(self._surroundings.origin)
        return kind == "file" and (is_own or bool(self._owner(path)))

    def _owner(self, path: str) -> tuple[str, Package] | None:
        for prefix in map(str, PurePosixPath(path).parents):
            if prefix == self._surroundings.origin:
                break
            if package := self.packages.get(prefix) or self._surroundings.package_at(prefix):
                return prefix, package
        return None

    def _add_library(self, name: str) -> Iterator[File]:
        """Scan a library and its plugins, and yield those that were not scanned before."""
        kind, path = self._root.find(self._path_of(name))
        if kind != "file" or not (owner := self._owner(path)):
            return
        is_new, directory = path not in self._names, posixpath.dirname(name)
        real_name = self._names.setdefault(path, f"{directory}/{as_text(posixpath.basename(path))}")
        if name != real_name:
            self.links[name] = posixpath.relpath(real_name, directory)
        if not is_new:
            return
        package, on_host = (
            self._add_package(*owner, real_name),
            self._surroundings.files.on_host(path),
        )
        file = scan_file(on_host, real_name, kernels=self._kernels)
        file = file.model_copy(update={"package": package.label})
        self.files.append(ScannedFile(on_host, file))
        if isinstance(self._surroundings.files, DirectoryFiles):
            self.digests[as_text(path)] = file.sha256 or ""
        yield file
        # A transport loads its plugins by name, from a directory such as lib/ucx.
        if (project := (package.name or "").lower()) in PARTS_OF_MPI:
            yield from self._add_plugins(f"{directory}/{project}")

    def _add_plugins(self, directory: str) -> Iterator[File]:
        with suppress(UsageError):
            for name in self._root.names(self._path_of(directory)):
                yield from self._add_library(f"{directory}/{name}") if ".so" in name else ()

    def _add_package(self, prefix: str, package: Package, library: str) -> Package:
        if prefix not in self.packages:
            parents = list(map(str, PurePosixPath(library).parents))
            matches = (p for p in parents if self._root.find(self._path_of(p)).path == prefix)
            self.packages[prefix] = package.model_copy(update={"folder": next(matches, parents[0])})
        return self.packages[prefix]
