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
from typing import IO, Literal

import zstandard
from elftools.dwarf.enums import ENUM_DW_AT, ENUM_DW_FORM

from auditor.formats.elf import Elf, Section

_MOST_UNPACKED = 256 << 20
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


@dataclass(frozen=True)
class Unit:
    producer: str
    name: str
    code_bytes: int | None


class _OddDwarfError(Exception):
    pass


_UNREAD = (_OddDwarfError, zlib.error, zstandard.ZstdError, struct.error, OverflowError)


def units(elf: Elf) -> list[Unit]:
    """Of a linked file. Reading stops at DWARF that is odd, which leaves the rest unknown."""
    found: list[Unit] = []
    with suppress(*_UNREAD):
        for unit in _Reader(elf).units():
            found.append(unit)
    return found


def producers(elf: Elf) -> list[str]:
    """Of an object, where offsets into the strings are not final until it is linked."""
    with suppress(*_UNREAD):
        text = _stream(elf, "str").read(_MOST_UNPACKED)
        return [each.decode(errors="backslashreplace") for each in _PRODUCER.findall(text)]
    return []


def _stream(elf: Elf, name: str) -> IO[bytes]:
    section = next((each for each in elf.sections if each.name == f".debug_{name}"), None)
    if section is None:
        return io.BytesIO()
    return _unpacked(elf, section) if section.is_compressed else section.data.open()


def _unpacked(elf: Elf, section: Section) -> IO[bytes]:
    order = "<" if elf.is_little_endian else ">"
    header = struct.Struct(order + ("I4xQ8x" if elf.bits == 64 else "II4x"))
    codec, size = header.unpack(section.data.peek(0, header.size))
    if not 0 < size <= _MOST_UNPACKED:
        raise _OddDwarfError
    packed = section.data.peek(header.size, section.data.size)
    if codec == 1:
        return io.BytesIO(zlib.decompressobj().decompress(packed, size))
    reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
    return io.BytesIO(reader.read(size))


class _Reader:
    def __init__(self, elf: Elf) -> None:
        self._order: Literal["little", "big"] = "little" if elf.is_little_endian else "big"
        names = ("info", "abbrev", "str", "line_str", "str_offsets", "aranges")
        self._sections = {name: _stream(elf, name) for name in names}
        self._offset_size = self._address_size = 4

    def units(self) -> Iterator[Unit]:
        info, ranges = self._sections["info"], self._bytes_by_unit()
        for start, _ in self._records(info):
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
            yield Unit(self._text(entry, _PRODUCER_KEY), self._text(entry, _NAME), size)

    def _records(self, stream: IO[bytes]) -> Iterator[tuple[int, int]]:
        """Where each starts and ends, with the stream just past its length."""
        start, size = 0, stream.seek(0, io.SEEK_END)
        while start < size:
            stream.seek(start)
            length, self._offset_size = self._integer(stream, 4), 4
            if length == 0xFFFFFFFF:
                length, self._offset_size = self._integer(stream, 8), 8
            end = stream.tell() + length
            if not length or end > size:
                raise _OddDwarfError
            yield start, end
            start = end

    def _bytes_by_unit(self) -> Counter[int]:
        ranges, sizes = self._sections["aranges"], Counter[int]()
        for start, end in self._records(ranges):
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
        code, abbreviations = _leb128(info), self._sections["abbrev"]
        abbreviations.seek(table)
        while listed := _leb128(abbreviations):
            _leb128(abbreviations)
            self._integer(abbreviations, 1)
            attributes = []
            while (pair := (_leb128(abbreviations), _leb128(abbreviations))) != (0, 0):
                attributes.append((pair[0], _FORMS.get(pair[1], "")))
                if attributes[-1][1] == "implicit_const":
                    _leb128(abbreviations)
            if listed == code:
                return {key: (form, self._value(info, form)) for key, form in attributes}
        raise _OddDwarfError

    def _value(self, info: IO[bytes], form: str) -> int:
        if fixed := _FIXED_SIZE.fullmatch(form):
            return self._integer(info, int(fixed[1]))
        if form in _OFFSET_FORMS:
            return self._integer(info, self._offset_size)
        if form in _NUMBER_FORMS:
            return _leb128(info)
        if form == "string":
            start = info.tell()
            info.seek(start + len(_string(info, start)) + 1)
            return start
        sizes = {"addr": self._address_size, "flag": 1, "flag_present": 0, "implicit_const": 0}
        if form not in sizes:
            raise _OddDwarfError
        return self._integer(info, sizes[form])

    def _text(self, entry: dict[int, tuple[str, int]], key: int) -> str:
        form, at = entry.get(key, ("", 0))
        if form.startswith("strx") and _STRINGS_BASE in entry:
            offsets = self._sections["str_offsets"]
            offsets.seek(entry[_STRINGS_BASE][1] + at * self._offset_size)
            form, at = "strp", self._integer(offsets, self._offset_size)
        holder = {"string": "info", "strp": "str", "line_strp": "line_str"}.get(form)
        text = _string(self._sections[holder], at) if holder else b""
        return text.decode(errors="backslashreplace")

    def _integer(self, stream: IO[bytes], size: int) -> int:
        if len(data := stream.read(size)) < size:
            raise _OddDwarfError
        return int.from_bytes(data, self._order)


def _leb128(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise _OddDwarfError


def _string(stream: IO[bytes], offset: int) -> bytes:
    stream.seek(offset)
    text = b""
    while b"\0" not in text and len(text) < _LONGEST_STRING and (more := stream.read(1024)):
        text += more
    return text.partition(b"\0")[0]
