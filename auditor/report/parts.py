"""Divide a file's bytes into a few parts, such as CPU code, data and each GPU architecture."""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from auditor.core.model.install import DEBUG_SECTION, File

CATEGORIES = {
    "gpu": "GPU code",
    "code": "CPU code",
    "data": "Data",
    "symbols": "Symbols and relocations",
    "debug": "Debug information",
    "other": "Other",
}
_PATTERNS = {
    "debug": DEBUG_SECTION,
    "symbols": re.compile(r"\.(symtab|strtab|dynsym|dynstr|rela?\.|gnu\.(hash|version)|hash)"),
    "code": re.compile(r"\.(text|plt|init$|fini$|eh_frame|gcc_except_table)"),
    "data": re.compile(r"\.(rodata|data|tdata|got)"),
}


class Part(NamedTuple):
    label: str
    category: str
    bytes: int


def parts(file: File) -> list[Part]:
    """List a file's parts, largest first. Their sizes add up to the file's size."""
    all_parts = (Part(*key, sections.total()) for key, sections in sections_by_part(file).items())
    return sorted((part for part in all_parts if part.bytes), key=lambda part: -part.bytes)


def sizes_by_category(file: File) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for part in parts(file):
        sizes[part.category] += part.bytes
    return sizes


def sections_by_part(file: File) -> dict[tuple[str, str], Counter[str]]:
    """Map each part's label and category to the sizes of its sections."""
    grouped: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    sections = Counter(file.sections or {"": file.bytes})
    for code in file.gpu:
        grouped[code.arch, "gpu"][code.section] += code.bytes
        sections[code.section] -= code.bytes
    for name, size in sections.items():
        if size > 0:
            grouped[CATEGORIES[_category(name)], _category(name)][name] = size
    return grouped


@lru_cache(maxsize=1 << 16)
def _category(section: str) -> str:
    return next((name for name, pattern in _PATTERNS.items() if pattern.match(section)), "other")


def member_sizes(archive: File) -> list[tuple[str, int]]:
    rows = [(member.name, member.bytes) for member in archive.members]
    rows.append(("[index and headers]", archive.bytes - sum(size for _, size in rows)))
    return sorted(rows, key=lambda row: -row[1])
