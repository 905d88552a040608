"""Read the compiler and flags of each compilation unit from DWARF.

Only each unit's first entry is read. pyelftools would copy every debug section into memory and
parse each unit's entire abbreviation table, which takes seconds for a libmpi.
"""

import io
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import IO

import zstandard

from auditor.formats.elf import Elf, Section

MAX_UNPACKED_BYTES = 256 << 20
# Units may share their abbreviations and strings, so section sizes do not bound the work.
MAX_READS = 20_000_000
_MAX_STRING_BYTES = 1 << 16
_PRODUCER = re.compile(rb"(?<![ -~])(?:GNU [CF]|(?:\w+ ){0,3}[cf]lang version )[^\0]+")
_AT_NAME, _AT_HIGH_PC, _AT_PRODUCER, _AT_STR_OFFSETS_BASE = 0x03, 0x12, 0x25, 0x72
_FIXED_SIZE_FORM = re.compile(r"(?:data|strx|addrx|ref)(\d+)")
_OFFSET_FORMS = ("strp", "line_strp", "sec_offset", "strp_sup", "GNU_strp_alt", "GNU_ref_alt")
_LEB128_FORMS = ("udata", "sdata", "strx", "addrx", "rnglistx", "loclistx", "GNU_str_index")
_COMPILE_UNIT = 1
# A code, a tag, a flag, and pairs of attribute and form. The form 0x21 is followed by a value.
_ABBREVIATION = re.compile(
    rb"(?!\0)(%(n)s)%(n)s.(?:(?!\0\0)%(n)s(?:\x21%(n)s|%(n)s))*+\0\0"
    % {b"n": rb"[\x80-\xff]{0,9}[\0-\x7f]"},
    re.DOTALL,
)
_ABBREVIATION_CHUNK = 16 << 10
_ZLIB, _ZSTD = 1, 2


@dataclass(frozen=True)
class DwarfUnit:
    producer: str
    name: str
    code_bytes: int | None


class _UnsupportedDwarfError(Exception):
    """The DWARF may be valid, but this reader cannot handle it. Clear damage is a FormatError."""


def units(elf: Elf) -> list[DwarfUnit]:
    """List a linked file's compilation units, up to the first that uses unsupported DWARF."""
    parsed: list[DwarfUnit] = []
    with suppress(_UnsupportedDwarfError):
        for unit in _Reader(elf).units():
            parsed.append(unit)
    return parsed


def producers(elf: Elf) -> list[str]:
    """Search an object's strings for producers, because its offsets are not final until linking."""
    with suppress(_UnsupportedDwarfError):
        text = _open_section(elf, "str").read(MAX_UNPACKED_BYTES)
        return [match.decode(errors="backslashreplace") for match in _PRODUCER.findall(text)]
    return []


@cache
def _form_names() -> dict[int, str]:
    from elftools.dwarf.enums import ENUM_DW_FORM

    return {code: name.removeprefix("DW_FORM_") for name, code in ENUM_DW_FORM.items()}


def _open_section(elf: Elf, name: str) -> IO[bytes]:
    if (section := elf.section(f".debug_{name}")) is None or not section.data.size:
        return io.BytesIO()
    return _decompress(elf, section) if section.is_compressed else section.data.open()


def _decompress(elf: Elf, section: Section) -> IO[bytes]:
    header = struct.Struct(elf.struct_order + ("I4xQ8x" if elf.bits == 64 else "II4x"))
    codec, size = section.data.unpack(header, 0, section.name)
    if not 0 < size <= MAX_UNPACKED_BYTES or codec not in (_ZLIB, _ZSTD):
        raise _UnsupportedDwarfError
    packed = section.data.read_all(section.name)[header.size :]
    with suppress(zlib.error, zstandard.ZstdError):
        if codec == _ZLIB:
            unpacked = zlib.decompressobj().decompress(packed, size + 1)
        else:
            reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            unpacked = reader.read(size + 1)
        if len(unpacked) == size:
            return io.BytesIO(unpacked)
    raise section.data.error(f"section {section.name} does not decompress", 0)


class _Reader:
    def __init__(self, elf: Elf) -> None:
        names = ("info", "abbrev", "str", "line_str", "str_offsets", "aranges")
        self._streams = {name: _open_section(elf, name) for name in names}
        self._offset_size = self._address_size = 4
        self._elf, self._order, self._reads_left = elf, elf.byte_order, MAX_READS
        self._attributes: dict[tuple[int, int], list[tuple[int, str]]] = {}

    def units(self) -> Iterator[DwarfUnit]:
        info, ranges = self._streams["info"], self._bytes_by_unit()
        for start, _ in self._records("info"):
            if self._read_int(info, 2) >= 5:  # The DWARF version.
                kind, self._address_size = self._read_int(info, 1), self._read_int(info, 1)
                table = self._read_int(info, self._offset_size)
            else:
                kind, table = _COMPILE_UNIT, self._read_int(info, self._offset_size)
                self._address_size = self._read_int(info, 1)
            if kind != _COMPILE_UNIT:
                continue
            entry = self._read_first_entry(info, table)
            form, length = entry.get(_AT_HIGH_PC, ("", 0))
            size = ranges.get(start, length if "data" in form else None)
            producer, name = self._read_text(entry, _AT_PRODUCER), self._read_text(entry, _AT_NAME)
            yield DwarfUnit(producer, name, size)

    def _records(self, name: str) -> Iterator[tuple[int, int]]:
        """Yield each record's start and end, leaving the stream just past its length field."""
        stream, section = self._streams[name], self._elf.section(f".debug_{name}")
        start, size = 0, stream.seek(0, io.SEEK_END)
        while section and start < size:
            stream.seek(start)
            length, self._offset_size = self._read_int(stream, 4), 4
            if length == 0xFFFFFFFF:
                length, self._offset_size = self._read_int(stream, 8), 8
            end = stream.tell() + length
            if not length:
                raise _UnsupportedDwarfError
            if end > size:
                offset = 0 if section.is_compressed else start
                raise section.data.error(f"a unit runs past the end of {section.name}", offset)
            yield start, end
            start = end

    def _bytes_by_unit(self) -> Counter[int]:
        ranges, sizes = self._streams["aranges"], Counter[int]()
        for start, end in self._records("aranges"):
            self._read_int(ranges, 2)  # Skip the version.
            unit, width = self._read_int(ranges, self._offset_size), self._read_int(ranges, 1) or 1
            # Skip the segment size byte, and the padding that aligns the address pairs.
            ranges.seek(ranges.tell() + 1 + (start - ranges.tell() - 1) % (2 * width))
            sizes.setdefault(unit, 0)
            while ranges.tell() + 2 * width <= end:
                address, length = self._read_int(ranges, width), self._read_int(ranges, width)
                # The linker sets the address of discarded code to zero.
                sizes[unit] += length if address else 0
        return sizes

    def _read_first_entry(self, info: IO[bytes], table: int) -> dict[int, tuple[str, int]]:
        """Return each attribute's form and value. An inline string's value is its offset."""
        key = table, self._read_leb128(info)
        if key not in self._attributes:
            self._attributes[key] = self._read_attributes(*key)
        return {name: (form, self._read_value(info, form)) for name, form in self._attributes[key]}

    def _read_attributes(self, table: int, code: int) -> list[tuple[int, str]]:
        stream = _seek(self._streams["abbrev"], self._find_abbreviation(table, code))
        self._read_leb128(stream)  # Skip the tag.
        self._read_int(stream, 1)  # Skip the has-children flag.
        attributes = []
        while (pair := (self._read_leb128(stream), self._read_leb128(stream))) != (0, 0):
            attributes.append((pair[0], _form_names().get(pair[1], "")))
            if attributes[-1][1] == "implicit_const":
                self._read_leb128(stream)
        return attributes

    def _find_abbreviation(self, table: int, code: int) -> int:
        """Return the offset after its code. gcc sorts them by use, so a unit's own comes late."""
        while text := _seek(self._streams["abbrev"], table).read(_ABBREVIATION_CHUNK):
            position = 0
            while entry := _ABBREVIATION.match(text, position):
                self._spend(1 + (entry.end() - position) // 8)
                if sum((byte & 0x7F) << 7 * n for n, byte in enumerate(entry[1])) == code:
                    return table + entry.end(1)
                position = entry.end()
            if not position:
                break
            table += position
        raise _UnsupportedDwarfError

    def _read_value(self, info: IO[bytes], form: str) -> int:
        if fixed := _FIXED_SIZE_FORM.fullmatch(form):
            return self._read_int(info, int(fixed[1]))
        if form in _OFFSET_FORMS:
            return self._read_int(info, self._offset_size)
        if form in _LEB128_FORMS:
            return self._read_leb128(info)
        if form == "string":
            start = info.tell()
            info.seek(start + len(self._read_string(info, start)) + 1)
            return start
        sizes = {"addr": self._address_size, "flag": 1, "flag_present": 0, "implicit_const": 0}
        if form not in sizes:
            raise _UnsupportedDwarfError
        return self._read_int(info, sizes[form])

    def _read_text(self, entry: dict[int, tuple[str, int]], key: int) -> str:
        form, value = entry.get(key, ("", 0))
        if form.startswith("strx") and _AT_STR_OFFSETS_BASE in entry:
            position = entry[_AT_STR_OFFSETS_BASE][1] + value * self._offset_size
            offsets = _seek(self._streams["str_offsets"], position)
            form, value = "strp", self._read_int(offsets, self._offset_size)
        section = {"string": "info", "strp": "str", "line_strp": "line_str"}.get(form)
        text = self._read_string(self._streams[section], value) if section else b""
        return text.decode(errors="backslashreplace")

    def _read_int(self, stream: IO[bytes], size: int) -> int:
        self._spend(1)
        if len(data := stream.read(size)) < size:
            raise _UnsupportedDwarfError
        return int.from_bytes(data, self._order)

    def _read_leb128(self, stream: IO[bytes]) -> int:
        self._spend(1)
        value = 0
        for shift in range(0, 70, 7):
            if not (byte := stream.read(1)):
                break
            value |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return value
        raise _UnsupportedDwarfError

    def _read_string(self, stream: IO[bytes], offset: int) -> bytes:
        _seek(stream, offset)
        text = b""
        while b"\0" not in text and len(text) < _MAX_STRING_BYTES and (chunk := stream.read(1024)):
            text += chunk
        text = text.partition(b"\0")[0]
        self._spend(1 + len(text) // 8)
        return text

    def _spend(self, reads: int) -> None:
        self._reads_left -= reads
        if self._reads_left < 0:
            raise _UnsupportedDwarfError


def _seek(stream: IO[bytes], offset: int) -> IO[bytes]:
    if offset > 1 << 62:
        raise _UnsupportedDwarfError
    stream.seek(offset)
    return stream
