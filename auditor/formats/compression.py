"""Decompress streams, detecting the format from their first bytes."""

import bz2
import gzip
import io
import lzma
import zlib
from typing import IO, cast

import zstandard

DECOMPRESSION_ERRORS = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, zstandard.ZstdError)
"""The errors that the decoders raise, except bzip2, which raises an OSError with no errno."""

_GZIP, _BZIP2, _XZ, _OLD_LZMA = b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0", b"\x5d\0\0"
# The second magic number is the skippable frame that pzstd starts with.
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
MAGIC = (_GZIP, _BZIP2, _XZ, *_ZSTD)
"""Old LZMA's magic number is left out, because too many other files start with it."""

# conda-forge and RPM use zstd's long windows, which the decoder refuses by default.
_MAX_WINDOW = 1 << 31


def decompressed(stream: IO[bytes]) -> IO[bytes]:
    """Decompress from the current position. An uncompressed stream is returned unchanged."""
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
        decoder = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW)
        reader = decoder.stream_reader(stream, read_across_frames=True, closefd=False)
        return io.BufferedReader(cast(io.RawIOBase, reader))
    return stream


def check_zstd_is_complete(stream: IO[bytes]) -> None:
    """Raise EOFError for a truncated zstd stream, which zstandard's reader treats as complete."""
    start, end = stream.tell(), stream.seek(0, io.SEEK_END)
    position = start
    while position < end and (frame_start := _read_at(stream, position, 18)).startswith(_ZSTD):
        if frame_start.startswith(_ZSTD[1]):
            position += 8 + int.from_bytes(frame_start[4:8], "little")
            continue
        position += zstandard.frame_header_size(frame_start)
        is_last_block = False
        while not is_last_block and position <= end:
            header = int.from_bytes(_read_at(stream, position, 3), "little")
            is_last_block, is_rle_block = bool(header & 1), header >> 1 & 3 == 1
            position += 3 + (1 if is_rle_block else header >> 3)
        position += 4 if zstandard.get_frame_parameters(frame_start).has_checksum else 0
    stream.seek(start)
    if position > end:
        raise EOFError("it is cut short")


def _read_at(stream: IO[bytes], position: int, size: int) -> bytes:
    stream.seek(position)
    return stream.read(size)
