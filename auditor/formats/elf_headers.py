"""Unpack ELF's file, section and program headers, a whole table at a time."""

import struct
from functools import cache
from typing import NamedTuple

from auditor.formats.region import Region

MAX_HEADERS = 1_000_000
SECTION_KINDS = {
    0: "SHT_NULL",
    1: "SHT_PROGBITS",
    2: "SHT_SYMTAB",
    3: "SHT_STRTAB",
    4: "SHT_RELA",
    6: "SHT_DYNAMIC",
    7: "SHT_NOTE",
    8: "SHT_NOBITS",
    9: "SHT_REL",
    11: "SHT_DYNSYM",
    18: "SHT_SYMTAB_SHNDX",
    19: "SHT_RELR",
    0x6FFFFFFD: "SHT_GNU_verdef",
    0x6FFFFFFE: "SHT_GNU_verneed",
    0x6FFFFFFF: "SHT_GNU_versym",
}
"""The kinds that mpiaudit tells apart. Any other is known by its number."""
_COMMON_MACHINES = {21: "ppc64", 62: "x86_64", 183: "aarch64"}
_BITS, _ORDERS = {1: 32, 2: 64}, {1: "<", 2: ">"}
_EXTENDED = 0xFFFF


class FileHeader(NamedTuple):
    bits: int
    order: str
    """The byte order, as `struct` writes it."""
    kind: int
    machine: int
    program_offset: int
    section_offset: int
    size: int
    program_size: int
    program_count: int
    section_size: int
    section_count: int
    names_index: int


class SectionHeader(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int


def read_headers(file: Region) -> tuple[FileHeader, list[SectionHeader], list[Segment]]:
    """The counts in the file header are the real ones, even where they did not fit there."""
    start = file.read(0, 52, "the ELF header")
    bits, order = _BITS.get(start[4]), _ORDERS.get(start[5])
    if not (bits and order):
        raise file.error("the ELF headers are damaged (unknown class or byte order)", 0)
    layout = _layout(order + ("16xHH12xQQ4x6H" if bits == 64 else "16xHH8xII4x6H"))
    header = FileHeader(bits, order, *file.unpack(layout, 0, "the ELF header"))
    file.part(0, header.size, "the ELF header")
    # The first section header contains the numbers that are too large for the ELF header.
    for first in _section_headers(file, header, 1 if header.section_offset else 0):
        header = header._replace(
            section_count=header.section_count or first.size,
            names_index=first.link if header.names_index == _EXTENDED else header.names_index,
            program_count=first.info if header.program_count == _EXTENDED else header.program_count,
        )
    count = header.section_count if header.section_offset else 0
    return header, _section_headers(file, header, count), _segments(file, header)


def _section_headers(file: Region, header: FileHeader, count: int) -> list[SectionHeader]:
    fields = header.order + ("IIQQQQII16x" if header.bits == 64 else "8I8x")
    rows = _table(file, fields, header.section_offset, header.section_size, count, "section")
    return list(map(SectionHeader._make, rows))


def _segments(file: Region, header: FileHeader) -> list[Segment]:
    fields = header.order + ("IIQQ8xQQQ" if header.bits == 64 else "III4xIIII")
    rows = _table(
        file, fields, header.program_offset, header.program_size, header.program_count, "program"
    )
    if header.bits == 32:
        rows = [(row[0], row[5], *row[1:5], row[6]) for row in rows]
    return list(map(Segment._make, rows))


def _table(
    file: Region, fields: str, offset: int, size: int, count: int, kind: str
) -> list[tuple[int, ...]]:
    if not count:
        return []
    table, spare = (
        file.part(offset, count * size, f"the {kind} header"),
        size - _layout(fields).size,
    )
    if spare < 0 or count > MAX_HEADERS:
        raise table.error(f"the size or number of {kind} headers is invalid", 0)
    return list(struct.iter_unpack(f"{fields}{spare}x", table.read_all(f"the {kind} header")))


@cache
def _layout(fields: str) -> struct.Struct:
    return struct.Struct(fields)


@cache
def machine_name(number: int) -> str:
    if number in _COMMON_MACHINES:
        return _COMMON_MACHINES[number]
    # Importing this takes longer than most audits of one file.
    from elftools.elf.enums import ENUM_E_MACHINE

    names = {value: name for name, value in ENUM_E_MACHINE.items() if isinstance(value, int)}
    return names.get(number, str(number)).removeprefix("EM_").lower()
