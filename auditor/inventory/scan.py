"""Scan one file: an ELF binary, a static archive, loose GPU code or a compiler wrapper."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from auditor.core.files import digest_in_background
from auditor.core.model.flags import WrapperFlag
from auditor.core.model.gpu import LOOSE_CODE
from auditor.core.model.install import ArchiveMember, Attribution, File
from auditor.formats import ar, elf, slim_note, wrappers
from auditor.formats.gpu import loose
from auditor.formats.gpu.image import GpuImage
from auditor.formats.packages.reader import detect_format
from auditor.formats.region import FormatError, Region
from auditor.formats.relocations import absolute_relocation
from auditor.formats.symbols import has_full_table, symbols
from auditor.inventory import attribution
from auditor.inventory.attribution import ObjectContents, Tally
from auditor.inventory.compilation import compilation_facts
from auditor.inventory.gpu_code import gpu_code
from auditor.inventory.gpu_containers import (
    IMAGE_READERS,
    container_groups,
    containers_in,
    loose_containers,
)
from auditor.inventory.kernels import kernel_families
from auditor.inventory.linking import (
    launcher_facts,
    linking_facts,
    loader_facts,
    machine_facts,
    with_exports,
)

# On these machines, a file that does not declare its stack permissions gets an executable stack.
_EXECUTABLE_STACK_BY_DEFAULT = ("x86_64", "386", "arm", "s390")
_LIBRARY_NAME = re.compile(r"lib.+\.(so(\.\d+)*|a)")
_MAX_WRAPPER_BYTES = 1 << 20


class ScannedFile(NamedTuple):
    path: Path
    file: File


@contextmanager
def opened(path: Path) -> Iterator[Region]:
    with path.open("rb", buffering=0) as stream:
        yield Region(stream.fileno(), 0, os.fstat(stream.fileno()).st_size)


def scan_file(path: Path, name: str, *, kernels: bool = False) -> File:
    size = 0
    try:
        size = path.stat().st_size
        with digest_in_background(path) as digest, opened(path) as region:
            try:
                facts = content_facts(region, name.rpartition("/")[2], kernels=kernels)
                return with_exports(File(path=name, bytes=size, sha256=digest(), **facts))
            except (FormatError, OSError) as error:
                return unreadable_file(name, error, size, digest())
            except Exception as error:
                # Unforeseen damage in one file must not stop the audit of the others.
                reason = f"its content was not understood ({type(error).__name__}: {error!s:.200})"
                return unreadable_file(name, region.error(reason, 0), size, digest())
    except OSError as error:
        return unreadable_file(name, error, size)


def unreadable_file(name: str, error: Exception, size: int = 0, digest: str | None = None) -> File:
    rows = {"[unreadable]": size}
    reason = getattr(error, "strerror", None) or str(error)
    return File(
        path=name,
        kind="unreadable",
        bytes=size,
        sha256=digest,
        sections=rows,
        components=rows,
        symbols=rows,
        error=reason.encode(errors="backslashreplace").decode(),
    )


def content_facts(file: Region, name: str, *, kernels: bool) -> dict[str, Any]:
    """Return the File fields that depend on the content. Raise FormatError if it is damaged."""
    if elf.is_elf(file):
        binary = elf.read_elf(file)
        if binary.machine not in loose.DEVICE_MACHINES:
            return _elf_facts(binary, kernels=kernels) | launcher_facts(binary, name)
        facts = _loose_facts(file, [loose.device_image(binary)], kernels=kernels)
        return facts | machine_facts(binary)
    if images := loose.container_images(file):
        return _loose_facts(file, images, kernels=kernels)
    magic = file.peek(0, len(ar.MAGIC))
    if magic in (ar.MAGIC, ar.THIN_MAGIC) and detect_format(file) != "deb":
        return _archive_facts(file, kernels=kernels)
    # A library may also be a linker script, which is text.
    if _LIBRARY_NAME.fullmatch(name) and (not magic or b"\0" in file.peek(0, 512)):
        raise file.error("it is empty" if not magic else "it is neither ELF nor an archive", 0)
    return _wrapper_facts(file, name)


def _wrapper_facts(file: Region, name: str) -> dict[str, Any]:
    kind = wrappers.kind_of(name)
    if kind and file.size and not any(file.peek(0, 512)):
        raise file.error("it starts with zeros where its text should be", 0)
    if not kind or b"\0" in file.peek(0, 512):
        return {}
    if file.size > _MAX_WRAPPER_BYTES and kind != "cmake":
        raise file.error("it is over 1 MiB, too large for a compiler wrapper", _MAX_WRAPPER_BYTES)
    text = io.TextIOWrapper(file.open(), encoding="utf-8-sig", errors="backslashreplace")
    settings = wrappers.settings(kind, text.read(_MAX_WRAPPER_BYTES))
    flags = [WrapperFlag(**vars(setting)) for setting in settings]
    # Many CMake files have such a name, and describe no library.
    return {"wrapper": kind, "wrapper_flags": flags} if flags or kind != "cmake" else {}


def _elf_facts(binary: elf.Elf, *, kernels: bool) -> dict[str, Any]:
    dynamic = binary.dynamic
    unit = read_contents(binary)
    (sizes,) = attribution.tally([unit])
    source = Attribution(source="symbols" if has_full_table(binary) else "exports")
    return {
        **size_breakdown(sizes, binary.file.size, source),
        "kind": binary.kind,
        "slimmed": slim_note.read(binary),
        "sections": dict(elf.bytes_by_section(binary).most_common()),
        **_gpu_facts([unit], sizes, dynamic.needed, kernels=kernels),
        "loaded_span": binary.loaded_span,
        "build_id": elf.build_id(binary),
        "debug_link": elf.debug_link(binary),
        **loader_facts(binary),
        "exec_stack": _has_executable_stack(binary),
        "text_relocations": dynamic.has_text_relocations,
        "isa_level": elf.isa_level(binary),
        **compilation_facts([(None, binary)]),
        **linking_facts(binary),
    }


def _loose_facts(file: Region, images: Iterable[GpuImage], *, kernels: bool) -> dict[str, Any]:
    unit = ObjectContents((), loose_containers(images), is_object=True)
    (sizes,) = attribution.tally([unit])
    return {
        **size_breakdown(sizes, file.size, Attribution(source="symbols")),
        "kind": "object",
        "sections": {LOOSE_CODE: file.size},
        **_gpu_facts([unit], sizes, (), kernels=kernels),
    }


def _archive_facts(archive: Region, *, kernels: bool) -> dict[str, Any]:
    sections: Counter[str] = Counter()
    members: list[dict[str, Any]] = []
    units, objects = [], []
    for member in ar.members(archive):
        if member.is_table:
            sections["[archive index]"] += member.data.size
            continue
        members.append({"name": member.name, "bytes": member.data.size})
        if not elf.is_elf(member.data):
            sections["[other members]"] += member.data.size
            units.append(ObjectContents((), (), is_object=True))
            continue
        binary = elf.read_elf(member.data)
        sections.update(elf.bytes_by_section(binary))
        objects.append((member.name, binary))
        units.append(read_contents(binary))
        members[-1] |= {
            "exec_stack": _has_executable_stack(binary),
            "loaded_bytes": sum(s.data.size for s in binary.sections if s.is_loaded),
            "absolute_relocation": absolute_relocation(binary),
        }
    tallies = attribution.tally(units)
    total = attribution.sum_tallies(tallies)
    sections[elf.HEADERS] += archive.size - sections.total()
    return {
        **size_breakdown(total, archive.size, Attribution(source="symbols")),
        "kind": "archive",
        "slimmed": next(filter(None, (slim_note.read(binary) for _, binary in objects)), None),
        **(machine_facts(objects[0][1]) if objects else {}),
        **compilation_facts(objects),
        "sections": dict((+sections).most_common()),
        **_gpu_facts(units, total, (), kernels=kernels),
        "members": [
            ArchiveMember(**facts, component=sizes.main_component)
            for facts, sizes in zip(members, tallies, strict=True)
        ],
    }


def _gpu_facts(
    units: list[ObjectContents], sizes: Tally, needed: Sequence[str], *, kernels: bool
) -> dict[str, Any]:
    containers = [container for unit in units for container in unit.containers]
    intact = (image for container in containers for image in container.intact)
    return {
        "gpu": gpu_code(containers, needed, has_yaksa="yaksa" in sizes.gpu_components),
        "gpu_containers": container_groups(unit.containers for unit in units),
        "kernels": kernel_families(intact) if kernels else None,
    }


def size_breakdown(sizes: Tally, size: int, source: Attribution) -> dict[str, Any]:
    return {
        "components": attribution.component_rows(sizes.components, size),
        "gpu_components": dict(sizes.gpu_components.most_common()),
        "symbols": attribution.symbol_rows(sizes, size),
        "symbol_count": len(sizes.symbols),
        "yaksa_levels": attribution.yaksa_levels(sizes.symbols),
        "attribution": source,
    }


def read_contents(binary: elf.Elf, debug_file: elf.Elf | None = None) -> ObjectContents:
    # A symbol that spans an entire fat binary would hide the images in it.
    sections = (debug_file or binary).sections
    gpu_sections = {i for i, section in enumerate(sections) if section.name in IMAGE_READERS}
    host_symbols = [s for s in symbols(binary, debug_file) if s.section not in gpu_sections]
    return ObjectContents(host_symbols, containers_in(binary), binary.kind == "object")


def _has_executable_stack(binary: elf.Elf) -> bool:
    if binary.asks_for_executable_stack is None:
        return binary.kind != "debug" and binary.machine in _EXECUTABLE_STACK_BY_DEFAULT
    return binary.asks_for_executable_stack
