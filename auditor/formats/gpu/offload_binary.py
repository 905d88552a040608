"""LLVM's offload binaries, in which OpenMP and clang's newer driver keep device code."""

import struct
from collections.abc import Iterator
from functools import partial

from auditor.formats.gpu import fatbin
from auditor.formats.gpu.image import GpuImage
from auditor.formats.region import Region

SECTION = ".llvm.offloading"
_MAGIC = b"\x10\xff\x10\xad"
# magic, version, size, where the entries start, and from version 2 how many there are
_HEADER = struct.Struct("<4sIQQQ")
# kind of image, where its keys start, how many there are, where the image starts, and its size
_ENTRY = struct.Struct("<H6xQQQQ")
# By version: where a key and its value are.
_KEY = {1: struct.Struct("<QQ"), 2: struct.Struct("<QQ8x")}
_MAX_ENTRIES, _MAX_KEYS, _LONGEST_VALUE = 1000, 100, 256
_FAT_BINARY = 4
_NVIDIA_KINDS = {1: ("cubin", "sm"), 2: ("lto", "lto"), 3: ("cubin", "sm"), 5: ("ptx", "compute")}


def images(section: Region) -> Iterator[GpuImage]:
    """Those for AMD's and NVIDIA's GPUs. OpenMP may also offload to a CPU or to SPIR-V."""
    offset = 0
    while (offset := section.skip_zeros(offset)) < section.size:
        magic, version, size, first, count = section.unpack(_HEADER, offset, "an offload binary")
        if magic != _MAGIC or version not in _KEY:
            raise section.error("not an offload binary of a known version", offset)
        count = 1 if version == 1 else count
        if size < _HEADER.size or count > _MAX_ENTRIES:
            raise section.error("an offload binary's header is damaged", offset)
        binary = section.part(offset, size, "an offload binary")
        for number in range(count):
            yield from _entry(binary, first + number * _ENTRY.size, _KEY[version])
        offset += size


def _entry(binary: Region, offset: int, key: struct.Struct) -> Iterator[GpuImage]:
    number, keys_at, keys, start, size = binary.unpack(_ENTRY, offset, "an offload entry")
    if keys > _MAX_KEYS:
        raise binary.error("an offload entry is damaged", offset)
    pairs = key.iter_unpack(binary.read(keys_at, keys * key.size, "an offload entry"))
    told = {_text(binary, name): _text(binary, value) for name, value in pairs}
    triple, arch = told.get("triple", ""), told.get("arch") or "generic"
    code = binary.part(start, size, "a GPU image")
    if triple.startswith("amdgcn"):
        kind = "amdgpu"
    elif triple.startswith("spirv64-amd-"):
        kind, arch = "spirv", "amdgcnspirv"
    elif not triple.startswith("nvptx"):
        return
    elif number == _FAT_BINARY:
        yield from fatbin.images(code)
        return
    else:
        kind, stem = _NVIDIA_KINDS.get(number, ("other", "sm"))
        arch = arch.replace("sm_", f"{stem}_")
    yield GpuImage(arch, kind, code, size, binary.start, partial(code.peek, 0))


def _text(binary: Region, offset: int) -> str:
    text = binary.part(offset, binary.size - offset, "an offload entry").peek(0, _LONGEST_VALUE)
    return text.partition(b"\0")[0].decode(errors="backslashreplace")
