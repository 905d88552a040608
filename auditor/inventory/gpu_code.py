"""Summarize a file's GPU images by architecture, and sample them to estimate savings."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import accumulate
from operator import attrgetter
from statistics import fmean

import lz4.block
import zstandard

from auditor.core.model.gpu import GpuCode, GpuSample, arch_order, backend_of_kind
from auditor.core.sampling import sample_by_size
from auditor.formats.gpu.image import GpuImage
from auditor.formats.gpu.kernels import debug_bytes
from auditor.formats.gpu.repack import COMPRESSORS
from auditor.inventory.components import YAKSA_ROUTINE, nesting_depth
from auditor.inventory.gpu_containers import MAX_GROUPS, ImageContainer
from auditor.inventory.kernels import bytes_by_kernel

_SAMPLES_PER_ARCH, _DEPTH_SAMPLES = 8, 64
_MAX_SAMPLE_BYTES = 4 << 20
_SLIM_SAMPLES, _SLIM_SAMPLE_BYTES = 48, 256 << 10
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    # On yaksa's cubins this level comes within 1% of what nvcc 11.2 stores.
    "lz4": partial(lz4.block.compress, mode="high_compression", compression=1, store_size=False),
    "zstd": zstandard.compress,
}


def gpu_code(
    containers: Sequence[ImageContainer], needed: Collection[str], *, has_yaksa: bool
) -> list[GpuCode]:
    images = [(container.section, image) for container in containers for image in container.images]
    intact = {id(image): image for container in containers for image in container.intact}
    groups = defaultdict(list)
    for section, image in images:
        groups[section, image.kind, image.arch].append(image)
        if len(groups) > MAX_GROUPS:
            raise image.stored.error(f"it has GPU code for over {MAX_GROUPS:,} targets", 0)
    codec = _nvcc_codec({image.codec for _, image in images}, needed)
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
            sample=_sample([image for image in group if id(image) in intact], codec, depth_shares),
        )
        for (section, kind, arch), group in sorted(
            groups.items(), key=lambda group: (group[0][1], arch_order(group[0][2]))
        )
    ]


def _nvcc_codec(codecs_used: set[str | None], needed: Collection[str]) -> str:
    """Guess the codec of the nvcc that built the file. LZ4 saves less, so it is the safe guess."""
    runtimes = (re.fullmatch(r"libcudart\.so\.(\d{1,9}).*", name) for name in needed)
    is_cuda_13 = any(int(runtime[1]) >= 13 for runtime in runtimes if runtime)
    return "zstd" if "zstd" in codecs_used or is_cuda_13 else "lz4"


def _sample(images: list[GpuImage], nvcc_codec: str, depth_shares: dict[int, float]) -> GpuSample:
    is_amd = bool(images) and backend_of_kind(images[0].kind) == "rocm"
    codec = "zstd" if is_amd else nvcc_codec
    uncompressed = _pick_images([image for image in images if not image.codec], _SAMPLES_PER_ARCH)
    packed = sum(share * _compressed_share(image, codec) for image, share in uncompressed)
    with_dwarf = _pick_images(images, _SAMPLES_PER_ARCH) if is_amd else []
    debug = sum(share * debug_bytes(i.content()) / i.unpacked_bytes for i, share in with_dwarf)
    return GpuSample(
        codec=codec if uncompressed else None,
        packed_share=round(packed, 5) if uncompressed else None,
        slim_share=_slim_share([i for i in images if not i.codec and i.kind in ("cubin", "ptx")]),
        debug_share=round(debug, 5) if is_amd else None,
        depth_shares=depth_shares,
    )


def _pick_images(images: list[GpuImage], count: int) -> list[tuple[GpuImage, float]]:
    """Return a sample of images, each with the share of the total bytes that it represents."""
    ranked = sorted(filter(attrgetter("unpacked_bytes"), images), key=attrgetter("stored.size"))
    sizes = [image.stored.size for image in ranked]
    weights, total = sample_by_size(sizes, count), sum(sizes)
    return [(ranked[index], weight * sizes[index] / total) for index, weight in weights.items()]


def _compressed_share(image: GpuImage, codec: str) -> float:
    # Sample the middle: names and tables come first, and compress far better than code.
    start = max(image.stored.size - _MAX_SAMPLE_BYTES, 0) // 2
    content = image.stored.read(start, min(image.stored.size, _MAX_SAMPLE_BYTES), "a GPU image")
    return min(len(_COMPRESSORS[codec](content)) / len(content), 1)


def _slim_share(images: list[GpuImage]) -> float | None:
    """LZ4 looks back only 64 KiB, so blocks at even steps through all the images represent them."""
    regions = sorted((image.stored for image in images), key=attrgetter("size"))
    ends = list(accumulate(region.size for region in regions))
    if not ends or not ends[-1]:
        return None
    shares = []
    for step in range(_SLIM_SAMPLES):
        position = (2 * step + 1) * ends[-1] // (2 * _SLIM_SAMPLES)
        region = regions[index := bisect_right(ends, position)]
        offset = region.size - (ends[index] - position)
        block = region.peek(offset - offset % _SLIM_SAMPLE_BYTES, _SLIM_SAMPLE_BYTES)
        shares.append(min(len(COMPRESSORS["lz4"](block)) / len(block), 1))
    return round(fmean(shares), 5)


def _depth_shares(images: list[GpuImage]) -> dict[int, float]:
    # Every architecture has the same kernels, so one larger sample serves them all.
    shares: dict[int, float] = defaultdict(float)
    for image, share in _pick_images(images, _DEPTH_SAMPLES):
        for name, size in bytes_by_kernel(image.content(), image.unpacked_bytes).items():
            if routine := YAKSA_ROUTINE.search(name):
                shares[nesting_depth(routine)] += share * size / image.unpacked_bytes
    return {depth: round(shares[depth], 5) for depth in sorted(shares)}
