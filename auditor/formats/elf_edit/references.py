"""Find what refers to each GPU container. Only one that wrappers alone refer to may change."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from auditor.formats.elf_edit.code_scan import ARM_PAGE, code_references
from auditor.formats.elf_edit.containers import GpuSections, Wrapper
from auditor.formats.elf_edit.tables import (
    ADDRESS,
    ET_REL,
    RELOCATION,
    SHT_DYNSYM,
    SHT_RELA,
    SHT_RELR,
    SHT_SYMTAB,
    STT_SECTION,
    STT_TLS,
    Tables,
)
from auditor.formats.gpu.fatbin import RELOCATABLE_SECTION
from auditor.formats.layout import RefusalError

WRAPPER_SECTIONS = (".nvFatBinSegment", ".hipFatBinSegment")
_WRAPPER_MAGICS = (struct.pack("<I", 0x466243B1), struct.pack("<I", 0x48495046))
# A wrapper has a magic number, a version, and then the pointer.
_POINTER_OFFSET = 8
# A guess counts only if it leads to a container's magic number or size.
_CONTAINER_HEADER_BYTES = 16
_RELATIVE_RELOCATION = {"x86_64": 8, "aarch64": 1027}
# Clang names a bundle so that the wrappers in other objects can refer to it.
_HIP_SYMBOL = b"__hip_fatbin"


class Pointer(NamedTuple):
    address: int
    target: int
    relocation: tuple[int, int] | None
    is_symbolic: bool = False


def follow_relocations(gpu: GpuSections) -> None:
    """Give each container its wrappers, and freeze those that other data points to."""
    if gpu.tables.header.type == ET_REL:
        _follow_object_relocations(gpu)
    else:
        _follow_dynamic_relocations(gpu)
    for container in gpu:
        if not container.wrappers:
            container.freeze("no wrapper refers to it")


def follow_symbols(gpu: GpuSections) -> None:
    tables = gpu.tables
    for table in tables.indexes(SHT_SYMTAB if tables.header.type == ET_REL else SHT_DYNSYM):
        for _, symbol in tables.symbols_in(table, set(gpu.by_section)):
            if symbol.is_local or symbol.type == STT_SECTION:
                continue
            container = gpu.container_at(symbol.section, symbol.value)
            if container and tables.symbol_name_starts(table, symbol, _HIP_SYMBOL):
                container.is_pinned = True
            elif container and not tables.symbol_name_starts(table, symbol, b"__start_"):
                container.freeze("it is exported")
            else:
                gpu.freeze_section(symbol.section, "the bounds of its section are exported")


def follow_code(gpu: GpuSections) -> None:
    sections = [gpu.tables.sections[index] for index in gpu.by_section]
    targets = range(min(s.address for s in sections), max(s.address + s.size for s in sections))
    headers = {c.address + offset for c in gpu for offset in range(_CONTAINER_HEADER_BYTES)}
    pages = set()
    for address, kind in code_references(gpu.tables, targets):
        if kind == "page":
            pages.add(address)
        elif address in headers or (kind == "address" and address in targets):
            _freeze_at(gpu, address, "host code refers to it")
    for container in gpu if pages else ():
        section, end = (
            gpu.tables.sections[container.section],
            container.address + container.data.size,
        )
        for page in pages.intersection(range(container.address & -ARM_PAGE, end, ARM_PAGE)):
            # A page at either end of the section is shared with other data, which code does use.
            if 0 <= page - section.address <= section.size - ARM_PAGE:
                container.freeze("host code refers to it")
            container.is_pinned = True


def _freeze_at(gpu: GpuSections, address: int, reason: str) -> None:
    if (index := gpu.section_at(address)) is None:
        return
    # Code can walk a section with a name like this one, from the linker's __start_ symbol.
    is_walkable = gpu.tables.names[index] == RELOCATABLE_SECTION
    container = gpu.container_at(index, address)
    if not container or (is_walkable and address == gpu.tables.sections[index].address):
        gpu.freeze_section(index, reason)
    else:
        container.freeze(reason)


def _is_wrapper(tables: Tables, section: int, offset: int) -> bool:
    data = tables.elf.sections[section].data
    return (
        tables.names[section] in WRAPPER_SECTIONS
        and _POINTER_OFFSET <= offset <= data.size - ADDRESS.size
        and data.peek(offset - _POINTER_OFFSET, 4) in _WRAPPER_MAGICS
    )


def _follow_object_relocations(gpu: GpuSections) -> None:
    tables = gpu.tables
    in_gpu_code = {
        (table, number): symbol
        for table in tables.indexes(SHT_SYMTAB)
        for number, symbol in tables.symbols_in(table, set(gpu.by_section))
    }
    for index in tables.indexes(SHT_RELA):
        table, patched = tables.sections[index].link, tables.sections[index].info
        if patched >= len(tables.sections):
            raise tables.file.error("a section header is damaged", tables.header.shoff)
        if patched in gpu.by_section:
            gpu.freeze_section(patched, "the linker patches its section")
        entries = RELOCATION.iter_unpack(tables.records(index, RELOCATION))
        for number, (offset, info, addend) in enumerate(entries):
            if not (symbol := in_gpu_code.get((table, info >> 32))):
                continue
            container = gpu.container_at(symbol.section, target := symbol.value + addend)
            if container and container.address == target and _is_wrapper(tables, patched, offset):
                relocation = index, number * RELOCATION.size
                container.wrappers.append(Wrapper(patched, offset, relocation))
            else:
                # An addend may be biased, so it does not show which container is meant.
                gpu.freeze_section(symbol.section, "host code or data refers to it")


def _follow_dynamic_relocations(gpu: GpuSections) -> None:
    tables = gpu.tables
    holders = [(i, s) for i, s in enumerate(tables.sections) if tables.names[i] in WRAPPER_SECTIONS]
    for pointer in dynamic_pointers(tables):
        if gpu.section_at(pointer.address) is not None:
            raise RefusalError("the loader patches its GPU code")
        if (index := gpu.section_at(pointer.target)) is None:
            continue
        container = gpu.container_at(index, pointer.target)
        places = ((number, pointer.address - section.address) for number, section in holders)
        place = next((place for place in places if _is_wrapper(tables, *place)), None)
        if container and place and container.address == pointer.target:
            container.wrappers.append(Wrapper(*place, pointer.relocation))
            container.is_pinned |= pointer.is_symbolic
        else:
            _freeze_at(gpu, pointer.target, "host data refers to it")


def dynamic_pointers(tables: Tables) -> Iterator[Pointer]:
    """Yield each pointer into the file itself that the loader sets."""
    if not (relative := _RELATIVE_RELOCATION.get(tables.elf.machine)):
        raise RefusalError(f"references to GPU code cannot be traced in {tables.elf.machine} code")
    for index in tables.indexes(SHT_RELA):
        if not tables.sections[index].is_loaded:
            raise RefusalError("it was linked with --emit-relocs")
        entries = RELOCATION.iter_unpack(tables.records(index, RELOCATION))
        for number, (address, info, addend) in enumerate(entries):
            if info == relative:
                yield Pointer(address, addend, (index, number * RELOCATION.size))
            elif info >> 32:
                symbol = tables.symbol(tables.sections[index].link, info >> 32)
                if symbol.section and symbol.type != STT_TLS:
                    yield Pointer(address, symbol.value + addend, None, is_symbolic=True)
    for index in tables.indexes(SHT_RELR):
        for address in _packed_addresses(tables.records(index, ADDRESS)):
            (target,) = tables.file.unpack(ADDRESS, tables.offset_of(address, 8), "a pointer")
            yield Pointer(address, target, None)


def _packed_addresses(table: bytes) -> Iterator[int]:
    """An even RELR entry is an address, and an odd one is a bitmap of the next 63 words."""
    following = 0
    for (entry,) in ADDRESS.iter_unpack(table):
        if entry & 1:
            yield from (following + 8 * bit for bit in range(63) if entry >> bit + 1 & 1)
            following += 8 * 63
        else:
            yield entry
            following = entry + 8
