"""ELF files as plain records. None of pyelftools' lazy objects leave this module."""

import re
import struct
from collections import Counter
from dataclasses import dataclass
from typing import Any

from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile

from auditor.formats.region import FormatError, Region

_MAGIC = b"\x7fELF"
HEADERS, PADDING, UNCLAIMED = "[headers]", "[padding]", "[in no section]"
DEBUG_SECTION = re.compile(r"(\.rela?)?\.z?debug")
# Linkers align segments to pages of up to 2 MiB; a wider gap holds something.
_WIDEST_PADDING = 2 << 20
_DF_TEXTREL, _DF_BIND_NOW, _DF_1_NOW, _DF_1_PIE = 0x4, 0x8, 0x1, 0x8000000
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


def is_elf(file: Region) -> bool:
    return file.peek(0, len(_MAGIC)) == _MAGIC


def read_elf(file: Region) -> Elf:
    try:
        return _read(file)
    except (FormatError, OSError):
        raise
    except Exception as error:
        # On damaged input pyelftools raises built-in errors of many kinds, not only its own.
        reason = str(error)[:200] or type(error).__name__
        raise file.error(f"the ELF headers are damaged ({reason})", 0) from error


def _read(file: Region) -> Elf:
    file.part(0, 52, "the ELF header")
    parsed = ELFFile(file.open())
    header = parsed.header
    spans = (
        (0, header.e_ehsize),
        (header.e_phoff, parsed.num_segments() * header.e_phentsize),
        (header.e_shoff, parsed.num_sections() * header.e_shentsize),
    )
    for (offset, size), what in zip(spans, ("ELF", "program", "section"), strict=True):
        file.part(offset, size, f"the {what} header")
    sections = tuple(_section(file, each) for each in parsed.iter_sections())
    is_debug = any(each.name == ".text" and each.kind == "SHT_NOBITS" for each in sections)
    segments = {} if is_debug else _segments(file, parsed)
    dynamic = _dynamic(segments["PT_DYNAMIC"]) if "PT_DYNAMIC" in segments else Dynamic()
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
        loaded_span=None if is_debug else _loaded_span(parsed),
        has_fixed_address=header.e_type == "ET_EXEC",
        has_relro="PT_GNU_RELRO" in segments,
    )


def _section(file: Region, parsed: Any) -> Section:
    has_bytes = parsed["sh_size"] and parsed["sh_type"] not in ("SHT_NOBITS", "SHT_NULL")
    offset, size = (parsed["sh_offset"], parsed["sh_size"]) if has_bytes else (0, 0)
    return Section(
        name=parsed.name,
        kind=str(parsed["sh_type"]),
        address=parsed["sh_addr"],
        link=parsed["sh_link"],
        is_executable=bool(parsed["sh_flags"] & SH_FLAGS.SHF_EXECINSTR),
        is_loaded=bool(parsed["sh_flags"] & SH_FLAGS.SHF_ALLOC),
        declared_size=parsed["sh_size"],
        data=file.part(offset, size, f"section {parsed.name}"),
        info=parsed["sh_info"],
        is_compressed=bool(parsed["sh_flags"] & SH_FLAGS.SHF_COMPRESSED),
    )


def _segments(file: Region, parsed: ELFFile) -> dict[str, Any]:
    segments = {}
    for segment in parsed.iter_segments():
        if segment["p_type"] == "PT_LOAD" and segment["p_filesz"]:
            file.part(segment["p_offset"], segment["p_filesz"], "a loaded segment")
        segments[segment["p_type"]] = segment
    return segments


def _loaded_span(parsed: ELFFile) -> int | None:
    loads = [(each["p_vaddr"], each["p_memsz"]) for each in parsed.iter_segments("PT_LOAD")]
    return max(map(sum, loads)) - min(loads)[0] if loads else None


def _dynamic(segment: Any) -> Dynamic:
    tags = list(segment.iter_tags())
    last = {tag.entry.d_tag: tag for tag in tags}

    def has_flag(tag: str, flag: int) -> bool:
        return tag in last and bool(last[tag].entry.d_val & flag)

    return Dynamic(
        soname=getattr(last.get("DT_SONAME"), "soname", None),
        needed=tuple(tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"),
        rpath=getattr(last.get("DT_RPATH"), "rpath", None),
        runpath=getattr(last.get("DT_RUNPATH"), "runpath", None),
        has_text_relocations="DT_TEXTREL" in last or has_flag("DT_FLAGS", _DF_TEXTREL),
        is_pie=has_flag("DT_FLAGS_1", _DF_1_PIE),
        binds_now="DT_BIND_NOW" in last
        or has_flag("DT_FLAGS", _DF_BIND_NOW)
        or has_flag("DT_FLAGS_1", _DF_1_NOW),
    )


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
    return next((s.data.peek(0, s.data.size) for s in elf.sections if s.name == name), b"")


def _start_of(elf: Elf, name: str) -> bytes:
    return next((each.data.peek(0, 512) for each in elf.sections if each.name == name), b"")
