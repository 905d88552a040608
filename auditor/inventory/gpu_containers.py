"""Read a file's GPU containers, find their components, and detect damaged images."""

import mmap
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice, pairwise
from operator import attrgetter
from typing import Literal

from auditor.core.model.gpu import LOOSE_CODE, GpuContainers, GpuTarget
from auditor.formats import elf
from auditor.formats.gpu import fatbin, offload_binary, offload_bundle
from auditor.formats.gpu.image import MAX_IMAGE_BYTES, GpuImage
from auditor.formats.region import FormatError
from auditor.inventory.components import kernel_component

IMAGE_READERS = {
    offload_bundle.SECTION: offload_bundle.images,
    offload_binary.SECTION: offload_binary.images,
    **dict.fromkeys(fatbin.SECTIONS, fatbin.images),
}
MAX_IMAGES, MAX_GROUPS = 1_000_000, 1000
_HEADER_BYTES = 4096
_EXPECTED_HEADERS = {
    "cubin": re.compile(rb"\A\x7fELF"),
    "amdgpu": re.compile(rb"\A(\x7fELF|BC\xc0\xde)"),
    "ptx": re.compile(rb"\.version\s|\A\s*//"),
}
_HeaderState = Literal["expected", "unexpected", "undecodable", "unchecked"]
_TargetKey = tuple[str, str, bool]
_GroupKey = tuple[str, str | None, frozenset[_TargetKey]]


@dataclass(frozen=True)
class ImageContainer:
    """The GPU images that one source file was compiled to."""

    section: str
    images: list[GpuImage]
    damaged: list[GpuImage]
    component: str | None = None

    @property
    def intact(self) -> list[GpuImage]:
        damaged = set(map(id, self.damaged))
        return [image for image in self.images if id(image) not in damaged]


def containers_in(binary: elf.Elf) -> list[ImageContainer]:
    """Read the containers, and decode every compressed image that a GPU could load."""
    return _check_containers(list(_read_groups(binary)), is_linked=binary.kind != "object")


def unchecked_containers(binary: elf.Elf) -> list[ImageContainer]:
    return [_with_component(ImageContainer(*group, [])) for group in _read_groups(binary)]


def loose_containers(images: Iterable[GpuImage]) -> list[ImageContainer]:
    return _check_containers(list(_group_images(LOOSE_CODE, images)), is_linked=False)


def _check_containers(
    groups: Sequence[tuple[str, list[GpuImage]]], *, is_linked: bool
) -> list[ImageContainer]:
    """Each group is the section name and the images of one container."""
    damaged = damaged_images(groups, is_linked=is_linked)
    return [_with_component(ImageContainer(*g, d)) for g, d in zip(groups, damaged, strict=True)]


def damaged_images(
    groups: Sequence[tuple[str, list[GpuImage]]], *, is_linked: bool
) -> list[list[GpuImage]]:
    if not groups:
        return []
    all_images = [image for _, images in groups for image in images]
    states: dict[int, _HeaderState] = {}
    sizes = (image.unpacked_bytes for image in all_images if image.codec)
    largest = max((size for size in sizes if size <= MAX_IMAGE_BYTES), default=0)
    # Only the pages that an image fills take memory.
    with mmap.mmap(-1, largest + 1) as pages, memoryview(pages) as buffer:
        for section, images in groups:
            if not is_linked or section != fatbin.RELOCATABLE_SECTION:
                states |= zip(map(id, images), _check_headers(images, buffer), strict=True)
    # Neither vendor documents every format, so an unexpected header counts as damage only if
    # another image of the same kind has the expected one.
    known_kinds = {image.kind for image in all_images if states.get(id(image)) == "expected"}

    def is_damaged(image: GpuImage) -> bool:
        if states.get(id(image)) == "unexpected":
            return image.unpacked_bytes > 0 and image.kind in known_kinds
        return states.get(id(image)) == "undecodable"

    return [list(filter(is_damaged, images)) for _, images in groups]


def _read_groups(binary: elf.Elf) -> Iterator[tuple[str, list[GpuImage]]]:
    """Yield each container's section name and images."""
    for section in binary.sections:
        is_unbundled = section.name.startswith(offload_bundle.UNBUNDLED)
        fallback = partial(offload_bundle.unbundled, section.name) if is_unbundled else None
        if read_images := IMAGE_READERS.get(section.name, fallback):
            yield from _group_images(section.name, read_images(section.data))


def _group_images(section: str, found: Iterable[GpuImage]) -> Iterator[tuple[str, list[GpuImage]]]:
    images = list(islice(found, MAX_IMAGES + 1))
    if len(images) > MAX_IMAGES:
        raise images[0].stored.error(f"{section} has over {MAX_IMAGES:,} GPU images", 0)
    regions = (image.stored for image in images if image.stored.size)
    for first, second in pairwise(sorted(regions, key=attrgetter("start"))):
        if first.start + first.size > second.start:
            raise second.error("two GPU images overlap", 0)
    for _, siblings in groupby(images, key=attrgetter("container")):
        yield section, list(siblings)


def _check_headers(images: list[GpuImage], buffer: memoryview) -> list[_HeaderState]:
    if images[0].codec and not images[0].unpack_into:
        # The images share one compressed stream, which the runtime decodes completely.
        with suppress(FormatError):
            images[-1].content()
            return ["unchecked"] * len(images)
        return ["undecodable"] * len(images)
    return [_check_header(image, buffer) for image in images]


def _check_header(image: GpuImage, buffer: memoryview) -> _HeaderState:
    size = image.unpacked_bytes
    if image.kind not in _EXPECTED_HEADERS or (image.codec and size > MAX_IMAGE_BYTES):
        return "unchecked"
    if image.codec and image.unpack_into:
        with buffer[:size] as output:
            if image.unpack_into(output) != size:
                return "undecodable"
            header = bytes(output[:_HEADER_BYTES])
    else:
        header = image.unpack(_HEADER_BYTES)
    return "expected" if _EXPECTED_HEADERS[image.kind].search(header) else "unexpected"


def _with_component(container: ImageContainer) -> ImageContainer:
    # Only the smallest image is unpacked. Link-time IR comes last, as it does not show its names.
    sample = min(container.intact, key=lambda i: (i.kind == "lto", i.unpacked_bytes), default=None)
    return replace(container, component=kernel_component(sample.opening()) if sample else None)


def container_groups(units: Iterable[Sequence[ImageContainer]]) -> list[GpuContainers]:
    """Group containers by section, component and targets. A unit is an ELF file or a member."""
    counts: Counter[_GroupKey] = Counter()
    groups: dict[_GroupKey, dict[_TargetKey, list[GpuImage]]] = defaultdict(dict)
    for container in chain.from_iterable(map(_merge_by_source, units)):
        damaged = set(map(id, container.damaged))
        images = [image for image in container.images if image.unpacked_bytes]
        targets = [(image.arch, image.kind, id(image) in damaged) for image in images]
        key = container.section, container.component, frozenset(targets)
        counts[key] += 1
        for target, image in zip(targets, images, strict=True):
            groups[key].setdefault(target, []).append(image)
        if len(counts) > MAX_GROUPS:
            message = f"it has over {MAX_GROUPS:,} kinds of GPU container"
            raise container.images[0].stored.error(message, 0)
    return [
        GpuContainers(
            section=key[0],
            component=key[1],
            containers=counts[key],
            targets=[_summarize_target(*target, images) for target, images in by_target.items()],
        )
        for key, by_target in groups.items()
    ]


def _summarize_target(arch: str, kind: str, is_damaged: bool, images: list[GpuImage]) -> GpuTarget:
    return GpuTarget(
        arch=arch,
        kind=kind,
        images=len(images),
        bytes=sum(image.stored.size for image in images),
        is_damaged=is_damaged,
        is_too_large=any(i.codec and i.unpacked_bytes > MAX_IMAGE_BYTES for i in images),
    )


def _merge_by_source(containers: Sequence[ImageContainer]) -> Iterator[ImageContainer]:
    """Merge LLVM's offload binaries and unbundled sections: each is one target of one source."""
    bundled = (offload_bundle.SECTION, *fatbin.SECTIONS, LOOSE_CODE)
    yield from (container for container in containers if container.section in bundled)
    others = (container for container in containers if container.section not in bundled)
    by_vendor = defaultdict(list)
    for container in others:
        by_vendor[container.images[0].kind == "sycl"].append(container)
    for parts in by_vendor.values():
        images = [image for part in parts for image in part.images]
        damaged = [image for part in parts for image in part.damaged]
        yield replace(parts[0], images=images, damaged=damaged)
