"""NVIDIA fat binaries. The layout is undocumented; tests hold it against nvcc's output."""

import struct
from collections.abc import Iterator

from auditor.formats.gpu_image import GpuImage
from auditor.formats.region import Region

SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_MAGIC = 0xBA55ED50
# magic, header size, size of the entries
_CONTAINER = struct.Struct("<I2xHQ")
# kind, header size, stored size, SM number, flags, unpacked size (0 when stored plain)
_ENTRY = struct.Struct("<H2xIQ12xI8xQ8xQ")
_KINDS = {1: ("ptx", "compute"), 2: ("cubin", "sm"), 8: ("lto", "lto")}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


def images(section: Region) -> Iterator[GpuImage]:
    """A linked file holds one container for each source file, end to end."""
    offset = 0
    while (offset := section.skip_zeros(offset)) < section.size:
        magic, header_size, size = section.unpack(_CONTAINER, offset, "a fat binary's header")
        if magic != _MAGIC or header_size < _CONTAINER.size:
            raise section.error(f"not a fat binary of a known kind (magic {magic:#x})", offset)
        yield from _entries(section.part(offset + header_size, size, "a fat binary"))
        offset += header_size + size


def _entries(body: Region) -> Iterator[GpuImage]:
    offset = 0
    while offset < body.size:
        fields = body.unpack(_ENTRY, offset, "a GPU image's header")
        number, header_size, stored, sm, flags, unpacked = fields
        if header_size < _ENTRY.size:
            raise body.error("a GPU image's header is damaged", offset)
        body.part(offset, header_size + stored, "a GPU image")
        kind, stem = _KINDS.get(number, ("other", "sm"))
        suffix = next((letter for flag, letter in _SUFFIXES.items() if flags & flag), "")
        yield GpuImage(f"{stem}_{sm}{suffix}", kind, stored, unpacked or stored)
        offset += header_size + stored
