"""What a linked file asks of the loader and offers to it: symbols, and their versions."""

import struct
from collections.abc import Iterator
from itertools import count

from auditor.core.model.symbols import DynamicSymbols, SymbolVersion
from auditor.formats.elf import Elf, Section
from auditor.formats.relocations import copied_symbols
from auditor.formats.strings import Strings

_LOCAL, _WEAK, _UNSEEN_OUTSIDE = 0, 2, (1, 2)
_VERSION_INDEX, _BASE_VERSION, _WEAK_VERSION = 0x7FFF, 1, 2
_ABSOLUTE = 0xFFF1


def dynamic_symbols(elf: Elf) -> DynamicSymbols | None:
    """None for a file with no table of them, as when its section headers are gone."""
    by_kind = {section.kind: section for section in elf.sections}
    table = by_kind.get("SHT_DYNSYM")
    if table is None:
        return None
    text, order = Strings.of(elf.sections[table.link].data), elf.struct_order
    needs = list(_needed_versions(by_kind.get("SHT_GNU_verneed"), text, order))
    needed = {index: version for index, version, _ in needs}
    defined = dict(_defined_versions(by_kind.get("SHT_GNU_verdef"), text, order))
    required = [version for _, version, is_weak in needs if not is_weak]
    found = DynamicSymbols({}, set(), set(), set(), required, set(defined.values()))
    layout = struct.Struct(order + ("IBBH16x" if elf.bits == 64 else "I8xBBH"))
    entries = table.data.records(layout.size, table.name)
    indexes = _version_indexes(by_kind.get("SHT_GNU_versym"), len(entries) // layout.size, order)
    copied = copied_symbols(elf)
    for number, (at, info, other, home) in enumerate(layout.iter_unpack(entries)):
        if not at or info >> 4 == _LOCAL or other & 3 in _UNSEEN_OUTSIDE:
            continue
        name, index = text.at(at), indexes[number] & _VERSION_INDEX
        if not home or number in copied:
            if info >> 4 == _WEAK:
                found.weak_imports.add(name)
            else:
                found.imports[name] = needed.get(index)
        elif index not in defined:
            found.exports.add(name)
        # Each version has an absolute symbol of its own name.
        elif home != _ABSOLUTE:
            found.exports.add(name)
            found.versioned_exports.add((name, defined[index]))
    return found


def _version_indexes(section: Section | None, symbols: int, order: str) -> tuple[int, ...]:
    stored = section.data.peek(0, 2 * symbols) if section else b""
    return struct.unpack(f"{order}{symbols}H", stored.ljust(2 * symbols, b"\0"))


def _needed_versions(
    section: Section | None, text: Strings, order: str
) -> Iterator[tuple[int, SymbolVersion, bool]]:
    if section is None:
        return
    records = count()
    for at, (library, first, _) in _chain(section, 0, order + "4xIII", records):
        for _, (flags, index, name, _) in _chain(section, at + first, order + "4xHHII", records):
            version = SymbolVersion(text.decoded(library), text.decoded(name))
            yield index & _VERSION_INDEX, version, bool(flags & _WEAK_VERSION)


def _defined_versions(
    section: Section | None, text: Strings, order: str
) -> Iterator[tuple[int, str]]:
    if section is None:
        return
    for at, (flags, index, first, _) in _chain(section, 0, order + "2xHH6xII", count()):
        if not flags & _BASE_VERSION:
            (name,) = section.data.unpack(struct.Struct(order + "I"), at + first, section.name)
            yield index, text.decoded(name)


def _chain(
    section: Section, offset: int, layout: str, records: Iterator[int]
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each record's last field is the distance to the next. Chains share `records`, a count."""
    record = struct.Struct(layout)
    while section.data.size:
        if next(records) > 2 * _VERSION_INDEX:
            raise section.data.error(f"{section.name} has more versions than can be numbered", 0)
        fields = section.data.unpack(record, offset, section.name)
        yield offset, fields
        if not fields[-1]:
            return
        offset += fields[-1]
