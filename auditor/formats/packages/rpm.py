"""Stream RPM packages. rpmfile loses hard links, and reads neither large files nor RPM 6."""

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
# tag, type, offset of its values, value count
_TAG = struct.Struct(">IIII")
_MAX_TAGS, _MAX_STORE_BYTES = 0xFFFF, 0x0FFFFFFF  # The same limits as in rpm.
_MAX_VALUES = 1_000_000
_INTEGER_FORMATS = {3: "H", 4: "I", 5: "Q"}
HEADER = "[rpm header]"
"""A synthetic member, with the package's name, version, machine and source package as JSON."""
_IDENTITY_TAGS = {"name": 1000, "version": 1001, "release": 1002}
_SIZES, _MODES, _FLAGS, _DEVICES, _INODES, _LONG_SIZES = 1028, 1030, 1037, 1095, 1096, 5008
_DIRECTORY_NUMBERS, _BASE_NAMES, _DIRECTORIES = 1116, 1117, 1118
_PAYLOAD_DIGEST, _UNPACKED_DIGEST, _SHA256_DIGITS = 5092, 5097, 64
_OPTIONAL_TAGS = {"arch": 1022, "source": 1044}
_GHOST = 1 << 6
_CPIO, _CPIO_HEADER_BYTES = (b"070701", b"070702"), 110
_STRIPPED_CPIO = b"07070X"
"""Marks a member that has only a file number. RPM 6 uses it, as does older RPM for 4 GB files."""
_TRAILER_NUMBER = 0xFFFFFFFF


class _Member(NamedTuple):
    name: str
    mode: int
    size: int
    inode: tuple[int, ...]
    is_hardlinked: bool


class _Header:
    """The main RPM header. It follows a signature of the same layout, padded to eight bytes."""

    def __init__(self, file: Region) -> None:
        _, signature = _read_index_and_store(file, _LEAD_BYTES)
        end = signature.start - file.start + signature.size
        index, self._store = _read_index_and_store(file, end + -end % 8)
        tags = _TAG.iter_unpack(index.read_all("the RPM header"))
        self._tags = {tag: rest for tag, *rest in tags}
        self._values = self._store.read_all("the RPM header")
        end = self._store.start - file.start + self._store.size
        self.payload = file.part(end, file.size - end, "the payload")

    def numbers(self, tag: int) -> tuple[int, ...]:
        kind, offset, count = self._lookup(tag)
        layout = struct.Struct(f">{count}{_INTEGER_FORMATS.get(kind, 'B')}")
        return self._store.unpack(layout, offset, "the RPM header")

    def strings(self, tag: int) -> list[str]:
        _, offset, count = self._lookup(tag)
        values = self._values[offset:].split(b"\0", count)[:count]
        return [value.decode(errors="backslashreplace") for value in values]

    def _lookup(self, tag: int) -> list[int]:
        entry = self._tags.get(tag, [0, 0, 0])
        if entry[2] > _MAX_VALUES:
            raise self._store.error(f"the RPM header lists over {_MAX_VALUES:,} values", 0)
        return entry

    def member(self, number: int) -> _Member:
        if number >= len(self._files):
            raise PackageError("the payload has a file that the header does not list")
        base_name, directory, mode, size, _, *inode = self._files[number]
        if directory >= len(self._directories):
            raise PackageError("the header's list of files is damaged")
        is_stored = self._last_link_by_inode.get(tuple(inode), number) == number
        has_bytes = stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and is_stored)
        name = self._directories[directory] + base_name
        return _Member(name, mode, size if has_bytes else 0, tuple(inode), not is_stored)

    @cached_property
    def _directories(self) -> list[str]:
        return self.strings(_DIRECTORIES)

    @cached_property
    def _files(self) -> list[tuple[str, int, int, int, int, int, int]]:
        sizes = self.numbers(_LONG_SIZES) or self.numbers(_SIZES)
        names, directories = self.strings(_BASE_NAMES), self.numbers(_DIRECTORY_NUMBERS)
        modes, flags, devices, inodes = map(self.numbers, (_MODES, _FLAGS, _DEVICES, _INODES))
        return list(zip(names, directories, modes, sizes, flags, devices, inodes, strict=False))

    @cached_property
    def _last_link_by_inode(self) -> dict[tuple[int, ...], int]:
        return {
            (device, inode): number
            for number, (_, _, mode, _, flags, device, inode) in enumerate(self._files)
            if inode and stat.S_ISREG(mode) and not flags & _GHOST
        }


def _read_index_and_store(file: Region, offset: int) -> tuple[Region, Region]:
    magic, tags, size = file.unpack(_INTRO, offset, "the RPM header")
    if magic != _MAGIC or tags > _MAX_TAGS or size > _MAX_STORE_BYTES:
        raise file.error("the RPM header is damaged", offset)
    index = file.part(offset + _INTRO.size, tags * _TAG.size, "the RPM header")
    return index, file.part(offset + _INTRO.size + index.size, size, "the RPM header")


def entries(file: Region) -> Iterator[PackageMember]:
    header = _Header(file)
    identity = {key: "".join(header.strings(tag)[:1]) for key, tag in _IDENTITY_TAGS.items()}
    if not all(identity.values()):
        raise PackageError("the RPM header has no name or version")
    optional = {key: "".join(header.strings(tag)[:1]) for key, tag in _OPTIONAL_TAGS.items()}
    text = json.dumps(identity | optional).encode()
    yield PackageMember(HEADER, "file", len(text), content=io.BytesIO(text), is_metadata=True)
    payload = decompressed(header.payload.open())
    yield from _cpio_entries(payload, header)
    # Read on, so that the decompressor verifies its trailing checksum.
    payload.read(1 << 20)
    _check_digest(header)


def _check_digest(header: _Header) -> None:
    """rpm writes zstd with no checksum, so only the header's digest reveals a changed byte."""
    expected = header.strings(_PAYLOAD_DIGEST)[:1]
    if expected and len(expected[0]) == _SHA256_DIGITS:
        digest = hashlib.file_digest(header.payload.open(), "sha256").hexdigest()
        if digest not in (*expected, *header.strings(_UNPACKED_DIGEST)):
            raise header.payload.error("the payload does not match the header's digest", 0)


def _cpio_entries(payload: IO[bytes], header: _Header) -> Iterator[PackageMember]:
    """Yield the payload's members. The last of a file's hard links carries the content."""
    pending_links: dict[tuple[int, ...], list[str]] = defaultdict(list)
    while member := _read_member(payload, header):
        name, mode, size, inode, is_hardlinked = member
        if stat.S_ISLNK(mode):
            yield PackageMember(name, "symlink", target=_read_text(payload, size, -size % 4))
        elif not stat.S_ISREG(mode):
            _read_text(payload, size, -size % 4)
            yield PackageMember(name, "directory" if stat.S_ISDIR(mode) else "other")
        elif is_hardlinked and not size:
            pending_links[inode].append(name)
            yield PackageMember(name, "other")
        else:
            yield PackageMember(name, "file", size, content=payload)
            payload.read(-size % 4)
            for link in pending_links.pop(inode, ()):
                yield PackageMember(link, "hardlink", target=name)
    for empty in (name for names in pending_links.values() for name in names):
        yield PackageMember(empty, "file", content=payload)


def _read_member(payload: IO[bytes], header: _Header) -> _Member | None:
    if (magic := payload.read(len(_STRIPPED_CPIO))) == _STRIPPED_CPIO:
        (number,) = _read_fields(payload, 1)
        payload.read(2)  # Skip the padding.
        return None if number == _TRAILER_NUMBER else header.member(number)
    if magic not in _CPIO:
        raise PackageError("a cpio header is damaged or cut short")
    inode, mode, _, _, links, _, size, major, minor, _, _, name_size, _ = _read_fields(payload, 13)
    name = _read_text(payload, name_size, -(_CPIO_HEADER_BYTES + name_size) % 4).rstrip("\0")
    member = _Member(name, mode, size, (major, minor, inode), links > 1)
    return None if name == "TRAILER!!!" else member


def _read_fields(payload: IO[bytes], count: int) -> list[int]:
    text = payload.read(8 * count)
    if len(text) < 8 * count or text.strip(b"0123456789abcdefABCDEF"):
        raise PackageError("a cpio header is damaged or cut short")
    return [int(text[start : start + 8], 16) for start in range(0, len(text), 8)]


def _read_text(payload: IO[bytes], size: int, padding: int) -> str:
    if size > MAX_NAME_LENGTH:
        raise PackageError("a cpio name is too long")
    return payload.read(size + padding)[:size].decode(errors="backslashreplace")
