"""The system that an install will run on, and what an install needs from any such system."""

import base64
import zlib
from datetime import datetime
from typing import Literal, Self

from pydantic import PositiveInt

from auditor.core.model.base import Document, Facts
from auditor.core.model.install import File, SearchPath
from auditor.core.model.symbols import DynamicSymbols, SymbolVersion

_MAX_SYMBOL_BYTES = 200 << 20


class TargetGpu(Facts):
    name: str
    arch: str


class TargetFacts(Facts):
    """A fact is null if it is unknown: a root directory does not show its hardware."""

    name: str
    is_toolchain: bool = False
    """Whether this is the build's toolchain, which stands in for the nodes' libraries only."""
    is_image: bool = False
    """Whether this is the audited image itself."""
    machine: str
    glibc: str | None = None
    page_size: PositiveInt | None = None
    cpu: str | None = None
    gpus: list[TargetGpu] = []
    nvidia_driver: str | None = None
    system_directory: str
    """The directory that $LIB stands for, such as lib64."""
    loader_directories: list[str] = []
    """The directories that ld.so.conf lists."""
    library_path: list[str] = []
    program_path: list[str] = []


class TargetLibrary(Facts):
    path: str
    machine: str | None
    bits: int | None
    byte_order: Literal["little", "big"] | None
    soname: str | None
    needed: list[str]
    search_paths: list[SearchPath]
    versions: list[str]
    needed_versions: dict[str, list[str]]
    symbols: str | None
    """Lines of `name`, or `name version` and a `!` if only old programs can use it, compressed
    with zlib and encoded in base64."""

    @classmethod
    def of(cls, file: File) -> Self:
        symbols, needed_versions = file.dynamic_symbols, dict[str, list[str]]()
        for library, version in symbols.needed_versions if symbols else ():
            needed_versions.setdefault(library, []).append(version)
        return cls(
            **{key: getattr(file, key) for key in _FILE_FIELDS},
            versions=sorted(symbols.defined_versions) if symbols else [],
            needed_versions=needed_versions,
            symbols=_pack(symbols) if symbols else None,
        )

    def as_file(self) -> File:
        """Raise ValueError if the symbols are damaged."""
        fields = {key: getattr(self, key) for key in _FILE_FIELDS}
        return File(**fields, kind="shared-library", bytes=0, dynamic_symbols=self._unpack())

    def _unpack(self) -> DynamicSymbols | None:
        if self.symbols is None:
            return None
        stream = zlib.decompressobj()
        try:
            text = stream.decompress(base64.b64decode(self.symbols), _MAX_SYMBOL_BYTES)
        except zlib.error as error:
            raise ValueError(error) from None
        if not stream.eof:
            raise ValueError("they are cut short")
        needed = self.needed_versions.items()
        versions = [SymbolVersion(library, name) for library, names in needed for name in names]
        symbols = DynamicSymbols(needed_versions=versions, defined_versions=set(self.versions))
        for name, *rest in (line.split(b" ") for line in text.splitlines()):
            symbols.exports.add(name)
            if rest:
                symbols.versioned_exports.add((name, rest[0].decode()))
            if rest[1:]:
                symbols.retired_exports.add(name)
        return symbols


_FILE_FIELDS = ("path", "machine", "bits", "byte_order", "soname", "needed", "search_paths")


def _pack(symbols: DynamicSymbols) -> str:
    lines = list(symbols.exports - {name for name, _ in symbols.versioned_exports})
    for name, version in symbols.versioned_exports:
        mark = b" !" if name in symbols.retired_exports else b""
        lines.append(b"%s %s%s" % (name, version.encode(), mark))
    return base64.b64encode(zlib.compress(b"\n".join(sorted(lines)))).decode()


class Target(Document):
    """What `mpiaudit target` writes."""

    tool_version: str
    created: datetime
    system: TargetFacts
    loader_cache: dict[str, list[str]] | None
    """The paths that ld.so.cache has for each name, or null if there is no such file."""
    directories: dict[str, list[str]]
    """The names in each directory that was listed. A subdirectory's ends with a slash."""
    paths: list[str]
    """What links lead to outside those directories, in the same notation."""
    absent: list[str]
    """Paths outside those directories that were looked for, and do not exist."""
    links: dict[str, str]
    libraries: list[TargetLibrary]


class RequiredLibrary(Facts):
    name: str
    versions: list[str]
    """The newest version that is needed from each series, such as GLIBCXX_3.4.29."""
    needed_by: str
    """One of the files that need it."""
    is_optional: bool
    """Whether it is needed only by plugins, or by files that nothing loads."""


class Requirements(Facts):
    machines: list[str]
    glibc: str | None
    libraries: list[RequiredLibrary]
    compilers: list[str]
    """The commands that the wrappers run."""
