"""Read NVIDIA fat binaries. The layout is undocumented, so tests check it against nvcc's output."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import cramjam
import lz4.block
import zstandard

from auditor.formats.gpu.image import GpuImage, is_plausible_size
from auditor.formats.region import Region

RELOCATABLE_SECTION = "__nv_relfatbin"
SECTIONS = (".nv_fatbin", RELOCATABLE_SECTION)
_MAGIC = 0xBA55ED50
# magic, header size, size of the entries
_CONTAINER = struct.Struct("<I2xHQ")
# kind, header size, stored size, the same without padding, SM number, flags, unpacked size.
# The second and third size are 0 for an image that is not compressed.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_DEBUG, LZ4, ZSTD = 0x2, 0x2000, 0x8000
# An LZ4 block cannot be unpacked in part. When only the start of a larger block is needed, the
# stored bytes are used instead, since the first names are readable in them.
_MAX_LZ4_PREVIEW = 4 << 20
_KINDS = {1: ("ptx", "compute"), 2: ("cubin", "sm"), 8: ("lto", "lto")}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


def is_fatbin(file: Region) -> bool:
    return file.peek(0, 4) == _MAGIC.to_bytes(4, "little")


def images(section: Region) -> Iterator[GpuImage]:
    for _, contained in containers(section):
        yield from contained


def containers(section: Region) -> Iterator[tuple[Region, Iterator[GpuImage]]]:
    """Yield each container and its images. A linked file has one per source file, end to end."""
    offset = 0
    while (offset := section.skip_zeros(offset)) < section.size:
        magic, header_size, size = section.unpack(_CONTAINER, offset, "a fat binary's header")
        if magic != _MAGIC or header_size < _CONTAINER.size:
            raise section.error(f"unrecognised fat binary header (magic {magic:#x})", offset)
        container = section.part(offset, header_size + size, "a fat binary")
        yield container, _read_entries(container.part(header_size, size, "a fat binary"))
        offset += header_size + size


def _read_entries(body: Region) -> Iterator[GpuImage]:
    offset = 0
    while offset < body.size:
        fields = body.unpack(_ENTRY, offset, "a GPU image's header")
        kind_code, header_size, stored, packed, sm, flags, unpacked = fields
        if header_size < _ENTRY.size or packed > stored or not is_plausible_size(stored, unpacked):
            raise body.error("a GPU image's header is damaged", offset)
        payload = body.part(offset + header_size, stored, "a GPU image")
        kind, stem = _KINDS.get(kind_code, ("other", "sm"))
        suffix = next((letter for flag, letter in _SUFFIXES.items() if flags & flag), "")
        yield GpuImage(
            arch=f"{stem}_{sm}{suffix}",
            kind=kind,
            stored=payload,
            unpacked_bytes=unpacked or stored,
            container=body.start,
            unpack=partial(_unpack, payload, kind, flags, packed, unpacked),
            codec=_codec(flags, unpacked),
            is_debug=bool(flags & _DEBUG),
            unpack_into=partial(_unpack_into, payload, flags, packed),
        )
        offset += header_size + stored


def _codec(flags: int, unpacked: int) -> str | None:
    if flags & (LZ4 | ZSTD):
        return "zstd" if flags & ZSTD else "lz4"
    return "other" if unpacked else None


def _unpack(payload: Region, kind: str, flags: int, packed: int, unpacked: int, size: int) -> bytes:
    try:
        if flags & ZSTD:
            return zstandard.ZstdDecompressor().stream_reader(payload.open()).read(size)
        if flags & LZ4 and unpacked and max(packed, unpacked) <= max(size, _MAX_LZ4_PREVIEW):
            return bytes(lz4.block.decompress(payload.peek(0, packed), unpacked)[:size])
    except (zstandard.ZstdError, lz4.block.LZ4BlockError):
        # NVIDIA documents none of this, and images other than cubins may be obfuscated.
        if kind == "cubin":
            raise payload.error("a compressed cubin does not decode", 0) from None
        return b""
    return payload.peek(0, size)


def _unpack_into(payload: Region, flags: int, packed: int, buffer: memoryview) -> int:
    """Return the decoded size, or 0 on failure. cramjam avoids lz4.block's two slow allocations."""
    with suppress(zstandard.ZstdError, cramjam.DecompressionError):
        if flags & ZSTD:
            return zstandard.ZstdDecompressor().stream_reader(payload.open()).readinto(buffer)
        if flags & LZ4:
            block = payload.peek(0, packed)
            return cramjam.lz4.decompress_block_into(block, buffer, output_len=len(buffer))
    return 0
