"""What an install is, with no judgement. The saved audit holds these as they are."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, InstanceOf

from auditor.core.model.base import Facts
from auditor.core.model.flags import Compilation, Hardening, LogFacts, WrapperFlag
from auditor.core.model.gpu import GpuCode, GpuContainers, GpuTarget, KernelFamily, backend_of_kind
from auditor.core.model.prefix import PrefixMap
from auditor.core.model.spack import SpecNode
from auditor.core.model.symbols import DynamicSymbols
from auditor.core.names import ProfileName
from auditor.core.units import release_series

DEBUG_SECTION = re.compile(r"(\.rela?)?\.z?debug")
UNATTRIBUTED = "[unattributed]"
_MPI_LIBRARY = re.compile(r"lib(p?mpi[\w-]*|yaksa[\w-]*)\.(so(\.\d+)*|a)")
# Wheels add a hash to the names of the libraries that they carry.
_CORE_LIBRARY = re.compile(r"lib(mpi|mpich|mpi_abi)(-[0-9a-f]{8})?\.(so(\.\d+)*|a)")
_LONGEST_CHAIN = 40
_UNAME = {"386": "i686", "riscv": "riscv64", "s390": "s390x", "sparcv9": "sparc64"}


def series_of(version: str | None) -> tuple[int, int] | None:
    """None unless it starts as a release does: a library's record may hold any text."""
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
    """The directory that it means, from the audited root; null if it leads elsewhere."""


class ArchiveMember(Facts):
    name: str
    bytes: int
    exec_stack: bool = False
    loaded_bytes: int = 0
    """Its code and data, which is what a program that links it takes on."""
    component: str | None = None
    absolute_relocation: str | None = None
    """The name of one in its code, which shows that it is not position independent."""


class Attribution(Facts):
    """Whose names a file's components come from."""

    source: Literal["symbols", "exports", "debug-file", "archive"]
    path: str | None = None


class File(Facts):
    path: str
    kind: str = "other"
    """`shared-library`, `program`, `object`, `archive`, `debug`, `unreadable` or `other`."""
    bytes: int
    sha256: str | None = None
    mode: str | None = None
    """Its permissions in octal, unless it came in a package."""
    hard_link_to: str | None = None
    """An earlier file that is the same one on disk."""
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
    exec_stack: bool | None = None
    text_relocations: bool | None = None
    error: str | None = None
    package: str | None = None
    glibc: str | None = None
    unknown_glibc_versions: list[str] = []
    """The GLIBC_ABI_ versions that it needs, and whose release is not known."""
    exports: list[str] | None = None
    hardening: Hardening | None = None
    has_constructors: bool | None = None
    isa_level: str | None = None
    compilations: list[Compilation] = []
    flag_symbols: dict[str, str] = {}
    """Flags that left a symbol behind, and that symbol."""
    wrapper: str | None = None
    wrapper_flags: list[WrapperFlag] = []
    dynamic_symbols: InstanceOf[DynamicSymbols] | None = Field(None, exclude=True, repr=False)
    """For the rules alone: they would be most of a saved audit."""
    has_empty_runpath: bool = Field(False, exclude=True, repr=False)
    """For the rules alone: it gives no search path, yet turns RPATH off as any RUNPATH does."""
    has_nodefaultlib: bool = Field(False, exclude=True, repr=False)
    """For the rules alone: it was linked with -z nodefaultlib."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def cpu_family(self) -> str | None:
        """As `uname -m` prints it, where the ELF header says enough."""
        is_little_power = self.machine == "ppc64" and self.byte_order == "little"
        return "ppc64le" if is_little_power else _UNAME.get(self.machine or "", self.machine)

    @property
    def has_runpath(self) -> bool:
        return self.has_empty_runpath or any(path.tag == "RUNPATH" for path in self.search_paths)

    @property
    def gpu_bytes(self) -> int:
        return sum(code.bytes for code in self.gpu)

    @property
    def damaged_gpu_code(self) -> list[GpuTarget]:
        return [each for group in self.gpu_containers for each in group.targets if each.is_damaged]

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
        """libmpi, its language bindings, their archives, and libyaksa."""
        return self._is_named(_MPI_LIBRARY)

    @property
    def is_core_library(self) -> bool:
        """libmpi itself, which holds the datatype engine unless that is external."""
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
    """What it names, from the audited root; null if it leads out of the install."""


def link_targets(links: Iterable[Link]) -> dict[str, str]:
    """Where each link ends: a path from the root, or the target of the link that leads out."""
    steps = {link.path: link.inside or link.target for link in links}
    ends = dict(steps)
    for _ in range(_LONGEST_CHAIN):
        if (further := {path: steps.get(end, end) for path, end in ends.items()}) == ends:
            break
        ends = further
    return ends


class IdentityEvidence(Facts):
    path: str
    source: str
    inferred: bool = False
    """Concluded from other facts, such as a release's default, and not read."""


class Identity(Facts):
    implementation: Literal["mpich", "openmpi"] | None = None
    derivative: str | None = None
    """An MPI made from MPICH. The version is then its own."""
    version: str | None = None
    abi: str | None = None
    device: str | None = None
    configure: str | None = None
    compilers: dict[str, str] | None = None
    datatype_engine: str | None = None
    yaksa_depth: int | None = None
    max_vcis: int | None = None
    heterogeneous: bool | None = None
    evidence: dict[str, IdentityEvidence] = {}
    """For each field that is not null."""


class Location(Facts):
    roots: list[str]
    """Where the install lies: the paths that were audited."""
    prefix: str
    """Where it believes that it lives."""
    prefix_from: Literal["option", "variant", "configure", "pkg-config", "assumed", "package"]


class Package(Facts):
    """What an input says of itself."""

    label: str
    """The name of the file or directory."""
    profile: ProfileName
    name: str | None = None
    version: str | None = None
    glibc: str | None = None
    """The oldest that it promises to run on."""
    cpu: str | None = None
    hash: str | None = None
    """Spack's."""
    folder: str | None = None
    """Of a dependency that run paths led to: its prefix, from the audited root."""


class SizeReference(Facts):
    """The sizes that slow growth is measured from, over many baselines."""

    label: str
    sizes: dict[str, int]
    """By path, without hard links."""

    @classmethod
    def of(cls, files: Iterable[File], label: str) -> Self:
        return cls(label=label, sizes={f.path: f.bytes for f in files if not f.hard_link_to})


class SpackSpec(Facts):
    path: str
    node: InstanceOf[SpecNode]


class Install(Facts):
    location: Location
    identity: Identity
    files: list[File]
    links: list[Link]
    mapping: InstanceOf[PrefixMap] = PrefixMap(PurePosixPath("/"))
    packages: list[Package] = []
    library_path: list[str] = []
    """The directories that its own module and environment files put on LD_LIBRARY_PATH."""
    ldconfig_directories: list[str] = []
    """Those that its own ld.so.conf files name."""
    logs: list[LogFacts] = []
    spack_spec: SpackSpec | None = None

    def link_targets(self) -> dict[str, str]:
        return link_targets(self.links)

    def dependency_at(self, path: str) -> Package | None:
        holders = (p for p in self.packages if p.folder and path.startswith(f"{p.folder}/"))
        return next(holders, None)


def install_bytes(files: Iterable[File]) -> int:
    return sum(file.bytes for file in files if not file.hard_link_to)


def main_containers(file: File, backend: str | None = None) -> list[GpuContainers]:
    """Those that do the file's work: in MPICH, yaksa's alone, and never MPL's helper kernels.

    From MPICH 4.1 the helpers are compiled for nvcc's default target, whatever was configured.
    """
    groups = file.gpu_containers or _as_one_container(file)
    groups = [g for g in groups if backend in (None, backend_of_kind(g.targets[0].kind))]
    if file.is_linked:
        # What nvlink was given stays in the file, beside what it made for the driver.
        groups = [group for group in groups if group.section != "__nv_relfatbin"] or groups
    if any(group.component in ("yaksa", "mpich") for group in groups):
        # One that cannot be decoded does not show whose it is.
        return [g for g in groups if g.component == "yaksa" or all(t.is_damaged for t in g.targets)]
    return groups


def _as_one_container(file: File) -> list[GpuContainers]:
    """For a forecast's file, which has only totals."""
    targets = [
        GpuTarget(arch=code.arch, kind=code.kind, images=code.images, bytes=code.bytes)
        for code in file.gpu
        if code.unpacked_bytes
    ]
    return [GpuContainers(section="", component=None, containers=1, targets=targets)] * bool(
        targets
    )


def main_gpu_code(file: File) -> list[GpuCode]:
    """The file's rows of GPU code, without the containers that do not do its work."""
    working = set(map(id, main_containers(file)))
    images, sizes = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    for group in (group for group in file.gpu_containers if id(group) not in working):
        for target in group.targets:
            images[group.section, target.kind, target.arch] += target.images
            sizes[group.section, target.kind, target.arch] += target.bytes
    rows = []
    for code in file.gpu:
        key = code.section, code.kind, code.arch
        if left := code.images - images[key]:
            size = code.bytes - sizes[key]
            plain = min(code.uncompressed_bytes or 0, size)
            rows.append(
                code.model_copy(update={"images": left, "bytes": size, "uncompressed_bytes": plain})
            )
    return rows
