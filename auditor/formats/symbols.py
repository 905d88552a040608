"""ELF symbol tables, unpacked in bulk: pyelftools is a hundred times slower on them."""

import struct
from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

from auditor.formats.elf import Elf, Section
from auditor.formats.strings import Strings

_LONGEST_TEXT = 1 << 16
_RESERVED_INDEXES, _EXTENDED_INDEX = 0xFF00, 0xFFFF
_TYPE_MASK, _FUNCTION, _THREAD_LOCAL = 0xF, 2, 6
_LOCAL, _UNSEEN_OUTSIDE = 0, (1, 2)


class Symbol(NamedTuple):
    offset: int
    """From the start of the outermost file."""
    size: int
    name: bytes
    section: int


# A quarter of the time that calling the class takes.
_new_symbol = partial(tuple.__new__, Symbol)


class Definition(NamedTuple):
    name: bytes
    is_function: bool
    is_exported: bool


def has_full_table(elf: Elf) -> bool:
    """A stripped file keeps only its exports."""
    return any(section.kind == "SHT_SYMTAB" and section.data.size for section in elf.sections)


def symbols(elf: Elf, debug_file: Elf | None = None) -> Iterator[Symbol]:
    """Those that take room in the file, cut to their sections. Aliases come one by one."""
    source = debug_file or elf
    by_place = {(section.name, section.address): section for section in elf.sections}
    homes: list[Section | None] = list(elf.sections)
    if debug_file:
        homes = [by_place.get((section.name, section.address)) for section in debug_file.sections]
    places = {
        index: (home.data.start, home.address, home.data.size)
        for index, home in enumerate(homes)
        if home
    }
    is_arm = elf.machine == "arm"
    for name, info, _, index, address, size in _entries(source):
        if index not in places:
            continue
        offset, base, room = places[index]
        if is_arm and info & _TYPE_MASK == _FUNCTION:
            address &= ~1  # The lowest bit marks Thumb code.
        # A thread-local symbol's value is an offset even in a linked file.
        start = address if info & _TYPE_MASK == _THREAD_LOCAL else address - base
        if 0 <= start < room:
            size = size if start + size <= room else room - start
            yield _new_symbol((offset + start, size, name, index))


def definitions(elf: Elf) -> Iterator[Definition]:
    for name, info, other, *_ in _entries(elf):
        is_exported = info >> 4 != _LOCAL and other & 3 not in _UNSEEN_OUTSIDE
        yield Definition(name, info & _TYPE_MASK == _FUNCTION, is_exported)


def symbol_contents(elf: Elf, names: Collection[str]) -> dict[str, bytes]:
    """What the file holds at each of these symbols that it defines."""
    wanted = {name.encode() for name in names}
    contents = {}
    for name, _, _, index, address, size in _entries(elf, wanted) if wanted else ():
        if name in wanted and 0 < index < len(elf.sections):
            home = elf.sections[index]
            if address >= home.address:
                text = home.data.peek(address - home.address, min(size, _LONGEST_TEXT))
                contents[name.decode()] = text
    return contents


def _entries(
    elf: Elf, wanted: Collection[bytes] = ()
) -> Iterator[tuple[bytes, int, int, int, int, int]]:
    """Of each with a size: name, type and binding, visibility, section, address and size.

    Nothing at all if names are `wanted` and the file has none of them.
    """
    kind = "SHT_SYMTAB" if has_full_table(elf) else "SHT_DYNSYM"
    number = next((n for n, section in enumerate(elf.sections) if section.kind == kind), None)
    if number is None:
        return
    table, order = elf.sections[number], elf.struct_order
    names = Strings.of(elf.sections[table.link].data)
    if wanted and not any(name in names.text for name in wanted):
        return
    is_wide = elf.bits == 64
    layout = struct.Struct(order + ("IBBHQQ" if is_wide else "IIIBBH"))
    entries = table.data.records(layout.size, table.name)
    extended = _extended_indexes(elf, number, order)
    for position, fields in enumerate(layout.iter_unpack(entries)):
        if is_wide:
            at, info, other, index, address, size = fields
        else:
            at, address, size, info, other, index = fields
        if index >= _RESERVED_INDEXES:
            is_listed = index == _EXTENDED_INDEX and position < len(extended)
            index = extended[position] if is_listed else 0
        if size and index:
            yield names.at(at), info, other, index, address, size


def _extended_indexes(elf: Elf, table: int, order: str) -> tuple[int, ...]:
    """An object with over 65,279 sections keeps its symbols' section numbers apart."""
    for section in elf.sections:
        if section.kind == "SHT_SYMTAB_SHNDX" and section.link == table:
            indexes = section.data.records(4, section.name)
            return struct.unpack(f"{order}{len(indexes) // 4}I", indexes)
    return ()
