"""Toolchain definitions, each of which describes a build container for every engine."""

import os
from pathlib import Path
from typing import Annotated, Literal

from auditor.core import resources
from auditor.core.model.fields import Name, matching
from auditor.spec import shipped
from auditor.spec.fields import ContainerPath, Names, SpecModel, Version
from auditor.spec.layers import Layer
from auditor.spec.problems import SourceLocation
from auditor.spec.validation import validate
from auditor.spec.variant import Variant

_Word = Annotated[str, matching(r"[\w/][\w./+:=~-]*", "a package, suite or program name")]
_SYSTEM_DIRECTORIES = [
    "/tmp",
    *(f"/usr/{name}" for name in ("bin", "include", "lib/gcc", "lib64", "share")),
]


class Bootstrap(SpecModel):
    """How mmdebstrap creates the root file system, without a registry."""

    suite: _Word
    components: list[_Word] = ["main"]
    security_updates: bool = True
    matches_image: bool = True
    """Whether `image` is Debian's official image of this suite, so that either can be used."""


class Compilers(SpecModel):
    gcc: Version
    cc: _Word = "gcc"
    cxx: _Word = "g++"
    fc: _Word | None = None


class GpuKit(SpecModel):
    version: Version
    prefix: ContainerPath
    archs: Names = []
    """The architectures that its compiler supports. For CUDA, they follow from the version."""


class Libraries(SpecModel):
    """The prefix of each library that the toolchain has."""

    ucx: ContainerPath | None = None
    libfabric: ContainerPath | None = None
    hwloc: ContainerPath | None = None
    slurm: ContainerPath | None = None
    pmix: ContainerPath | None = None
    verbs: ContainerPath | None = None


class Toolchain(SpecModel):
    name: Name
    description: str = ""
    image: str
    """The registry image to start from or, for Apptainer, a SIF file."""
    bootstrap: Bootstrap | None = None
    packages: list[_Word] = []
    """Debian packages, added to those of the definition that this one extends."""
    compilers: Compilers
    cuda: GpuKit | None = None
    rocm: GpuKit | None = None
    libraries: Libraries = Libraries()
    ucx_gpus: list[Literal["cuda", "rocm"]] = []
    """The GPU backends that the toolchain's UCX supports."""

    @property
    def image_file(self) -> Path | None:
        return Path(self.image) if _is_image_file(self.image) else None

    def kit(self, backend: str) -> GpuKit | None:
        return {"cuda": self.cuda, "rocm": self.rocm}.get(backend)

    def has_ucx_for(self, backend: str) -> bool:
        return self.libraries.ucx is not None and backend in ("none", *self.ucx_gpus)

    def is_hidden_by(self, prefix: str) -> bool:
        """Whether a directory mounted at `prefix` would cover part of the toolchain."""
        kits = [kit.prefix for kit in (self.cuda, self.rocm) if kit]
        libraries = filter(None, self.libraries.model_dump().values())
        paths = (*_SYSTEM_DIRECTORIES, *kits, *libraries)
        return any(Path(path).is_relative_to(prefix) for path in paths)


def load_toolchain(reference: str) -> Toolchain:
    path = shipped.locate(reference, resources.TOOLCHAINS, Path())
    merged = Layer(SourceLocation(str(path)))
    for layer in shipped.read_with_ancestors(path, resources.TOOLCHAINS):
        inherited, added = merged.get(("packages",)), layer.get(("packages",))
        if isinstance(inherited, list) and isinstance(added, list):
            added[:0] = inherited
        _resolve_image(layer, merged)
        merged.data["name"] = shipped.name_of(path)
        merged.overlay(layer)
    return validate(merged, Toolchain)


def _is_image_file(image: str) -> bool:
    return image.lower().endswith((".sif", ".simg")) and "://" not in image


def _resolve_image(layer: Layer, inherited: Layer) -> None:
    """Resolve a relative image file, and record if a new image no longer matches `bootstrap`."""
    image, bootstrap = layer.get(("image",)), inherited.get(("bootstrap",))
    if not isinstance(image, str):
        return
    if _is_image_file(image):
        layer.data["image"] = str(layer.origin.directory / os.path.expanduser(image))
    if isinstance(bootstrap, dict) and image != inherited.get(("image",)):
        bootstrap["matches_image"] = layer.get(("bootstrap", "suite")) is not None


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
