"""Read the dynamic symbols that a linked file imports and exports, and their versions."""

import struct
from collections.abc import Iterator
from itertools import count

from auditor.core.model.symbols import DynamicSymbols, SymbolVersion
from auditor.formats.elf import Elf, Section
from auditor.formats.relocations import copied_symbols, static_tls_symbols
from auditor.formats.strings import Strings

_LOCAL, _WEAK, _HIDDEN_VISIBILITIES = 0, 2, (1, 2)
_VERSION_INDEX, _BASE_VERSION, _WEAK_VERSION = 0x7FFF, 1, 2
_FIRST_VERSION, _THREAD_LOCAL, _SHN_ABS = 2, 6, 0xFFF1


def dynamic_symbols(elf: Elf) -> DynamicSymbols | None:
    """Return None if there is no .dynsym section, as when the section headers were stripped."""
    by_kind = {section.kind: section for section in elf.sections}
    if (table := by_kind.get("SHT_DYNSYM")) is None:
        return None
    names, order = Strings.read(elf.sections[table.link].data), elf.struct_order
    needs = list(_needed_versions(by_kind.get("SHT_GNU_verneed"), names, order))
    needed = {index: version for index, version, _ in needs}
    verdef = by_kind.get("SHT_GNU_verdef")
    defined = dict(_defined_versions(verdef, names, order)) if verdef else {}
    required = [version for _, version, is_weak in needs if not is_weak]
    symbols = DynamicSymbols(required, set(defined.values()))
    layout = struct.Struct(order + ("IBBH16x" if elf.bits == 64 else "I8xBBH"))
    entries = table.data.read_records(layout.size, table.name)
    indexes = _version_indexes(by_kind.get("SHT_GNU_versym"), len(entries) // layout.size, order)
    copied, current = copied_symbols(elf), set[bytes]()
    thread_local: dict[int, bytes] = {}
    rows = [
        (name_offset, number, info, section_index)
        for number, (name_offset, info, other, section_index) in enumerate(
            layout.iter_unpack(entries)
        )
        if name_offset and info >> 4 != _LOCAL and other & 3 not in _HIDDEN_VISIBILITIES
    ]
    all_names = names.all_at([row[0] for row in rows])
    for name, (_, number, info, section_index) in zip(all_names, rows, strict=True):
        index = indexes[number] & _VERSION_INDEX
        if not section_index or number in copied:
            if info & 0xF == _THREAD_LOCAL:
                thread_local[number] = name
            if info >> 4 == _WEAK:
                symbols.weak_imports.add(name)
            else:
                symbols.imports[name] = needed.get(index)
        elif index not in defined:
            symbols.exports.add(name)
        # Each version defines an absolute symbol named after it, which is not an export.
        elif section_index != _SHN_ABS:
            symbols.exports.add(name)
            symbols.versioned_exports.add((name, defined[index]))
            # The loader takes a library's first version for the one that old programs mean.
            is_retired = indexes[number] != index and index > _FIRST_VERSION
            (symbols.retired_exports if is_retired else current).add(name)
    symbols.retired_exports.difference_update(current)
    is_relevant = elf.kind == "shared-library" and (elf.tls_bytes or thread_local)
    for number in static_tls_symbols(elf) if is_relevant else ():
        symbols.static_tls.add(thread_local.get(number))
    return symbols


def _version_indexes(section: Section | None, total: int, order: str) -> tuple[int, ...]:
    stored = section.data.peek(0, 2 * total) if section else b""
    return struct.unpack(f"{order}{total}H", stored.ljust(2 * total, b"\0"))


def _needed_versions(
    section: Section | None, names: Strings, order: str
) -> Iterator[tuple[int, SymbolVersion, bool]]:
    counter = count()
    for offset, (library, first, _) in _walk_chain(section, 0, order + "4xIII", counter):
        versions = _walk_chain(section, offset + first, order + "4xHHII", counter)
        for _, (flags, index, name, _) in versions:
            version = SymbolVersion(names.text_at(library), names.text_at(name))
            yield index & _VERSION_INDEX, version, bool(flags & _WEAK_VERSION)


def _defined_versions(section: Section, names: Strings, order: str) -> Iterator[tuple[int, str]]:
    for offset, (flags, index, first, _) in _walk_chain(section, 0, order + "2xHH6xII", count()):
        if not flags & _BASE_VERSION:
            (name,) = section.data.unpack(struct.Struct(order + "I"), offset + first, section.name)
            yield index, names.text_at(name)


def _walk_chain(
    section: Section | None, offset: int, layout: str, counter: Iterator[int]
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Follow records whose last field is the distance to the next. `counter` bounds the total."""
    record = struct.Struct(layout)
    while section and section.data.size:
        if next(counter) > 2 * _VERSION_INDEX:
            raise section.data.error(f"{section.name} has too many versions", 0)
        fields = section.data.unpack(record, offset, section.name)
        yield offset, fields
        if not fields[-1]:
            return
        offset += fields[-1]
