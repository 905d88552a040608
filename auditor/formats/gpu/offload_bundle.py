"""Read Clang offload bundles, plain or compressed, in which HIP stores its kernels."""

import re
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import zstandard

from auditor.formats.gpu.image import MAX_IMAGE_BYTES, GpuImage, is_plausible_size
from auditor.formats.region import Region

SECTION = ".hip_fatbin"
UNBUNDLED = "__CLANG_OFFLOAD_BUNDLE__"
"""The name prefix of the per-target sections in an object compiled with -fgpu-rdc."""
PLAIN_MAGIC, COMPRESSED_MAGIC = UNBUNDLED.encode(), b"CCOB"
_SPIRV = "amdgcnspirv"
PLAIN_HEADER = struct.Struct(f"<{len(PLAIN_MAGIC)}sQ")
ENTRY = struct.Struct("<QQQ")
_VERSION = struct.Struct("<4xHH")
# The header of each version: the total size (absent in version 1), the unpacked size and a hash.
_COMPRESSED_HEADERS = {1: "<8x12x", 2: "<8xI12x", 3: "<8xQ16x"}
MAX_INDEX_BYTES = 1 << 16
# Chunks are small, because zstd's decoder cannot limit the output of one call.
_COMPRESSED_CHUNK = 512


class Entry(NamedTuple):
    label: bytes
    offset: int
    size: int

    @property
    def is_host(self) -> bool:
        return self.label.startswith(b"host-")

    @property
    def target(self) -> str:
        return _parse_target(self.label)


def is_bundle(file: Region) -> bool:
    """Text may start with either magic number, but has no zero byte in the number after it."""
    return bool(re.match(rb"(?s)%s.\0|%s..\0" % (COMPRESSED_MAGIC, PLAIN_MAGIC), file.peek(0, 32)))


def images(section: Region) -> Iterator[GpuImage]:
    for _, bundled in containers(section):
        yield from bundled


def containers(section: Region) -> Iterator[tuple[Region, list[GpuImage]]]:
    offset = 0
    while (offset := section.skip_zeros(offset)) < section.size:
        rest = section.part(offset, section.size - offset, "an offload bundle")
        is_compressed = rest.peek(0, len(COMPRESSED_MAGIC)) == COMPRESSED_MAGIC
        bundled, size = _read_compressed(rest) if is_compressed else _read_plain(rest)
        yield rest.part(0, size, "an offload bundle"), bundled
        offset += size


def unbundled(name: str, section: Region) -> Iterator[GpuImage]:
    if (target := name.removeprefix(f"{UNBUNDLED}sycl-")) != name:
        # The section has all of a target's images, which the program's own tables separate.
        arch = target.partition("-")[0]
        yield GpuImage(arch, "sycl", section, section.size, section.start, partial(section.peek, 0))
    elif "-amdgcn-" in name or name.endswith(_SPIRV):
        yield _plain_image(_parse_target(name.removeprefix(UNBUNDLED).encode()), section, section)


def _plain_image(target: str, code: Region, container: Region) -> GpuImage:
    return GpuImage(target, _kind(target), code, code.size, container.start, partial(code.peek, 0))


def _read_plain(bundle: Region) -> tuple[list[GpuImage], int]:
    entries, end = parse_index(bundle.peek(0, MAX_INDEX_BYTES), bundle)
    bundle.part(0, end, "an offload bundle")
    on_gpu = (entry for entry in entries if not entry.is_host)
    parts = ((e.target, bundle.part(e.offset, e.size, "a code object")) for e in on_gpu)
    return [_plain_image(target, code, bundle) for target, code in parts], end


def parse_index(head: bytes, bundle: Region) -> tuple[list[Entry], int]:
    """Return the entries that a bundle's first unpacked bytes list, and the bundle's size."""
    entries = []
    try:
        magic, count = PLAIN_HEADER.unpack_from(head)
        if magic != PLAIN_MAGIC:
            raise bundle.error("not an offload bundle", 0)
        position = end = PLAIN_HEADER.size
        for _ in range(count):
            offset, size, length = ENTRY.unpack_from(head, position)
            (label,) = struct.unpack_from(f"{length}s", head, position + ENTRY.size)
            position += ENTRY.size + length
            end = max(end, position, offset + size)
            entries.append(Entry(label, offset, size))
    except (struct.error, OverflowError):
        raise bundle.error("an offload bundle's index is damaged", 0) from None
    return entries, end


def _parse_target(label: bytes) -> str:
    """Parse a label like `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`. Targets may contain dashes."""
    text = label.decode(errors="backslashreplace")
    if text.endswith(_SPIRV):
        return _SPIRV
    return text[text.index("-gfx") + 1 :] if "-gfx" in text else text


def _kind(target: str) -> str:
    return "spirv" if target == _SPIRV else "amdgpu"


def _read_compressed(bundle: Region) -> tuple[list[GpuImage], int]:
    version, method = bundle.unpack(_VERSION, 0, "a compressed bundle's header")
    if version not in _COMPRESSED_HEADERS or method > 1:
        raise bundle.error(f"a compressed bundle has unknown version {version}.{method}", 0)
    header = struct.Struct(_COMPRESSED_HEADERS[version])
    total = bundle.unpack(header, 0, "a compressed bundle's header")
    size = (total[0] if total else bundle.size) - header.size
    stream = bundle.part(header.size, size, "a compressed bundle")
    codec = "zstd" if method == 1 else "zlib"
    head, used = decode(stream, codec, MAX_INDEX_BYTES, to_end=not total)
    stored = stream.size if total else used
    entries, end = parse_index(head, bundle)
    entries = [entry for entry in entries if not entry.is_host]
    if not is_plausible_size(stored, end):
        raise bundle.error("a compressed bundle declares an implausibly large size", 0)
    # All targets share one compressed stream, so each gets a proportional share of its size.
    unpacked = sum(entry.size for entry in entries) or 1
    bundled, offset = [], 0
    for entry in entries:
        share = stream.part(offset, stored * entry.size // unpacked, "a compressed bundle")
        # Decode again on demand, because keeping thousands of images would exhaust memory.
        unpack = partial(_unpack, stream, codec, entry)
        kind = _kind(entry.target)
        bundled.append(GpuImage(entry.target, kind, share, entry.size, bundle.start, unpack, codec))
        offset += share.size
    return bundled, header.size + stored


def _unpack(stream: Region, codec: str, entry: Entry, limit: int) -> bytes:
    end = entry.offset + min(entry.size, limit)
    if end > MAX_IMAGE_BYTES:
        return b""
    return decode(stream, codec, end, to_end=False)[0][entry.offset :]


def decode(stream: Region, codec: str, limit: int, *, to_end: bool) -> tuple[bytes, int]:
    """Return the first `limit` unpacked bytes, and the number of compressed bytes consumed."""
    is_zstd = codec == "zstd"
    decoder = zstandard.ZstdDecompressor().decompressobj() if is_zstd else zlib.decompressobj()
    head, offset, unpacked = bytearray(), 0, 0
    while not decoder.eof and (to_end or len(head) < limit):
        if not (chunk := stream.peek(offset, _COMPRESSED_CHUNK)):
            raise stream.error("a compressed bundle is cut short", offset)
        try:
            plain = decoder.decompress(chunk)
        except (zstandard.ZstdError, zlib.error):
            raise stream.error("a compressed bundle does not decode", offset) from None
        head += plain[: limit - len(head)]
        offset, unpacked = offset + len(chunk), unpacked + len(plain)
        if not is_plausible_size(stream.size, unpacked):
            raise stream.error("a compressed bundle expands to an implausibly large size", offset)
    return bytes(head), offset - len(decoder.unused_data)
