"""Read ELF files into plain records."""

import struct
import sys
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from auditor.core.model.install import DEBUG_SECTION
from auditor.formats.elf_headers import (
    SECTION_KINDS,
    SectionHeader,
    Segment,
    machine_name,
    read_headers,
)
from auditor.formats.region import Region
from auditor.formats.strings import Strings

_MAGIC = b"\x7fELF"
HEADERS, PADDING, UNCLAIMED = "[headers]", "[padding]", "[in no section]"
# Linkers align segments to pages of up to 2 MiB; a wider gap is not padding.
_MAX_PADDING = 2 << 20
_MAX_TAGS, _MAX_PATH = 100_000, 4096
_ET_EXEC, _ET_DYN = 2, 3
_SHF_ALLOC, _SHF_EXECINSTR, _SHF_COMPRESSED, _PF_X = 0x2, 0x4, 0x800, 0x1
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_TLS = 1, 2, 3, 7
_PT_GNU_STACK, _PT_GNU_RELRO = 0x6474E551, 0x6474E552
_DT_NEEDED, _DT_STRTAB, _DT_STRSZ, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 10, 14, 15, 29
_DT_TEXTREL, _DT_BIND_NOW, _DT_FLAGS, _DT_FLAGS_1 = 22, 24, 30, 0x6FFFFFFB
_DF_TEXTREL, _DF_BIND_NOW, _DF_1_NOW, _DF_1_NODEFLIB, _DF_1_PIE = 0x4, 0x8, 0x1, 0x800, 0x8000000
_X86_ISA_NEEDED = struct.pack("<II", 0xC0008002, 4)


class Section(NamedTuple):
    name: str
    kind: str
    address: int
    link: int
    is_executable: bool
    is_loaded: bool
    declared_size: int
    data: Region
    """Empty for a section that takes no space in the file."""
    info: int = 0
    is_compressed: bool = False


@dataclass(frozen=True)
class Dynamic:
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: str | None = None
    runpath: str | None = None
    has_text_relocations: bool = False
    is_pie: bool = False
    binds_now: bool = False
    has_nodefaultlib: bool = False


@dataclass(frozen=True)
class Elf:
    file: Region
    kind: str
    """`shared-library`, `program`, `object`, or `debug` for a file of detached DWARF."""
    machine: str
    bits: int
    is_little_endian: bool
    sections: tuple[Section, ...]
    header_spans: tuple[tuple[int, int], ...]
    dynamic: Dynamic
    asks_for_executable_stack: bool | None
    """None if the file has no stack marker, so that the architecture's default applies."""
    loaded_span: int | None = None
    """The distance from the first loaded address to the last, including `.bss`."""
    has_fixed_address: bool = False
    has_relro: bool = False
    interpreter: str | None = None
    max_page_size: int | None = None
    """The largest page size with which its segments can be mapped."""
    has_misaligned_segment: bool = False
    """Whether a segment's address and offset differ modulo the alignment that it declares."""
    tls_bytes: int = 0

    @property
    def byte_order(self) -> Literal["little", "big"]:
        return "little" if self.is_little_endian else "big"

    @property
    def struct_order(self) -> str:
        return "<" if self.is_little_endian else ">"

    def section(self, name: str) -> Section | None:
        return self._sections_by_name.get(name)

    @cached_property
    def _sections_by_name(self) -> dict[str, Section]:
        return {section.name: section for section in reversed(self.sections)}


def is_elf(file: Region) -> bool:
    return file.peek(0, len(_MAGIC)) == _MAGIC


def read_elf(file: Region) -> Elf:
    header, section_headers, program_headers = read_headers(file)
    spans = (
        (0, header.size),
        (header.program_offset, len(program_headers) * header.program_size),
        (header.section_offset, len(section_headers) * header.section_size),
    )
    sections = _read_sections(file, section_headers, header.names_index, header.section_offset)
    is_debug = _is_detached_dwarf(sections)
    segments = [] if is_debug else program_headers
    by_type = {segment.kind: segment for segment in segments}
    loads = [segment for segment in segments if segment.kind == _PT_LOAD]
    for load in loads:
        if load.file_size:
            file.part(load.offset, load.file_size, "a loaded segment")
    tag_layout = header.order + ("QQ" if header.bits == 64 else "II")
    dynamic = _read_dynamic(file, tag_layout, by_type.get(_PT_DYNAMIC), loads)
    if _PT_GNU_STACK in by_type:
        exec_stack: bool | None = bool(by_type[_PT_GNU_STACK].flags & _PF_X)
    else:
        exec_stack = next((s.is_executable for s in sections if s.name == ".note.GNU-stack"), None)
    is_library = not dynamic.is_pie and (dynamic.soname or _PT_INTERP not in by_type)
    kinds = {_ET_EXEC: "program", _ET_DYN: "shared-library" if is_library else "program"}
    return Elf(
        file=file,
        kind="debug" if is_debug else kinds.get(header.kind, "object"),
        machine=machine_name(header.machine),
        bits=header.bits,
        is_little_endian=header.order == "<",
        sections=sections,
        header_spans=spans,
        dynamic=dynamic,
        asks_for_executable_stack=exec_stack,
        loaded_span=_loaded_span(loads),
        has_fixed_address=header.kind == _ET_EXEC,
        has_relro=_PT_GNU_RELRO in by_type,
        interpreter=_interpreter(file, by_type.get(_PT_INTERP)),
        max_page_size=_max_page_size(loads),
        has_misaligned_segment=any((s.address - s.offset) % (s.alignment or 1) for s in loads),
        tls_bytes=by_type[_PT_TLS].memory_size if _PT_TLS in by_type else 0,
    )


def _interpreter(file: Region, segment: Segment | None) -> str | None:
    text = file.peek(segment.offset, min(segment.file_size, _MAX_PATH)) if segment else b""
    return text.partition(b"\0")[0].decode(errors="backslashreplace") or None


def _max_page_size(loads: list[Segment]) -> int | None:
    multiples = (n for load in loads for n in (load.alignment, load.address - load.offset) if n)
    # n & -n is the largest power of two that divides n.
    return min((n & -n for n in multiples), default=None)


def _is_detached_dwarf(sections: tuple[Section, ...]) -> bool:
    """objcopy keeps an empty .text, whereas a .dwo and dwz's shared file have no code sections."""
    if any(section.name == ".text" and section.kind == "SHT_NOBITS" for section in sections):
        return True
    has_content = any(s.is_loaded and s.kind not in ("SHT_NOBITS", "SHT_NOTE") for s in sections)
    return not has_content and any(DEBUG_SECTION.match(section.name) for section in sections)


def _read_sections(
    file: Region, headers: list[SectionHeader], names_index: int, offset: int
) -> tuple[Section, ...]:
    if not headers:
        return ()
    if names_index >= len(headers):
        raise file.error("the section name table is missing", offset)
    names = Strings.read(_section_data(file, headers[names_index], "the section name table"))
    sections = tuple(
        _section(file, header, names.text_at(header.name) if names_index else "")
        for header in headers
    )
    # Sections that share their bytes would multiply the work of everything that reads them.
    if sum(section.data.size for section in sections) > 2 * file.size:
        raise file.error("the sections overlap", offset)
    for table in (section for section in sections if section.kind in ("SHT_SYMTAB", "SHT_DYNSYM")):
        if table.link >= len(sections) or sections[table.link].kind != "SHT_STRTAB":
            raise table.data.error(f"section {table.name} has no string table", 0)
    return sections


def _section_data(file: Region, header: SectionHeader, what: str) -> Region:
    has_bytes = header.size and SECTION_KINDS.get(header.kind) not in ("SHT_NOBITS", "SHT_NULL")
    return file.part(header.offset, header.size, what) if has_bytes else file.part(0, 0, what)


def _section(file: Region, header: SectionHeader, name: str) -> Section:
    _, kind, flags, address, _, size, link, info = header
    # Keywords would make this twice as slow, and an archive can have a million sections.
    return Section(
        name,
        SECTION_KINDS.get(kind) or str(kind),
        address,
        link,
        flags & _SHF_EXECINSTR > 0,
        flags & _SHF_ALLOC > 0,
        size,
        _section_data(file, header, f"section {name[:200]}"),
        info,
        flags & _SHF_COMPRESSED > 0,
    )


def _loaded_span(loads: list[Segment]) -> int | None:
    ends = [load.address + load.memory_size for load in loads]
    return max(ends) - min(load.address for load in loads) if loads else None


def _read_dynamic(
    file: Region, layout: str, segment: Segment | None, loads: list[Segment]
) -> Dynamic:
    if segment is None or not segment.file_size:
        return Dynamic()
    table = file.part(segment.offset, segment.file_size, "the dynamic section")
    tags = _read_tags(table, layout)
    values = dict(tags)
    strtab = _find_strtab(file, loads, values.get(_DT_STRTAB, 0), values.get(_DT_STRSZ, 0))
    if strtab is None:
        raise table.error("the dynamic string table is outside the loaded segments", 0)
    names = Strings.read(strtab)
    soname, rpath, runpath = (
        names.text_at(values[tag]) if tag in values else None
        for tag in (_DT_SONAME, _DT_RPATH, _DT_RUNPATH)
    )
    flags, flags_1 = values.get(_DT_FLAGS, 0), values.get(_DT_FLAGS_1, 0)
    return Dynamic(
        soname=soname,
        needed=tuple(names.text_at(value) for tag, value in tags if tag == _DT_NEEDED),
        rpath=rpath,
        runpath=runpath,
        has_text_relocations=_DT_TEXTREL in values or bool(flags & _DF_TEXTREL),
        has_nodefaultlib=bool(flags_1 & _DF_1_NODEFLIB),
        is_pie=bool(flags_1 & _DF_1_PIE),
        binds_now=_DT_BIND_NOW in values or bool(flags & _DF_BIND_NOW or flags_1 & _DF_1_NOW),
    )


def _read_tags(table: Region, layout: str) -> list[tuple[int, int]]:
    size, tags = struct.calcsize(layout), list[tuple[int, int]]()
    content = table.peek(0, min(table.size // size, _MAX_TAGS) * size)
    for tag, value in struct.iter_unpack(layout, content):
        if not tag:
            return tags
        tags.append((tag, value))
    raise table.error("the dynamic section is not terminated", 0)


def _find_strtab(file: Region, loads: list[Segment], address: int, size: int) -> Region | None:
    """Find the dynamic string table by its address, as the loader does."""
    if not size:
        return file.part(0, 0, "")
    for load in loads:
        if 0 <= (distance := address - load.address) < load.file_size:
            return file.part(load.offset + distance, size, "the dynamic string table")
    return None


def bytes_by_section(elf: Elf) -> Counter[str]:
    """Count every byte of the file once. Where spans overlap, the earlier one gets the bytes."""
    spans = [(offset, size, HEADERS) for offset, size in elf.header_spans]
    for section in elf.sections:
        name = section.name or "[unnamed]"
        spans.append((section.data.start - elf.file.start, section.data.size, name))
    totals: dict[str, int] = {}
    counted_end = 0
    for offset, size, label in [*sorted(s for s in spans if s[1]), (elf.file.size, 0, PADDING)]:
        gap = offset - counted_end if offset > counted_end else 0
        gap_label = PADDING if elf.sections and gap <= _MAX_PADDING else UNCLAIMED
        totals[gap_label] = totals.get(gap_label, 0) + gap
        counted_end += gap
        unique = offset + size - counted_end if offset + size > counted_end else 0
        totals[label] = totals.get(label, 0) + unique
        counted_end += unique
    # Thousands of files keep these totals, and most of their sections have the same names.
    return Counter({sys.intern(label): size for label, size in totals.items() if size})


def build_id(elf: Elf) -> str | None:
    """Return the build ID, which follows 16 bytes of note header and owner name ("GNU")."""
    return _section_start(elf, ".note.gnu.build-id")[16:].hex() or None


def debug_link(elf: Elf) -> str | None:
    name = _section_start(elf, ".gnu_debuglink").partition(b"\0")[0]
    return name.decode(errors="backslashreplace") or None


def isa_level(elf: Elf) -> str | None:
    """Return the x86-64 level that glibc requires for the file. The note has one bit per level."""
    needed = _section_start(elf, ".note.gnu.property").partition(_X86_ISA_NEEDED)[2][:1]
    level = int.from_bytes(needed).bit_length()
    return f"x86-64-v{level}" if level > 1 and elf.machine in ("x86_64", "386") else None


def section_bytes(elf: Elf, name: str) -> bytes:
    return section.data.read_all(name) if (section := elf.section(name)) else b""


def _section_start(elf: Elf, name: str) -> bytes:
    return section.data.peek(0, 512) if (section := elf.section(name)) else b""
