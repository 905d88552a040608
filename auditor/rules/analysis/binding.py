"""Find the symbols and versions that the files of a process need, and that none of them has."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from auditor.core.model.install import File
from auditor.core.model.symbols import DynamicSymbols, SymbolVersion
from auditor.rules.analysis.loader import Loader, Process
from auditor.rules.analysis.paths import DYNAMIC_LOADER, is_runtime, library_stem
from auditor.rules.analysis.profiles import load_data
from auditor.rules.analysis.search import LoadedFile

# Python, a sanitizer's runtime or a debugger defines these in the program.
_PROGRAM_SYMBOL = re.compile(rb"_?Py|__(a|t|m|l|ub|hwa)san_|__sanitizer_|ps_[pgl]|main$|MAIN__$")
# A symbol has no version if the file was not linked with the run-time library that defines it.
_RUNTIME_SYMBOLS = {
    "libstdc++": rb"_Z(n[wa]|d[la]|N?K?S|T[VISTC]N?(S|10__cxx|P?K?[a-z]$)|NK?9__gnu_cxx)"
    rb"|__(cxa|gxx|dynamic_cast|once_proxy)",
    "libgcc_s": rb"_Unwind_|__aeabi_|__\w+[dstx][icf]\d?$",
    "libgfortran": rb"_gfortran_|__ieee_",
    "libgomp": rb"(GOMP|GOACC|omp|acc)_",
    "libatomic": rb"__atomic_",
    "libquadmath": rb"\w+q$|quadmath_|strtoflt128",
    "libmvec": rb"_ZGV",
    "libresolv": rb"_*(res|ns|dn|b64|inet_net)_",
}
# Before glibc 2.34, these were in libraries of their own, of which librt loads libpthread.
_MOVED_TO_LIBC = {
    rb"pthread_(create|join|key_|[gs]etspecific|once|rwlock|spin|barrier|mutexattr)|sem_": (
        "libpthread",
        "librt",
    ),
    rb"(shm|timer|aio|mq)_": ("librt",),
    rb"dl(open|close|v?sym|error|addr)$": ("libdl",),
    rb"(open|fork)pty$": ("libutil",),
}
# Only a project's own libraries define its symbols, so any other library may stay unknown.
_PROJECTS = {
    rb"(mca|ompi|opal|orte)_": r"lib(mca_|mpi|open-|o(mpi|shmem)|pmix|prrte)",
    rb"uc[mpst]_": r"libuc[mpstx]",
}


@dataclass(frozen=True)
class Undefined:
    file: File
    symbol: str | None
    """None if no symbol that the file must have uses the version."""
    version: SymbolVersion | None = None
    lacks_version: File | None = None
    """The library, if it lacks the version altogether."""
    is_certain: bool = True

    @property
    def name(self) -> str:
        if self.version:
            return f"{self.symbol or self.version.library}@{self.version.name}"
        return str(self.symbol)

    def is_in(self, files: Sequence[File]) -> bool:
        exports = (file.dynamic_symbols.exports for file in files if file.dynamic_symbols)
        return any(str(self.symbol).encode() in names for names in exports)

    @property
    def is_for_newer_runtime(self) -> bool:
        """Whether one of the install's files needs a newer glibc or gcc than the target has."""
        library = self.lacks_version
        if not (self.version and library and library.is_on_target) or self.file.is_on_target:
            return False
        return is_runtime(self.version.library)


@dataclass(frozen=True)
class Binding:
    undefined: list[Undefined]
    unchecked: list[File]
    """The files with a symbol that only an unknown library could define."""


class Binder:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._open: dict[tuple[str | None, ...], tuple[list[Undefined], list[bytes]]] = {}
        self._bindings: dict[int, Binding] = {}

    def bind(self, process: Process) -> Binding:
        if id(process) not in self._bindings:
            self._bindings[id(process)] = self._bind(process)
        return self._bindings[id(process)]

    def _bind(self, process: Process) -> Binding:
        hosts, unknown = self._loader.closure(*process.hosts)
        files = [*process.files, *hosts]
        unknown |= {name for name, library in process.bound.items() if not library}
        unknown |= {file.name for file in files if not file.dynamic_symbols}
        unknown = {name for name in unknown if not DYNAMIC_LOADER.fullmatch(name)}
        scope = [file.dynamic_symbols for file in files if file.dynamic_symbols]
        binding = Binding([], [])
        for file in process.files:
            if not (symbols := file.dynamic_symbols):
                binding.unchecked.extend([file] if file.needed else [])
                continue
            versions, names = self._left_open(file, symbols, process)
            binding.undefined.extend(versions)
            is_unchecked = False
            for name in names:
                version = symbols.imports[name]
                if any(other.defines(name, version and version.name) for other in scope):
                    continue
                if version:
                    binding.undefined.append(Undefined(file, _decode(name), version))
                elif _may_be_in(name, unknown):
                    is_unchecked = True
                elif (is_certain := self._is_missing(name, unknown, process)) is not False:
                    binding.undefined.append(
                        Undefined(file, _decode(name), is_certain=bool(is_certain))
                    )
            binding.unchecked.extend([file] if is_unchecked else [])
        return binding

    def _left_open(
        self, file: File, symbols: DynamicSymbols, process: Process
    ) -> tuple[list[Undefined], list[bytes]]:
        """Return the missing versions, and the symbols that the file's own libraries lack."""
        libraries = {name: process.bound.get(name) for name in file.needed}
        key = (file.path, *(library.path if library else None for library in libraries.values()))
        if key not in self._open:
            known = {n: f.dynamic_symbols for n, f in libraries.items() if f and f.dynamic_symbols}
            missing = {
                version: libraries[version.library]
                for version in symbols.needed_versions
                if version.library in known and _lacks_version(known[version.library], version)
            }
            names = [
                name
                for name, version in symbols.imports.items()
                if version not in missing and _is_left_open(name, version, known)
            ]
            self._open[key] = list(_missing_versions(file, symbols, missing)), names
        return self._open[key]

    def _is_missing(self, name: bytes, unknown: set[str], process: Process) -> bool | None:
        """Return None if that depends on glibc's release. Every program brings libc itself."""
        if _PROGRAM_SYMBOL.match(name) and process.role != "program":
            return False
        stems = set(map(library_stem, unknown))
        patterns = (pattern for stem, pattern in _RUNTIME_SYMBOLS.items() if stem in stems)
        if any(re.match(pattern, name) for pattern in patterns):
            return False
        if "libm" in stems and name in _glibc_symbols("libm"):
            return False
        if self._loader.target:
            libc, _ = self._loader.search.find(LoadedFile(process.first, "/"), "libc.so.6")
            if libc and libc.file.dynamic_symbols and not _is_in_loader(name):
                return not libc.file.dynamic_symbols.defines(name, None)
        if name not in _glibc_symbols("libc") and not _is_in_loader(name):
            return True
        homes = next(
            (homes for moved, homes in _MOVED_TO_LIBC.items() if re.match(moved, name)), ()
        )
        return None if homes and stems.isdisjoint(homes) else False


def _decode(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


@cache
def _glibc_symbols(library: str) -> set[bytes]:
    return set(load_data("glibc_symbols")[library].encode().split())


def is_in_interpreter(name: bytes) -> bool:
    """Python is linked with all of glibc's libraries."""
    return name in _glibc_symbols("libm") or name in _glibc_symbols("libc")


def _is_in_loader(name: bytes) -> bool:
    return name in _glibc_symbols("loader")


def _may_be_in(name: bytes, unknown: set[str]) -> bool:
    others = [library for library in unknown if not is_runtime(library)]
    owners = next((libs for symbols, libs in _PROJECTS.items() if re.match(symbols, name)), "")
    return any(re.match(owners, library) for library in others)


def _lacks_version(library: DynamicSymbols, version: SymbolVersion) -> bool:
    # glibc only warns if the library defines no versions, but aborts if it has no version data.
    if library.defined_versions:
        return version.name not in library.defined_versions
    return not library.needed_versions


def _is_left_open(
    name: bytes, version: SymbolVersion | None, known: dict[str, DynamicSymbols]
) -> bool:
    if version:
        return version.library in known and not known[version.library].defines(name, version.name)
    return not any(library.defines(name, None) for library in known.values())


def _missing_versions(
    file: File, symbols: DynamicSymbols, missing: dict[SymbolVersion, File | None]
) -> Iterator[Undefined]:
    for version, library in missing.items():
        names: Sequence[str | None] = [
            _decode(n) for n, v in symbols.imports.items() if v == version
        ]
        yield from (Undefined(file, name, version, library) for name in names or [None])
