"""Whether an object's code holds addresses that a shared library cannot have."""

import struct

from auditor.formats.elf import Elf

# On the other machines, code that is not PIC does not show in its kinds of relocation.
_ABSOLUTE = {
    "x86_64": {10: "R_X86_64_32", 11: "R_X86_64_32S"},
    "386": {1: "R_386_32"},
    "arm": {43: "R_ARM_MOVW_ABS_NC", 47: "R_ARM_THM_MOVW_ABS_NC"},
    "riscv": {26: "R_RISCV_HI20"},
}


def can_tell(machine: str) -> bool:
    return machine in _ABSOLUTE


def absolute_relocation(elf: Elf) -> str | None:
    """The name of one, if its machine code has any."""
    word = struct.calcsize("Q" if elf.bits == 64 else "I")
    for section in elf.sections if can_tell(elf.machine) and elf.is_little_endian else ():
        words = {"SHT_REL": 2, "SHT_RELA": 3}.get(section.kind)
        if words and section.info < len(elf.sections) and elf.sections[section.info].is_executable:
            kinds = section.data.peek(0, section.data.size)[word :: word * words]
            for kind, name in _ABSOLUTE[elf.machine].items():
                if kind in kinds:
                    return name
    return None
