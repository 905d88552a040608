"""Streams that may be compressed, told by their first bytes."""

import bz2
import gzip
import io
import lzma
import zlib
from typing import IO, cast

import zstandard

DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, zstandard.ZstdError)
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
