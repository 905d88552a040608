"""The parts of one file that can say which MPI it is, and what is concluded from them."""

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
# Far more than any MPICH has; it bounds the memory that an odd file can take.
_MAX_TEXT = 128 << 20


@dataclass(frozen=True)
class IdentityFact:
    key: str
    value: object
    evidence: IdentityEvidence


@dataclass(frozen=True)
class BinaryStrings:
    file: File
    symbols: dict[str, str] = field(repr=False)
    """The string at each symbol that was asked for."""
    text: bytes = field(repr=False)
    """Its constants and its symbols' names, end to end."""

    def claim(
        self, key: str, value: object, source: str, *, inferred: bool = False
    ) -> IdentityFact:
        return IdentityFact(
            key, value, IdentityEvidence(path=self.file.path, source=source, inferred=inferred)
        )


def read_strings(path: Path, file: File, names: Collection[str] = ()) -> BinaryStrings:
    symbols: dict[str, bytes] = {}
    text = bytearray(b"\0")
    with opened(path) as region:
        for binary in _binaries(region, file):
            symbols |= symbol_contents(binary, names)
            for section in binary.sections:
                if _TEXT_SECTION.fullmatch(section.name) and len(text) < _MAX_TEXT:
                    text += section.data.peek(0, _MAX_TEXT - len(text)) + b"\0"
    strings = {name: decoded(content.partition(b"\0")[0]) for name, content in symbols.items()}
    return BinaryStrings(file, strings, bytes(text))


def decoded(string: bytes) -> str:
    return string.decode(errors="backslashreplace").strip()


def _binaries(region: Region, file: File) -> Iterator[elf.Elf]:
    parts = [each.data for each in ar.members(region)] if file.kind == "archive" else [region]
    return (elf.read_elf(part) for part in parts if elf.is_elf(part))
