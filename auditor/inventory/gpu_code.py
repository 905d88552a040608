"""A file's GPU images by architecture, with what a sample of each shows."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from operator import attrgetter

import lz4.block
import zstandard

from auditor.core.model.gpu import GpuCode, GpuSample, backend_of_kind
from auditor.core.sampling import sample_by_size
from auditor.formats.gpu.image import GpuImage
from auditor.formats.gpu.kernels import debug_bytes
from auditor.inventory.components import ROUTINE, depth
from auditor.inventory.gpu_containers import MAX_GROUPS, ImageContainer
from auditor.inventory.kernels import bytes_by_kernel

_IMAGES_FOR_EACH_ARCH, _IMAGES_FOR_DEPTHS = 8, 64
_SAMPLED_BYTES = 4 << 20
_PACKERS: dict[str, Callable[[bytes], bytes]] = {
    # On yaksa's cubins this level comes within 1% of what nvcc 11.2 stores.
    "lz4": partial(lz4.block.compress, mode="high_compression", compression=1, store_size=False),
    "zstd": zstandard.compress,
}


def gpu_code(
    containers: Sequence[ImageContainer], needed: Collection[str], *, has_yaksa: bool
) -> list[GpuCode]:
    images = [(each.section, image) for each in containers for image in each.images]
    intact = {id(image): image for each in containers for image in each.intact}
    groups = defaultdict(list)
    for section, image in images:
        groups[section, image.kind, image.arch].append(image)
        if len(groups) > MAX_GROUPS:
            raise image.stored.error(f"its GPU code is for over {MAX_GROUPS:,} targets", 0)
    codec = _toolchain_codec({image.codec for _, image in images}, needed)
    depth_shares = _depth_shares(list(intact.values())) if has_yaksa else {}
    return [
        GpuCode(
            arch=arch,
            kind=kind,
            section=section,
            images=len(group),
            bytes=sum(image.stored.size for image in group),
            unpacked_bytes=sum(image.unpacked_bytes for image in group),
            uncompressed_bytes=sum(image.stored.size for image in group if not image.codec),
            debug_images=sum(image.is_debug for image in group),
            sample=_sample([i for i in group if id(i) in intact], codec, depth_shares),
        )
        for (section, kind, arch), group in sorted(groups.items(), key=_oldest_first)
    ]


def _oldest_first(group: tuple[tuple[str, str, str], object]) -> tuple[str, int, str]:
    """sm_90 before sm_100, and gfx90a before gfx1030."""
    _, kind, arch = group[0]
    number = re.search(r"(?<=_)\d+|(?<=gfx)[0-9a-f]+", arch)
    return kind, int(number.group(), 16) if number else 0, arch


def _toolchain_codec(seen: set[str | None], needed: Collection[str]) -> str:
    """What this file's nvcc would compress with. LZ4 saves less, so it is the careful guess."""
    runtimes = (re.fullmatch(r"libcudart\.so\.(\d{1,9}).*", name) for name in needed)
    is_cuda_13 = any(int(runtime[1]) >= 13 for runtime in runtimes if runtime)
    return "zstd" if "zstd" in seen or is_cuda_13 else "lz4"


def _sample(images: list[GpuImage], nvcc_codec: str, depth_shares: dict[int, float]) -> GpuSample:
    is_amd = any(backend_of_kind(image.kind) == "rocm" for image in images[:1])
    codec = "zstd" if is_amd else nvcc_codec
    plain = _picked([image for image in images if not image.codec], _IMAGES_FOR_EACH_ARCH)
    packed = sum(share * _packed_share(image, codec) for image, share in plain)
    with_dwarf = _picked(images, _IMAGES_FOR_EACH_ARCH) if is_amd else []
    debug = sum(share * debug_bytes(i.content()) / i.unpacked_bytes for i, share in with_dwarf)
    return GpuSample(
        codec=codec if plain else None,
        packed_share=round(packed, 5) if plain else None,
        debug_share=round(debug, 5) if is_amd else None,
        depth_shares=depth_shares,
    )


def _picked(images: list[GpuImage], count: int) -> list[tuple[GpuImage, float]]:
    """Each with the share of all the images' bytes that it stands for."""
    ranked = sorted(filter(attrgetter("unpacked_bytes"), images), key=attrgetter("stored.size"))
    sizes = [image.stored.size for image in ranked]
    picks, whole = sample_by_size(sizes, count), sum(sizes)
    return [(ranked[at], weight * sizes[at] / whole) for at, weight in picks.items()]


def _packed_share(image: GpuImage, codec: str) -> float:
    # Names and tables come first and pack far better than code, so a large one gives its middle.
    start = max(image.stored.size - _SAMPLED_BYTES, 0) // 2
    content = image.stored.read(start, min(image.stored.size, _SAMPLED_BYTES), "a GPU image")
    return min(len(_PACKERS[codec](content)) / len(content), 1)


def _depth_shares(images: list[GpuImage]) -> dict[int, float]:
    """Every architecture has the same kernels, so one larger sample serves them all."""
    shares: dict[int, float] = defaultdict(float)
    for image, share in _picked(images, _IMAGES_FOR_DEPTHS):
        for name, size in bytes_by_kernel(image.content(), image.unpacked_bytes).items():
            if routine := ROUTINE.search(name):
                shares[depth(routine)] += share * size / image.unpacked_bytes
    return {depth: round(shares[depth], 5) for depth in sorted(shares)}
