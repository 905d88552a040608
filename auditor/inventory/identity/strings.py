"""Read the strings in a binary that can identify an MPI."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from auditor.core.model.install import File, IdentityEvidence
from auditor.formats import ar, elf
from auditor.formats.region import Region
from auditor.formats.symbols import symbol_contents
from auditor.inventory.scan import opened

_TEXT_SECTION = re.compile(r"\.(rodata(\..*)?|strtab|dynstr)")
# This is far more than any MPICH has, and bounds the memory that a malformed file can take.
_MAX_TEXT_BYTES = 128 << 20


@dataclass(frozen=True)
class IdentityFact:
    key: str
    value: object
    evidence: IdentityEvidence


@dataclass(frozen=True)
class BinaryStrings:
    file: File
    symbols: dict[str, str] = field(repr=False)
    """The string at each requested symbol."""
    text: bytes = field(repr=False)
    """The file's constants and symbol names, concatenated."""

    def fact(self, key: str, value: object, source: str, *, inferred: bool = False) -> IdentityFact:
        evidence = IdentityEvidence(path=self.file.path, source=source, inferred=inferred)
        return IdentityFact(key, value, evidence)


def read_strings(path: Path, file: File, names: Collection[str] = ()) -> BinaryStrings:
    symbols: dict[str, bytes] = {}
    text = bytearray(b"\0")
    with opened(path) as region:
        for binary in _read_binaries(region, file):
            symbols |= symbol_contents(binary, names)
            for section in binary.sections:
                if _TEXT_SECTION.fullmatch(section.name) and len(text) < _MAX_TEXT_BYTES:
                    text += section.data.peek(0, _MAX_TEXT_BYTES - len(text)) + b"\0"
    strings = {name: decode(content.partition(b"\0")[0]) for name, content in symbols.items()}
    return BinaryStrings(file, strings, bytes(text))


def decode(string: bytes) -> str:
    return string.decode(errors="backslashreplace").strip()


def _read_binaries(region: Region, file: File) -> Iterator[elf.Elf]:
    parts = [entry.data for entry in ar.members(region)] if file.kind == "archive" else [region]
    return (elf.read_elf(part) for part in parts if elf.is_elf(part))
