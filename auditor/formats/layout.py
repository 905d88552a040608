"""Describe a file to be written as pieces of other files, so that its size is known first."""

import os
from dataclasses import dataclass, field

from auditor.formats.region import Region

Piece = bytes | Region
CHUNK_BYTES = 4 << 20


class RefusalError(Exception):
    """A file cannot be rewritten safely. The message completes "It was refused because"."""


def round_up(number: int, alignment: int) -> int:
    return number + -number % max(alignment, 1)


@dataclass
class Layout:
    """Pieces at offsets. A later piece overwrites an earlier one, and gaps are zeros."""

    pieces: list[tuple[int, Piece]] = field(default_factory=list)
    size: int = 0

    @classmethod
    def of(cls, *pieces: Piece) -> "Layout":
        layout = cls()
        for piece in pieces:
            layout.append(piece)
        return layout

    def put(self, offset: int, content: "Piece | Layout") -> None:
        if isinstance(content, Layout):
            self.pieces += ((offset + start, piece) for start, piece in content.pieces)
        else:
            self.pieces.append((offset, content))
        size = len(content) if isinstance(content, bytes) else content.size
        self.size = max(self.size, offset + size)

    def append(self, content: "Piece | Layout", alignment: int = 1) -> int:
        """Add the content at the end, and return its offset."""
        offset = round_up(self.size, alignment)
        self.put(offset, content)
        return offset

    def write(self, descriptor: int) -> None:
        os.ftruncate(descriptor, self.size)
        for offset, piece in self.pieces:
            if isinstance(piece, bytes):
                _write_at(descriptor, piece, offset)
                continue
            for start in range(0, piece.size, CHUNK_BYTES):
                chunk = piece.read(start, min(CHUNK_BYTES, piece.size - start), "the input")
                _write_at(descriptor, chunk, offset + start)


@dataclass
class Spool:
    """A scratch file that keeps new content out of memory until it is written."""

    descriptor: int
    size: int = 0

    def add(self, content: bytes) -> Region:
        _write_at(self.descriptor, content, self.size)
        self.size += len(content)
        return Region(self.descriptor, self.size - len(content), len(content))


def _write_at(descriptor: int, content: bytes, offset: int) -> None:
    rest = memoryview(content)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def have_same_bytes(first: Region, second: Region) -> bool:
    return first.size == second.size and all(
        first.peek(start, CHUNK_BYTES) == second.peek(start, CHUNK_BYTES)
        for start in range(0, first.size, CHUNK_BYTES)
    )
