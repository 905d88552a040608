"""Read ELF symbol tables in bulk."""

import struct
from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

from auditor.formats.elf import Elf, Section
from auditor.formats.strings import Strings

_MAX_CONTENT_BYTES = 1 << 16
_FIRST_RESERVED_INDEX, _EXTENDED_INDEX = 0xFF00, 0xFFFF
_TYPE_MASK, _FUNCTION, _THREAD_LOCAL = 0xF, 2, 6
_LOCAL, _HIDDEN_VISIBILITIES = 0, (1, 2)


class Symbol(NamedTuple):
    offset: int
    """The offset from the start of the outermost file."""
    size: int
    name: bytes
    section: int


# This is four times faster than calling the class.
_new_symbol = partial(tuple.__new__, Symbol)


class Definition(NamedTuple):
    name: bytes
    is_function: bool
    is_exported: bool


def has_full_table(elf: Elf) -> bool:
    """Check for a .symtab. A stripped file has only its dynamic symbols."""
    return any(section.kind == "SHT_SYMTAB" and section.data.size for section in elf.sections)


def symbols(elf: Elf, debug_file: Elf | None = None) -> Iterator[Symbol]:
    """Yield every symbol and alias that occupies bytes in the file, clipped to its section."""
    sections: list[Section | None] = list(elf.sections)
    if debug_file:
        matching = {(section.name, section.address): section for section in elf.sections}
        sections = [matching.get((other.name, other.address)) for other in debug_file.sections]
    extents = {
        index: (section.data.start, section.address, section.data.size)
        for index, section in enumerate(sections)
        if section
    }
    is_arm = elf.machine == "arm"
    for name, (_, info, _, index, address, size) in _read_entries(debug_file or elf):
        if index not in extents:
            continue
        offset, base, section_size = extents[index]
        if is_arm and info & _TYPE_MASK == _FUNCTION:
            address &= ~1  # The lowest bit marks Thumb code.
        # A thread-local symbol's value is an offset even in a linked file.
        start = address if info & _TYPE_MASK == _THREAD_LOCAL else address - base
        if 0 <= start < section_size:
            size = size if start + size <= section_size else section_size - start
            yield _new_symbol((offset + start, size, name, index))


def definitions(elf: Elf) -> Iterator[Definition]:
    for name, (_, info, other, *_) in _read_entries(elf):
        is_exported = info >> 4 != _LOCAL and other & 3 not in _HIDDEN_VISIBILITIES
        yield Definition(name, info & _TYPE_MASK == _FUNCTION, is_exported)


def symbol_contents(elf: Elf, names: Collection[str]) -> dict[str, bytes]:
    """Return the bytes stored at each of the named symbols that the file defines."""
    if not (wanted := {name.encode() for name in names}):
        return {}
    contents = {}
    for name, (*_, index, address, size) in _read_entries(elf, wanted):
        if name in wanted and 0 < index < len(elf.sections):
            section = elf.sections[index]
            if address >= section.address:
                length = min(size, _MAX_CONTENT_BYTES)
                contents[name.decode()] = section.data.peek(address - section.address, length)
    return contents


def _read_entries(elf: Elf, wanted: Collection[bytes] = ()) -> list[tuple[bytes, tuple[int, ...]]]:
    """Pair each sized symbol's name with st_name, st_info, st_other, section, address and size.

    As a shortcut, list nothing if `wanted` lists names and the file contains none of them.
    """
    kind = "SHT_SYMTAB" if has_full_table(elf) else "SHT_DYNSYM"
    table_index = next((n for n, section in enumerate(elf.sections) if section.kind == kind), None)
    if table_index is None:
        return []
    table = elf.sections[table_index]
    names = Strings.read(elf.sections[table.link].data)
    if wanted and not any(name in names.text for name in wanted):
        return []
    is_64_bit = elf.bits == 64
    layout = struct.Struct(elf.struct_order + ("IBBHQQ" if is_64_bit else "IIIBBH"))
    entries = table.data.read_records(layout.size, table.name)
    extended = _extended_indexes(elf, table_index)
    rows = list(layout.iter_unpack(entries))
    if not is_64_bit:
        rows = [(name, info, other, index, at, size) for name, at, size, info, other, index in rows]
    for position in [n for n, row in enumerate(rows) if row[3] >= _FIRST_RESERVED_INDEX]:
        is_listed = rows[position][3] == _EXTENDED_INDEX and position < len(extended)
        row, index = rows[position], extended[position] if is_listed else 0
        rows[position] = (*row[:3], index, *row[4:])
    rows = [row for row in rows if row[5] and row[3]]
    return list(zip(names.all_at([row[0] for row in rows]), rows, strict=True))


def _extended_indexes(elf: Elf, table_index: int) -> tuple[int, ...]:
    """An object with over 65,279 sections stores its symbols' section indexes separately."""
    for section in elf.sections:
        if section.kind == "SHT_SYMTAB_SHNDX" and section.link == table_index:
            indexes = section.data.read_records(4, section.name)
            return struct.unpack(f"{elf.struct_order}{len(indexes) // 4}I", indexes)
    return ()
