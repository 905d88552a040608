"""The GPU containers of an ELF file, with what refers to each and where it will go."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from auditor.formats.elf_edit.tables import SHT_PROGBITS, Symbol, Tables
from auditor.formats.gpu import fatbin, offload_bundle
from auditor.formats.gpu.image import GpuImage
from auditor.formats.layout import Layout, round_up
from auditor.formats.region import Region

READERS = {
    offload_bundle.SECTION: offload_bundle.containers,
    **dict.fromkeys(fatbin.SECTIONS, fatbin.containers),
}
_MAX_CONTAINERS = 1_000_000


class Wrapper(NamedTuple):
    """The pointer in a record that start-up code registers with the GPU's runtime."""

    section: int
    offset: int
    relocation: tuple[int, int] | None
    """The section and offset of the RELA entry that sets the pointer, if one does."""


@dataclass(eq=False)
class Container:
    section: int
    address: int
    """In an object, the offset in the section."""
    data: Region
    images: list[GpuImage]
    wrappers: list[Wrapper] = field(default_factory=list)
    is_pinned: bool = False
    """Whether its address must stay."""
    frozen_because: str | None = None
    """Why its content must stay too: whatever refers to it may know its length."""

    def __post_init__(self) -> None:
        self.kept, self.content, self.new_address = self.images, Layout.of(self.data), self.address
        self.kept_sizes = [image.stored.size for image in self.images]

    @property
    def new_end(self) -> int:
        return self.new_address + self.content.size

    def freeze(self, reason: str) -> None:
        self.is_pinned, self.frozen_because = True, self.frozen_because or reason

    def move(self, symbol: Symbol) -> Symbol:
        distance = min(symbol.value - self.address, self.content.size)
        size = min(symbol.size, self.content.size - distance)
        return symbol._replace(value=self.new_address + distance, size=size)


class GpuSections:
    """The containers of each GPU section, in the order of their addresses."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.by_section: dict[int, list[Container]] = {}
        for index, section in enumerate(tables.elf.sections):
            if section.name in READERS and tables.sections[index].type == SHT_PROGBITS:
                start = section.address - section.data.start
                found = islice(READERS[section.name](section.data), _MAX_CONTAINERS)
                containers = [Container(index, start + c.start, c, list(i)) for c, i in found]
                if len(containers) == _MAX_CONTAINERS:
                    raise section.data.error(f"{section.name} has too many containers", 0)
                if containers:
                    self.by_section[index] = containers

    def __iter__(self) -> Iterator[Container]:
        return (container for containers in self.by_section.values() for container in containers)

    def section_at(self, address: int) -> int | None:
        for index in self.by_section:
            if (
                0
                <= address - self.tables.sections[index].address
                < self.tables.sections[index].size
            ):
                return index
        return None

    def container_at(self, section: int, address: int) -> Container | None:
        containers = self.by_section[section]
        count = bisect_right(containers, address, key=lambda container: container.address)
        last = containers[count - 1]
        return last if count and address < last.address + last.data.size else None

    def freeze_section(self, section: int, reason: str) -> None:
        for container in self.by_section[section]:
            container.freeze(reason)

    def pack(self) -> None:
        """Move the containers to the front of their sections, around those that are pinned."""
        for index, containers in self.by_section.items():
            section = self.tables.sections[index]
            cursor, pinned = section.address, deque(c for c in containers if c.is_pinned)
            for container in (container for container in containers if not container.is_pinned):
                alignment = math.gcd(container.address, max(section.alignment, 8))
                size = container.content.size
                while pinned and round_up(cursor, alignment) + size > pinned[0].address:
                    cursor = max(cursor, pinned.popleft().new_end)
                container.new_address = round_up(cursor, alignment)
                cursor = container.new_end
