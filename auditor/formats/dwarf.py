"""The compiler and flags of each compilation unit, from DWARF.

Only each unit's first entry is read. pyelftools would copy every debug section into memory and
parse each unit's whole table of abbreviations, which takes seconds for a libmpi.
"""

import io
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import zstandard
from elftools.dwarf.enums import ENUM_DW_AT, ENUM_DW_FORM

from auditor.formats.elf import Elf, Section

MAX_UNPACKED_BYTES = 256 << 20
# Units may share their abbreviations and strings, so the sizes of the sections bound nothing.
MAX_READS = 20_000_000
_LONGEST_STRING = 1 << 16
_PRODUCER = re.compile(rb"(?<![ -~])(?:GNU [CF]|(?:\w+ ){0,3}[cf]lang version )[^\0]+")
_FORMS = {code: name.removeprefix("DW_FORM_") for name, code in ENUM_DW_FORM.items()}
_PRODUCER_KEY, _NAME, _HIGH_PC, _STRINGS_BASE = (
    ENUM_DW_AT[f"DW_AT_{name}"] for name in ("producer", "name", "high_pc", "str_offsets_base")
)
_FIXED_SIZE = re.compile(r"(?:data|strx|addrx|ref)(\d+)")
_OFFSET_FORMS = ("strp", "line_strp", "sec_offset", "strp_sup", "GNU_strp_alt", "GNU_ref_alt")
_NUMBER_FORMS = ("udata", "sdata", "strx", "addrx", "rnglistx", "loclistx", "GNU_str_index")
_COMPILE_UNIT = 1
_ZLIB, _ZSTD = 1, 2


@dataclass(frozen=True)
class DwarfUnit:
    producer: str
    name: str
    code_bytes: int | None


class _OddDwarfError(Exception):
    """It may be sound, but is past what is read here. What is surely damage is a FormatError."""


def units(elf: Elf) -> list[DwarfUnit]:
    """Of a linked file. Reading stops at DWARF that is odd, which leaves the rest unknown."""
    found: list[DwarfUnit] = []
    with suppress(_OddDwarfError):
        for unit in _Reader(elf).units():
            found.append(unit)
    return found


def producers(elf: Elf) -> list[str]:
    """Of an object, where offsets into the strings are not final until it is linked."""
    with suppress(_OddDwarfError):
        text = _stream(elf, "str").read(MAX_UNPACKED_BYTES)
        return [each.decode(errors="backslashreplace") for each in _PRODUCER.findall(text)]
    return []


def _section(elf: Elf, name: str) -> Section | None:
    return next((each for each in elf.sections if each.name == f".debug_{name}"), None)


def _stream(elf: Elf, name: str) -> IO[bytes]:
    if (section := _section(elf, name)) is None or not section.data.size:
        return io.BytesIO()
    return _unpacked(elf, section) if section.is_compressed else section.data.open()


def _unpacked(elf: Elf, section: Section) -> IO[bytes]:
    header = struct.Struct(elf.struct_order + ("I4xQ8x" if elf.bits == 64 else "II4x"))
    codec, size = section.data.unpack(header, 0, section.name)
    if not 0 < size <= MAX_UNPACKED_BYTES or codec not in (_ZLIB, _ZSTD):
        raise _OddDwarfError
    packed = section.data.whole(section.name)[header.size :]
    with suppress(zlib.error, zstandard.ZstdError):
        if codec == _ZLIB:
            plain = zlib.decompressobj().decompress(packed, size + 1)
        else:
            reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            plain = reader.read(size + 1)
        if len(plain) == size:
            return io.BytesIO(plain)
    raise section.data.error(f"section {section.name} does not decompress", 0)


class _Reader:
    def __init__(self, elf: Elf) -> None:
        self._order = elf.byte_order
        names = ("info", "abbrev", "str", "line_str", "str_offsets", "aranges")
        self._sections = {name: _stream(elf, name) for name in names}
        self._offset_size = self._address_size = 4
        self._elf, self._reads_left = elf, MAX_READS
        self._abbreviations: dict[tuple[int, int], list[tuple[int, str]]] = {}

    def units(self) -> Iterator[DwarfUnit]:
        info, ranges = self._sections["info"], self._bytes_by_unit()
        for start, _ in self._records("info"):
            if self._integer(info, 2) >= 5:
                kind, self._address_size = self._integer(info, 1), self._integer(info, 1)
                table = self._integer(info, self._offset_size)
            else:
                kind, table = _COMPILE_UNIT, self._integer(info, self._offset_size)
                self._address_size = self._integer(info, 1)
            if kind != _COMPILE_UNIT:
                continue
            entry = self._first_entry(info, table)
            form, length = entry.get(_HIGH_PC, ("", 0))
            size = ranges.get(start, length if "data" in form else None)
            yield DwarfUnit(self._text(entry, _PRODUCER_KEY), self._text(entry, _NAME), size)

    def _records(self, name: str) -> Iterator[tuple[int, int]]:
        """Where each starts and ends, with the stream just past its length."""
        stream, section = self._sections[name], _section(self._elf, name)
        start, size = 0, stream.seek(0, io.SEEK_END)
        while section and start < size:
            stream.seek(start)
            length, self._offset_size = self._integer(stream, 4), 4
            if length == 0xFFFFFFFF:
                length, self._offset_size = self._integer(stream, 8), 8
            end = stream.tell() + length
            if not length:
                raise _OddDwarfError
            if end > size:
                place = 0 if section.is_compressed else start
                raise section.data.error(f"a unit runs past the end of {section.name}", place)
            yield start, end
            start = end

    def _bytes_by_unit(self) -> Counter[int]:
        ranges, sizes = self._sections["aranges"], Counter[int]()
        for start, end in self._records("aranges"):
            self._integer(ranges, 2)
            unit, width = self._integer(ranges, self._offset_size), self._integer(ranges, 1) or 1
            ranges.seek(ranges.tell() + 1 + (start - ranges.tell() - 1) % (2 * width))
            sizes[unit] += 0
            while ranges.tell() + 2 * width <= end:
                address, length = self._integer(ranges, width), self._integer(ranges, width)
                # The linker leaves the ranges of code that it dropped at zero.
                sizes[unit] += length if address else 0
        return sizes

    def _first_entry(self, info: IO[bytes], table: int) -> dict[int, tuple[str, int]]:
        """Each attribute's form and number. That of a string in place is its offset."""
        place = table, self._leb128(info)
        if place not in self._abbreviations:
            self._abbreviations[place] = self._attributes(*place)
        return {key: (form, self._value(info, form)) for key, form in self._abbreviations[place]}

    def _attributes(self, table: int, code: int) -> list[tuple[int, str]]:
        stream = _at(self._sections["abbrev"], table)
        while listed := self._leb128(stream):
            self._leb128(stream)
            self._integer(stream, 1)
            attributes = []
            while (pair := (self._leb128(stream), self._leb128(stream))) != (0, 0):
                attributes.append((pair[0], _FORMS.get(pair[1], "")))
                if attributes[-1][1] == "implicit_const":
                    self._leb128(stream)
            if listed == code:
                return attributes
        raise _OddDwarfError

    def _value(self, info: IO[bytes], form: str) -> int:
        if fixed := _FIXED_SIZE.fullmatch(form):
            return self._integer(info, int(fixed[1]))
        if form in _OFFSET_FORMS:
            return self._integer(info, self._offset_size)
        if form in _NUMBER_FORMS:
            return self._leb128(info)
        if form == "string":
            start = info.tell()
            info.seek(start + len(self._string(info, start)) + 1)
            return start
        sizes = {"addr": self._address_size, "flag": 1, "flag_present": 0, "implicit_const": 0}
        if form not in sizes:
            raise _OddDwarfError
        return self._integer(info, sizes[form])

    def _text(self, entry: dict[int, tuple[str, int]], key: int) -> str:
        form, at = entry.get(key, ("", 0))
        if form.startswith("strx") and _STRINGS_BASE in entry:
            place = entry[_STRINGS_BASE][1] + at * self._offset_size
            offsets = _at(self._sections["str_offsets"], place)
            form, at = "strp", self._integer(offsets, self._offset_size)
        holder = {"string": "info", "strp": "str", "line_strp": "line_str"}.get(form)
        text = self._string(self._sections[holder], at) if holder else b""
        return text.decode(errors="backslashreplace")

    def _integer(self, stream: IO[bytes], size: int) -> int:
        self._spend(1)
        if len(data := stream.read(size)) < size:
            raise _OddDwarfError
        return int.from_bytes(data, self._order)

    def _leb128(self, stream: IO[bytes]) -> int:
        self._spend(1)
        value = 0
        for shift in range(0, 70, 7):
            if not (byte := stream.read(1)):
                break
            value |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return value
        raise _OddDwarfError

    def _string(self, stream: IO[bytes], offset: int) -> bytes:
        _at(stream, offset)
        text = b""
        while b"\0" not in text and len(text) < _LONGEST_STRING and (more := stream.read(1024)):
            text += more
        text = text.partition(b"\0")[0]
        self._spend(1 + len(text) // 8)
        return text

    def _spend(self, reads: int) -> None:
        self._reads_left -= reads
        if self._reads_left < 0:
            raise _OddDwarfError


def _at(stream: IO[bytes], offset: int) -> IO[bytes]:
    if offset > 1 << 62:
        raise _OddDwarfError
    stream.seek(offset)
    return stream
