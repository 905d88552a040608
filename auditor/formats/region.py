"""A bounded window on an open file."""

import io
import os
import struct
from dataclasses import dataclass
from typing import Any

_SCAN_BYTES = 4096


class FormatError(Exception):
    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(f"{reason}, at offset {offset:#x}")


@dataclass(frozen=True, slots=True)
class Region:
    """Read with `pread`, because mapped pages of a 1.7 GB file would count as resident memory."""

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
        """Up to `size` bytes."""
        size = min(size, self.size - offset)
        return os.pread(self.descriptor, size, self.start + offset) if size > 0 else b""

    def read(self, offset: int, size: int, what: str) -> bytes:
        data = self.part(offset, size, what).peek(0, size)
        if len(data) < size:
            raise self.error("the file shrank while it was read", offset)
        return data

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def skip_zeros(self, offset: int) -> int:
        while chunk := self.peek(offset, _SCAN_BYTES):
            rest = chunk.lstrip(b"\0")
            offset += len(chunk) - len(rest)
            if rest:
                return offset
        return self.size

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_RegionStream(self))


class _RegionStream(io.RawIOBase):
    def __init__(self, region: Region) -> None:
        self._region = region
        self._position = 0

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
        return len(data)
