"""The GPU code in a file, and the GPUs that can run it."""

import re
from typing import Literal

from auditor.core.model.base import Facts

LOOSE_CODE = "[GPU code]"
"""The section name for a file that is nothing but GPU code, such as a .cubin."""
_BACKENDS = {"amdgpu": "rocm", "spirv": "rocm", "sycl": "sycl"}


def backend_of_kind(kind: str) -> str:
    return _BACKENDS.get(kind, "cuda")


def arch_order(arch: str) -> tuple[bool, int, str]:
    """Sort sm_90 before sm_100, gfx90a before gfx1030, and machine code first."""
    number = re.search(r"(?<=_)\d+|(?<=gfx)[0-9a-f]+", arch)
    return not arch.startswith(("sm_", "gfx")), int(number.group(), 16) if number else 0, arch


class GpuSample(Facts):
    """Ratios measured on a few images of one architecture."""

    codec: str | None = None
    packed_share: float | None = None
    """The fraction of the uncompressed images that would remain after compression with `codec`."""
    slim_share: float | None = None
    """The same after `slim`, with its default codec."""
    debug_share: float | None = None
    depth_shares: dict[int, float] = {}
    """The fraction taken by yaksa's kernels, by nesting depth."""


class GpuCode(Facts):
    arch: str
    kind: str
    section: str
    images: int
    bytes: int
    unpacked_bytes: int
    uncompressed_bytes: int | None = None
    """The part of `bytes` that is stored uncompressed."""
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
    """Whether an image is too large to decode, so that damage in it would go unnoticed."""


class GpuContainers(Facts):
    """GPU code containers with the same targets. Each contains the kernels of one source file."""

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
    """The architectures whose code this GPU would run."""
    only_with: str | None = None
    """The xnack or sramecc setting that the code requires."""
    containers: int | None = None
    """How many of the library's containers have code for this GPU."""
    of_containers: int | None = None

    @property
    def share(self) -> str | None:
        """A text such as "3 of 8 containers", or None unless only some have code for this GPU."""
        is_partial = self.containers and self.containers != self.of_containers
        return f"{self.containers:,} of {self.of_containers:,} containers" if is_partial else None


class GpuSupport(Facts):
    path: str
    gpus: list[GpuModel]


class SlimRecord(Facts):
    """What a slimmed file records about the file that it was made from."""

    from_sha256: str
    from_bytes: int
    keep: list[str]
    codec: str


class WayToShrink(Facts):
    id: Literal["no-debug", "slim", "compress", "rebuild"]
    title: str
    command: str
    bytes: int
    """The size that this step alone leaves."""


class ArchitectureSize(Facts):
    arch: str
    bytes: int
    slimmed_bytes: int | None = None
    """The file's size after `slim --keep` with this architecture, if that would work."""


class GpuAdvice(Facts):
    """How to shrink a large file that is mostly GPU code."""

    path: str
    bytes: int
    gpu_bytes: int
    debug_bytes: int
    """The part of `gpu_bytes` that is debug information."""
    architectures: list[ArchitectureSize]
    ways: list[WayToShrink]
