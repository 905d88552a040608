"""What one object adds to the shared library that it is linked into."""

import re
from dataclasses import dataclass
from pathlib import Path

from auditor.formats import elf
from auditor.formats.symbols import definitions
from auditor.inventory.facts import File
from auditor.inventory.scan import opened, scan_file

_MERGED_STRINGS = re.compile(r"\.rodata(\..*)?\.str\d|\.debug_(line_)?str$")
# Addresses that are stored in data must be relocated again when the library is loaded.
_KEPT_RELOCATIONS = re.compile(r"\.rela?\.(t?data|(init|fini)_array|[cd]tors|\w+FatBinSegment)")
_SYMBOL_ENTRY, _UNWIND_INDEX_ENTRY, _HASH_AND_VERSION = 24, 8, 8


@dataclass(frozen=True)
class Footprint:
    file: File
    loaded_bytes: int
    debug_bytes: int
    symbol_bytes: int
    strings: frozenset[tuple[str, bytes]]
    """By section. The linker keeps one of each, however many objects have it."""


def footprint(path: Path) -> Footprint:
    loaded = debug = symbol_bytes = 0
    strings = set()
    with opened(path) as region:
        binary = elf.read_elf(region)
        for section in binary.sections:
            name, size = section.name, section.data.size
            if _MERGED_STRINGS.match(name):
                home = ".rodata" if section.is_loaded else name
                strings |= {(home, each) for each in section.data.peek(0, size).split(b"\0")}
            elif section.is_loaded or _KEPT_RELOCATIONS.match(name):
                loaded += size
            elif name.startswith(".debug"):
                debug += size
        for symbol in definitions(binary):
            symbol_bytes += _SYMBOL_ENTRY
            strings.add((".strtab", symbol.name))
            loaded += _UNWIND_INDEX_ENTRY * symbol.is_function
            if symbol.is_exported:
                loaded += _SYMBOL_ENTRY + _HASH_AND_VERSION + len(symbol.name) + 1
    return Footprint(scan_file(path, path.name), loaded, debug, symbol_bytes, frozenset(strings))
