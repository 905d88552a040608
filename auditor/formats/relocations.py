"""Use relocations to find code that is not PIC, copied variables and static TLS."""

import re
import struct
from collections.abc import Collection, Iterator

from auditor.formats.elf import Elf

# On other architectures, the relocation types do not reveal code that is not PIC.
_ABSOLUTE_RELOCATIONS = {
    "x86_64": {10: "R_X86_64_32", 11: "R_X86_64_32S"},
    "386": {1: "R_386_32"},
    "arm": {43: "R_ARM_MOVW_ABS_NC", 47: "R_ARM_THM_MOVW_ABS_NC"},
    "riscv": {26: "R_RISCV_HI20"},
}
_PC32, _TPOFF32 = 2, 23
NON_PIC_RELOCATIONS = {_PC32: "R_X86_64_PC32", _TPOFF32: "R_X86_64_TPOFF32"}
"""A PIE program may use these for global and thread-local variables, but a library may not."""
_R_COPY = {"x86_64": 5, "386": 5, "aarch64": 1024, "arm": 20, "ppc64": 19, "s390": 9, "riscv": 4}
_R_TLS_OFFSET = {
    "x86_64": (18,),
    "386": (14, 37),
    "aarch64": (1030,),
    "arm": (19,),
    "ppc64": (73,),
    "s390": (56,),
    "riscv": (10, 11),
}
_WORDS_PER_ENTRY = {"SHT_REL": 2, "SHT_RELA": 3}


def copied_symbols(elf: Elf) -> set[int]:
    """Return the indexes of the library variables that the loader copies into a program."""
    is_possible = elf.kind == "program" and elf.machine in _R_COPY
    return set(_relocated_symbols(elf, [_R_COPY[elf.machine]])) if is_possible else set()


def static_tls_symbols(elf: Elf) -> set[int]:
    """Return the indexes of the thread-local variables that code needs a fixed offset to.

    Index 0 stands for the file's own hidden ones.
    """
    return set(_relocated_symbols(elf, _R_TLS_OFFSET.get(elf.machine, ())))


def _relocated_symbols(elf: Elf, kinds: Collection[int]) -> Iterator[int]:
    word, kind_bits = ("Q", 32) if elf.bits == 64 else ("I", 8)
    for section in elf.sections:
        if section.is_loaded and section.kind in _WORDS_PER_ENTRY:
            layout = struct.Struct(elf.struct_order + word * _WORDS_PER_ENTRY[section.kind])
            entries = section.data.read_records(layout.size, section.name)
            # Nearly all entries are of other kinds, which one byte of r_info rules out.
            word_size = elf.bits // 8
            low_bytes = entries[
                word_size if elf.is_little_endian else 2 * word_size - 1 :: layout.size
            ]
            for kind in kinds:
                for match in re.finditer(re.escape(bytes([kind & 0xFF])), low_bytes):
                    symbol, found = divmod(
                        layout.unpack_from(entries, match.start() * layout.size)[1], 1 << kind_bits
                    )
                    if found == kind:
                        yield symbol


def supports_pic_check(machine: str) -> bool:
    return machine in _ABSOLUTE_RELOCATIONS


def absolute_relocation(elf: Elf) -> str | None:
    """Name a relocation in the file's machine code that is not PIC, if there is one."""
    if not supports_pic_check(elf.machine) or not elf.is_little_endian:
        return None
    word_size = elf.bits // 8
    references: set[tuple[int, int]] = set()
    for section in elf.sections:
        words = _WORDS_PER_ENTRY.get(section.kind)
        if words and section.info < len(elf.sections) and elf.sections[section.info].is_executable:
            entries = section.data.read_records(word_size * words, section.name)
            for kind, name in _ABSOLUTE_RELOCATIONS[elf.machine].items():
                if kind in entries[word_size :: word_size * words]:  # The low byte of each r_info.
                    return name
            if (elf.machine, word_size * words) == ("x86_64", 24):
                pairs = struct.iter_unpack("<8xII8x", entries)
                references |= {pair for pair in pairs if pair[0] in NON_PIC_RELOCATIONS}
    if any(kind == _TPOFF32 for kind, _ in references):
        return NON_PIC_RELOCATIONS[_TPOFF32]
    symbols = {symbol for _, symbol in references}
    return NON_PIC_RELOCATIONS[_PC32] if symbols and _any_is_preemptible(elf, symbols) else None


def _any_is_preemptible(elf: Elf, symbols: set[int]) -> bool:
    """Look for a global, visible, defined symbol. Another object may hide an undefined one."""
    table = next((section.data for section in elf.sections if section.kind == "SHT_SYMTAB"), None)
    entries = table.read_all("the symbol table") if table else b""
    count = len(entries) // 24
    rows = (struct.unpack_from("<4xBBH", entries, 24 * index) for index in symbols if index < count)
    return any(info >> 4 and not other & 3 and section_index for info, other, section_index in rows)
