"""The keys of a variant file. The docstrings become JSON Schema descriptions."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from auditor.core.credentials import VARIABLE_REFERENCE, split_credentials, variable_prefix
from auditor.core.model.fields import Name
from auditor.spec.fields import (
    ContainerPath,
    LocalPath,
    LocalPaths,
    Names,
    Sha256,
    SpecModel,
    Version,
    Word,
    Words,
)
from auditor.spec.gpus import Backend, backend_of
from auditor.spec.policy import Policy

_URL = re.compile(r"https?://([!-.0-~]*@)?[\w.-]+(:\d+)?(/[!-~]*)?", re.ASCII)
_CREDENTIAL_VARIABLE = re.compile(r"MPIAUDIT_(MPICH|UCX)_\w+")
Device = Literal[
    "ch4",
    "ch4:ucx",
    "ch4:ofi",
    "ch4:ucx,ofi",
    "ch4:ofi,ucx",
    "ch3",
    "ch3:nemesis",
    "ch3:nemesis:tcp",
    "ch3:nemesis:ofi",
    "ch3:sock",
]


def _check_url(url: str) -> str:
    # The message omits the URL, since credentials cannot be masked in a malformed one.
    if not _URL.fullmatch(url):
        raise ValueError(
            "is not an http or https URL; percent-encode spaces, accents and passwords"
        )
    # Otherwise someone else's variant could send any CI variable to their server.
    if not all(map(_CREDENTIAL_VARIABLE.fullmatch, VARIABLE_REFERENCE.findall(url))):
        raise ValueError("may use only variables named MPIAUDIT_MPICH_... or MPIAUDIT_UCX_...")
    if re.match(r"[^/]*//[^/]*\$\{", url):
        raise ValueError("cannot have a variable in its login; remove the login, and use netrc")
    return url


class Source(SpecModel):
    """Where the source code comes from: a local tarball or directory, or a download."""

    path: LocalPath | None = None
    """A local tarball or directory. A relative path starts from this YAML file's directory."""
    url: Annotated[str, AfterValidator(_check_url)] | None = None
    """URL of a tarball. Credentials are never saved. Variables named ${MPIAUDIT_MPICH_...} or
    ${MPIAUDIT_UCX_...} are read from the environment."""
    sha256: Sha256 | None = None
    """The tarball's checksum. Required with `url`, and checked with `path` if it is given."""
    _credentials: dict[str, str] = PrivateAttr({})

    @property
    def credentials(self) -> dict[str, str]:
        """The credentials that were removed from the URL, by the variable that replaces each."""
        return self._credentials

    def without_credentials(self, project: str) -> Self:
        if not self.url:
            return self
        url, credentials = split_credentials(self.url, variable_prefix(project))
        public = self.model_copy(update={"url": url})
        public._credentials = self._credentials | credentials
        return public

    @model_validator(mode="after")
    def _check_path_or_url(self) -> Self:
        if bool(self.path) == bool(self.url):
            raise ValueError("needs either a path or a url")
        if self.url and not self.sha256:
            raise ValueError("a download needs a checksum; write {url: ..., sha256: ...}")
        return self


def _strip_credentials(project: str) -> AfterValidator:
    return AfterValidator(lambda source: source.without_credentials(project))


class WrapperCompilers(SpecModel):
    """Each defaults to the toolchain's compiler without its directory and version, such as gcc."""

    cc: Word | None = None
    cxx: Word | None = None
    fc: Word | None = None


class Mpich(SpecModel):
    version: Version = "4.0.2"
    """The MPICH release, from 4.0 to 5.0."""
    source: Annotated[Source, _strip_credentials("mpich")] | None = None
    """MPICH's source code. Defaults to the catalogue's entry for `version`."""
    patches: LocalPaths = []
    """Patch files, which are applied in order with `patch -p1`."""
    device: Device = "ch4:ucx"
    """The communication device and its netmods, as passed to --with-device."""
    netmod: Literal["ucx", "ofi", "tcp", "sock"] | None = None
    """The network module. Overrides the one in `device`."""
    datatype_engine: Literal["auto", "yaksa", "dataloop"] = "auto"
    """The engine that packs datatypes. `auto` is yaksa on ch4 and dataloop on ch3."""
    yaksa_depth: Annotated[int, Field(ge=1, le=3)] | None = None
    """How many levels of nested datatypes yaksa generates code for. Defaults to the source's."""
    max_vcis: Annotated[int, Field(ge=1, le=64)] | None = None
    """Maximum number of virtual communication interfaces. Defaults to 64, or 1 on MPICH 4.0."""
    fortran: bool = True
    """Build the Fortran bindings."""
    romio: bool = True
    """Build ROMIO, which implements MPI-IO."""
    pmi: Literal["default", "pmi", "pmi2", "pmix"] = "default"
    """The process management interface. With `pmix`, the Hydra launcher is not built."""
    slurm: bool = False
    """Link the Hydra launcher with Slurm's library."""
    hwloc: bool = True
    """Link the toolchain's hwloc if true, or embed MPICH's copy if false."""
    static: bool = False
    """Also build static libraries."""
    configure_args: Words = []
    """Extra arguments for MPICH's configure, which are passed last."""
    cflags: Words = []
    """C compiler flags for the library. They are not added to mpicc."""
    cxxflags: Words = []
    """C++ compiler flags for the library."""
    fflags: Words = []
    """Fortran compiler flags for the library."""
    cppflags: Words = []
    """Preprocessor flags for the library."""
    ldflags: Words = []
    """Linker flags. Before MPICH 4.3, they are also added to mpicc."""

    @property
    def channel(self) -> str:
        return self.device[:3]

    @property
    def netmods(self) -> list[str]:
        if self.netmod:
            return [self.netmod]
        defaults = {"ch4": "ucx", "ch3": "tcp", "ch3:nemesis": "tcp"}
        return defaults.get(self.device, self.device.rpartition(":")[2]).split(",")

    @property
    def full_device(self) -> str:
        """The device in the form that `--with-device` takes."""
        nemesis = "nemesis:" if self.channel == "ch3" and self.netmods != ["sock"] else ""
        return f"{self.channel}:{nemesis}{','.join(self.netmods)}"

    @property
    def engine(self) -> str:
        if self.datatype_engine != "auto":
            return self.datatype_engine
        return "yaksa" if self.channel == "ch4" else "dataloop"


class Ucx(SpecModel):
    provider: Literal["auto", "toolchain", "embedded", "source"] = "auto"
    """Where UCX comes from. `embedded` builds the copy in MPICH's tarball. `auto` picks `source`
    if a version or source is set, else `toolchain` if its UCX supports the GPU, else `embedded`."""
    version: Version | None = None
    """The UCX release to build from source."""
    source: Annotated[Source, _strip_credentials("ucx")] | None = None
    """UCX's source code. Defaults to the catalogue's entry for `version`."""
    configure_args: Words = []
    """Extra arguments for UCX's configure, which are passed last."""


class Gpu(SpecModel):
    backend: Backend = "none"
    archs: Names = []
    """GPU architectures to compile for, by vendor name: sm_80, sm_90a, gfx90a, gfx90a:xnack-."""
    compress: bool = False
    """Compress the GPU kernels. With ROCm, this needs ROCm 6.2 and MPICH 4.2.3, or later."""
    flags: Words = []
    """Extra flags for nvcc or hipcc."""


class Scale(SpecModel):
    """The largest job that the build is meant for."""

    nodes: Annotated[int, Field(ge=1)] | None = None
    ranks_per_node: Annotated[int, Field(ge=1)] | None = None


class Variant(SpecModel):
    """One way to build MPICH, or what an existing install is expected to be."""

    extends: str | None = Field(None, exclude=True)
    """The variant to inherit from: a shipped name or a file."""
    name: Name = "unnamed"
    """The variant's name, which also names its run directory. Defaults to the file's name."""
    description: str = ""
    toolchain: str | None = None
    """The toolchain to build with: a shipped name or a file. Audits do not need one."""
    prefix: ContainerPath = "/opt/mpich"
    """The directory that the install will be deployed to."""
    debug_info: Literal["keep", "split", "drop"] = "keep"
    """`split` moves debug information out of the install, into the run's debug directory."""
    wrappers: WrapperCompilers = WrapperCompilers()
    """The compilers that mpicc, mpicxx and mpifort run on users' machines."""
    mpich: Mpich = Mpich()
    ucx: Ucx = Ucx()
    gpu: Gpu = Gpu()
    scale: Scale = Scale()
    policy: Policy = Policy()
    targets: LocalPaths = []
    """The systems that the install must run on: root directories, image archives, or files from
    `mpiaudit target`. A relative path starts from this YAML file's directory."""

    _overrides: list[str] = PrivateAttr([])

    @property
    def overrides(self) -> list[str]:
        """The keys that `--set` changed."""
        return self._overrides

    def with_overrides(self, keys: Iterable[str]) -> Self:
        copy = self.model_copy()
        copy._overrides = list(dict.fromkeys([*self._overrides, *keys]))
        return copy

    def states(self, *key: str) -> bool:
        """Whether the variant requires this key's value. Defaults count only with a toolchain."""
        section: Any = self
        for part in key[:-1]:
            section = getattr(section, part)
        return self.toolchain is not None or key[-1] in section.model_fields_set

    @property
    def asked_backend(self) -> Backend | None:
        return next(iter(self.asked_backends), None)

    @property
    def asked_backends(self) -> list[Backend]:
        """Without `gpu.backend`, a variant for audits may list the GPUs of both vendors."""
        if self.states("gpu", "backend"):
            return [self.gpu.backend]
        return list(dict.fromkeys(filter(None, map(backend_of, self.gpu.archs))))

    @property
    def credentials(self) -> dict[str, str]:
        sources = filter(None, (self.mpich.source, self.ucx.source))
        return {name: value for source in sources for name, value in source.credentials.items()}

    def as_data(self) -> dict[str, Any]:
        """Return data that loads as the same variant again."""
        return self.model_dump(exclude_none=True, exclude_unset=self.toolchain is None)

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.as_data(), sort_keys=False, allow_unicode=True)


def json_schema() -> dict[str, Any]:
    schema = Variant.model_json_schema()
    definitions = schema["$defs"]
    definitions["Source"] = {"anyOf": [{"type": "string"}, definitions["Source"]]}
    return schema
