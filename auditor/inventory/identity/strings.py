"""The parts of one file that can say which MPI it is, and what is concluded from them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from auditor.core.model.install import Evidence, File
from auditor.formats import ar, elf
from auditor.formats.region import Region
from auditor.formats.symbols import symbol_contents
from auditor.inventory.scan import opened

_TEXT_SECTION = re.compile(r"\.(rodata(\..*)?|strtab|dynstr)")
# Far more than any MPICH has; it bounds the memory that an odd file can take.
_MOST_TEXT = 128 << 20


@dataclass(frozen=True)
class Claim:
    key: str
    value: object
    evidence: Evidence


@dataclass(frozen=True)
class Witness:
    file: File
    symbols: dict[str, str] = field(repr=False)
    """The string at each symbol that was asked for."""
    text: bytes = field(repr=False)
    """Its constants and its symbols' names, end to end."""

    def claim(self, key: str, value: object, source: str, *, inferred: bool = False) -> Claim:
        return Claim(key, value, Evidence(path=self.file.path, source=source, inferred=inferred))


def read_witness(path: Path, file: File, names: Collection[str] = ()) -> Witness:
    symbols: dict[str, bytes] = {}
    text = bytearray(b"\0")
    with opened(path) as region:
        for binary in _binaries(region, file):
            symbols |= symbol_contents(binary, names)
            for section in binary.sections:
                if _TEXT_SECTION.fullmatch(section.name) and len(text) < _MOST_TEXT:
                    text += section.data.peek(0, _MOST_TEXT - len(text)) + b"\0"
    strings = {name: decoded(content.partition(b"\0")[0]) for name, content in symbols.items()}
    return Witness(file, strings, bytes(text))


def decoded(string: bytes) -> str:
    return string.decode(errors="backslashreplace").strip()


def _binaries(region: Region, file: File) -> Iterator[elf.Elf]:
    parts = [each.data for each in ar.members(region)] if file.kind == "archive" else [region]
    return (elf.read_elf(part) for part in parts if elf.is_elf(part))
