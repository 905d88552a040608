"""Read LLVM offload binaries, in which OpenMP and clang's newer driver store device code."""

import struct
from collections.abc import Iterator
from functools import partial

from auditor.formats.gpu import fatbin
from auditor.formats.gpu.image import GpuImage
from auditor.formats.region import Region

SECTION = ".llvm.offloading"
_MAGIC = b"\x10\xff\x10\xad"
# magic, version, size, offset of the entries, and their count (from version 2)
_HEADER = struct.Struct("<4sIQQQ")
# image kind, offset of the keys, key count, image offset, image size
_ENTRY = struct.Struct("<H6xQQQQ")
# offsets of a key and of its value, for each format version
_KEY_LAYOUTS = {1: struct.Struct("<QQ"), 2: struct.Struct("<QQ8x")}
_MAX_ENTRIES, _MAX_KEYS, _MAX_VALUE_BYTES = 1000, 100, 256
_FAT_BINARY = 4
_NVIDIA_KINDS = {1: ("cubin", "sm"), 2: ("lto", "lto"), 3: ("cubin", "sm"), 5: ("ptx", "compute")}


def images(section: Region) -> Iterator[GpuImage]:
    """Yield the images for AMD and NVIDIA GPUs, skipping OpenMP's CPU and other SPIR-V targets."""
    offset = 0
    while (offset := section.skip_zeros(offset)) < section.size:
        magic, version, size, first, count = section.unpack(_HEADER, offset, "an offload binary")
        if magic != _MAGIC or version not in _KEY_LAYOUTS:
            raise section.error("unrecognised offload binary header or version", offset)
        count = 1 if version == 1 else count
        if size < _HEADER.size or count > _MAX_ENTRIES:
            raise section.error("an offload binary's header is damaged", offset)
        binary = section.part(offset, size, "an offload binary")
        for index in range(count):
            yield from _read_entry(binary, first + index * _ENTRY.size, _KEY_LAYOUTS[version])
        offset += size


def _read_entry(binary: Region, offset: int, layout: struct.Struct) -> Iterator[GpuImage]:
    kind_code, keys_offset, count, start, size = binary.unpack(_ENTRY, offset, "an offload entry")
    if count > _MAX_KEYS:
        raise binary.error("an offload entry is damaged", offset)
    pairs = layout.iter_unpack(binary.read(keys_offset, count * layout.size, "an offload entry"))
    fields = {_read_string(binary, name): _read_string(binary, value) for name, value in pairs}
    triple, arch = fields.get("triple", ""), fields.get("arch") or "generic"
    code = binary.part(start, size, "a GPU image")
    if triple.startswith("amdgcn"):
        kind = "amdgpu"
    elif triple.startswith("spirv64-amd-"):
        kind, arch = "spirv", "amdgcnspirv"
    elif not triple.startswith("nvptx"):
        return
    elif kind_code == _FAT_BINARY:
        yield from fatbin.images(code)
        return
    else:
        kind, stem = _NVIDIA_KINDS.get(kind_code, ("other", "sm"))
        arch = arch.replace("sm_", f"{stem}_")
    yield GpuImage(arch, kind, code, size, binary.start, partial(code.peek, 0))


def _read_string(binary: Region, offset: int) -> str:
    text = binary.part(offset, binary.size - offset, "an offload entry").peek(0, _MAX_VALUE_BYTES)
    return text.partition(b"\0")[0].decode(errors="backslashreplace")
