"""What a variant can say. The docstrings become the JSON Schema's descriptions."""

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


def _checked_url(url: str) -> str:
    # The message leaves the text out, since a credential cannot be found in a malformed URL.
    if not _URL.fullmatch(url):
        raise ValueError(
            "is not an http or https URL; percent-encode spaces, accents and passwords"
        )
    # Or someone else's variant could send any variable of a CI job to their server.
    if not all(map(_CREDENTIAL_VARIABLE.fullmatch, VARIABLE_REFERENCE.findall(url))):
        raise ValueError("may use only variables named MPIAUDIT_MPICH_... or MPIAUDIT_UCX_...")
    if re.match(r"[^/]*//[^/]*\$\{", url):
        raise ValueError("takes no variable in its login; leave the login out, and use netrc")
    return url


class Source(SpecModel):
    """A tarball or directory on this machine, or a download."""

    path: LocalPath | None = None
    """Relative to the file that names it."""
    url: Annotated[str, AfterValidator(_checked_url)] | None = None
    """Credentials in it are never saved. ${MPIAUDIT_MPICH_NAME} comes from the environment."""
    sha256: Sha256 | None = None
    """Required for a URL; checked for a local tarball when given."""
    _credentials: dict[str, str] = PrivateAttr({})

    @property
    def credentials(self) -> dict[str, str]:
        """What was taken out of the URL, by the variable that stands for it."""
        return self._credentials

    def without_credentials(self, project: str) -> Self:
        if not self.url:
            return self
        url, found = split_credentials(self.url, variable_prefix(project))
        public = self.model_copy(update={"url": url})
        public._credentials = self._credentials | found
        return public

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if bool(self.path) == bool(self.url):
            raise ValueError("needs either a path or a url")
        if self.url and not self.sha256:
            raise ValueError("a download needs a checksum; write {url: ..., sha256: ...}")
        return self


def _source_of(project: str) -> AfterValidator:
    return AfterValidator(lambda source: source.without_credentials(project))


class Mpich(SpecModel):
    version: Version = "4.0.2"
    """4.0 to 5.0."""
    source: Annotated[Source, _source_of("mpich")] | None = None
    """By default, the catalogue's entry for the version."""
    patches: LocalPaths = []
    """Applied in order with `patch -p1`."""
    device: Device = "ch4:ucx"
    netmod: Literal["ucx", "ofi", "tcp", "sock"] | None = None
    """Replaces the netmod of `device`."""
    datatype_engine: Literal["auto", "yaksa", "dataloop"] = "auto"
    """`auto` is yaksa on ch4 and dataloop on ch3."""
    yaksa_depth: Annotated[int, Field(ge=1, le=3)] | None = None
    """Levels of nested datatypes with generated code. By default, the source's own."""
    max_vcis: Annotated[int, Field(ge=1, le=64)] | None = None
    """By default 1 on MPICH 4.0, and 64 from 4.1."""
    fortran: bool = True
    romio: bool = True
    pmi: Literal["default", "pmi", "pmi2", "pmix"] = "default"
    """`pmix` builds no Hydra launcher."""
    slurm: bool = False
    hwloc: bool = True
    """True links the toolchain's hwloc; false embeds MPICH's copy."""
    static: bool = False
    """Also build static libraries."""
    configure_args: Words = []
    """Passed after the recipe's own."""
    cflags: Words = []
    cxxflags: Words = []
    fflags: Words = []
    cppflags: Words = []
    ldflags: Words = []
    """Before MPICH 4.3 these also end up in mpicc."""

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
        """As `--with-device` takes it."""
        nemesis = "nemesis:" if self.channel == "ch3" and self.netmods != ["sock"] else ""
        return f"{self.channel}:{nemesis}{','.join(self.netmods)}"

    @property
    def engine(self) -> str:
        if self.datatype_engine != "auto":
            return self.datatype_engine
        return "yaksa" if self.channel == "ch4" else "dataloop"


class Ucx(SpecModel):
    provider: Literal["auto", "toolchain", "embedded", "source"] = "auto"
    """`embedded` builds the copy in MPICH's tarball. `auto` is `source` when a version or
    source is given, else `toolchain` when its UCX knows the variant's GPU, else `embedded`."""
    version: Version | None = None
    source: Annotated[Source, _source_of("ucx")] | None = None
    configure_args: Words = []


class Gpu(SpecModel):
    backend: Backend = "none"
    archs: Names = []
    """As the vendor writes them: sm_80, sm_90a, gfx90a, gfx90a:xnack-."""
    compress: bool = False
    """Store the kernels compressed."""
    flags: Words = []
    """For nvcc or hipcc."""


class Scale(SpecModel):
    """The largest job that the build is meant for."""

    nodes: Annotated[int, Field(ge=1)] | None = None
    ranks_per_node: Annotated[int, Field(ge=1)] | None = None


class Variant(SpecModel):
    """One way to build MPICH, or what an existing install is expected to be."""

    extends: str | None = Field(None, exclude=True)
    """A shipped variant or a file."""
    name: Name = "unnamed"
    """By default, the file's name."""
    description: str = ""
    toolchain: str | None = None
    """A shipped toolchain or a file. Only `build` needs one."""
    prefix: ContainerPath = "/opt/mpich"
    """Where the install will live once deployed."""
    mpich: Mpich = Mpich()
    ucx: Ucx = Ucx()
    gpu: Gpu = Gpu()
    scale: Scale = Scale()
    policy: Policy = Policy()

    _overrides: list[str] = PrivateAttr([])

    @property
    def overrides(self) -> list[str]:
        """The keys that `--set` changed."""
        return self._overrides

    def with_overrides(self, keys: Iterable[str]) -> Self:
        marked = self.model_copy()
        marked._overrides = list(dict.fromkeys([*self._overrides, *keys]))
        return marked

    def states(self, *key: str) -> bool:
        """Whether a value is asked for. Without a toolchain, defaults ask for nothing."""
        section: Any = self
        for part in key[:-1]:
            section = getattr(section, part)
        return self.toolchain is not None or key[-1] in section.model_fields_set

    @property
    def asked_backend(self) -> Backend | None:
        if self.states("gpu", "backend"):
            return self.gpu.backend
        return backend_of(self.gpu.archs[0]) if self.gpu.archs else None

    @property
    def credentials(self) -> dict[str, str]:
        sources = filter(None, (self.mpich.source, self.ucx.source))
        return {name: value for source in sources for name, value in source.credentials.items()}

    def as_data(self) -> dict[str, Any]:
        """What loads as the same variant again."""
        return self.model_dump(exclude_none=True, exclude_unset=self.toolchain is None)

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.as_data(), sort_keys=False, allow_unicode=True)


def json_schema() -> dict[str, Any]:
    schema = Variant.model_json_schema()
    definitions = schema["$defs"]
    definitions["Source"] = {"anyOf": [{"type": "string"}, definitions["Source"]]}
    return schema
