"""Streams that may be compressed, told by their first bytes."""

import bz2
import gzip
import io
import lzma
import zlib
from typing import IO, cast

import zstandard

DECOMPRESSION_ERRORS = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, zstandard.ZstdError)
"""What a decoder raises. bzip2's raises an OSError with no number."""

_GZIP, _BZIP2, _XZ, _OLD_LZMA = b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0", b"\x5d\0\0"
# The second is the skippable frame that pzstd starts with.
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
MAGIC = (_GZIP, _BZIP2, _XZ, *_ZSTD)
"""The start of old LZMA is left out, since too many other files have it."""

# conda-forge and RPM use zstd's long windows, which the decoder refuses unless told.
_WIDEST_WINDOW = 1 << 31


def decompressed(stream: IO[bytes]) -> IO[bytes]:
    """From its present position; the stream itself if it is plain."""
    start = stream.tell()
    magic = stream.read(6)
    stream.seek(start)
    if magic.startswith(_GZIP):
        return cast(IO[bytes], gzip.open(stream))
    if magic.startswith(_BZIP2):
        return bz2.open(stream)
    if magic.startswith((_XZ, _OLD_LZMA)):
        return lzma.open(stream)
    if magic.startswith(_ZSTD):
        decoder = zstandard.ZstdDecompressor(max_window_size=_WIDEST_WINDOW)
        reader = decoder.stream_reader(stream, read_across_frames=True, closefd=False)
        return io.BufferedReader(cast(io.RawIOBase, reader))
    return stream


def check_zstd_is_complete(stream: IO[bytes]) -> None:
    """zstd's reader takes a stream that is cut short for one that has ended."""
    start, end = stream.tell(), stream.seek(0, io.SEEK_END)
    position = start
    while position < end and (opening := _read_at(stream, position, 18)).startswith(_ZSTD):
        if opening.startswith(_ZSTD[1]):
            position += 8 + int.from_bytes(opening[4:8], "little")
            continue
        position += zstandard.frame_header_size(opening)
        is_last = False
        while not is_last and position <= end:
            header = int.from_bytes(_read_at(stream, position, 3), "little")
            is_last, is_one_byte_repeated = bool(header & 1), header >> 1 & 3 == 1
            position += 3 + (1 if is_one_byte_repeated else header >> 3)
        position += 4 * zstandard.get_frame_parameters(opening).has_checksum
    stream.seek(start)
    if position > end:
        raise EOFError("it is cut short")


def _read_at(stream: IO[bytes], position: int, size: int) -> bytes:
    stream.seek(position)
    return stream.read(size)
