"""What relocations tell: code that is not PIC, and the variables that a program copies."""

import struct

from auditor.formats.elf import Elf

# On the other machines, code that is not PIC does not show in its kinds of relocation.
_ABSOLUTE = {
    "x86_64": {10: "R_X86_64_32", 11: "R_X86_64_32S"},
    "386": {1: "R_386_32"},
    "arm": {43: "R_ARM_MOVW_ABS_NC", 47: "R_ARM_THM_MOVW_ABS_NC"},
    "riscv": {26: "R_RISCV_HI20"},
}
_RELATIVE, _THREAD_OFFSET = 2, 23
NON_PIC_RELOCATIONS = {_RELATIVE: "R_X86_64_PC32", _THREAD_OFFSET: "R_X86_64_TPOFF32"}
"""A PIE program may reach a global or a thread's variable so, but a library may not."""
_COPY = {"x86_64": 5, "386": 5, "aarch64": 1024, "arm": 20, "ppc64": 19, "s390": 9, "riscv": 4}
_WORDS = {"SHT_REL": 2, "SHT_RELA": 3}


def copied_symbols(elf: Elf) -> set[int]:
    """By number. A program defines room for a library's variable, which the loader fills."""
    word, kind_bits = ("Q", 32) if elf.bits == 64 else ("I", 8)
    copy, copied = _COPY.get(elf.machine), set()
    for section in elf.sections if elf.kind == "program" else ():
        if section.is_loaded and section.kind in _WORDS:
            layout = struct.Struct(elf.struct_order + word * _WORDS[section.kind])
            for _, info, *_ in layout.iter_unpack(section.data.records(layout.size, section.name)):
                symbol, kind = divmod(info, 1 << kind_bits)
                if kind == copy:
                    copied.add(symbol)
    return copied


def supports_pic_check(machine: str) -> bool:
    return machine in _ABSOLUTE


def absolute_relocation(elf: Elf) -> str | None:
    """The name of one, if its machine code has any."""
    word = struct.calcsize("Q" if elf.bits == 64 else "I")
    reached: set[tuple[int, int]] = set()
    for section in elf.sections if supports_pic_check(elf.machine) and elf.is_little_endian else ():
        words = _WORDS.get(section.kind)
        if words and section.info < len(elf.sections) and elf.sections[section.info].is_executable:
            entries = section.data.records(word * words, section.name)
            for kind, name in _ABSOLUTE[elf.machine].items():
                if kind in entries[word :: word * words]:
                    return name
            if (elf.machine, word * words) == ("x86_64", 24):
                pairs = struct.iter_unpack("<8xII8x", entries)
                reached |= {pair for pair in pairs if pair[0] in NON_PIC_RELOCATIONS}
    if any(kind == _THREAD_OFFSET for kind, _ in reached):
        return NON_PIC_RELOCATIONS[_THREAD_OFFSET]
    symbols = {symbol for _, symbol in reached}
    return NON_PIC_RELOCATIONS[_RELATIVE] if symbols and _has_replaceable(elf, symbols) else None


def _has_replaceable(elf: Elf, symbols: set[int]) -> bool:
    """Whether one is global, visible and defined here. Another object may hide one that is not."""
    table = next((each.data for each in elf.sections if each.kind == "SHT_SYMTAB"), None)
    entries = table.whole("the table of symbols") if table else b""
    found = (
        struct.unpack_from("<4xBBH", entries, 24 * each)
        for each in symbols
        if each < len(entries) // 24
    )
    return any(info >> 4 and not other & 3 and home for info, other, home in found)
