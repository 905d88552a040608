"""Lay out a relocatable object, or an archive of them, around smaller GPU sections."""

import struct
from collections.abc import Mapping

from auditor.formats import ar
from auditor.formats.elf_edit.containers import GpuSections
from auditor.formats.elf_edit.tables import (
    HEADER,
    RELOCATION,
    SHT_SYMTAB,
    STT_SECTION,
    SYMBOL,
    Symbol,
)
from auditor.formats.layout import Layout, RefusalError
from auditor.formats.region import Region

_SIZE_FIELD = slice(48, 58)


def lay_out_object(gpu: GpuSections, note: bytes) -> Layout:
    tables = gpu.tables
    if tables.segments or any(tables.sections[index].address for index in gpu.by_section):
        raise RefusalError("it is an object with addresses assigned")
    if any(name.startswith(".gnu.lto_") or name == ".llvm.lto" for name in tables.names):
        raise RefusalError("it was compiled with -flto, and has the GPU code in its IR too")
    output, sections = Layout(size=HEADER.size), list(tables.sections)
    for index in sorted(range(1, len(sections)), key=lambda index: sections[index].offset):
        if index in tables.replaced_sections:
            continue
        content = Layout()
        if containers := gpu.by_section.get(index):
            for container in containers:
                content.put(container.new_address, container.content)
            sections[index] = sections[index]._replace(size=content.size)
        else:
            content.append(tables.elf.sections[index].data)
        offset = output.append(content, sections[index].alignment if content.size else 1)
        sections[index] = sections[index]._replace(offset=offset)
    moved: dict[tuple[int, int], Symbol] = {}
    for table in tables.indexes(SHT_SYMTAB):
        for number, symbol in tables.symbols_in(table, set(gpu.by_section)):
            holder = gpu.container_at(symbol.section, symbol.value)
            new = holder.move(symbol) if holder and symbol.type != STT_SECTION else symbol
            moved[table, number] = new
            output.put(sections[table].offset + number * SYMBOL.size, SYMBOL.pack(*new))
    for container in gpu:
        for index, offset in filter(None, (wrapper.relocation for wrapper in container.wrappers)):
            place, info, _ = tables.elf.sections[index].data.unpack(RELOCATION, offset, "a wrapper")
            addend = container.new_address - moved[sections[index].link, info >> 32].value
            output.put(sections[index].offset + offset, RELOCATION.pack(place, info, addend))
    tables.finish(output, tables.header, sections, note)
    return output


def lay_out_archive(archive: Region, replaced: Mapping[int, Layout]) -> Layout:
    """`replaced` maps the positions of members, counting the tables, to their new content."""
    output, offset = Layout.of(ar.MAGIC), len(ar.MAGIC)
    new_offsets, indexes = {}, []
    for position, member in enumerate(ar.members(archive)):
        header = bytearray(archive.read(offset, ar.HEADER_BYTES, "a member's header"))
        if header.startswith((b"#1/", b"__.SYMDEF")):
            raise RefusalError("it is a BSD archive")
        content = replaced.get(position, member.data)
        header[_SIZE_FIELD] = b"%-10d" % content.size
        new_offsets[offset] = output.append(bytes(header))
        start = output.append(content)
        output.append(b"\n" * (content.size % 2))
        if word_size := ar.INDEX_WORD_SIZES.get(bytes(header[:16].rstrip())):
            indexes.append((member.data, word_size, start))
        offset += ar.HEADER_BYTES + member.data.size + member.data.size % 2
    for index, word_size, start in indexes:
        old_offsets = ar.indexed_offsets(index, word_size)
        if not new_offsets.keys() >= set(old_offsets):
            raise index.error("the archive's index names a member that is not there", 0)
        layout = f">{len(old_offsets)}{'I' if word_size == 4 else 'Q'}"
        output.put(start + word_size, struct.pack(layout, *map(new_offsets.get, old_offsets)))
    return output
