"""RPM packages, streamed. rpmfile loses hard links, and reads neither large files nor RPM 6."""

import hashlib
import io
import json
import stat
import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import IO, NamedTuple

from auditor.formats.compression import decompressed
from auditor.formats.packages.entry import MAX_NAME_LENGTH, PackageError, PackageMember
from auditor.formats.region import Region

_LEAD_BYTES, _MAGIC = 96, b"\x8e\xad\xe8\x01"
# magic, number of tags, size of their values
_INTRO = struct.Struct(">4s4xII")
# tag, type, where its values start, how many there are
_TAG = struct.Struct(">IIII")
_MAX_TAGS, _LARGEST_STORE = 0xFFFF, 0x0FFFFFFF  # As in rpm itself.
_MAX_VALUES = 1_000_000
_NUMBERS = {3: "H", 4: "I", 5: "Q"}
HEADER = "[rpm header]"
"""The made-up entry that holds the package's name and version, as JSON."""
_TOLD = {"name": 1000, "version": 1001, "release": 1002}
_SIZES, _MODES, _FLAGS, _DEVICES, _INODES, _LONG_SIZES = 1028, 1030, 1037, 1095, 1096, 5008
_DIRECTORY_NUMBERS, _BASE_NAMES, _DIRECTORIES = 1116, 1117, 1118
_PAYLOAD_DIGEST, _UNPACKED_DIGEST, _SHA256_DIGITS = 5092, 5097, 64
_GHOST = 1 << 6
_CPIO, _CPIO_HEADER = (b"070701", b"070702"), 110
_BY_NUMBER = b"07070X"
"""From RPM 6, and before it with a file of 4 GB: a member has only its number in the header."""
_LAST_NUMBER = 0xFFFFFFFF


class Header:
    """A signature of the same form comes first, and is padded to eight bytes."""

    def __init__(self, file: Region) -> None:
        _, signature = _parts(file, _LEAD_BYTES)
        end = signature.start - file.start + signature.size
        index, self._store = _parts(file, end + -end % 8)
        self._tags = {tag: rest for tag, *rest in _TAG.iter_unpack(index.whole("the RPM header"))}
        self._values = self._store.whole("the RPM header")
        end = self._store.start - file.start + self._store.size
        self.payload = file.part(end, file.size - end, "the payload")

    def numbers(self, tag: int) -> tuple[int, ...]:
        kind, offset, count = self._place(tag)
        layout = struct.Struct(f">{count}{_NUMBERS.get(kind, 'B')}")
        return self._store.unpack(layout, offset, "the RPM header")

    def strings(self, tag: int) -> list[str]:
        _, offset, count = self._place(tag)
        values = self._values[offset:].split(b"\0", count)[:count]
        return [each.decode(errors="backslashreplace") for each in values]

    def _place(self, tag: int) -> list[int]:
        place = self._tags.get(tag, [0, 0, 0])
        if place[2] > _MAX_VALUES:
            raise self._store.error(f"the RPM header lists over {_MAX_VALUES:,} values", 0)
        return place


def _parts(file: Region, offset: int) -> tuple[Region, Region]:
    magic, tags, size = file.unpack(_INTRO, offset, "the RPM header")
    if magic != _MAGIC or tags > _MAX_TAGS or size > _LARGEST_STORE:
        raise file.error("the RPM header is damaged", offset)
    index = file.part(offset + _INTRO.size, tags * _TAG.size, "the RPM header")
    return index, file.part(offset + _INTRO.size + index.size, size, "the RPM header")


class _Member(NamedTuple):
    name: str
    mode: int
    size: int
    inode: tuple[int, ...]
    has_other_names: bool


def entries(file: Region) -> Iterator[PackageMember]:
    header = Header(file)
    told = {key: "".join(header.strings(tag)[:1]) for key, tag in _TOLD.items()}
    if not all(told.values()):
        raise PackageError("the RPM header has no name or version")
    text = json.dumps(told).encode()
    yield PackageMember(HEADER, "file", len(text), content=io.BytesIO(text), is_metadata=True)
    payload = decompressed(header.payload.open())
    yield from _cpio(payload, _Listing(header))
    # The compressor's checksum comes last.
    payload.read(1 << 20)
    _check_digest(header)


def _check_digest(header: Header) -> None:
    """rpm writes zstd with no checksum, so nothing else would show a changed byte."""
    stated = header.strings(_PAYLOAD_DIGEST)[:1]
    if stated and len(stated[0]) == _SHA256_DIGITS:
        digest = hashlib.file_digest(header.payload.open(), "sha256").hexdigest()
        if digest not in (*stated, *header.strings(_UNPACKED_DIGEST)):
            raise header.payload.error("the payload does not match the header's digest", 0)


class _Listing:
    """The header's own list of the files."""

    def __init__(self, header: Header) -> None:
        self._header = header

    def member(self, number: int) -> _Member:
        if number >= len(self._files):
            raise PackageError("the payload has a file that the header does not list")
        base, directory, mode, size, _, *inode = self._files[number]
        if directory >= len(self._directories):
            raise PackageError("the header's list of files is damaged")
        is_stored = self._last_names.get(tuple(inode), number) == number
        has_bytes = stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and is_stored)
        name = self._directories[directory] + base
        return _Member(name, mode, size if has_bytes else 0, tuple(inode), not is_stored)

    @cached_property
    def _directories(self) -> list[str]:
        return self._header.strings(_DIRECTORIES)

    @cached_property
    def _files(self) -> list[tuple[str, int, int, int, int, int, int]]:
        numbers = self._header.numbers
        sizes = numbers(_LONG_SIZES) or numbers(_SIZES)
        names, directories = self._header.strings(_BASE_NAMES), numbers(_DIRECTORY_NUMBERS)
        modes, flags, devices, inodes = map(numbers, (_MODES, _FLAGS, _DEVICES, _INODES))
        return list(zip(names, directories, modes, sizes, flags, devices, inodes, strict=False))

    @cached_property
    def _last_names(self) -> dict[tuple[int, ...], int]:
        return {
            (device, inode): number
            for number, (_, _, mode, _, flags, device, inode) in enumerate(self._files)
            if inode and stat.S_ISREG(mode) and not flags & _GHOST
        }


def _cpio(payload: IO[bytes], listing: _Listing) -> Iterator[PackageMember]:
    """Of a file's several names, the last carries the content."""
    waiting: dict[tuple[int, ...], list[str]] = defaultdict(list)
    while member := _next_member(payload, listing):
        name, mode, size, inode, has_other_names = member
        if stat.S_ISLNK(mode):
            yield PackageMember(name, "symlink", target=_text(payload, size, -size % 4))
        elif not stat.S_ISREG(mode):
            _text(payload, size, -size % 4)
            yield PackageMember(name, "other")
        elif has_other_names and not size:
            waiting[inode].append(name)
            yield PackageMember(name, "other")
        else:
            yield PackageMember(name, "file", size, content=payload)
            payload.read(-size % 4)
            yield from (
                PackageMember(other, "hardlink", target=name) for other in waiting.pop(inode, ())
            )
    for empty in (name for names in waiting.values() for name in names):
        yield PackageMember(empty, "file", content=payload)


def _next_member(payload: IO[bytes], listing: _Listing) -> _Member | None:
    magic = payload.read(len(_BY_NUMBER))
    if magic == _BY_NUMBER:
        (number,) = _fields(payload, 1)
        payload.read(2)
        return None if number == _LAST_NUMBER else listing.member(number)
    if magic not in _CPIO:
        raise PackageError("a cpio header is damaged or cut short")
    inode, mode, _, _, names, _, size, major, minor, _, _, name_size, _ = _fields(payload, 13)
    name = _text(payload, name_size, -(_CPIO_HEADER + name_size) % 4).rstrip("\0")
    member = _Member(name, mode, size, (major, minor, inode), names > 1)
    return None if name == "TRAILER!!!" else member


def _fields(payload: IO[bytes], count: int) -> list[int]:
    text = payload.read(8 * count)
    if len(text) < 8 * count or text.strip(b"0123456789abcdefABCDEF"):
        raise PackageError("a cpio header is damaged or cut short")
    return [int(text[at : at + 8], 16) for at in range(0, len(text), 8)]


def _text(payload: IO[bytes], size: int, padding: int) -> str:
    if size > MAX_NAME_LENGTH:
        raise PackageError("a cpio name is too long")
    return payload.read(size + padding)[:size].decode(errors="backslashreplace")
