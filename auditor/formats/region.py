"""Bounds-checked access to a byte range of an open file."""

import io
import os
import struct
from typing import Any, NamedTuple

from auditor.core.units import format_size

MAX_TABLE_BYTES = 500_000_000
_SCAN_BYTES = 4096


class FormatError(Exception):
    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(f"{reason}, at offset {offset:#x}")


class Region(NamedTuple):
    """A byte range, read with `pread` because mapped pages would count as resident memory."""

    descriptor: int
    start: int
    size: int

    def error(self, reason: str, offset: int) -> FormatError:
        return FormatError(reason, self.start + offset)

    def part(self, offset: int, size: int, what: str) -> "Region":
        if offset < 0 or size < 0 or offset + size > self.size:
            raise self.error(f"{what} is cut short or runs past the end", min(offset, self.size))
        return Region(self.descriptor, self.start + offset, size)

    def peek(self, offset: int, size: int) -> bytes:
        """Read up to `size` bytes. Unlike `read`, a short result is not an error."""
        size = min(size, self.size - offset)
        return os.pread(self.descriptor, size, self.start + offset) if size > 0 else b""

    def read(self, offset: int, size: int, what: str) -> bytes:
        data = self.part(offset, size, what).peek(0, size)
        if len(data) < size:
            raise self.error("the file shrank while it was read", offset)
        return data

    def read_all(self, what: str) -> bytes:
        """Read the region, up to a limit, because a damaged header can declare any size."""
        if self.size > MAX_TABLE_BYTES:
            raise self.error(f"{what} is over {format_size(MAX_TABLE_BYTES)}", 0)
        return self.read(0, self.size, what)

    def read_records(self, size: int, what: str) -> bytes:
        """Read all records of `size` bytes, dropping an incomplete one at the end."""
        return self.part(0, self.size - self.size % size, what).read_all(what)

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def skip_zeros(self, offset: int) -> int:
        while chunk := self.peek(offset, _SCAN_BYTES):
            if rest := chunk.lstrip(b"\0"):
                return offset + len(chunk) - len(rest)
            offset += len(chunk)
        return self.size

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_RegionStream(self))

    def reached(self) -> int:
        """Return the file offset at which the last read by any stream on this file ended."""
        return os.lseek(self.descriptor, 0, os.SEEK_CUR)


class _RegionStream(io.RawIOBase):
    def __init__(self, region: Region) -> None:
        self._region, self._position = region, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._region.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._region.peek(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        if data:
            os.lseek(self._region.descriptor, self._region.start + self._position, os.SEEK_SET)
        return len(data)
