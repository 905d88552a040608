"""A file's bytes in the few parts that a person can take in."""

import re
from collections import Counter
from dataclasses import dataclass

from auditor.formats.elf import DEBUG_SECTION
from auditor.inventory.facts import File

CATEGORIES = {
    "gpu": "GPU code",
    "code": "CPU code",
    "data": "Data",
    "symbols": "Symbols and relocations",
    "debug": "Debug information",
    "other": "Other",
}
_SECTIONS = {
    "debug": DEBUG_SECTION,
    "symbols": re.compile(r"\.(symtab|strtab|dynsym|dynstr|rela?\.|gnu\.(hash|version)|hash)"),
    "code": re.compile(r"\.(text|plt|init$|fini$|eh_frame|gcc_except_table)"),
    "data": re.compile(r"\.(rodata|data|tdata|got)"),
}


@dataclass(frozen=True)
class Part:
    label: str
    category: str
    bytes: int


def parts(file: File) -> list[Part]:
    """Largest first; they add up to the file's size."""
    sizes: Counter[tuple[str, str]] = Counter()
    sections = Counter(file.sections or {"": file.bytes})
    for code in file.gpu:
        sizes[code.arch, "gpu"] += code.bytes
        sections[code.section] -= code.bytes
    for name, size in sections.items():
        category = next((kind for kind, known in _SECTIONS.items() if known.match(name)), "other")
        sizes[CATEGORIES[category], category] += size
    return [Part(label, category, size) for (label, category), size in (+sizes).most_common()]
