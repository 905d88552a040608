"""The GPU code in a file, and the GPUs that can run it."""

from typing import Literal

from auditor.core.model.base import Facts


def backend_of_kind(kind: str) -> str:
    return "rocm" if kind in ("amdgpu", "spirv") else "cuda"


class GpuSample(Facts):
    """Measured on a few images of one architecture."""

    codec: str | None = None
    packed_share: float | None = None
    """What `codec` leaves of the images that are not compressed."""
    debug_share: float | None = None
    depth_shares: dict[int, float] = {}
    """The part that is yaksa's kernels for each depth of nesting."""


class GpuCode(Facts):
    arch: str
    kind: str
    section: str
    images: int
    bytes: int
    unpacked_bytes: int
    uncompressed_bytes: int | None = None
    """The part of `bytes` that is stored as it is."""
    debug_images: int | None = None
    sample: GpuSample = GpuSample()

    @property
    def backend(self) -> str:
        return backend_of_kind(self.kind)


class GpuTarget(Facts):
    arch: str
    kind: str
    images: int
    bytes: int
    is_damaged: bool = False
    is_too_large: bool = False
    """An image is too large to decode, so damage in it would not be seen."""


class GpuContainers(Facts):
    """Containers with the same targets. Each holds the kernels of one source file."""

    section: str
    component: str | None
    containers: int
    targets: list[GpuTarget]


class KernelFamily(Facts):
    name: str
    kernels: int
    bytes: int
    unpacked_bytes: int


class GpuModel(Facts):
    name: str
    arch: str
    runs: Literal["yes", "compiled-at-start", "no"]
    code: list[str]
    """The architectures whose code it would run."""
    only_with: str | None = None
    """The xnack or sramecc setting that the code demands."""
    containers: int | None = None
    """How many of the library's have code for it."""
    of_containers: int | None = None

    @property
    def share(self) -> str | None:
        """In words, where only some containers serve it."""
        is_some = self.containers and self.containers != self.of_containers
        return f"{self.containers:,} of {self.of_containers:,} containers" if is_some else None


class GpuSupport(Facts):
    path: str
    gpus: list[GpuModel]
