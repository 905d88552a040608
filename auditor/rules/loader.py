"""Which library each NEEDED entry gets, as glibc's loader decides it, among the audited files."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from auditor.inventory.facts import File, Install
from auditor.inventory.location import normalised
from auditor.rules import libraries
from auditor.rules.folders import is_build_folder, is_searched_by_default, is_system_folder
from auditor.rules.holdings import Holdings, target_of
from auditor.rules.namespace import Namespace, SearchList

_LIB = re.compile(r"\$(LIB\b|\{LIB\})")
_PLATFORM = re.compile(r"\$(PLATFORM\b|\{PLATFORM\})")


@dataclass(frozen=True)
class Miss:
    """The loader does not get to `held`, or stops at it since it is no library."""

    file: File
    needed: str
    held: File
    started_by: File


@dataclass(frozen=True)
class _Loaded:
    file: File
    origin: str
    inherited: tuple[str, ...] = ()
    """The RPATH folders of those that loaded it."""


def search_entries(file: File, tag: str | None = None) -> list[str]:
    """A RUNPATH turns the file's RPATH off."""
    used = "RUNPATH" if file.has_runpath else "RPATH"
    return [path.entry for path in file.search_paths if path.tag == used and tag in (None, used)]


class Loader:
    def __init__(self, install: Install, library_path: Sequence[str]) -> None:
        self._install, self.namespace = install, Namespace(install)
        linked = [file for file in install.files if file.is_linked]
        self.holdings = Holdings(linked, self.namespace)
        self._askers: dict[str, list[File]] = defaultdict(list)
        for file in linked:
            for name in file.needed:
                self._askers[posixpath.basename(name)].append(file)
        in_prefix = (posixpath.join(install.location.prefix, each) for each in library_path)
        self._library_path = SearchList(self.namespace, [*install.library_path, *in_prefix])
        self._defaults = [
            *filter(self.namespace.exists, map(self.namespace.resolve, install.ldconfig_folders)),
            *sorted(filter(is_searched_by_default, self.namespace.folders)),
        ]
        self._is_vague = install.location.prefix_from == "assumed" or any(
            "/" not in file.path and not file.package for file in linked
        )
        self.misses: dict[tuple[str, str], Miss] = {}
        self.assumed: str | None = None
        """A run path that was taken to mean an audited folder, for want of a prefix."""
        self._guesses: dict[tuple[str, str], str] = {}
        self._judged: set[str] = set()
        self._found: dict[tuple[str, str], File] = {}
        self._hosted: set[str] = set()
        for file in sorted(linked, key=lambda f: (self.is_plugin(f), bool(self.askers(f)))):
            if file.path not in self._judged:
                self._start(file)

    def is_plugin(self, file: File) -> bool:
        # The name of a file that is audited by itself says little.
        is_alone = len(self._install.files) == 1 and "/" not in file.path
        is_unlinked = libraries.looks_like_a_plugin(file) and not (is_alone or self.askers(file))
        return is_unlinked or libraries.is_known_plugin(file) or libraries.is_for_python(file)

    def askers(self, file: File) -> list[File]:
        return self._askers.get(file.soname or file.name) or self._askers.get(file.name, [])

    def library(self, file: File, needed: str) -> File | None:
        """The one that it gets, or else the one that it is meant to. None if that is not here."""
        return self._found.get((file.path, needed)) or self.holdings.nearest(file, needed)

    def closure(self, file: File) -> tuple[list[File], set[str]]:
        """The file with all that it needs from here, and the names that it needs from elsewhere."""
        files, outside = {file.path: file}, set()
        waiting = [file]
        for each in waiting:
            for needed in each.needed:
                if not (library := self.library(each, needed)):
                    outside.add(needed)
                elif library.path not in files:
                    files[library.path] = library
                    waiting.append(library)
        return waiting, outside

    def _start(self, first: File) -> None:
        origin = posixpath.dirname(self._install.mapping.home(first.path))
        waiting, process = deque([_Loaded(first, origin)]), {first.path}
        names: dict[str, File | None] = {first.soname or "": first}
        while waiting:
            each = waiting.popleft()
            for needed in each.file.needed:
                if needed not in names:
                    loaded = self._load(each, needed, first)
                    names[needed] = loaded.file if loaded else None
                    if loaded and loaded.file.path not in process:
                        names.setdefault(loaded.file.soname or needed, loaded.file)
                        process.add(loaded.file.path)
                        waiting.append(loaded)
                if library := names[needed]:
                    self._found.setdefault((each.file.path, needed), library)
        self._judged |= process
        if not self.is_plugin(first):
            self._hosted |= process - {first.path}

    def _load(self, asker: _Loaded, needed: str, first: File) -> _Loaded | None:
        file = asker.file
        own_rpath = tuple(self._folders(asker, "RPATH"))
        runpath = list(self._folders(asker, "RUNPATH"))
        rpath = [] if file.has_runpath else [*own_rpath, *asker.inherited]
        # Files that were named one by one may be bound for anywhere.
        own = [asker.origin] if "/" not in file.path and not file.package else []
        folders = chain(
            rpath, self._library_path.holding(needed), runpath, self._defaults_of(file), own
        )
        places: Iterator[str] = (
            place for each in folders for place in self.namespace.places(each, needed)
        )
        if "/" in needed:
            places = iter([self._install.mapping.expanded(needed, file.path, asker.origin)])
        for place in filter(posixpath.isabs, places):
            if not (library := self.namespace.file_at(place)):
                continue
            if not library.is_linked:
                if not library.error:
                    self.misses.setdefault((file.path, needed), Miss(file, needed, library, first))
                return None
            if target_of(library) == target_of(file):
                self.assumed = self._guesses.get(
                    (file.path, posixpath.dirname(place)), self.assumed
                )
                return _Loaded(library, posixpath.dirname(place), (*own_rpath, *asker.inherited))
        held = self.holdings.nearest(file, needed)
        if held and not self._is_found_anyway(held, file, first):
            self.misses.setdefault((file.path, needed), Miss(file, needed, held, first))
        return None

    def _defaults_of(self, file: File) -> list[str]:
        if file.skips_system_folders:
            return [folder for folder in self._defaults if not is_system_folder(folder)]
        return self._defaults

    def _folders(self, asker: _Loaded, tag: str) -> Iterator[str]:
        file, install = asker.file, self._install
        for entry in search_entries(file, tag):
            folder = install.mapping.expanded(entry, file.path, asker.origin)
            libs = ("lib", "lib64", f"lib/{file.machine}-linux-gnu")
            yield from dict.fromkeys(
                _PLATFORM.sub(platform, _LIB.sub(lib, folder))
                for lib, platform in product(libs, (file.machine or "", "haswell"))
            )
            is_elsewhere = entry.startswith("/") and not self.namespace.exists(entry)
            may_be_here = self._is_vague and is_elsewhere and not is_system_folder(entry)
            if may_be_here and not is_build_folder(install, None, entry, file.path):
                for guess in self._perhaps_meant(entry):
                    self._guesses[file.path, guess] = entry
                    yield guess

    def _perhaps_meant(self, entry: str) -> Iterator[str]:
        """With no prefix to go by, /sw/x/lib may be the audited lib."""
        parts = normalised(entry).split("/")
        return (self._install.mapping.home("/".join(parts[at:])) for at in range(1, len(parts) + 1))

    def _is_found_anyway(self, held: File, file: File, first: File) -> bool:
        folder = posixpath.dirname(self._install.mapping.home(held.path))
        # ldconfig makes the link, and a loose file may have lost it.
        if folder in self._defaults_of(file) or not ("/" in held.path + file.path or file.package):
            return True
        if not self.is_plugin(first) or self.is_plugin(held) or libraries.is_for_python(first):
            return False
        is_above = posixpath.dirname(first.path).startswith(f"{posixpath.dirname(held.path)}/")
        # One that has a run path means to find its libraries by itself.
        is_host = is_above and not first.search_paths
        return libraries.is_known_plugin(first) or is_host or held.path in self._hosted
