"""ELF files as plain records.

pyelftools parses each header. Its sections and segments are not used, since they read as far as a
damaged count or an unended name leads.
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
# Linkers align segments to pages of up to 2 MiB; a wider gap holds something.
_WIDEST_PADDING = 2 << 20
MAX_HEADERS, _MAX_TAGS = 1_000_000, 100_000
_DF_TEXTREL, _DF_BIND_NOW, _DF_1_NOW, _DF_1_PIE = 0x4, 0x8, 0x1, 0x8000000
_X86_ISA_NEEDED = struct.pack("<II", 0xC0008002, 4)

_DF_1_NODEFLIB = 0x800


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
    """Empty for a section that takes no room in the file."""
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
    """None when the file does not say, which leaves it to the machine's default."""
    loaded_span: int | None = None
    """From the first loaded address to the last, `.bss` included."""
    has_fixed_address: bool = False
    has_relro: bool = False

    @property
    def byte_order(self) -> Literal["little", "big"]:
        return "little" if self.is_little_endian else "big"

    @property
    def struct_order(self) -> str:
        return "<" if self.is_little_endian else ">"


def is_elf(file: Region) -> bool:
    return file.peek(0, len(_MAGIC)) == _MAGIC


def read_elf(file: Region) -> Elf:
    file.part(0, 52, "the ELF header")
    try:
        parsed = ELFFile(file.open())
        return _read(file, parsed)
    except ELFError as error:
        raise file.error(f"the ELF headers are damaged ({str(error)[:200]})", 0) from error


def _read(file: Region, parsed: ELFFile) -> Elf:
    header, layouts = parsed.header, parsed.structs
    file.part(0, header.e_ehsize, "the ELF header")
    section_table = (file, layouts.Elf_Shdr, header.e_shoff, header.e_shentsize)
    # The first section holds the numbers that are too large for the ELF header.
    first = _headers(*section_table, 1 if header.e_shoff else 0, "section")
    count = (header.e_shnum or first[0].sh_size) if first else 0
    listed = _headers(*section_table, count, "section")
    names_at = first[0].sh_link if first and header.e_shstrndx == 0xFFFF else header.e_shstrndx
    count = first[0].sh_info if first and header.e_phnum == 0xFFFF else header.e_phnum
    program = _headers(file, layouts.Elf_Phdr, header.e_phoff, header.e_phentsize, count, "program")
    spans = (
        (0, header.e_ehsize),
        (header.e_phoff, len(program) * header.e_phentsize),
        (header.e_shoff, len(listed) * header.e_shentsize),
    )
    sections = _sections(file, listed, names_at, header.e_shoff)
    is_debug = _is_detached_dwarf(sections)
    segments = {} if is_debug else {each.p_type: each for each in program}
    loads = [] if is_debug else [each for each in program if each.p_type == "PT_LOAD"]
    for load in (each for each in loads if each.p_filesz):
        file.part(load.p_offset, load.p_filesz, "a loaded segment")
    dynamic = _dynamic(file, layouts.Elf_Dyn, segments.get("PT_DYNAMIC"), loads)
    if "PT_GNU_STACK" in segments:
        stack: bool | None = bool(segments["PT_GNU_STACK"]["p_flags"] & P_FLAGS.PF_X)
    else:
        stack = next((s.is_executable for s in sections if s.name == ".note.GNU-stack"), None)
    is_library = not dynamic.is_pie and (dynamic.soname or "PT_INTERP" not in segments)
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
        asks_for_executable_stack=stack,
        loaded_span=_loaded_span(loads),
        has_fixed_address=header.e_type == "ET_EXEC",
        has_relro="PT_GNU_RELRO" in segments,
    )


def _is_detached_dwarf(sections: tuple[Section, ...]) -> bool:
    """objcopy leaves the code's headers in. dwz's shared file and a .dwo have none."""
    if any(each.name == ".text" and each.kind == "SHT_NOBITS" for each in sections):
        return True
    has_content = any(s.is_loaded and s.kind not in ("SHT_NOBITS", "SHT_NOTE") for s in sections)
    return not has_content and any(DEBUG_SECTION.match(each.name) for each in sections)


def _headers(file: Region, layout: Any, offset: int, size: int, count: int, kind: str) -> list[Any]:
    if not count:
        return []
    table, used = file.part(offset, count * size, f"the {kind} header"), layout.sizeof()
    if size < used or count > MAX_HEADERS:
        raise table.error(f"the size or the number of the {kind} headers is damaged", 0)
    content = table.whole(f"the {kind} header")
    return [layout.parse(content[at : at + used]) for at in range(0, len(content), size)]


def _sections(file: Region, listed: list[Any], names_at: int, offset: int) -> tuple[Section, ...]:
    if not listed:
        return ()
    if names_at >= len(listed):
        raise file.error("the table of the sections' names is missing", offset)
    names = Strings.of(_content(file, listed[names_at], "the table of the sections' names"))
    sections = tuple(
        _section(file, each, names.decoded(each.sh_name) if names_at else "") for each in listed
    )
    # Sections that share their bytes would multiply the work of everything that reads them.
    if sum(each.data.size for each in sections) > 2 * file.size:
        raise file.error("the sections lie over each other", offset)
    for table in (each for each in sections if each.kind in ("SHT_SYMTAB", "SHT_DYNSYM")):
        if table.link >= len(sections) or sections[table.link].kind != "SHT_STRTAB":
            raise table.data.error(f"section {table.name} has no table of names", 0)
    return sections


def _content(file: Region, header: Any, what: str) -> Region:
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
        data=_content(file, header, f"section {name[:200]}"),
        info=header.sh_info,
        is_compressed=bool(header.sh_flags & SH_FLAGS.SHF_COMPRESSED),
    )


def _loaded_span(loads: list[Any]) -> int | None:
    ends = [each.p_vaddr + each.p_memsz for each in loads]
    return max(ends) - min(each.p_vaddr for each in loads) if loads else None


def _dynamic(file: Region, layout: Any, segment: Any, loads: list[Any]) -> Dynamic:
    if segment is None or not segment.p_filesz:
        return Dynamic()
    table = file.part(segment.p_offset, segment.p_filesz, "the dynamic section")
    tags = list(_tags(table, layout))
    last = dict(tags)
    names = _loaded(file, loads, last.get("DT_STRTAB", 0), last.get("DT_STRSZ", 0))
    if names is None:
        raise table.error("the dynamic section's names are in no loaded segment", 0)
    text = Strings.of(names).decoded
    named = {tag: text(last[tag]) for tag in ("DT_SONAME", "DT_RPATH", "DT_RUNPATH") if tag in last}
    flags, more_flags = last.get("DT_FLAGS", 0), last.get("DT_FLAGS_1", 0)
    return Dynamic(
        soname=named.get("DT_SONAME"),
        needed=tuple(text(value) for tag, value in tags if tag == "DT_NEEDED"),
        rpath=named.get("DT_RPATH"),
        runpath=named.get("DT_RUNPATH"),
        has_text_relocations="DT_TEXTREL" in last or bool(flags & _DF_TEXTREL),
        has_nodefaultlib=bool(more_flags & _DF_1_NODEFLIB),
        is_pie=bool(more_flags & _DF_1_PIE),
        binds_now="DT_BIND_NOW" in last or bool(flags & _DF_BIND_NOW or more_flags & _DF_1_NOW),
    )


def _tags(table: Region, layout: Any) -> Iterator[tuple[str | int, int]]:
    size = 2 * layout.subcons[0].sizeof()
    for offset in range(0, _MAX_TAGS * size, size):
        entry = layout.parse(table.read(offset, size, "the dynamic section"))
        if entry.d_tag == "DT_NULL":
            return
        yield entry.d_tag, entry.d_val
    raise table.error("the dynamic section has no end", 0)


def _loaded(file: Region, loads: list[Any], address: int, size: int) -> Region | None:
    """By address, as the loader finds it."""
    for load in loads if size else ():
        if 0 <= (distance := address - load.p_vaddr) < load.p_filesz:
            return file.part(load.p_offset + distance, size, "the dynamic section's names")
    return None if size else file.part(0, 0, "")


def bytes_by_section(elf: Elf) -> Counter[str]:
    """Adds up to the file's size: where spans overlap, the earlier one keeps the bytes."""
    spans = [(offset, size, HEADERS) for offset, size in elf.header_spans]
    spans += [
        (section.data.start - elf.file.start, section.data.size, section.name or "[unnamed]")
        for section in elf.sections
    ]
    totals: Counter[str] = Counter()
    counted = 0
    for offset, size, label in [*sorted(s for s in spans if s[1]), (elf.file.size, 0, PADDING)]:
        gap = max(offset - counted, 0)
        totals[PADDING if elf.sections and gap <= _WIDEST_PADDING else UNCLAIMED] += gap
        totals[label] += max(offset + size - max(offset, counted), 0)
        counted = max(counted, offset + size)
    return +totals


def build_id(elf: Elf) -> str | None:
    """The note's header and its owner's name, "GNU", take 16 bytes."""
    return _start_of(elf, ".note.gnu.build-id")[16:].hex() or None


def debug_link(elf: Elf) -> str | None:
    name = _start_of(elf, ".gnu_debuglink").partition(b"\0")[0]
    return name.decode(errors="backslashreplace") or None


def isa_level(elf: Elf) -> str | None:
    """The x86-64 level without which glibc refuses the file: one bit for each, from the first."""
    needed = _start_of(elf, ".note.gnu.property").partition(_X86_ISA_NEEDED)[2][:1]
    level = int.from_bytes(needed).bit_length()
    return f"x86-64-v{level}" if level > 1 and elf.machine in ("x86_64", "386") else None


def section_bytes(elf: Elf, name: str) -> bytes:
    return next((s.data.whole(name) for s in elf.sections if s.name == name), b"")


def _start_of(elf: Elf, name: str) -> bytes:
    return next((each.data.peek(0, 512) for each in elf.sections if each.name == name), b"")
