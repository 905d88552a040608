"""ELF symbol tables, unpacked in bulk: pyelftools is a hundred times slower on them."""

import struct
from collections.abc import Collection, Iterator

from auditor.formats.elf import Elf

_LONGEST_TEXT = 1 << 16


def symbol_contents(elf: Elf, names: Collection[str]) -> dict[str, bytes]:
    """What the file holds at each of these symbols that it defines."""
    contents = {}
    for name, section_index, address, size in _symbols_named(elf, names):
        if 0 < section_index < len(elf.sections):
            section = elf.sections[section_index]
            if address >= section.address:
                contents[name] = section.data.peek(
                    address - section.address, min(size, _LONGEST_TEXT)
                )
    return contents


def _symbols_named(elf: Elf, names: Collection[str]) -> Iterator[tuple[str, int, int, int]]:
    is_wide = elf.bits == 64
    layout = struct.Struct(
        ("<" if elf.is_little_endian else ">") + ("I2xHQQ" if is_wide else "III2xH")
    )
    wanted = {name.encode() + b"\0": name for name in names}
    endings = tuple(wanted)
    for table in elf.sections:
        if table.kind not in ("SHT_SYMTAB", "SHT_DYNSYM") or table.link >= len(elf.sections):
            continue
        strings = elf.sections[table.link].data
        text = strings.peek(0, strings.size)
        entries = table.data.peek(0, table.data.size - table.data.size % layout.size)
        for at, first, second, third in layout.iter_unpack(entries):
            if text.startswith(endings, at):
                name = wanted[text[at : text.index(0, at) + 1]]
                yield (name, first, second, third) if is_wide else (name, third, first, second)
