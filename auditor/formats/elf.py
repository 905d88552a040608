"""Read ELF files into plain records.

pyelftools parses each header. Its section and segment classes are not used, because a damaged
count or an unterminated name makes them read without limit.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile

from auditor.core.model.install import DEBUG_SECTION
from auditor.formats.region import Region
from auditor.formats.strings import Strings

_MAGIC = b"\x7fELF"
HEADERS, PADDING, UNCLAIMED = "[headers]", "[padding]", "[in no section]"
# Linkers align segments to pages of up to 2 MiB; a wider gap is not padding.
_MAX_PADDING = 2 << 20
MAX_HEADERS, _MAX_TAGS, _MAX_PATH = 1_000_000, 100_000, 4096
_DF_TEXTREL, _DF_BIND_NOW, _DF_1_NOW, _DF_1_NODEFLIB, _DF_1_PIE = 0x4, 0x8, 0x1, 0x800, 0x8000000
_X86_ISA_NEEDED = struct.pack("<II", 0xC0008002, 4)


@dataclass(frozen=True)
class Section:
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
        return next((section for section in self.sections if section.name == name), None)


def is_elf(file: Region) -> bool:
    return file.peek(0, len(_MAGIC)) == _MAGIC


def read_elf(file: Region) -> Elf:
    file.part(0, 52, "the ELF header")
    try:
        return _build_elf(file, ELFFile(file.open()))
    except ELFError as error:
        raise file.error(f"the ELF headers are damaged ({str(error)[:200]})", 0) from error


def _build_elf(file: Region, parsed: ELFFile) -> Elf:
    header, layouts = parsed.header, parsed.structs
    file.part(0, header.e_ehsize, "the ELF header")
    section_table = (file, layouts.Elf_Shdr, header.e_shoff, header.e_shentsize)
    # The first section header contains the numbers that are too large for the ELF header.
    first = _headers(*section_table, 1 if header.e_shoff else 0, "section")
    count = (header.e_shnum or first[0].sh_size) if first else 0
    section_headers = _headers(*section_table, count, "section")
    names_index = first[0].sh_link if first and header.e_shstrndx == 0xFFFF else header.e_shstrndx
    count = first[0].sh_info if first and header.e_phnum == 0xFFFF else header.e_phnum
    program_table = (file, layouts.Elf_Phdr, header.e_phoff, header.e_phentsize)
    program_headers = _headers(*program_table, count, "program")
    spans = (
        (0, header.e_ehsize),
        (header.e_phoff, len(program_headers) * header.e_phentsize),
        (header.e_shoff, len(section_headers) * header.e_shentsize),
    )
    sections = _read_sections(file, section_headers, names_index, header.e_shoff)
    is_debug = _is_detached_dwarf(sections)
    segments = [] if is_debug else program_headers
    by_type = {segment.p_type: segment for segment in segments}
    loads = [segment for segment in segments if segment.p_type == "PT_LOAD"]
    for load in loads:
        if load.p_filesz:
            file.part(load.p_offset, load.p_filesz, "a loaded segment")
    dynamic = _read_dynamic(file, layouts.Elf_Dyn, by_type.get("PT_DYNAMIC"), loads)
    if "PT_GNU_STACK" in by_type:
        exec_stack: bool | None = bool(by_type["PT_GNU_STACK"].p_flags & P_FLAGS.PF_X)
    else:
        exec_stack = next((s.is_executable for s in sections if s.name == ".note.GNU-stack"), None)
    is_library = not dynamic.is_pie and (dynamic.soname or "PT_INTERP" not in by_type)
    kinds = {"ET_EXEC": "program", "ET_DYN": "shared-library" if is_library else "program"}
    return Elf(
        file=file,
        kind="debug" if is_debug else kinds.get(header.e_type, "object"),
        machine=str(header.e_machine).removeprefix("EM_").lower(),
        bits=parsed.elfclass,
        is_little_endian=parsed.little_endian,
        sections=sections,
        header_spans=spans,
        dynamic=dynamic,
        asks_for_executable_stack=exec_stack,
        loaded_span=_loaded_span(loads),
        has_fixed_address=header.e_type == "ET_EXEC",
        has_relro="PT_GNU_RELRO" in by_type,
        interpreter=_interpreter(file, by_type.get("PT_INTERP")),
        max_page_size=_max_page_size(loads),
        has_misaligned_segment=any((s.p_vaddr - s.p_offset) % (s.p_align or 1) for s in loads),
        tls_bytes=by_type["PT_TLS"].p_memsz if "PT_TLS" in by_type else 0,
    )


def _interpreter(file: Region, segment: Any) -> str | None:
    text = file.peek(segment.p_offset, min(segment.p_filesz, _MAX_PATH)) if segment else b""
    return text.partition(b"\0")[0].decode(errors="backslashreplace") or None


def _max_page_size(loads: list[Any]) -> int | None:
    multiples = (n for load in loads for n in (load.p_align, load.p_vaddr - load.p_offset) if n)
    # n & -n is the largest power of two that divides n.
    return min((n & -n for n in multiples), default=None)


def _is_detached_dwarf(sections: tuple[Section, ...]) -> bool:
    """objcopy keeps an empty .text, whereas a .dwo and dwz's shared file have no code sections."""
    if any(section.name == ".text" and section.kind == "SHT_NOBITS" for section in sections):
        return True
    has_content = any(s.is_loaded and s.kind not in ("SHT_NOBITS", "SHT_NOTE") for s in sections)
    return not has_content and any(DEBUG_SECTION.match(section.name) for section in sections)


def _headers(file: Region, layout: Any, offset: int, size: int, count: int, kind: str) -> list[Any]:
    if not count:
        return []
    table, parsed_size = file.part(offset, count * size, f"the {kind} header"), layout.sizeof()
    if size < parsed_size or count > MAX_HEADERS:
        raise table.error(f"the size or number of {kind} headers is invalid", 0)
    data = table.read_all(f"the {kind} header")
    return [layout.parse(data[start : start + parsed_size]) for start in range(0, len(data), size)]


def _read_sections(
    file: Region, headers: list[Any], names_index: int, offset: int
) -> tuple[Section, ...]:
    if not headers:
        return ()
    if names_index >= len(headers):
        raise file.error("the section name table is missing", offset)
    names = Strings.read(_section_data(file, headers[names_index], "the section name table"))
    sections = tuple(
        _section(file, header, names.text_at(header.sh_name) if names_index else "")
        for header in headers
    )
    # Sections that share their bytes would multiply the work of everything that reads them.
    if sum(section.data.size for section in sections) > 2 * file.size:
        raise file.error("the sections overlap", offset)
    for table in (section for section in sections if section.kind in ("SHT_SYMTAB", "SHT_DYNSYM")):
        if table.link >= len(sections) or sections[table.link].kind != "SHT_STRTAB":
            raise table.data.error(f"section {table.name} has no string table", 0)
    return sections


def _section_data(file: Region, header: Any, what: str) -> Region:
    has_bytes = header.sh_size and header.sh_type not in ("SHT_NOBITS", "SHT_NULL")
    return file.part(header.sh_offset, header.sh_size, what) if has_bytes else file.part(0, 0, what)


def _section(file: Region, header: Any, name: str) -> Section:
    return Section(
        name=name,
        kind=str(header.sh_type),
        address=header.sh_addr,
        link=header.sh_link,
        is_executable=bool(header.sh_flags & SH_FLAGS.SHF_EXECINSTR),
        is_loaded=bool(header.sh_flags & SH_FLAGS.SHF_ALLOC),
        declared_size=header.sh_size,
        data=_section_data(file, header, f"section {name[:200]}"),
        info=header.sh_info,
        is_compressed=bool(header.sh_flags & SH_FLAGS.SHF_COMPRESSED),
    )


def _loaded_span(loads: list[Any]) -> int | None:
    ends = [load.p_vaddr + load.p_memsz for load in loads]
    return max(ends) - min(load.p_vaddr for load in loads) if loads else None


def _read_dynamic(file: Region, layout: Any, segment: Any, loads: list[Any]) -> Dynamic:
    if segment is None or not segment.p_filesz:
        return Dynamic()
    table = file.part(segment.p_offset, segment.p_filesz, "the dynamic section")
    tags = list(_read_tags(table, layout))
    values = dict(tags)
    strtab = _find_strtab(file, loads, values.get("DT_STRTAB", 0), values.get("DT_STRSZ", 0))
    if strtab is None:
        raise table.error("the dynamic string table is outside the loaded segments", 0)
    names = Strings.read(strtab)
    soname, rpath, runpath = (
        names.text_at(values[tag]) if tag in values else None
        for tag in ("DT_SONAME", "DT_RPATH", "DT_RUNPATH")
    )
    flags, flags_1 = values.get("DT_FLAGS", 0), values.get("DT_FLAGS_1", 0)
    return Dynamic(
        soname=soname,
        needed=tuple(names.text_at(value) for tag, value in tags if tag == "DT_NEEDED"),
        rpath=rpath,
        runpath=runpath,
        has_text_relocations="DT_TEXTREL" in values or bool(flags & _DF_TEXTREL),
        has_nodefaultlib=bool(flags_1 & _DF_1_NODEFLIB),
        is_pie=bool(flags_1 & _DF_1_PIE),
        binds_now="DT_BIND_NOW" in values or bool(flags & _DF_BIND_NOW or flags_1 & _DF_1_NOW),
    )


def _read_tags(table: Region, layout: Any) -> Iterator[tuple[str | int, int]]:
    size = 2 * layout.subcons[0].sizeof()
    for offset in range(0, _MAX_TAGS * size, size):
        entry = layout.parse(table.read(offset, size, "the dynamic section"))
        if entry.d_tag == "DT_NULL":
            return
        yield entry.d_tag, entry.d_val
    raise table.error("the dynamic section is not terminated", 0)


def _find_strtab(file: Region, loads: list[Any], address: int, size: int) -> Region | None:
    """Find the dynamic string table by its address, as the loader does."""
    if not size:
        return file.part(0, 0, "")
    for load in loads:
        if 0 <= (distance := address - load.p_vaddr) < load.p_filesz:
            return file.part(load.p_offset + distance, size, "the dynamic string table")
    return None


def bytes_by_section(elf: Elf) -> Counter[str]:
    """Count every byte of the file once. Where spans overlap, the earlier one gets the bytes."""
    spans = [(offset, size, HEADERS) for offset, size in elf.header_spans]
    for section in elf.sections:
        name = section.name or "[unnamed]"
        spans.append((section.data.start - elf.file.start, section.data.size, name))
    totals: Counter[str] = Counter()
    counted_end = 0
    for offset, size, label in [*sorted(s for s in spans if s[1]), (elf.file.size, 0, PADDING)]:
        gap = max(offset - counted_end, 0)
        totals[PADDING if elf.sections and gap <= _MAX_PADDING else UNCLAIMED] += gap
        totals[label] += max(offset + size - max(offset, counted_end), 0)
        counted_end = max(counted_end, offset + size)
    return +totals  # Unary plus drops the zero counts.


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
