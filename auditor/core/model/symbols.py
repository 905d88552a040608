"""Dynamic symbols and their versions."""

import re
from dataclasses import dataclass
from typing import NamedTuple

_NUMBERED = re.compile(r"GLIBC_(\d+\.\d+)(\.\d+)?")
# The last three are also in updated branches of 2.39 to 2.42, but no release before 2.43 has them.
_UNNUMBERED = {
    "GLIBC_ABI_DT_RELR": "2.36",
    "GLIBC_ABI_GNU2_TLS": "2.43",
    "GLIBC_ABI_GNU_TLS": "2.43",
    "GLIBC_ABI_DT_X86_64_PLT": "2.43",
}


class SymbolVersion(NamedTuple):
    library: str
    name: str


@dataclass(frozen=True)
class DynamicSymbols:
    imports: dict[bytes, SymbolVersion | None]
    """The symbols that the loader must resolve, each with its required version."""
    weak_imports: set[bytes]
    exports: set[bytes]
    versioned_exports: set[tuple[bytes, str]]
    needed_versions: list[SymbolVersion]
    defined_versions: set[str]


def glibc_release(version: str) -> str | None:
    """Return the glibc release that introduced a symbol version."""
    return match[1] if (match := _NUMBERED.fullmatch(version)) else _UNNUMBERED.get(version)
