"""Toolchain definitions, each of which describes a build container for every engine."""

import os
import platform
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from auditor.core import resources
from auditor.core.model.fields import Name, matching
from auditor.spec import shipped
from auditor.spec.compilers import Compilers
from auditor.spec.conda import CONDA_CUDA_PREFIX, CONDA_PREFIX, Conda
from auditor.spec.fields import ContainerPath, LocalPath, Names, SpecModel, Version, Word
from auditor.spec.layers import Layer
from auditor.spec.problems import SourceLocation, SpecError
from auditor.spec.validation import validate
from auditor.spec.variant import Variant

Manager = Literal["apt", "dnf", "zypper"]
RESERVED_DIRECTORIES = ["bin", "build", "dev", "etc", "lib", "lib64", "proc", "sbin", "sys"]
"""The top-level directories that the container needs for itself."""
_SYSTEM_DIRECTORIES = [
    "/tmp",
    *(f"/usr/{name}" for name in ("bin", "include", "lib/gcc", "lib64", "share")),
]
_GLIBC_OF_SUITE = {"buster": "2.28", "bullseye": "2.31", "bookworm": "2.36", "trixie": "2.41"}


def _expand_multiarch(path: Any) -> Any:
    triplet = f"{platform.machine().replace('ppc64', 'powerpc64')}-linux-gnu"
    return path.replace("$MULTIARCH", triplet) if isinstance(path, str) else path


_Prefix = Annotated[ContainerPath, BeforeValidator(_expand_multiarch)]
_VariableName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable name")]


class Bootstrap(SpecModel):
    """How mmdebstrap creates the root file system, without a registry."""

    suite: Word
    components: list[Word] = ["main"]
    security_updates: bool = True
    matches_image: bool = True
    """Whether `image` is Debian's official image of this suite, so that either can be used."""


class GpuKit(SpecModel):
    version: Version
    prefix: ContainerPath
    archs: Names = []
    """The architectures that its compiler supports. By default they follow from the version."""


class Libraries(SpecModel):
    """The prefix of each library that the toolchain has."""

    ucx: _Prefix | None = None
    libfabric: _Prefix | None = None
    hwloc: _Prefix | None = None
    slurm: _Prefix | None = None
    pmix: _Prefix | None = None
    verbs: _Prefix | None = None


class Toolchain(SpecModel):
    name: Name
    description: str = ""
    image: str = ""
    """The registry image to start from or, for Apptainer, a SIF file."""
    bootstrap: Bootstrap | None = None
    manager: Manager = "apt"
    packages: list[Word] = []
    """The manager's packages, added to those of the definition that this one extends."""
    repositories: list[Word] = []
    """The image's dnf or zypper repositories to enable."""
    conda: Conda | None = None
    mounts: dict[ContainerPath, LocalPath] = {}
    """The host directory that a build sees, read-only, at each path."""
    env: dict[_VariableName, str] = {}
    glibc: Version | None = None
    compilers: Compilers
    cuda: GpuKit | None = None
    rocm: GpuKit | None = None
    libraries: Libraries = Libraries()
    ucx_gpus: list[Literal["cuda", "rocm"]] = []
    """The GPU backends that the toolchain's UCX supports."""

    @property
    def image_file(self) -> Path | None:
        return Path(self.image) if _is_image_file(self.image) else None

    @property
    def is_conda_only(self) -> bool:
        """Whether conda's packages are the whole root, with no image or Debian system below."""
        return self.conda is not None and not self.image and not self.bootstrap

    @property
    def target_glibc(self) -> str | None:
        """The glibc that its compilers link against, if that is known."""
        is_debian = self.bootstrap is not None and self.bootstrap.matches_image
        of_suite = _GLIBC_OF_SUITE.get(self.bootstrap.suite) if self.bootstrap else None
        of_sysroot = self.conda.glibc if self.conda else None
        return of_sysroot or self.glibc or (of_suite if is_debian else None)

    @property
    def searched_prefixes(self) -> list[str]:
        """The prefixes in which its compilers find headers and libraries without any flag."""
        has_conda_gcc = self.conda and self.conda.glibc and self.compilers.family == "gcc"
        return [CONDA_PREFIX, CONDA_CUDA_PREFIX] if has_conda_gcc else ["/usr"]

    @property
    def mount_points(self) -> list[str]:
        return [*([CONDA_PREFIX] if self.conda else []), *self.mounts]

    def kit(self, backend: str) -> GpuKit | None:
        return {"cuda": self.cuda, "rocm": self.rocm}.get(backend)

    def has_ucx_for(self, backend: str) -> bool:
        return self.libraries.ucx is not None and backend in ("none", *self.ucx_gpus)

    def is_hidden_by(self, prefix: str) -> bool:
        """Whether a directory mounted at `prefix` would cover part of the toolchain."""
        kits = [kit.prefix for kit in (self.cuda, self.rocm) if kit]
        libraries = filter(None, self.libraries.model_dump().values())
        paths = (*_SYSTEM_DIRECTORIES, *kits, *libraries, *self.mount_points)
        return any(Path(path).is_relative_to(prefix) for path in paths)


def load_toolchain(reference: str) -> Toolchain:
    path = shipped.locate(reference, resources.TOOLCHAINS, Path())
    merged = Layer(SourceLocation(str(path)))
    for layer in shipped.read_with_ancestors(path, resources.TOOLCHAINS):
        _drop_outdated(merged, layer)
        _resolve_paths(layer)
        for key in (("packages",), ("conda", "packages")):
            inherited, added = merged.get(key), layer.get(key)
            if isinstance(inherited, list) and isinstance(added, list):
                added[:0] = inherited
        merged.data["name"] = shipped.name_of(path)
        merged.overlay(layer)
    toolchain = validate(merged, Toolchain)
    for name, message, suggestion in (*_check_base(toolchain), *_check_mounts(toolchain)):
        merged.add_problem(tuple(name.split(".")), message, suggestion)
    if merged.problems:
        raise SpecError(merged.problems)
    return toolchain


def shipped_toolchains() -> list[Toolchain]:
    return list(map(load_toolchain, shipped.names(resources.TOOLCHAINS)))


def _is_image_file(image: str) -> bool:
    return image.lower().endswith((".sif", ".simg")) and "://" not in image


def _resolve_paths(layer: Layer) -> None:
    """Make the layer's host paths absolute, and turn a list of mounts into a mapping."""

    def resolve(path: Any) -> Any:
        is_path = isinstance(path, str) and path
        return str(layer.origin.directory / os.path.expanduser(path)) if is_path else path

    if isinstance(image := layer.get(("image",)), str) and _is_image_file(image):
        layer.data["image"] = resolve(image)
    if lock := layer.get(("conda", "lock")):
        layer.data["conda"]["lock"] = resolve(lock)
    mounts = layer.get(("mounts",))
    if isinstance(mounts, list) and all(isinstance(path, str) for path in mounts):
        mounts = {path: path for path in mounts}
    if isinstance(mounts, dict):
        layer.data["mounts"] = {inside: resolve(host or inside) for inside, host in mounts.items()}


def _drop_outdated(inherited: Layer, layer: Layer) -> None:
    """Remove inherited values that the layer replaces, or makes untrue."""
    image, bootstrap = layer.get(("image",)), inherited.get(("bootstrap",))
    if isinstance(image, str) and image != inherited.get(("image",)):
        inherited.remove(("glibc",))
        if isinstance(bootstrap, dict):
            bootstrap["matches_image"] = layer.get(("bootstrap", "suite")) is not None
    manager = layer.get(("manager",))
    if manager and manager != (inherited.get(("manager",)) or "apt"):
        for key in ("bootstrap", "packages", "repositories"):
            inherited.remove((key,))
        if not inherited.get(("conda",)):
            inherited.remove(("libraries",))
    if "mounts" in layer.data:
        inherited.remove(("mounts",))
    if layer.get(("conda", "packages")):
        inherited.remove(("conda", "lock"))


def _check_base(toolchain: Toolchain) -> Iterator[tuple[str, str, str]]:
    conda, manager = toolchain.conda, toolchain.manager
    if not (toolchain.image or toolchain.bootstrap or conda):
        yield "image", "is required", "Or set `bootstrap` or `conda`."
    if toolchain.bootstrap and manager != "apt":
        yield "bootstrap", f"makes a Debian root, which has no {manager}", "Remove it."
    if toolchain.repositories and manager == "apt":
        yield "repositories", "are for dnf and zypper", "For Debian, use bootstrap.components."
    if conda and toolchain.is_conda_only:
        for key, value in (("packages", toolchain.packages), ("conda.base_cuda", conda.base_cuda)):
            if value:
                yield key, "need an `image` or a `bootstrap`", "conda's go in conda.packages."
        if not conda.glibc:
            fix = "Add one, such as sysroot_$PLATFORM=2.28, or set `image`."
            yield "conda.packages", "have no sysroot to make a root from", fix


def _check_mounts(toolchain: Toolchain) -> Iterator[tuple[str, str, str]]:
    for mount in map(PurePosixPath, toolchain.mounts):
        others = {*_SYSTEM_DIRECTORIES, *toolchain.mount_points} - {str(mount)}
        covered = sorted(path for path in others if PurePosixPath(path).is_relative_to(mount))
        if toolchain.conda and mount.is_relative_to(CONDA_PREFIX):
            covered.append(CONDA_PREFIX)
        if mount.parts[1] in RESERVED_DIRECTORIES or str(mount) in _SYSTEM_DIRECTORIES:
            covered.append(f"/{mount.parts[1]}")
        if covered:
            fix = "Mount a directory of its own, such as /opt/site/ucx."
            yield "mounts", f"{mount} overlaps {covered[0]}, which the build also needs", fix


def ucx_provider(variant: Variant, toolchain: Toolchain) -> str | None:
    """Return `toolchain`, `embedded` or `source`, or None if the device does not use UCX."""
    ucx = variant.ucx
    if "ucx" not in variant.mpich.netmods:
        return None
    if ucx.provider != "auto":
        return ucx.provider
    if ucx.version or ucx.source:
        return "source"
    return "toolchain" if toolchain.has_ucx_for(variant.gpu.backend) else "embedded"
