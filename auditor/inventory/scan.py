"""One file to its facts."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from auditor.core.files import digest_in_background
from auditor.core.model.flags import WrapperFlag
from auditor.core.model.install import ArchiveMember, Attribution, File, SearchPath
from auditor.formats import ar, elf, wrappers
from auditor.formats.packages.reader import detect_format
from auditor.formats.region import FormatError, Region
from auditor.formats.relocations import absolute_relocation
from auditor.formats.symbols import has_full_table, symbols
from auditor.inventory import attribution, compilation
from auditor.inventory.gpu_code import gpu_code
from auditor.inventory.gpu_containers import IMAGE_READERS, container_groups, containers_in
from auditor.inventory.kernels import kernel_families
from auditor.inventory.linking import linking_facts, with_exports

# On these, a file that does not say what stack it wants gets an executable one.
_EXECUTABLE_STACK_BY_DEFAULT = ("x86_64", "386", "arm", "s390")
_LIBRARY_NAME = re.compile(r"lib.+\.(so(\.\d+)*|a)")
_DEVICE_MACHINES = ("cuda", "amdgpu")
_LARGEST_WRAPPER = 1 << 20


class Scanned(NamedTuple):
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
                return unreadable(name, error, size, digest())
            except Exception as error:
                # Damage that no reader foresaw must not cost the audit of the other files.
                why = f"its content was not understood ({type(error).__name__}: {error!s:.200})"
                return unreadable(name, region.error(why, 0), size, digest())
    except OSError as error:
        return unreadable(name, error, size)


def unreadable(name: str, error: Exception, size: int = 0, digest: str | None = None) -> File:
    whole = {"[unreadable]": size}
    return File(
        path=name,
        kind="unreadable",
        bytes=size,
        sha256=digest,
        sections=whole,
        components=whole,
        symbols=whole,
        error=_encodable(getattr(error, "strerror", None) or str(error)),
    )


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def content_facts(file: Region, name: str, *, kernels: bool) -> dict[str, Any]:
    """Raise FormatError for a file that is damaged."""
    if elf.is_elf(file):
        return _elf_facts(elf.read_elf(file), kernels=kernels)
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
    if file.size > _LARGEST_WRAPPER:
        raise file.error("it is over 1 MiB, which no wrapper is", _LARGEST_WRAPPER)
    text = io.TextIOWrapper(file.open(), encoding="utf-8-sig", errors="backslashreplace").read()
    flags = [WrapperFlag(**vars(each)) for each in wrappers.settings(kind, text)]
    return {"wrapper": kind, "wrapper_flags": flags}


def _elf_facts(binary: elf.Elf, *, kernels: bool) -> dict[str, Any]:
    dynamic = binary.dynamic
    listed = {"RPATH": dynamic.rpath, "RUNPATH": dynamic.runpath}
    unit = unit_of(binary)
    (counted,) = attribution.tally([unit])
    source = Attribution(source="symbols" if has_full_table(binary) else "exports")
    return {
        **size_breakdown(counted, binary.file.size, source),
        "kind": "object" if binary.machine in _DEVICE_MACHINES else binary.kind,
        "sections": dict(elf.bytes_by_section(binary).most_common()),
        **_gpu_facts([unit], counted, dynamic.needed, kernels=kernels),
        **_target_facts(binary),
        "loaded_span": binary.loaded_span,
        "build_id": elf.build_id(binary),
        "debug_link": elf.debug_link(binary),
        "soname": dynamic.soname,
        "needed": dynamic.needed,
        # A wholly empty tag names no directory, but an empty entry among others is the current one.
        "search_paths": [
            SearchPath.model_validate({"tag": tag, "entry": entry})
            for tag, entries in listed.items()
            if entries
            for entry in entries.split(":")
        ],
        "has_empty_runpath": dynamic.runpath == "",
        "has_nodefaultlib": dynamic.has_nodefaultlib,
        "exec_stack": _has_executable_stack(binary),
        "text_relocations": dynamic.has_text_relocations,
        "isa_level": elf.isa_level(binary),
        **compilation.facts_of([(None, binary)]),
        **linking_facts(binary),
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
            units.append(attribution.ObjectContents((), (), is_object=True))
            continue
        binary = elf.read_elf(member.data)
        sections.update(elf.bytes_by_section(binary))
        objects.append((member.name, binary))
        units.append(unit_of(binary))
        members[-1] |= {
            "exec_stack": _has_executable_stack(binary),
            "loaded_bytes": sum(each.data.size for each in binary.sections if each.is_loaded),
            "absolute_relocation": absolute_relocation(binary),
        }
    tallies = attribution.tally(units)
    whole = attribution.total(tallies)
    sections[elf.HEADERS] += archive.size - sections.total()
    return {
        **size_breakdown(whole, archive.size, Attribution(source="symbols")),
        "kind": "archive",
        **(_target_facts(objects[0][1]) if objects else {}),
        **compilation.facts_of(objects),
        "sections": dict((+sections).most_common()),
        **_gpu_facts(units, whole, (), kernels=kernels),
        "members": [
            ArchiveMember(**facts, component=counted.main_component)
            for facts, counted in zip(members, tallies, strict=True)
        ],
    }


def _target_facts(binary: elf.Elf) -> dict[str, Any]:
    return {"machine": binary.machine, "bits": binary.bits, "byte_order": binary.byte_order}


def _gpu_facts(
    units: list[attribution.ObjectContents],
    counted: attribution.Tally,
    needed: Sequence[str],
    *,
    kernels: bool,
) -> dict[str, Any]:
    containers = [each for unit in units for each in unit.containers]
    return {
        "gpu": gpu_code(containers, needed, has_yaksa="yaksa" in counted.gpu_components),
        "gpu_containers": container_groups(unit.containers for unit in units),
        "kernels": kernel_families(i for each in containers for i in each.intact)
        if kernels
        else None,
    }


def size_breakdown(counted: attribution.Tally, size: int, source: Attribution) -> dict[str, Any]:
    return {
        "components": attribution.component_rows(counted.components, size),
        "gpu_components": dict(counted.gpu_components.most_common()),
        "symbols": attribution.symbol_rows(counted, size),
        "symbol_count": len(counted.symbols),
        "yaksa_levels": attribution.yaksa_levels(counted),
        "attribution": source,
    }


def unit_of(binary: elf.Elf, debug_file: elf.Elf | None = None) -> attribution.ObjectContents:
    # A symbol that spans a whole fat binary would hide the images in it.
    holders = {n for n, s in enumerate((debug_file or binary).sections) if s.name in IMAGE_READERS}
    named = [each for each in symbols(binary, debug_file) if each.section not in holders]
    return attribution.ObjectContents(named, containers_in(binary), binary.kind == "object")


def _has_executable_stack(binary: elf.Elf) -> bool:
    if binary.asks_for_executable_stack is None:
        return binary.kind != "debug" and binary.machine in _EXECUTABLE_STACK_BY_DEFAULT
    return binary.asks_for_executable_stack
