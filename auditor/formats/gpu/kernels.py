"""The kernels inside one unpacked GPU image.

A library has thousands of images with hundreds of sections each, too many for pyelftools.
"""

import re
import struct
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from auditor.formats.region import FormatError
from auditor.formats.strings import Strings

_DEVICE_ELF = b"\x7fELF\x02\x01"
# Where the section headers start, how many there are, and which section holds their names.
_HEADER = struct.Struct("<40xQ12xHH")
_SECTION = struct.Struct("<II16xQQI20x")
# name, type and binding, section, address, size
_SYMBOL = struct.Struct("<IBxHQQ")
_SYMTAB, _NO_BYTES, _DYNSYM = 2, 8, 11
_FUNCTION = 2
_PTX_FUNCTION = re.compile(rb"\.(?:entry|func)\s+(?:\([^()]*\)\s*)?([\w$]+)")


class _Section(NamedTuple):
    name: bytes
    kind: int
    offset: int
    size: int
    link: int

    def of(self, image: bytes) -> bytes:
        return image[self.offset : self.offset + self.size]


def code_by_kernel(image: bytes) -> Counter[bytes]:
    """Each kernel or device function, with the sections named after it. Empty if none tells."""
    if image.startswith(_DEVICE_ELF):
        with suppress(FormatError):
            return _functions(image)
        return Counter()
    sizes: Counter[bytes] = Counter()
    end = len(image)
    for match in reversed(list(_PTX_FUNCTION.finditer(image))):
        sizes[match[1]] += end - match.start()
        end = match.start()
    return sizes


def debug_bytes(image: bytes) -> int:
    debug = (each for each in _sections(image) if each.name.startswith((b".debug", b".zdebug")))
    return min(sum(each.size for each in debug), len(image))


def _sections(image: bytes) -> list[_Section]:
    if not image.startswith(_DEVICE_ELF) or len(image) < _HEADER.size:
        return []
    start, count, names_at = _HEADER.unpack_from(image)
    table = image[start : start + count * _SECTION.size]
    if len(table) < count * _SECTION.size or names_at >= count:
        return []
    rows = list(_SECTION.iter_unpack(table))
    names = Strings(_Section(b"", *rows[names_at][1:]).of(image), 0)
    with suppress(FormatError):
        return [_Section(names.at(at), *rest) for at, *rest in rows]
    return []


def _functions(image: bytes) -> Counter[bytes]:
    sections = _sections(image)
    tables = {each.kind: each for each in sections}
    table = tables.get(_SYMTAB) or tables.get(_DYNSYM)
    sizes: Counter[bytes] = Counter()
    if not table or table.link >= len(sections):
        return sizes
    names, entries = Strings(sections[table.link].of(image), 0), table.of(image)
    whole_entries = entries[: len(entries) - len(entries) % _SYMBOL.size]
    for at, info, section, _, size in _SYMBOL.iter_unpack(whole_entries):
        name = names.at(at)
        # ptxas names the helpers that it puts inside a kernel's own code with a $.
        if info & 0xF == _FUNCTION and section and size and not name.startswith(b"$"):
            sizes[name] = size
    in_sections: Counter[bytes] = Counter()
    for each in sections:
        if each.kind != _NO_BYTES and (owner := each.name.rpartition(b".")[2]) in sizes:
            in_sections[owner] += each.size
    return sizes | in_sections
