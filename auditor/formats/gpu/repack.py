"""Write a GPU container again, with some of its images."""

import hashlib
import math
import struct
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import lz4.block
import zstandard

from auditor.core.names import Codec
from auditor.formats.gpu import fatbin, offload_bundle
from auditor.formats.gpu.image import MAX_IMAGE_BYTES, GpuImage
from auditor.formats.gpu.offload_bundle import Entry
from auditor.formats.layout import Layout, Piece, RefusalError, Spool, round_up
from auditor.formats.region import Region

COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "lz4": partial(lz4.block.compress, store_size=False),
    "zstd": zstandard.compress,
}
_FATBIN_START, _ENTRY_VERSION = b"\x50\xed\x55\xba\x01\x00\x10\x00", b"\x01\x01"
# An entry's header: what stays, the stored and packed size, what stays, the flags, a field that
# only link-time IR sets, and the unpacked size.
_ENTRY = struct.Struct("<8sQI20sQQQ")
_CODEC_FLAGS = {"lz4": fatbin.LZ4, "zstd": fatbin.ZSTD}
# Bitness, debug, producer and host system; the codecs; the suffixes a and f; set from sm_100 on.
_KNOWN_FLAGS = 0x77 | fatbin.LZ4 | fatbin.ZSTD | 0x300000 | 0x1000000
# magic, version, method, total size, unpacked size, and the start of the content's MD5
_COMPRESSED_BUNDLES = {2: struct.Struct("<4sHHII8s"), 3: struct.Struct("<4sHHQQ8s")}
_CODE_OBJECT_ALIGNMENT = 4096
# Clang matches across code objects too. A decoder accepts windows up to this size by default.
_BUNDLE_ZSTD = zstandard.ZstdCompressionParameters.from_level(3, window_log=27, enable_ldm=True)


class Repacked(NamedTuple):
    content: Layout
    image_sizes: list[int]
    """The stored size of each image that is kept."""


def repack(
    container: Region, images: list[GpuImage], kept: list[GpuImage], codec: Codec, spool: Spool
) -> Repacked | None:
    """Return None if nothing would change. Raise RefusalError if it must stay as it is."""
    wanted = set(map(id, kept))
    is_kept = [id(image) in wanted for image in images]
    if fatbin.is_fatbin(container):
        return _repack_fatbin(container, images, is_kept, codec, spool)
    # HIP before ROCm 6.2 cannot read a compressed bundle, so a plain one stays plain.
    if all(is_kept):
        return None
    if container.peek(0, 4) == offload_bundle.COMPRESSED_MAGIC:
        content = _repack_compressed_bundle(container, is_kept, spool)
        unpacked = sum(image.unpacked_bytes for image in kept) or 1
        return Repacked(content, [content.size * i.unpacked_bytes // unpacked for i in kept])
    head = container.peek(0, offload_bundle.MAX_INDEX_BYTES)
    entries, _ = offload_bundle.parse_index(head, container)
    content = _bundle(entries, is_kept, lambda e: container.part(e.offset, e.size, "a code object"))
    return Repacked(content, [image.stored.size for image in kept])


def _repack_fatbin(
    container: Region, images: list[GpuImage], is_kept: list[bool], codec: Codec, spool: Spool
) -> Repacked:
    # An entry of an unknown kind, such as an index, may contain the offsets of the others.
    if container.peek(0, 8) != _FATBIN_START or any(image.kind == "other" for image in images):
        raise RefusalError("it has an unknown kind of entry")
    entries, sizes, start = Layout(), [], len(_FATBIN_START) + 8
    for image, is_wanted in zip(images, is_kept, strict=True):
        payload_start = image.stored.start - container.start
        if is_wanted:
            header = container.read(start, payload_start - start, "a GPU image's header")
            if header[2:4] != _ENTRY_VERSION:
                raise RefusalError("it has an unknown version of entry")
            header, payload = _compress_entry(header, image, codec, spool)
            entries.append(header)
            entries.append(payload)
            sizes.append(payload.size)
        start = payload_start + image.stored.size
    result = Layout.of(_FATBIN_START + struct.pack("<Q", entries.size))
    result.append(entries)
    return Repacked(result, sizes)


def _compress_entry(
    header: bytes, image: GpuImage, codec: Codec, spool: Spool
) -> tuple[bytes, Region]:
    start, _, _, middle, flags, lto_field, _ = _ENTRY.unpack_from(header)
    is_understood = image.kind in ("cubin", "ptx") and not lto_field and not flags & ~_KNOWN_FLAGS
    would_gain = codec != "none" and (not image.codec or (image.codec, codec) == ("lz4", "zstd"))
    if not (is_understood and would_gain and 0 < image.unpacked_bytes <= MAX_IMAGE_BYTES):
        return header, image.stored
    content = image.content()
    if len(content) != image.unpacked_bytes:
        raise image.stored.error("a GPU image does not decode", 0)
    if image.kind == "ptx":
        # nvcc compresses the text with one terminator, and without its padding.
        content = content[: len(content.rstrip(b"\0")) + 1]
    packed = COMPRESSORS[codec](content)
    stored = packed.ljust(round_up(len(packed), 8), b"\0")
    if len(stored) >= min(image.stored.size, len(content)):
        return header, image.stored
    flags = flags & ~fatbin.LZ4 | _CODEC_FLAGS[codec]
    fixed_part = _ENTRY.pack(start, len(stored), len(packed), middle, flags, 0, len(content))
    return fixed_part + header[_ENTRY.size :], spool.add(stored)


def _bundle(
    entries: list[Entry], is_kept: list[bool], content_of: Callable[[Entry], Piece]
) -> Layout:
    choices = iter(is_kept)
    kept = [entry for entry in entries if entry.is_host or next(choices)]
    alignment = math.gcd(_CODE_OBJECT_ALIGNMENT, *(e.offset for e in entries if e.size))
    index = offload_bundle.PLAIN_HEADER.pack(offload_bundle.PLAIN_MAGIC, len(kept))
    result = Layout(size=len(index) + sum(offload_bundle.ENTRY.size + len(e.label) for e in kept))
    for entry in kept:
        offset = result.append(content_of(entry), alignment)
        index += offload_bundle.ENTRY.pack(offset, entry.size, len(entry.label)) + entry.label
    result.put(0, index)
    return result


def _repack_compressed_bundle(bundle: Region, is_kept: list[bool], spool: Spool) -> Layout:
    if not (header := _COMPRESSED_BUNDLES.get(int.from_bytes(bundle.peek(4, 2), "little"))):
        raise RefusalError("its compressed bundles have an old format")
    magic, version, method, _, size, _ = bundle.unpack(header, 0, "a compressed bundle's header")
    if size > MAX_IMAGE_BYTES:
        raise RefusalError("its compressed bundle is too large to unpack")
    stream = bundle.part(header.size, bundle.size - header.size, "a compressed bundle")
    old = offload_bundle.decode(stream, "zstd" if method else "zlib", size, to_end=True)[0]
    entries, end = offload_bundle.parse_index(old, bundle)
    if end > len(old):
        raise bundle.error("a compressed bundle is cut short", 0)
    layout = _bundle(entries, is_kept, lambda entry: old[entry.offset : entry.offset + entry.size])
    new = bytearray(layout.size)
    for offset, piece in layout.pieces:
        assert isinstance(piece, bytes)
        new[offset : offset + len(piece)] = piece
    compress = zstandard.ZstdCompressor(compression_params=_BUNDLE_ZSTD).compress
    packed = compress(new) if method else zlib.compress(new)
    digest = hashlib.md5(new, usedforsecurity=False).digest()[:8]
    fields = (magic, version, method, header.size + len(packed), len(new), digest)
    return Layout.of(header.pack(*fields), spool.add(packed))
