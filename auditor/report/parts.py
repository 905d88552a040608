"""A file's bytes in the few parts that a person can take in."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

from auditor.core.model.install import DEBUG_SECTION, File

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
    found = (
        Part(label, category, sections.total())
        for (label, category), sections in sections_by_part(file).items()
    )
    return sorted((part for part in found if part.bytes), key=lambda part: -part.bytes)


def by_category(file: File) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for part in parts(file):
        sizes[part.category] += part.bytes
    return sizes


def sections_by_part(file: File) -> dict[tuple[str, str], Counter[str]]:
    """By label and category. Each GPU architecture is a part."""
    grouped: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    sections = Counter(file.sections or {"": file.bytes})
    for code in file.gpu:
        grouped[code.arch, "gpu"][code.section] += code.bytes
        sections[code.section] -= code.bytes
    for name, size in (+sections).items():
        grouped[CATEGORIES[_category(name)], _category(name)][name] = size
    return grouped


@lru_cache(maxsize=1024)
def _category(section: str) -> str:
    return next((kind for kind, known in _SECTIONS.items() if known.match(section)), "other")


def member_sizes(archive: File) -> list[tuple[str, int]]:
    rows = [(each.name, each.bytes) for each in archive.members]
    rows.append(("[index and headers]", archive.bytes - sum(size for _, size in rows)))
    return sorted(rows, key=lambda row: -row[1])
