"""The raw headers of a 64-bit little-endian ELF file, in a form that can be written back."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from auditor.formats import slim_note
from auditor.formats.elf import Elf
from auditor.formats.layout import Layout, RefusalError

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QQq")
DYNAMIC_TAG = struct.Struct("<QQ")
ADDRESS = struct.Struct("<Q")

ET_REL, ET_DYN = 1, 3
PT_LOAD, PT_DYNAMIC, PT_PHDR = 1, 2, 6
PF_X, PF_W = 1, 2
SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_RELA, SHT_DYNAMIC, SHT_NOTE = 0, 1, 2, 4, 6, 7
SHT_NOBITS, SHT_DYNSYM, SHT_RELR = 8, 11, 19
SHF_ALLOC, SHF_EXECINSTR, _SHF_EXCLUDE = 0x2, 0x4, 0x80000000
STT_SECTION, STT_TLS = 3, 6
TABLE_TAGS: dict[int, int | None] = {
    4: None,  # DT_HASH
    5: 10,  # DT_STRTAB
    6: None,  # DT_SYMTAB
    7: 8,  # DT_RELA
    23: 2,  # DT_JMPREL
    36: 35,  # DT_RELR
    0x6FFFFEF5: None,  # DT_GNU_HASH
    0x6FFFFFF0: None,  # DT_VERSYM
    0x6FFFFFFC: None,  # DT_VERDEF
    0x6FFFFFFE: None,  # DT_VERNEED
}
"""The dynamic tags that point to the loader's tables, each with the tag of its size."""
_SHN_LORESERVE = 0xFF00
_UNSUPPORTED_SECTIONS = {
    9: "REL relocations",
    18: "extended section indexes",
    0x40000014: "CREL relocations",
    **dict.fromkeys((0x60000001, 0x60000002, 0x6FFFFF00), "Android's packed relocations"),
    0x70000004: "signed-pointer relocations",
}
_MAX_ALIGNMENT = 1 << 30


class Header(NamedTuple):
    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    phoff: int
    shoff: int
    flags: int
    ehsize: int
    phentsize: int
    phnum: int
    shentsize: int
    shnum: int
    shstrndx: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def stored_size(self) -> int:
        return 0 if self.type in (SHT_NULL, SHT_NOBITS) else self.size

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & SHF_ALLOC)


class Symbol(NamedTuple):
    name_offset: int
    info: int
    other: int
    section: int
    value: int
    size: int

    @property
    def type(self) -> int:
        return self.info & 0xF

    @property
    def is_local(self) -> bool:
        return not self.info >> 4


class Tables:
    """Headers that `read_elf` has already checked against the file's size."""

    def __init__(self, elf: Elf) -> None:
        if elf.bits != 64 or not elf.is_little_endian:
            raise RefusalError("it is not a 64-bit little-endian file")
        self.elf, self.file = elf, elf.file
        self.header = header = Header(*elf.file.unpack(HEADER, 0, "the ELF header"))
        if not 0 < header.shstrndx < header.shnum < _SHN_LORESERVE or header.phnum == 0xFFFF:
            raise RefusalError("it has too many sections or segments")
        if header.shentsize != SECTION.size or (header.phnum and header.phentsize != SEGMENT.size):
            raise RefusalError("its headers have an unusual size")
        segments = self.file.read(header.phoff, header.phnum * SEGMENT.size, "the program headers")
        sections = self.file.read(header.shoff, header.shnum * SECTION.size, "the section headers")
        self.segments = [Segment(*fields) for fields in SEGMENT.iter_unpack(segments)]
        self.sections = [Section(*fields) for fields in SECTION.iter_unpack(sections)]
        self.names = [section.name for section in elf.sections]
        for section in self.sections:
            if section.type in _UNSUPPORTED_SECTIONS:
                raise RefusalError(f"it has {_UNSUPPORTED_SECTIONS[section.type]}")
            if section.alignment > _MAX_ALIGNMENT or section.link >= header.shnum:
                raise self.file.error("a section header is damaged", header.shoff)
        if self.sections[header.shstrndx].is_loaded:
            raise RefusalError("its section names are loaded into memory")

    def indexes(self, *types: int) -> list[int]:
        return [index for index, section in enumerate(self.sections) if section.type in types]

    def records(self, index: int, layout: struct.Struct) -> bytes:
        return self.elf.sections[index].data.read_records(layout.size, self.names[index])

    def symbols_in(self, table: int, sections: set[int]) -> Iterator[tuple[int, Symbol]]:
        """Yield the number and entry of each symbol that is defined in one of the sections."""
        entries = self.records(table, SYMBOL)
        for number, (section,) in enumerate(struct.iter_unpack("<6xH16x", entries)):
            if section in sections:
                yield number, Symbol(*SYMBOL.unpack_from(entries, number * SYMBOL.size))

    def symbol(self, table: int, number: int) -> Symbol:
        entries = self.elf.sections[table].data
        return Symbol(*entries.unpack(SYMBOL, number * SYMBOL.size, "a relocation's symbol"))

    def symbol_name_starts(self, table: int, symbol: Symbol, prefix: bytes) -> bool:
        names = self.elf.sections[self.sections[table].link].data
        return names.peek(symbol.name_offset, len(prefix)) == prefix

    def segment_of(self, address: int, size: int) -> Segment:
        for segment in self.segments:
            if (
                segment.type == PT_LOAD
                and 0 <= address - segment.address <= segment.file_size - size
            ):
                return segment
        raise self.file.error(f"no segment loads address {address:#x}", self.header.phoff)

    def offset_of(self, address: int, size: int) -> int:
        """Return the file offset that the loader maps to the address."""
        segment = self.segment_of(address, size)
        return address - segment.address + segment.offset

    def end_of_content(self, skipped: tuple[int, ...] = ()) -> int:
        sections = (s for index, s in enumerate(self.sections) if index not in skipped)
        ends = [section.offset + section.size for section in sections if section.stored_size]
        ends += (segment.offset + segment.file_size for segment in self.segments)
        return max([*ends, HEADER.size, self.header.phoff + self.header.phnum * SEGMENT.size])

    @property
    def replaced_sections(self) -> tuple[int, ...]:
        """The sections that `finish` writes: the names, and the note of an earlier slimming."""
        notes = [index for index, name in enumerate(self.names) if name == slim_note.SECTION]
        return self.header.shstrndx, *(i for i in notes[:1] if not self.sections[i].is_loaded)

    def finish(self, output: Layout, header: Header, sections: list[Section], note: bytes) -> None:
        """Append the note, the section names and the section headers, and write the ELF header."""
        names_index, *old_note = self.replaced_sections
        names = self.elf.sections[names_index].data.read_all("the section names")
        # A program that is linked with a slimmed object was not slimmed itself.
        flags = _SHF_EXCLUDE if header.type == ET_REL else 0
        offset = output.append(note, 4)
        entry = Section(len(names), SHT_NOTE, flags, 0, offset, len(note), 0, 0, 4, 0)
        if old_note:
            sections[old_note[0]] = entry._replace(name_offset=sections[old_note[0]].name_offset)
        else:
            sections.append(entry)
            names += slim_note.SECTION.encode() + b"\0"
        if len(sections) >= _SHN_LORESERVE:
            raise RefusalError("it would have too many sections")
        offset = output.append(names)
        sections[names_index] = sections[names_index]._replace(offset=offset, size=len(names))
        offset = output.append(b"".join(SECTION.pack(*section) for section in sections), 8)
        output.put(0, HEADER.pack(*header._replace(shoff=offset, shnum=len(sections))))
