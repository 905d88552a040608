"""A file's GPU images by container: whose kernels each holds, and which can be decoded."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice, pairwise
from operator import attrgetter

from auditor.formats import elf, fatbin, llvm_offloading, offload
from auditor.formats.gpu_image import LARGEST_UNPACKED, GpuImage
from auditor.formats.region import FormatError
from auditor.inventory.components import kernel_owner
from auditor.inventory.facts import GpuContainers, GpuTarget, backend_of_kind

IMAGE_READERS = {
    offload.SECTION: offload.images,
    llvm_offloading.SECTION: llvm_offloading.images,
    **dict.fromkeys(fatbin.SECTIONS, fatbin.images),
}
MOST_IMAGES, MOST_GROUPS = 1_000_000, 1000
_START_BYTES, _ELF = 4096, b"\x7fELF"
_STARTS = {
    "cubin": re.compile(rb"\A\x7fELF"),
    "amdgpu": re.compile(rb"\A(\x7fELF|BC\xc0\xde)"),
    "ptx": re.compile(rb"\A\x7fELF|\.version\s|\A\s*//"),
}
_TargetKey = tuple[str, str, bool]
_GroupKey = tuple[str, str | None, frozenset[_TargetKey]]


@dataclass(frozen=True)
class Container:
    """The images that one source file was compiled to."""

    section: str
    images: list[GpuImage]
    damaged: list[GpuImage]
    component: str | None

    @property
    def intact(self) -> list[GpuImage]:
        damaged = set(map(id, self.damaged))
        return [image for image in self.images if id(image) not in damaged]


def containers_in(binary: elf.Elf) -> list[Container]:
    groups = list(_groups(binary))
    openings = [list(_openings(images)) for _, images in groups]
    # Neither vendor documents every form, so a start is wrong only where another is as expected.
    recognised = {
        image.kind
        for (_, images), starts in zip(groups, openings, strict=True)
        for image, is_expected in zip(images, starts, strict=True)
        if is_expected
    }
    containers = []
    for (section, images), starts in zip(groups, openings, strict=True):
        damaged = [
            image
            for image, is_expected in zip(images, starts, strict=True)
            if is_expected is None
            or (image.kind in recognised and image.unpacked_bytes and not is_expected)
        ]
        container = Container(section, images, damaged, None)
        containers.append(replace(container, component=_component(container.intact)))
    return containers


def _groups(binary: elf.Elf) -> Iterator[tuple[str, list[GpuImage]]]:
    for section in binary.sections:
        is_unbundled = section.name.startswith(offload.UNBUNDLED)
        read = partial(offload.unbundled, section.name) if is_unbundled else None
        if read_images := IMAGE_READERS.get(section.name, read):
            images = list(islice(read_images(section.data), MOST_IMAGES + 1))
            if len(images) > MOST_IMAGES:
                raise section.data.error(f"{section.name} has over {MOST_IMAGES:,} GPU images", 0)
            _check_apart(images)
            for _, siblings in groupby(images, key=attrgetter("container")):
                yield section.name, list(siblings)


def _openings(images: list[GpuImage]) -> Iterator[bool | None]:
    """For each, whether it starts as its kind does, or None if it cannot be decoded."""
    if images[0].codec and backend_of_kind(images[0].kind) == "rocm":
        # One stream holds them all, and the runtime decodes all of it.
        is_intact = _start(images[-1]) is not None
        yield from (True if is_intact else None for _ in images)
        return
    for image in images:
        start, expected = _start(image), _STARTS.get(image.kind)
        yield None if start is None else bool(expected and expected.search(start))


def _start(image: GpuImage) -> bytes | None:
    if not image.codec:
        return image.unpack(_START_BYTES)
    if image.kind not in _STARTS or image.unpacked_bytes > LARGEST_UNPACKED:
        return _ELF
    with suppress(FormatError):
        if image.codec != "other" and len(content := image.content()) == image.unpacked_bytes:
            return content[:_START_BYTES]
    return None


def _component(images: list[GpuImage]) -> str | None:
    # Only the cheapest is unpacked. Link-time IR does not show its names.
    sample = min(images, key=lambda each: (each.kind == "lto", each.unpacked_bytes), default=None)
    return kernel_owner(sample.opening()) if sample else None


def container_groups(units: Iterable[Sequence[Container]]) -> list[GpuContainers]:
    """Those of each ELF file, or of each member of an archive, by what they hold."""
    counts: Counter[_GroupKey] = Counter()
    sizes: dict[_GroupKey, dict[_TargetKey, list[int]]] = defaultdict(lambda: defaultdict(list))
    for container in (each for unit in units for each in _by_source(unit)):
        damaged = set(map(id, container.damaged))
        images = [
            ((i.arch, i.kind, id(i) in damaged), i) for i in container.images if i.unpacked_bytes
        ]
        key = container.section, container.component, frozenset(target for target, _ in images)
        counts[key] += bool(images)
        for target, image in images:
            sizes[key][target].append(image.stored.size)
        if len(counts) > MOST_GROUPS:
            raise container.images[0].stored.error(
                f"it has over {MOST_GROUPS:,} kinds of GPU container", 0
            )
    return [
        GpuContainers(
            section=key[0],
            component=key[1],
            containers=counts[key],
            targets=[
                GpuTarget(arch=arch, kind=kind, images=len(each), bytes=sum(each), is_damaged=bad)
                for (arch, kind, bad), each in targets.items()
            ],
        )
        for key, targets in sizes.items()
    ]


def _by_source(containers: Sequence[Container]) -> Iterator[Container]:
    """LLVM's offload binaries and unbundled sections hold one target each, of the same source."""
    bundled = (offload.SECTION, *fatbin.SECTIONS)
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
