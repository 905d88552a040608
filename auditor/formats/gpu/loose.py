"""Read files that are nothing but GPU code: a .fatbin, an offload bundle, a .cubin or a .hsaco."""

import re
import struct
from collections.abc import Iterator
from functools import partial

from auditor.formats.elf import Elf
from auditor.formats.gpu import fatbin, offload_bundle
from auditor.formats.gpu.image import GpuImage
from auditor.formats.region import Region

DEVICE_MACHINES = ("cuda", "amdgpu")
# The ABI version and the flags, in a 64-bit ELF header
_CUBIN_HEADER = struct.Struct("<8xB39xI")
_FIRST_ABI_WITH_SHIFTED_SM = 8
_AMD_TARGET = re.compile(rb"amdgcn-amd-amdhsa-[a-z]*-(gfx[0-9a-z-]+(?::(?:sramecc|xnack)[+-])*)")
_NOTE_TAIL_BYTES = 4096


def container_images(file: Region) -> Iterator[GpuImage] | None:
    """Return None if the file is no container."""
    if fatbin.is_fatbin(file):
        return fatbin.images(file)
    return offload_bundle.images(file) if offload_bundle.is_bundle(file) else None


def device_image(binary: Elf) -> GpuImage:
    arch, kind = (_sm(binary), "cubin") if binary.machine == "cuda" else (_gfx(binary), "amdgpu")
    file = binary.file
    return GpuImage(arch, kind, file, file.size, file.start, partial(file.peek, 0))


def _note_tails(binary: Elf) -> bytes:
    """AMD's metadata describes each kernel, and names the target last."""
    notes = (section.data for section in binary.sections if section.kind == "SHT_NOTE")
    return b"".join(n.peek(max(n.size - _NOTE_TAIL_BYTES, 0), _NOTE_TAIL_BYTES) for n in notes)


def _sm(binary: Elf) -> str:
    abi, flags = binary.file.unpack(_CUBIN_HEADER, 0, "the ELF header")
    number = (flags >> 8 if abi >= _FIRST_ABI_WITH_SHIFTED_SM else flags) & 0xFF
    # Only the options that ptxas records show a suffix.
    suffix = re.search(rb"-arch[ =]sm_%d([af])" % number, _note_tails(binary))
    return f"sm_{number}{suffix[1].decode() if suffix else ''}"


def _gfx(binary: Elf) -> str:
    """Code objects before version 4 do not name their target."""
    target = _AMD_TARGET.search(_note_tails(binary))
    return target[1].decode() if target else "amdgcn"
