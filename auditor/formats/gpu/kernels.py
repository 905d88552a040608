"""Measure the kernels inside one unpacked GPU image."""

import re
import struct
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from auditor.formats.region import FormatError
from auditor.formats.strings import Strings

_DEVICE_ELF = b"\x7fELF\x02\x01"
# offset of the section headers, their count, index of the section name table
_HEADER = struct.Struct("<40xQ12xHH")
_SECTION = struct.Struct("<II16xQQI20x")
# name, type and binding, section, address, size
_SYMBOL = struct.Struct("<IBxHQQ")
_SYMTAB, _NOBITS, _DYNSYM = 2, 8, 11
_FUNCTION = 2
_PTX_FUNCTION = re.compile(rb"\.(?:entry|func)\s+(?:\([^()]*\)\s*)?([\w$]+)")


class _Section(NamedTuple):
    name: bytes
    kind: int
    offset: int
    size: int
    link: int

    def content(self, image: bytes) -> bytes:
        return image[self.offset : self.offset + self.size]


def code_by_kernel(image: bytes) -> Counter[bytes]:
    """Measure each kernel or device function, with the sections named after it. May be empty."""
    if image.startswith(_DEVICE_ELF):
        with suppress(FormatError):
            return _elf_function_sizes(image)
        return Counter()
    sizes: Counter[bytes] = Counter()
    end = len(image)
    for match in reversed(list(_PTX_FUNCTION.finditer(image))):
        sizes[match[1]] += end - match.start()
        end = match.start()
    return sizes


def debug_bytes(image: bytes) -> int:
    sizes = (s.size for s in _read_sections(image) if s.name.startswith((b".debug", b".zdebug")))
    return min(sum(sizes), len(image))


def _read_sections(image: bytes) -> list[_Section]:
    if not image.startswith(_DEVICE_ELF) or len(image) < _HEADER.size:
        return []
    start, count, names_index = _HEADER.unpack_from(image)
    table = image[start : start + count * _SECTION.size]
    if len(table) < count * _SECTION.size or names_index >= count:
        return []
    rows = list(_SECTION.iter_unpack(table))
    names = Strings(_Section(b"", *rows[names_index][1:]).content(image), 0)
    with suppress(FormatError):
        return [_Section(names.bytes_at(name_offset), *rest) for name_offset, *rest in rows]
    return []


def _elf_function_sizes(image: bytes) -> Counter[bytes]:
    sections = _read_sections(image)
    by_kind = {section.kind: section for section in sections}
    table = by_kind.get(_SYMTAB) or by_kind.get(_DYNSYM)
    sizes: Counter[bytes] = Counter()
    if not table or table.link >= len(sections):
        return sizes
    names, entries = Strings(sections[table.link].content(image), 0), table.content(image)
    complete_entries = entries[: len(entries) - len(entries) % _SYMBOL.size]
    for name_offset, info, section_index, _, size in _SYMBOL.iter_unpack(complete_entries):
        name = names.bytes_at(name_offset)
        # A leading $ marks a helper that ptxas placed inside a kernel's code.
        if info & 0xF == _FUNCTION and section_index and size and not name.startswith(b"$"):
            sizes[name] = size
    section_sizes: Counter[bytes] = Counter()
    for section in sections:
        if section.kind != _NOBITS and (owner := section.name.rpartition(b".")[2]) in sizes:
            section_sizes[owner] += section.size
    return sizes | section_sizes
