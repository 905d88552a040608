"""Work out which files each program, library and plugin of an install brings into a process."""

import posixpath
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from auditor.core.model.install import File, Install
from auditor.core.model.system import System
from auditor.core.names import ProfileName, Severity
from auditor.rules.analysis.install_root import InstallRoot, LibraryIndex, machine_of
from auditor.rules.analysis.paths import (
    DYNAMIC_LOADER,
    GPU_DRIVER,
    LIBRARY_DIRECTORY,
    PLUGIN_HOSTS,
    is_in_private_directory,
    is_known_plugin,
    is_not_for_loading,
    is_python_extension,
    looks_like_a_plugin,
    plugin_hosts,
)
from auditor.rules.analysis.search import LoadedFile, Search, is_loose

Role = Literal["program", "library", "extension", "plugin", "module", "unused"]
"""Why a file is loaded: users run it, link it or import it from Python; MPI or one of its
dependencies loads it; or an unknown program may. An `unused` file has no such reason."""
_IN_ORDER: tuple[Role, ...] = ("program", "library", "extension", "plugin", "module", "unused")
USED_DIRECTLY = _IN_ORDER[:3]


@dataclass(frozen=True)
class UnresolvedLibrary:
    file: File
    needed: str
    library: File | None
    """What has that name but is out of reach, or is not a library. None if the target lacks it."""
    instead: File | None = None
    """The target's copy, which is loaded in its place."""


@dataclass
class Process:
    first: File
    role: Role
    hosts: list[File]
    """The libraries that are loaded already: for a plugin, those that load it."""
    files: list[File] = field(default_factory=list)
    bound: dict[str, File | None] = field(default_factory=dict)
    """The library that each needed name stands for, if it is known."""
    loaded_by: dict[str, File] = field(default_factory=dict)
    """For each file's path, the file that first needed it."""
    unresolved: list[UnresolvedLibrary] = field(default_factory=list)

    def blamed(self, file: File) -> File:
        """Return the file itself, or for one of the target's, the install's file that loads it."""
        while file.is_on_target:
            file = self.loaded_by[file.path]
        return file


def _copy_key(file: File) -> tuple[str, str | None]:
    """A wheel has copies of a library where an install has links."""
    return posixpath.dirname(file.path), file.sha256 or file.path


class Loader:
    def __init__(
        self,
        install: Install,
        library_path: Sequence[str],
        profile: ProfileName,
        target: System | None = None,
    ) -> None:
        self._install, self.root, self.target = install, InstallRoot(install), target
        linked = [file for file in install.files if file.is_linked]
        self.index = LibraryIndex(linked, self.root)
        self.search = Search(install, self.root, library_path, profile, target)
        self._dependents: dict[str, list[File]] = defaultdict(list)
        for file in linked:
            for name in file.needed:
                self._dependents[posixpath.basename(name)].append(file)
        self._is_root_a_library_directory = all(
            LIBRARY_DIRECTORY.fullmatch(posixpath.basename(root)) for root in install.location.roots
        )
        flags = (flag.text for file in install.files for flag in file.wrapper_flags)
        self._named_by_wrappers = {f"lib{flag[2:]}.so" for flag in flags if flag.startswith("-l")}
        self._soname_links = self._find_soname_links()
        self._linkable = self._find_linkable()
        self._offered = self._find_offered(linked)
        self._hosts = [file for file in linked if PLUGIN_HOSTS.match(file.name)]
        self.doubts: list[str] = []
        """Why some search may have another outcome."""
        self.processes: list[Process] = []
        self._loaded: dict[tuple[str, str], File] = {}
        self._first_role: dict[str, Role] = {}
        self._loaded_by_hosts: set[str] = set()
        self._simulate_all(filter(self.runs_on_target, linked))

    @cached_property
    def as_linked_by_users(self) -> list[Process]:
        """The libraries that users link and the install loads too, each with only its own needs."""
        started = {process.first.path for process in self.processes}
        files = (f for f in self._install.files if self.is_linkable(f) and f.path not in started)
        processes = []
        for file in (file for file in files if file.path in self._first_role):
            bound = {name: self.library(file, name) for name in file.needed}
            processes.append(
                Process(file, "library", list(filter(None, bound.values())), [file], bound)
            )
        return processes

    def runs_on_target(self, file: File) -> bool:
        machine = self.target.facts.machine if self.target else file.cpu_family
        return file.cpu_family == machine or (file.cpu_family, machine) == ("i686", "x86_64")

    def is_plugin(self, file: File) -> bool:
        # The name alone is too little evidence for a file that is audited by itself.
        is_alone = len(self._install.files) == 1 and "/" not in file.path
        is_unlinked = looks_like_a_plugin(file, self._path_with_lib(file)) and not (
            is_alone or self.dependents(file) or file.name in self._named_by_wrappers
        )
        return is_unlinked or is_known_plugin(file) or is_python_extension(file)

    def is_linkable(self, file: File) -> bool:
        """Whether the linker finds this shared library under a name like libmpi.so."""
        return file.path in self._linkable

    def role_of(self, file: File) -> Role:
        if is_not_for_loading(file):
            return "unused"
        if file.kind == "program":
            return "program"
        if is_python_extension(file):
            return "extension"
        if self.is_plugin(file):
            return "plugin" if is_known_plugin(file) else "module"
        if file.is_mpi_library or self.is_linkable(file):
            return "library"
        is_named = is_loose(file) and not self._is_root_a_library_directory
        is_offered = is_named or file.path in self._offered
        return "library" if is_offered else "unused"

    def severity(self, process: Process, file: File) -> Severity:
        """Return how much it matters that `file` cannot be loaded in this process."""
        is_first_use = self._first_role.get(file.path) not in USED_DIRECTLY
        if process.role in USED_DIRECTLY or (is_first_use and self.role_of(file) == "library"):
            return "error"
        # A module with no run path relies on the program that loads it, which is not known.
        is_self_reliant = process.role == "module" and bool(process.first.search_paths)
        return "warning" if process.role == "plugin" or is_self_reliant else "note"

    def severity_of_file(self, file: File) -> Severity:
        """Return how much it matters that no process can load `file`."""
        roles = {self._first_role.get(file.path), self.role_of(file)}
        if not roles.isdisjoint(USED_DIRECTLY):
            return "error"
        return "note" if roles <= {None, "unused"} else "warning"

    def dependents(self, file: File) -> list[File]:
        return self._dependents.get(file.soname or file.name) or self._dependents.get(file.name, [])

    def library(self, file: File, needed: str) -> File | None:
        """Return the library that `file` loads, or else the audited one that it should load."""
        loaded = self._loaded.get((file.path, needed))
        return loaded if loaded or file.is_on_target else self.index.nearest(file, needed)

    def closure(self, *first: File) -> tuple[list[File], set[str]]:
        """Return the files and all their known dependencies, and the names of the other ones."""
        files, seen, external = list(first), {file.path for file in first}, set()
        for dependent in files:
            for needed in dependent.needed:
                if not (library := self.library(dependent, needed)):
                    external.add(needed)
                elif library.path not in seen:
                    seen.add(library.path)
                    files.append(library)
        return files, external

    def _path_with_lib(self, file: File) -> str:
        return f"lib/{file.path}" if self._is_root_a_library_directory else file.path

    def _find_linkable(self) -> set[str]:
        names = (path for path in (*self.root.files, *self.root.links) if path.endswith(".so"))
        files = (
            self.root.file_at(path) for path in names if posixpath.basename(path).startswith("lib")
        )
        shared = (file for file in files if file and file.kind == "shared-library")
        return {
            file.path for file in shared if not (self.is_plugin(file) or is_not_for_loading(file))
        }

    def _find_offered(self, linked: list[File]) -> set[str]:
        """A package of run-time libraries leaves the names for the linker to another package."""
        if self._linkable or any(file.is_mpi_library for file in linked):
            return set()
        shared = [file for file in linked if file.kind == "shared-library"]
        public = [f for f in shared if not is_in_private_directory(self._path_with_lib(f))]
        return {file.path for file in public or shared}

    def _simulate_all(self, files: Iterable[File]) -> None:
        """Start from the files that nothing needs, since the others may rely on what they load."""
        roles = {file.path: (file, self.role_of(file)) for file in files}

        def order(entry: tuple[File, Role]) -> tuple[bool, bool, int]:
            file, role = entry
            return role not in USED_DIRECTLY, bool(self.dependents(file)), _IN_ORDER.index(role)

        loaded: set[tuple[str, str | None]] = set()
        for file, role in sorted(roles.values(), key=order):
            # Users' programs do not have the run path of the install's own.
            is_linked_by_users = file.is_mpi_library and not file.name.startswith("libyaksa")
            is_new = file.path not in self._first_role and _copy_key(file) not in loaded
            if is_new or is_linked_by_users or role == "program":
                self.processes.append(process := self._simulate_process(file, role))
                loaded.update(map(_copy_key, process.files[1:]))

    def _simulate_process(self, first: File, role: Role) -> Process:
        process = Process(first, role, self._hosts_of(first) if role == "plugin" else [], [first])
        process.bound[first.soname or ""] = first
        for file in self.closure(*process.hosts)[0]:
            process.bound |= {n: lib for n in file.needed if (lib := self.library(file, n))}
            process.bound.setdefault(file.soname or file.name, file)
        from_hosts = (
            p for host in process.hosts for p in self.search.run_path(self._start(host), "RPATH")
        )
        waiting, seen = (
            deque([LoadedFile(first, self._start(first).origin, tuple(from_hosts))]),
            {first.path},
        )
        while waiting:
            dependent = waiting.popleft()
            for needed in dependent.file.needed:
                if needed not in process.bound:
                    loaded = self._load(dependent, needed, process)
                    process.bound[needed] = loaded.file if loaded else None
                    if loaded and loaded.file.path not in seen:
                        process.bound.setdefault(loaded.file.soname or needed, loaded.file)
                        process.loaded_by[loaded.file.path] = dependent.file
                        process.files.append(loaded.file)
                        seen.add(loaded.file.path)
                        waiting.append(loaded)
                if library := process.bound[needed]:
                    self._loaded.setdefault((dependent.file.path, needed), library)
        for path in seen:
            self._first_role.setdefault(path, role)
        if not self.is_plugin(first):
            self._loaded_by_hosts |= seen - {first.path}
        return process

    def _start(self, file: File) -> LoadedFile:
        """A library's $ORIGIN is the directory of the name that it is loaded by, even a link's."""
        path = self._soname_links.get(file.path) or self._install.mapping.home(file.path)
        return LoadedFile(file, posixpath.dirname(path))

    def _find_soname_links(self) -> dict[str, str]:
        """Map each library that has its SONAME only in another directory to that link."""
        links = {}
        for link in self.root.links:
            file = self.root.file_at(link)
            if file and file.soname == posixpath.basename(link):
                directory = posixpath.dirname(self._install.mapping.home(file.path))
                if self.root.file_at(f"{directory}/{file.soname}") is not file:
                    links[file.path] = link
        return links

    def _hosts_of(self, plugin: File) -> list[File]:
        """Return the nearest of each library that loads this kind of plugin."""
        pattern, nearest = plugin_hosts(plugin), dict[str, File]()
        usable = (host for host in self._hosts if machine_of(host) == machine_of(plugin))
        for host in sorted(
            usable, key=lambda f: len(posixpath.commonprefix([f.path, plugin.path]))
        ):
            if match := pattern.match(host.name):
                nearest[match[0]] = host
        return list(nearest.values())

    def _load(self, dependent: LoadedFile, needed: str, process: Process) -> LoadedFile | None:
        """Return what the loader finds. After a miss, go on with the library that was meant."""
        file, (found, doubt) = dependent.file, self.search.find(dependent, needed)
        if doubt and process.role != "unused" and doubt not in self.doubts:
            self.doubts.append(doubt)
        if found and not found.file.is_linked:
            if not found.file.error:
                process.unresolved.append(UnresolvedLibrary(file, needed, found.file))
            return None
        if found and not found.file.is_on_target:
            return found
        if own := None if file.is_on_target else self.index.nearest(file, needed):
            if not self._is_found_anyway(own, file, process):
                miss = UnresolvedLibrary(file, needed, own, found.file if found else None)
                process.unresolved.append(miss)
            return self._start(own)
        if self.target and not (found or doubt or self._is_left_out_of_target(needed)):
            process.unresolved.append(UnresolvedLibrary(file, needed, None))
        return found

    def _is_left_out_of_target(self, name: str) -> bool:
        """The loader is in every process already, and only a node has a GPU driver."""
        facts = self.target.facts if self.target else None
        has_no_driver = facts and (facts.is_toolchain or facts.is_image)
        return bool(DYNAMIC_LOADER.fullmatch(name) or (has_no_driver and GPU_DRIVER.match(name)))

    def _is_found_anyway(self, library: File, file: File, process: Process) -> bool:
        first = process.first
        # ldconfig creates a missing SONAME link, and loose files may have been copied without it.
        are_both_loose = is_loose(file) and "/" not in library.path
        if self.search.is_default_directory(self._start(library).origin, file) or are_both_loose:
            return True
        if process.role not in ("plugin", "module") or process.hosts or self.is_plugin(library):
            return False
        is_above = posixpath.dirname(first.path).startswith(f"{posixpath.dirname(library.path)}/")
        # A plugin that has a run path is meant to find its libraries by itself.
        is_host = is_above and not first.search_paths
        return is_known_plugin(first) or is_host or library.path in self._loaded_by_hosts
