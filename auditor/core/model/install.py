"""The facts about an install, before any rule checks them. The saved audit contains these."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, InstanceOf

from auditor.core.model.base import Facts
from auditor.core.model.flags import Compilation, Hardening, LogFacts, WrapperFlag
from auditor.core.model.gpu import (
    LOOSE_CODE,
    GpuCode,
    GpuContainers,
    GpuTarget,
    KernelFamily,
    SlimRecord,
    backend_of_kind,
)
from auditor.core.model.prefix import PrefixMap
from auditor.core.model.spack import SpecNode
from auditor.core.model.symbols import DynamicSymbols
from auditor.core.names import ProfileName
from auditor.core.units import release_series

DEBUG_SECTION = re.compile(r"(\.rela?)?\.z?debug")
UNATTRIBUTED = "[unattributed]"
IMPLEMENTATION_NAMES = {"mpich": "MPICH", "openmpi": "Open MPI"}
LIBRARY_FILE = re.compile(r".+\.(so(\.\d+)*|a)")
_MPI_LIBRARY = re.compile(r"lib(p?mpi[\w-]*|yaksa[\w-]*)\.(so(\.\d+)*|a)")
# Wheels add a hash to the names of the libraries that they bundle.
_CORE_LIBRARY = re.compile(r"lib(mpi|mpich|mpi_abi)(-[0-9a-f]{8})?\.(so(\.\d+)*|a)")
_MAX_LINK_DEPTH = 40
_UNAME_MACHINES = {"386": "i686", "riscv": "riscv64", "s390": "s390x", "sparcv9": "sparc64"}


def series_of(version: str | None) -> tuple[int, int] | None:
    """Return the major and minor number, or None: a library may record any text as its version."""
    return release_series(version) if version and re.match(r"\d+\.\d", version) else None


class YaksaLevel(Facts):
    """yaksa's host code for datatypes that are nested exactly this deep."""

    depth: int
    symbols: int
    bytes: int


class SearchPath(Facts):
    tag: Literal["RPATH", "RUNPATH"]
    entry: str
    inside: str | None = None
    """The entry's directory, relative to the audited root; null if it is outside the install."""


class ArchiveMember(Facts):
    name: str
    bytes: int
    exec_stack: bool = False
    loaded_bytes: int = 0
    """The size of its code and data, which a program gains by linking this member."""
    component: str | None = None
    absolute_relocation: str | None = None
    """The name of an absolute relocation in its code, which shows that it is not PIC."""


class Attribution(Facts):
    """The source of the symbol names that were used to split a file into components."""

    source: Literal["symbols", "exports", "debug-file", "archive"]
    path: str | None = None


class File(Facts):
    path: str
    kind: str = "other"
    """`shared-library`, `program`, `object`, `archive`, `debug`, `unreadable` or `other`."""
    bytes: int
    sha256: str | None = None
    mode: str | None = None
    """The permissions in octal, unless the file came from a package."""
    hard_link_to: str | None = None
    """An earlier file in the list that this one is a hard link to."""
    sections: dict[str, int] = {}
    components: dict[str, int] = {}
    attribution: Attribution | None = None
    symbols: dict[str, int] = {}
    symbol_count: int | None = None
    yaksa_levels: list[YaksaLevel] = []
    gpu: list[GpuCode] = []
    gpu_containers: list[GpuContainers] = []
    gpu_components: dict[str, int] = {}
    kernels: list[KernelFamily] | None = None
    slimmed: SlimRecord | None = None
    members: list[ArchiveMember] = []
    machine: str | None = None
    bits: int | None = None
    byte_order: Literal["little", "big"] | None = None
    loaded_span: int | None = None
    build_id: str | None = None
    debug_link: str | None = None
    soname: str | None = None
    needed: list[str] = []
    search_paths: list[SearchPath] = []
    interpreter: str | None = None
    max_page_size: int | None = None
    """The largest page size with which it can be loaded."""
    has_misaligned_segment: bool | None = None
    tls_bytes: int | None = None
    launcher: Literal["hydra", "openmpi"] | None = None
    """The process manager that this program is the mpiexec of."""
    has_pmi_client: bool | None = None
    """For libmpi, whether it contains a client of Hydra's protocol."""
    exec_stack: bool | None = None
    text_relocations: bool | None = None
    error: str | None = None
    package: str | None = None
    glibc: str | None = None
    unknown_glibc_versions: list[str] = []
    """Required GLIBC_ABI_ versions whose glibc release is not known."""
    exports: list[str] | None = None
    hardening: Hardening | None = None
    has_constructors: bool | None = None
    isa_level: str | None = None
    compilations: list[Compilation] = []
    flag_symbols: dict[str, str] = {}
    """Compiler flags that can be inferred from a symbol, each with that symbol."""
    wrapper: str | None = None
    wrapper_flags: list[WrapperFlag] = []
    dynamic_symbols: InstanceOf[DynamicSymbols] | None = Field(None, exclude=True, repr=False)
    """Used by rules but not saved, since the symbols would make up most of an audit."""
    has_empty_runpath: bool = Field(False, exclude=True, repr=False)
    """Not saved. An empty RUNPATH adds no search path, but disables RPATH as any RUNPATH does."""
    has_nodefaultlib: bool = Field(False, exclude=True, repr=False)
    """Not saved. Whether the file was linked with -z nodefaultlib."""

    def drop_unsaved_fields(self) -> None:
        """Make this what loading it would give. A copy of every file would take too much memory."""
        vars(self).update(dynamic_symbols=None, has_empty_runpath=False, has_nodefaultlib=False)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def cpu_family(self) -> str | None:
        """The machine as `uname -m` prints it, as far as the ELF header shows."""
        is_little_power = self.machine == "ppc64" and self.byte_order == "little"
        return (
            "ppc64le" if is_little_power else _UNAME_MACHINES.get(self.machine or "", self.machine)
        )

    @property
    def has_runpath(self) -> bool:
        return self.has_empty_runpath or any(path.tag == "RUNPATH" for path in self.search_paths)

    @property
    def is_on_target(self) -> bool:
        """Whether the file is the target's. An install's paths are relative."""
        return self.path.startswith("/")

    @property
    def gpu_bytes(self) -> int:
        return sum(code.bytes for code in self.gpu)

    @property
    def is_loose_gpu_code(self) -> bool:
        return LOOSE_CODE in self.sections

    @property
    def damaged_gpu_code(self) -> list[GpuTarget]:
        return [t for group in self.gpu_containers for t in group.targets if t.is_damaged]

    @property
    def debug_bytes(self) -> int:
        if self.kind == "debug":
            return self.bytes
        return sum(size for name, size in self.sections.items() if DEBUG_SECTION.match(name))

    @property
    def is_thin_archive(self) -> bool:
        return bool(self.members) and not any(member.bytes for member in self.members)

    @property
    def is_linked(self) -> bool:
        return self.kind in ("shared-library", "program")

    @property
    def contains_code(self) -> bool:
        return self.is_linked or self.kind in ("object", "archive")

    @property
    def is_mpi_library(self) -> bool:
        """Whether this is libmpi, a language binding or libyaksa, shared or static."""
        return self._is_named(_MPI_LIBRARY)

    @property
    def is_core_library(self) -> bool:
        """Whether this is libmpi itself, which normally contains the datatype engine."""
        return self._is_named(_CORE_LIBRARY)

    def _is_named(self, pattern: re.Pattern[str]) -> bool:
        names = (self.name, self.soname or "")
        return self.kind not in ("other", "debug") and any(map(pattern.fullmatch, names))


def is_core_library_name(name: str) -> bool:
    return bool(_CORE_LIBRARY.fullmatch(name))


class Link(Facts):
    path: str
    target: str
    inside: str | None = None
    """The target, relative to the audited root; null if it is outside the install."""


def link_targets(links: Iterable[Link]) -> dict[str, str]:
    """Map each link to its final target, which is relative to the root if inside the install."""
    direct = {link.path: link.inside or link.target for link in links}
    resolved = dict(direct)
    for _ in range(_MAX_LINK_DEPTH):
        if (
            followed := {path: direct.get(target, target) for path, target in resolved.items()}
        ) == resolved:
            break
        resolved = followed
    return resolved


class IdentityEvidence(Facts):
    path: str
    source: str
    inferred: bool = False
    """Whether the value was inferred, for example from a release's default, rather than read."""


class Identity(Facts):
    implementation: Literal["mpich", "openmpi"] | None = None
    derivative: str | None = None
    """The name of an MPI derived from MPICH. If set, `version` is that MPI's version."""
    version: str | None = None
    abi: str | None = None
    device: str | None = None
    configure: str | None = None
    compilers: dict[str, str] | None = None
    datatype_engine: str | None = None
    yaksa_depth: int | None = None
    max_vcis: int | None = None
    heterogeneous: bool | None = None
    embedded: dict[str, str | None] | None = None
    """The libraries whose strings are in libmpi, with their versions if those are clear."""
    evidence: dict[str, IdentityEvidence] = {}
    """The source of each field that is not null."""


class Location(Facts):
    roots: list[str]
    """The paths that were audited."""
    prefix: str
    """The prefix that the install was built for."""
    prefix_from: Literal["option", "variant", "configure", "pkg-config", "assumed", "package"]
    digests: dict[str, str] = {}
    """The sha256 of each package, image, module file and dependency's library, by its path."""


class Package(Facts):
    """The metadata that an audited package or directory declares."""

    label: str
    """The name of the file or directory."""
    profile: ProfileName
    name: str | None = None
    version: str | None = None
    glibc: str | None = None
    """The oldest glibc that the package claims to support."""
    libstdcxx: str | None = None
    libgfortran: str | None = None
    """With `libstdcxx`, the oldest gcc whose run-time library the package claims to work with."""
    machine: str | None = None
    """The machine that the package says it is for, as `uname -m` prints it."""
    depends: list[str] = []
    """The packages that conda or pip installs into the same environment."""
    cpu: str | None = None
    hash: str | None = None
    """The hash of the Spack spec."""
    folder: str | None = None
    """For a dependency found through run paths, its prefix relative to the audited root."""


class SizeReference(Facts):
    """The reference sizes from which gradual growth is measured, across many baselines."""

    label: str
    sizes: dict[str, int]
    """Sizes by path, excluding hard links."""

    @classmethod
    def of(cls, files: Iterable[File], label: str) -> Self:
        return cls(label=label, sizes={f.path: f.bytes for f in files if not f.hard_link_to})

    def below(self, base: str, files: Iterable[File]) -> "SizeReference | None":
        """Narrow the sizes of several installs to one, or to none if that one is newer."""
        sizes = {
            file.path: size
            for file in files
            if (size := self.sizes.get(posixpath.normpath(f"{base}/{file.path}"))) is not None
        }
        is_known = any(not path.startswith("../") for path in sizes)
        return SizeReference(label=self.label, sizes=sizes) if is_known else None


class SpackSpec(Facts):
    path: str
    node: InstanceOf[SpecNode]


class Install(Facts):
    location: Location
    identity: Identity
    files: list[File]
    links: list[Link]
    mapping: InstanceOf[PrefixMap] = PrefixMap(PurePosixPath("/"))
    directories: list[str] = []
    packages: list[Package] = []
    library_path: list[str] = []
    """The directories that the install's module and environment files add to LD_LIBRARY_PATH."""
    ldconfig_directories: list[str] = []
    """The directories that the install's ld.so.conf files list."""
    is_environment: bool = False
    """Whether `packages` are those of a conda environment, of which MPI is only one."""
    missing_dependencies: dict[str, str] = {}
    """Why each dependency that a spec, module or easyconfig names could not be read."""
    logs: list[LogFacts] = []
    spack_spec: SpackSpec | None = None

    def link_targets(self) -> dict[str, str]:
        return link_targets(self.links)

    def package_of(self, file: File) -> Package | None:
        return self._by_label.get(file.package)

    @cached_property
    def _by_label(self) -> dict[str | None, Package]:
        return {package.label: package for package in reversed(self.packages)}

    def dependency_at(self, path: str) -> Package | None:
        owners = (p for p in self.packages if p.folder and path.startswith(f"{p.folder}/"))
        return next(owners, None)


def install_bytes(files: Iterable[File]) -> int:
    return sum(file.bytes for file in files if not file.hard_link_to)


def main_containers(file: File, backend: str | None = None) -> list[GpuContainers]:
    """Return the containers of the main kernels: in MPICH, yaksa's and not MPL's helpers.

    From MPICH 4.1 the helpers are compiled for nvcc's default target, whatever was configured.
    """
    groups = file.gpu_containers or _containers_from_totals(file)
    groups = [g for g in groups if backend in (None, backend_of_kind(g.targets[0].kind))]
    if file.is_linked:
        # nvlink's input stays in the file, next to the output that the driver loads.
        groups = [group for group in groups if group.section != "__nv_relfatbin"] or groups
    if any(group.component in ("yaksa", "mpich") for group in groups):
        # A container that cannot be decoded has no known component, so it is kept.
        return [g for g in groups if g.component == "yaksa" or all(t.is_damaged for t in g.targets)]
    return groups


def _containers_from_totals(file: File) -> list[GpuContainers]:
    """Make up one container for a forecast's file, which has only totals."""
    targets = [
        GpuTarget(arch=code.arch, kind=code.kind, images=code.images, bytes=code.bytes)
        for code in file.gpu
        if code.unpacked_bytes
    ]
    container = GpuContainers(section="", component=None, containers=1, targets=targets)
    return [container] if targets else []


def main_gpu_code(file: File) -> list[GpuCode]:
    """Return the file's GPU code, counting only what is in `main_containers`."""
    main_ids = set(map(id, main_containers(file)))
    images, sizes = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    for group in (group for group in file.gpu_containers if id(group) not in main_ids):
        for target in group.targets:
            images[group.section, target.kind, target.arch] += target.images
            sizes[group.section, target.kind, target.arch] += target.bytes
    rows = []
    for code in file.gpu:
        key = code.section, code.kind, code.arch
        if remaining := code.images - images[key]:
            size = code.bytes - sizes[key]
            uncompressed = min(code.uncompressed_bytes or 0, size)
            update = {"images": remaining, "bytes": size, "uncompressed_bytes": uncompressed}
            rows.append(code.model_copy(update=update))
    return rows
