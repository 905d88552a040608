"""Clang offload bundles, plain and compressed, in which HIP keeps its kernels."""

import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import zstandard

from auditor.formats.gpu.image import MAX_IMAGE_BYTES, GpuImage, is_plausible_size
from auditor.formats.region import Region

SECTION = ".hip_fatbin"
UNBUNDLED = "__CLANG_OFFLOAD_BUNDLE__"
"""An object from -fgpu-rdc has a section for each target, whose name starts so."""
_PLAIN, _COMPRESSED = UNBUNDLED.encode(), b"CCOB"
_SPIRV = "amdgcnspirv"
_COUNT = struct.Struct(f"<{len(_PLAIN)}sQ")
_ENTRY = struct.Struct("<QQQ")
_VERSION = struct.Struct("<4xHH")
# By version: the total size (which version 1 lacks), then the unpacked size and a hash.
_COMPRESSED_HEADERS = {
    1: struct.Struct("<8x12x"),
    2: struct.Struct("<8xI12x"),
    3: struct.Struct("<8xQ16x"),
}
_LONGEST_INDEX = 1 << 16
# Small, since zstd's decoder takes no limit on what one call puts out.
_COMPRESSED_CHUNK = 512


class _Entry(NamedTuple):
    target: str
    offset: int
    size: int


def images(section: Region) -> Iterator[GpuImage]:
    offset = 0
    while (offset := section.skip_zeros(offset)) < section.size:
        rest = section.part(offset, section.size - offset, "an offload bundle")
        read = _compressed if rest.peek(0, len(_COMPRESSED)) == _COMPRESSED else _plain
        found, size = read(rest)
        yield from found
        offset += size


def unbundled(name: str, section: Region) -> Iterator[GpuImage]:
    if "-amdgcn-" in name or name.endswith(_SPIRV):
        target, size = _target(name.removeprefix(UNBUNDLED).encode()), section.size
        yield GpuImage(
            target, _kind(target), section, size, section.start, partial(section.peek, 0)
        )


def _plain(bundle: Region) -> tuple[list[GpuImage], int]:
    entries, end = _index(bundle.peek(0, _LONGEST_INDEX), bundle.error)
    bundle.part(0, end, "an offload bundle")
    found = []
    for target, offset, size in entries:
        code = bundle.part(offset, size, "a code object")
        found.append(
            GpuImage(target, _kind(target), code, size, bundle.start, partial(code.peek, 0))
        )
    return found, end


def _index(start: bytes, error: Callable[[str, int], Exception]) -> tuple[list[_Entry], int]:
    """The images that a plain bundle's first bytes list, and where the bundle ends."""
    found = []
    try:
        magic, count = _COUNT.unpack_from(start)
        if magic != _PLAIN:
            raise error("not an offload bundle", 0)
        position = end = _COUNT.size
        for _ in range(count):
            offset, size, length = _ENTRY.unpack_from(start, position)
            (label,) = struct.unpack_from(f"{length}s", start, position + _ENTRY.size)
            position += _ENTRY.size + length
            end = max(end, position, offset + size)
            if not label.startswith(b"host-"):
                found.append(_Entry(_target(label), offset, size))
    except (struct.error, OverflowError):
        raise error("an offload bundle's index is damaged", 0) from None
    return found, end


def _target(label: bytes) -> str:
    """From `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`, whose target may itself hold dashes."""
    text = label.decode(errors="backslashreplace")
    if text.endswith(_SPIRV):
        return _SPIRV
    return text[text.index("-gfx") + 1 :] if "-gfx" in text else text


def _kind(target: str) -> str:
    return "spirv" if target == _SPIRV else "amdgpu"


def _compressed(bundle: Region) -> tuple[list[GpuImage], int]:
    version, method = bundle.unpack(_VERSION, 0, "a compressed bundle's header")
    if version not in _COMPRESSED_HEADERS or method > 1:
        raise bundle.error(f"a compressed bundle of unknown version {version}.{method}", 0)
    header = _COMPRESSED_HEADERS[version]
    total = bundle.unpack(header, 0, "a compressed bundle's header")
    size = (total[0] if total else bundle.size) - header.size
    stream = bundle.part(header.size, size, "a compressed bundle")
    codec = "zstd" if method == 1 else "zlib"
    start, used = _decode(stream, codec, _LONGEST_INDEX, to_the_end=not total)
    stored = stream.size if total else used
    entries, end = _index(start, bundle.error)
    if not is_plausible_size(stored, end):
        raise bundle.error("a compressed bundle lists more than it can hold", 0)
    # One stream holds every target, so each one's stored size can only be its share.
    unpacked = sum(entry.size for entry in entries) or 1
    found, offset = [], 0
    for entry in entries:
        share = stream.part(offset, stored * entry.size // unpacked, "a compressed bundle")
        # Decoded again on demand: kept, thousands of these would fill the memory.
        unpack = partial(_unpack, stream, codec, entry)
        image = GpuImage(
            entry.target, _kind(entry.target), share, entry.size, bundle.start, unpack, codec
        )
        found.append(image)
        offset += share.size
    return found, header.size + stored


def _unpack(stream: Region, codec: str, entry: _Entry, most: int) -> bytes:
    end = entry.offset + min(entry.size, most)
    if end > MAX_IMAGE_BYTES:
        return b""
    return _decode(stream, codec, end, to_the_end=False)[0][entry.offset :]


def _decode(stream: Region, codec: str, most: int, *, to_the_end: bool) -> tuple[bytes, int]:
    """The start of the unpacked bundle, and how many compressed bytes were used."""
    is_zstd = codec == "zstd"
    decoder = zstandard.ZstdDecompressor().decompressobj() if is_zstd else zlib.decompressobj()
    start, offset, unpacked = bytearray(), 0, 0
    while not decoder.eof and (to_the_end or len(start) < most):
        chunk = stream.peek(offset, _COMPRESSED_CHUNK)
        if not chunk:
            raise stream.error("a compressed bundle is cut short", offset)
        try:
            plain = decoder.decompress(chunk)
        except (zstandard.ZstdError, zlib.error):
            raise stream.error("a compressed bundle does not decode", offset) from None
        start += plain[: most - len(start)]
        offset, unpacked = offset + len(chunk), unpacked + len(plain)
        if not is_plausible_size(stream.size, unpacked):
            raise stream.error("a compressed bundle expands further than code does", offset)
    return bytes(start), offset - len(decoder.unused_data)
