"""Search for one library as glibc's loader does, in the install and on its target."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from auditor.core.model.install import File, Install
from auditor.core.model.prefix import ENVIRONMENT, expand_origin
from auditor.core.model.system import System
from auditor.core.names import ProfileName
from auditor.core.units import release_series
from auditor.rules.analysis.install_root import InstallRoot, SearchList, machine_of
from auditor.rules.analysis.paths import (
    GLIBC,
    GPU_DRIVER,
    is_build_directory,
    is_searched_by_default,
    is_system_directory,
)
from auditor.spec.cpus import find_cpu, runs_on

_LIB = re.compile(r"\$(LIB\b|\{LIB\})")
_PLATFORM = re.compile(r"\$(PLATFORM\b|\{PLATFORM\})")
_MULTIARCH = {
    "ppc64le": "powerpc64le-linux-gnu",
    "ppc64": "powerpc64-linux-gnu",
    "i686": "i386-linux-gnu",
    "arm": "arm-linux-gnueabihf",
}
_PLATFORMS = {"x86_64": ("x86_64", "haswell"), "ppc64le": ("power8", "power9", "power10")}
_SHARED_PREFIXES = ("/", "/usr", "/usr/local", "/opt")
_FIRST_WITH_HWCAPS, _LAST_WITH_OLD_SUBDIRECTORIES = (2, 33), (2, 36)


class Place(NamedTuple):
    path: str
    doubt: str | None = None
    """Why the loader may not look here."""


@dataclass(frozen=True)
class LoadedFile:
    file: File
    origin: str
    inherited: tuple[Place, ...] = ()
    """The RPATH directories of the files that caused this one to be loaded."""


class SearchResult(NamedTuple):
    found: LoadedFile | None
    """The first match. If it is not a library, the loader stops with an error."""
    doubt: str | None = None


def search_entries(file: File, tag: str | None = None) -> list[str]:
    """Return the run path entries in effect. A RUNPATH disables the file's RPATH."""
    used = "RUNPATH" if file.has_runpath else "RPATH"
    return [path.entry for path in file.search_paths if path.tag == used and tag in (None, used)]


def is_loose(file: File) -> bool:
    """A file that was audited on its own has no known install directory."""
    return "/" not in file.path and not file.package


def unaudited_dependencies(install: Install) -> list[str]:
    """List the packages that would share an environment with the audited ones."""

    def normalize(name: str | None) -> str:
        return re.sub("[-_.]+", "-", (name or "").lower())

    audited = {normalize(package.name) for package in install.packages}
    names = (name for package in install.packages for name in package.depends)
    return [name for name in dict.fromkeys(names) if normalize(name) not in audited]


class Search:
    def __init__(
        self,
        install: Install,
        root: InstallRoot,
        library_path: Sequence[str],
        profile: ProfileName,
        target: System | None,
    ) -> None:
        self._install, self._root, self._profile, self._target = install, root, profile, target
        location = install.location
        in_prefix = (posixpath.join(location.prefix, path) for path in library_path)
        self._library_path = [*install.library_path, *in_prefix]
        self._library_path += target.facts.library_path if target else ()
        self._library_index = SearchList(root, self._library_path)
        self._defaults = list(self._default_places())
        has_loose_files = any(is_loose(file) for file in install.files if file.is_linked)
        self._is_prefix_uncertain = location.prefix_from == "assumed" or has_loose_files
        is_own = not self._is_prefix_uncertain and location.prefix not in _SHARED_PREFIXES
        self._own_directory = install.mapping.root_destination if is_own else None
        if is_own and str(self._own_directory) in _SHARED_PREFIXES:
            self._own_directory = PurePosixPath(location.prefix)
        self._has_other_packages = bool(unaudited_dependencies(install))
        self._run_paths: dict[tuple[str, str, str], tuple[Place, ...]] = {}

    def find(self, dependent: LoadedFile, needed: str) -> SearchResult:
        inherited = (*self.run_path(dependent, "RPATH"), *dependent.inherited)
        possible, unknown = None, None
        for path, doubt in self._candidates(dependent, needed, inherited):
            file, why_unknown = self.file_at(path)
            # Nothing but the system has glibc, or a GPU's driver.
            if why_unknown and not (GLIBC.fullmatch(needed) or GPU_DRIVER.match(needed)):
                unknown = unknown or why_unknown
            if not file or (file.is_linked and machine_of(file) != machine_of(dependent.file)):
                continue
            found = LoadedFile(file, posixpath.dirname(path), inherited)
            if file.is_on_target and (unknown or file.error):
                return possible or SearchResult(
                    None, unknown or f"{path} cannot be read: {file.error}"
                )
            if not doubt:
                return possible if possible and file.is_on_target else SearchResult(found)
            possible = possible or SearchResult(found, doubt)
        return possible or SearchResult(None, unknown)

    def file_at(self, path: str) -> tuple[File | None, str | None]:
        """Return the install's or the target's file, and why it is unknown whether there is one."""
        if "/../" in path and self._passes_missing_directory(path):
            return None, None
        if (file := self._root.file_at(path)) or not self._target:
            return file, None
        resolved, facts = self._root.resolve(path), self._target.facts
        if resolved.startswith(f"{ENVIRONMENT}/"):
            reason = "its dependencies were not audited; add them, or audit an environment"
            return None, reason if self._has_other_packages else None
        is_installs = resolved != posixpath.normpath(path)
        kind, real_path = self._target.root.find(resolved if is_installs else path)
        if self._own_directory and PurePosixPath(resolved).is_relative_to(self._own_directory):
            # It may be left from an older install, which this one replaces.
            reason = f"{resolved} is in the prefix on {facts.name}, but not among the audited files"
            return None, reason if kind == "file" else None
        if kind == "unknown":
            directory = posixpath.dirname(resolved)
            return (
                None,
                f"{facts.name} does not show {directory}; see `mpiaudit target --directory`",
            )
        return self._root.files.get(real_path) or self._target.root.file_at(
            real_path if kind == "file" else "/"
        ), None

    def is_default_directory(self, directory: str, file: File) -> bool:
        return any(place.path == directory for place in self._default_directories(file))

    def run_path(self, dependent: LoadedFile, tag: str) -> tuple[Place, ...]:
        if (key := (dependent.file.path, dependent.origin, tag)) not in self._run_paths:
            entries = search_entries(dependent.file, tag)
            places = (place for entry in entries for place in self._expand(dependent, entry))
            self._run_paths[key] = tuple(place for place in places if place.path.startswith("/"))
        return self._run_paths[key]

    def _passes_missing_directory(self, path: str) -> bool:
        """The kernel looks up each part of a/b/../c, so a/b must exist."""
        parents = (path[: match.start()] for match in re.finditer(r"/\.\./", path))
        return any(
            PurePosixPath(self._root.resolve(parent)).is_relative_to(self._install.location.prefix)
            and not self._root.is_directory(parent)
            for parent in parents
            if self._install.location.prefix not in (*_SHARED_PREFIXES, ENVIRONMENT)
        )

    def _candidates(
        self, dependent: LoadedFile, needed: str, rpath: Sequence[Place]
    ) -> Iterator[Place]:
        file = dependent.file
        if "/" in needed:
            if posixpath.isabs(path := self._expand_origin(dependent, needed)):
                yield Place(path)
            return
        yield from self._paths(() if file.has_runpath else rpath, needed)
        listed = (
            self._library_path if self._target else self._library_index.directories_with(needed)
        )
        yield from self._paths(map(Place, listed), needed)
        yield from self._paths(self.run_path(dependent, "RUNPATH"), needed)
        yield from self._paths(self._default_directories(file), needed)
        if self._target:
            paths = _system_paths(self._target, needed)
            is_skipped = is_system_directory if file.has_nodefaultlib else lambda _: False
            yield from (Place(path) for path in paths if not is_skipped(posixpath.dirname(path)))
        # Loose files may end up anywhere, so assume that they can find each other.
        if is_loose(file) and self._root.file_at(beside := f"{dependent.origin}/{needed}"):
            yield Place(beside)

    def _paths(self, directories: Iterable[Place], name: str) -> Iterator[Place]:
        for directory, doubt in directories:
            subdirectories = self._root.subdirectories(directory)
            for sub in (sub for sub in subdirectories if self._searches_subdirectory(sub)):
                yield Place(f"{directory}/{sub}/{name}", doubt)
            yield Place(f"{directory}/{name}", doubt)
            for sub in (sub for sub in subdirectories if self._searches_subdirectory(sub) is None):
                reason = f"{name} is only in {sub}, which not every glibc and processor searches"
                yield Place(f"{directory}/{sub}/{name}", doubt or reason)

    def _searches_subdirectory(self, subdirectory: str) -> bool | None:
        if not (self._target and (facts := self._target.facts).glibc):
            return None
        glibc, name = release_series(facts.glibc), posixpath.basename(subdirectory)
        if not subdirectory.startswith("glibc-hwcaps/"):
            return glibc <= _LAST_WITH_OLD_SUBDIRECTORIES and (
                name in ("tls", facts.machine) or None
            )
        if glibc < _FIRST_WITH_HWCAPS:
            return False
        level, cpu = find_cpu(name), find_cpu(facts.cpu or "")
        return runs_on(level, cpu) if level and cpu else None

    def _default_places(self) -> Iterator[Place]:
        """Yield the default directories that the install has files in, or adds to ld.so.conf."""
        root = self._root
        configured = map(root.resolve, self._install.ldconfig_directories)
        yield from (Place(path) for path in configured if self._target or root.exists(path))
        if self._target:
            searched = [*self._target.facts.loader_directories, *self._target.system_directories]
            yield from map(Place, filter(root.exists, searched))
            return
        for directory in sorted(filter(is_searched_by_default, root.directories)):
            is_debians = self._profile == "debian" and not directory.endswith(("32", "64"))
            is_certain = is_system_directory(directory) or is_debians
            yield Place(
                directory, None if is_certain else f"not every distribution searches {directory}"
            )

    def _default_directories(self, file: File) -> list[Place]:
        if file.has_nodefaultlib:
            return [place for place in self._defaults if not is_system_directory(place.path)]
        return self._defaults

    def _expand_origin(self, dependent: LoadedFile, text: str) -> str:
        return expand_origin(
            self._install.mapping.installed(text, dependent.file.path), dependent.origin
        )

    def _expand(self, dependent: LoadedFile, entry: str) -> Iterator[Place]:
        file, install = dependent.file, self._install
        places = [Place(self._expand_origin(dependent, entry))]
        family = file.cpu_family or ""
        for token, values, cause in (
            (_LIB, self._lib_values(family), "distribution"),
            (_PLATFORM, _PLATFORMS.get(family, (family,)), "processor"),
        ):
            if token.search(entry):
                reason = f"{entry} depends on the {cause}" if len(values) > 1 else None
                places = [
                    Place(token.sub(v, p.path), p.doubt or reason) for p in places for v in values
                ]
        yield from places
        is_elsewhere = entry.startswith("/") and not self._root.exists(entry)
        may_be_inside = self._is_prefix_uncertain and is_elsewhere and not file.is_on_target
        if may_be_inside and not (
            is_system_directory(entry) or is_build_directory(install, None, entry, file.path)
        ):
            # Without a known prefix, /sw/x/lib may mean the audited lib directory.
            parts = posixpath.normpath(entry).split("/")
            guesses = (install.mapping.home("/".join(parts[n:])) for n in range(1, len(parts) + 1))
            reason = f"{entry} was assumed to point into this install; pass --prefix"
            yield from (Place(guess, reason) for guess in guesses if self._root.exists(guess))

    def _lib_values(self, family: str) -> tuple[str, ...]:
        multiarch = f"lib/{_MULTIARCH.get(family, f'{family}-linux-gnu')}"
        if self._target:
            return (self._target.facts.system_directory,)
        by_profile = {"debian": (multiarch,), "rpm": ("lib64",)}
        return by_profile.get(self._profile, ("lib", "lib64", multiarch))


def _system_paths(target: System, name: str) -> list[str]:
    """With no ld.so.cache, assume that ldconfig will be run."""
    configured = [f"{directory}/{name}" for directory in target.facts.loader_directories]
    cached = configured if target.loader_cache is None else target.loader_cache.get(name, ())
    return [*cached, *(f"{directory}/{name}" for directory in target.system_directories)]
