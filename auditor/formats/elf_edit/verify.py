"""Prove, from the bytes that were written, that a rewritten file differs only as intended.

dlopen and cuobjdump both accept a file whose wrappers are stale, so each pointer is followed here.
"""

import struct
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from auditor.formats import ar, elf
from auditor.formats.elf_edit.containers import Container, GpuSections
from auditor.formats.elf_edit.references import follow_relocations
from auditor.formats.elf_edit.tables import (
    ADDRESS,
    DYNAMIC_TAG,
    ET_REL,
    PF_X,
    PT_DYNAMIC,
    PT_LOAD,
    PT_PHDR,
    RELOCATION,
    SEGMENT,
    SHF_EXECINSTR,
    SHT_DYNAMIC,
    SHT_DYNSYM,
    SHT_RELA,
    SHT_SYMTAB,
    STT_SECTION,
    SYMBOL,
    TABLE_TAGS,
    Symbol,
    Tables,
)
from auditor.formats.gpu.image import GpuImage
from auditor.formats.layout import RefusalError, have_same_bytes
from auditor.formats.region import Region

_RECORDS_PER_BLOCK = 256
_PT_GNU_RELRO = 0x6474E552


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise RefusalError(f"its copy failed verification: {fault}")


def verify_elf(old: GpuSections, written: Region) -> None:
    before, after = old.tables, Tables(elf.read_elf(written))
    headers = {t.header._replace(phoff=0, phnum=0, shoff=0, shnum=0) for t in (before, after)}
    _require(len(headers) == 1 and before.elf.dynamic == after.elf.dynamic, "the headers changed")
    _require(after.names[: len(before.names)] == before.names, "the sections changed")
    new = GpuSections(after)
    follow_relocations(new)
    successors = _match_containers(old, new)
    for index in set(range(1, len(before.sections))) - {*old.by_section, *before.replaced_sections}:
        _verify_section(old, after, index, successors)
    names = [tables.elf.sections[before.header.shstrndx].data for tables in (before, after)]
    _require(have_same_bytes(names[0], names[1].part(0, names[0].size, "names")), "names changed")
    if before.header.type != ET_REL:
        _verify_segments(before, after)


def verify_archive(original: Region, written: Region, slimmed: Mapping[int, GpuSections]) -> None:
    old_members, new_members = list(ar.members(original)), list(ar.members(written))
    _require([m.name for m in old_members] == [m.name for m in new_members], "the members changed")
    new_offsets = {
        old.data.start - ar.HEADER_BYTES: new.data.start - ar.HEADER_BYTES
        for old, new in zip(old_members, new_members, strict=True)
    }
    for position, (old, new) in enumerate(zip(old_members, new_members, strict=True)):
        name = original.peek(old.data.start - ar.HEADER_BYTES, 16).rstrip()
        if position in slimmed:
            verify_elf(slimmed[position], new.data)
        elif word_size := ar.INDEX_WORD_SIZES.get(name):
            before, after = (ar.indexed_offsets(m.data, word_size) for m in (old, new))
            start = word_size * (len(before) + 1)
            names = (m.data.part(start, m.data.size - start, "the index") for m in (old, new))
            is_right = list(map(new_offsets.get, before)) == after and have_same_bytes(*names)
            _require(is_right, "the archive's index is wrong")
        else:
            _require(have_same_bytes(old.data, new.data), f"{old.name} changed")


def _match_containers(old: GpuSections, new: GpuSections) -> dict[Container, Container]:
    """Return the container that each one became, found through its wrappers."""
    by_wrapper = {wrapper: container for container in new for wrapper in container.wrappers}
    by_place = {(new.tables.names[c.section], c.address): c for c in new}
    successors = {}
    for container in old:
        found = {by_wrapper.get(wrapper) for wrapper in container.wrappers}
        if container.is_pinned:
            found.add(by_place.get((old.tables.names[container.section], container.address)))
        successor = found.pop()
        _require(successor and not found, "a wrapper does not point to its container")
        assert successor
        successors[container] = successor
        if not have_same_bytes(container.data, successor.data):
            _require(not container.frozen_because, "a container changed that had to stay")
            _require(len(container.kept) == len(successor.images), "a GPU image is missing")
            pairs = zip(container.kept, successor.images, strict=True)
            _require(all(_is_same_image(*pair) for pair in pairs), "a GPU image changed")
    return successors


def _is_same_image(old: GpuImage, new: GpuImage) -> bool:
    if (old.arch, old.kind, old.is_debug) != (new.arch, new.kind, new.is_debug):
        return False
    is_stored_alone = not old.codec or old.unpack_into
    if is_stored_alone and (old.codec, old.unpacked_bytes) == (new.codec, new.unpacked_bytes):
        return have_same_bytes(old.stored, new.stored)
    before, after = old.content(), new.content()
    if (len(before), len(after)) != (old.unpacked_bytes, new.unpacked_bytes):
        return False
    return before == after or (old.kind == "ptx" and before.rstrip(b"\0") + b"\0" == after)


def _verify_section(
    old: GpuSections, after: Tables, index: int, successors: Mapping[Container, Container]
) -> None:
    before, fault = old.tables, f"{old.tables.names[index]} changed"
    was, now = before.sections[index], after.sections[index]
    _require(was._replace(offset=0, address=0) == now._replace(offset=0, address=0), fault)
    # Only what the loader finds through a segment or a tag may move. Those are checked too.
    is_data_or_code = before.elf.sections[index].kind in ("SHT_PROGBITS", "SHT_NOBITS")
    may_move = not is_data_or_code or before.names[index] == ".interp"
    _require(was.address == now.address or may_move, fault)
    if was.type == SHT_DYNAMIC:
        moves = {
            before.sections[i].address: after.sections[i].address for i in _moved(before, after)
        }
        tags = (DYNAMIC_TAG.iter_unpack(t.records(index, DYNAMIC_TAG)) for t in (before, after))
        for (old_tag, old_value), (new_tag, value) in zip(*tags, strict=True):
            expected = moves.get(old_value, old_value) if old_tag in TABLE_TAGS else old_value
            _require((old_tag, expected) == (new_tag, value), fault)
    elif was.type in (SHT_SYMTAB, SHT_DYNSYM):
        symbols = dict(before.symbols_in(index, {*_moved(before, after), *old.by_section}))
        changes = _changed_records(before, after, index, SYMBOL)
        _require(all(offset // SYMBOL.size in symbols for offset, _, _ in changes), fault)
        entries = after.records(index, SYMBOL)
        for number, symbol in symbols.items():
            new_symbol = Symbol(*SYMBOL.unpack_from(entries, number * SYMBOL.size))
            _require(_is_same_symbol(old, after, symbol, new_symbol, successors), fault)
    elif was.type == SHT_RELA:
        relocations = {wrapper.relocation for container in old for wrapper in container.wrappers}
        for offset, first, second in _changed_records(before, after, index, RELOCATION):
            _require((index, offset) in relocations and first[:2] == second[:2], fault)
    elif not have_same_bytes(before.elf.sections[index].data, after.elf.sections[index].data):
        pointers = {w[:2]: successors[c].address for c in old for w in c.wrappers}
        changes = _changed_records(before, after, index, ADDRESS)
        is_right = all(pointers.get((index, offset)) == value for offset, _, (value,) in changes)
        _require(is_right and not was.size % ADDRESS.size, fault)


def _moved(before: Tables, after: Tables) -> list[int]:
    return [i for i, s in enumerate(before.sections) if s.address != after.sections[i].address]


def _changed_records(
    before: Tables, after: Tables, index: int, layout: struct.Struct
) -> Iterator[tuple[int, tuple[Any, ...], tuple[Any, ...]]]:
    old, new = before.records(index, layout), after.records(index, layout)
    step = layout.size * _RECORDS_PER_BLOCK
    for start in range(0, len(old), step):
        blocks = old[start : start + step], new[start : start + step]
        if blocks[0] != blocks[1]:
            pairs = enumerate(zip(*map(layout.iter_unpack, blocks), strict=True))
            yield from ((start + n * layout.size, a, b) for n, (a, b) in pairs if a != b)


def _is_same_symbol(
    old: GpuSections,
    after: Tables,
    was: Symbol,
    now: Symbol,
    successors: Mapping[Container, Container],
) -> bool:
    if was[:3] != now[:3]:
        return False
    if was.section not in old.by_section:
        distance = after.sections[was.section].address - old.tables.sections[was.section].address
        return now == was._replace(value=was.value + distance)
    container = old.container_at(was.section, was.value)
    if not container or was.type == STT_SECTION:
        return now == was
    successor = successors[container]
    expected = successor.address + min(was.value - container.address, successor.data.size)
    return (now.section, now.value) == (successor.section, expected)


def _verify_segments(before: Tables, after: Tables) -> None:
    """Check that the loader sees what the section headers describe, with the same permissions."""
    loads = [segment for segment in after.segments if segment.type == PT_LOAD]
    for first, second in pairwise(loads):
        _require(first.address + first.memory_size <= second.address, "two segments overlap")
    old_loads = [segment for segment in before.segments if segment.type == PT_LOAD]
    for load in loads:
        _require(
            not (load.address - load.offset) % (load.alignment or 1), "a segment is misaligned"
        )
    zero_filled = [
        [(s.address + s.file_size, s.address + s.memory_size) for s in segments if s[5] != s[6]]
        for segments in (old_loads, loads)
    ]
    _require(zero_filled[0] == zero_filled[1], ".bss changed")
    for index, section in enumerate(after.sections):
        if not (section.is_loaded and section.stored_size):
            continue
        offset = after.offset_of(section.address, section.size)
        _require(offset == section.offset, f"{after.names[index]} is loaded from the wrong place")
        old, new = (t.segment_of(section.address, section.size).flags for t in (before, after))
        ignored = 0 if section.flags & SHF_EXECINSTR else PF_X
        _require(old | ignored == new | ignored, f"{after.names[index]} has other permissions")
    others = [[s for s in tables.segments if s.type != PT_LOAD] for tables in (before, after)]
    _require([s[:2] for s in others[0]] == [s[:2] for s in others[1]], "the segments changed")
    for was, now in zip(*others, strict=True):
        if now.type == PT_PHDR:
            is_right = (now.offset, now.file_size) == (after.header.phoff, _table_size(after))
        elif now.type in (PT_DYNAMIC, _PT_GNU_RELRO):
            is_right = (was.address, was.memory_size) == (now.address, now.memory_size)
        else:
            is_right = not was.file_size or have_same_bytes(
                before.file.part(before.offset_of(was.address, was.file_size), was.file_size, ""),
                after.file.part(after.offset_of(now.address, now.file_size), now.file_size, ""),
            )
        _require(is_right, f"a segment of type {now.type:#x} changed")


def _table_size(tables: Tables) -> int:
    return len(tables.segments) * SEGMENT.size
