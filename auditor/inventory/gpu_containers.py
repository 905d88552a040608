"""A file's GPU images by container: whose kernels each holds, and which can be decoded."""

import mmap
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice, pairwise
from operator import attrgetter
from typing import Literal

from auditor.core.model.gpu import GpuContainers, GpuTarget
from auditor.formats import elf
from auditor.formats.gpu import fatbin, offload_binary, offload_bundle
from auditor.formats.gpu.image import MAX_IMAGE_BYTES, GpuImage
from auditor.formats.region import FormatError
from auditor.inventory.components import kernel_owner

IMAGE_READERS = {
    offload_bundle.SECTION: offload_bundle.images,
    offload_binary.SECTION: offload_binary.images,
    **dict.fromkeys(fatbin.SECTIONS, fatbin.images),
}
MAX_IMAGES, MAX_GROUPS = 1_000_000, 1000
_START_BYTES = 4096
_STARTS = {
    "cubin": re.compile(rb"\A\x7fELF"),
    "amdgpu": re.compile(rb"\A(\x7fELF|BC\xc0\xde)"),
    "ptx": re.compile(rb"\.version\s|\A\s*//"),
}
_State = Literal["usual", "odd", "undecodable", "unread"]
"""How an image starts once it is decoded, or why that is not known."""
_TargetKey = tuple[str, str, bool]
_GroupKey = tuple[str, str | None, frozenset[_TargetKey]]


@dataclass(frozen=True)
class ImageContainer:
    """The images that one source file was compiled to."""

    section: str
    images: list[GpuImage]
    damaged: list[GpuImage]
    component: str | None

    @property
    def intact(self) -> list[GpuImage]:
        damaged = set(map(id, self.damaged))
        return [image for image in self.images if id(image) not in damaged]


def containers_in(binary: elf.Elf) -> list[ImageContainer]:
    """Every compressed image that a GPU could load is decoded."""
    groups = list(_groups(binary))
    if not groups:
        return []
    states: dict[int, _State] = {}
    sizes = (image.unpacked_bytes for _, images in groups for image in images if image.codec)
    largest = max((size for size in sizes if size <= MAX_IMAGE_BYTES), default=0)
    # Only the pages that an image fills take memory.
    with mmap.mmap(-1, largest + 1) as pages, memoryview(pages) as buffer:
        for section, images in groups:
            if binary.kind == "object" or section != fatbin.RELOCATABLE_SECTION:
                states |= zip(map(id, images), _states(images, buffer), strict=True)
    # Neither vendor documents every form, so a start is wrong only where another is as expected.
    recognised = {i.kind for _, images in groups for i in images if states.get(id(i)) == "usual"}

    def is_damaged(image: GpuImage) -> bool:
        is_odd = states.get(id(image)) == "odd" and image.unpacked_bytes > 0
        return states.get(id(image)) == "undecodable" or (is_odd and image.kind in recognised)

    containers = [
        ImageContainer(name, each, list(filter(is_damaged, each)), None) for name, each in groups
    ]
    return [replace(each, component=_component(each.intact)) for each in containers]


def _groups(binary: elf.Elf) -> Iterator[tuple[str, list[GpuImage]]]:
    for section in binary.sections:
        is_unbundled = section.name.startswith(offload_bundle.UNBUNDLED)
        read = partial(offload_bundle.unbundled, section.name) if is_unbundled else None
        if read_images := IMAGE_READERS.get(section.name, read):
            images = list(islice(read_images(section.data), MAX_IMAGES + 1))
            if len(images) > MAX_IMAGES:
                raise section.data.error(f"{section.name} has over {MAX_IMAGES:,} GPU images", 0)
            _check_apart(images)
            for _, siblings in groupby(images, key=attrgetter("container")):
                yield section.name, list(siblings)


def _states(images: list[GpuImage], buffer: memoryview) -> list[_State]:
    if images[0].codec and not images[0].unpack_into:
        # One stream holds them all, and the runtime decodes all of it.
        with suppress(FormatError):
            images[-1].content()
            return ["unread"] * len(images)
        return ["undecodable"] * len(images)
    return [_state(image, buffer) for image in images]


def _state(image: GpuImage, buffer: memoryview) -> _State:
    size = image.unpacked_bytes
    if image.kind not in _STARTS or (image.codec and size > MAX_IMAGE_BYTES):
        return "unread"
    if image.codec and image.unpack_into:
        with buffer[:size] as room:
            if image.unpack_into(room) != size:
                return "undecodable"
            start = bytes(room[:_START_BYTES])
    else:
        start = image.unpack(_START_BYTES)
    return "usual" if _STARTS[image.kind].search(start) else "odd"


def _component(images: list[GpuImage]) -> str | None:
    # Only the cheapest is unpacked. Link-time IR does not show its names.
    sample = min(images, key=lambda each: (each.kind == "lto", each.unpacked_bytes), default=None)
    return kernel_owner(sample.opening()) if sample else None


def container_groups(units: Iterable[Sequence[ImageContainer]]) -> list[GpuContainers]:
    """Those of each ELF file, or of each member of an archive, by what they hold."""
    counts: Counter[_GroupKey] = Counter()
    sizes: dict[_GroupKey, dict[_TargetKey, list[GpuImage]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for container in (each for unit in units for each in _by_source(unit)):
        damaged = set(map(id, container.damaged))
        images = [
            ((i.arch, i.kind, id(i) in damaged), i) for i in container.images if i.unpacked_bytes
        ]
        key = container.section, container.component, frozenset(target for target, _ in images)
        counts[key] += bool(images)
        for target, image in images:
            sizes[key][target].append(image)
        if len(counts) > MAX_GROUPS:
            raise container.images[0].stored.error(
                f"it has over {MAX_GROUPS:,} kinds of GPU container", 0
            )
    return [
        GpuContainers(
            section=key[0],
            component=key[1],
            containers=counts[key],
            targets=[
                GpuTarget(
                    arch=arch,
                    kind=kind,
                    images=len(each),
                    bytes=sum(image.stored.size for image in each),
                    is_damaged=bad,
                    is_too_large=any(i.codec and i.unpacked_bytes > MAX_IMAGE_BYTES for i in each),
                )
                for (arch, kind, bad), each in targets.items()
            ],
        )
        for key, targets in sizes.items()
    ]


def _by_source(containers: Sequence[ImageContainer]) -> Iterator[ImageContainer]:
    """LLVM's offload binaries and unbundled sections hold one target each, of the same source."""
    bundled = (offload_bundle.SECTION, *fatbin.SECTIONS)
    yield from (each for each in containers if each.section in bundled)
    if parts := [each for each in containers if each.section not in bundled]:
        images = [image for each in parts for image in each.images]
        damaged = [image for each in parts for image in each.damaged]
        yield replace(parts[0], images=images, damaged=damaged)


def _check_apart(images: list[GpuImage]) -> None:
    places = sorted((each.stored for each in images if each.stored.size), key=attrgetter("start"))
    for one, other in pairwise(places):
        if one.start + one.size > other.start:
            raise other.error("two GPU images lie over each other", 0)
