"""Dynamic symbols and their versions."""

import re
from dataclasses import dataclass, field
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
    needed_versions: list[SymbolVersion]
    defined_versions: set[str]
    imports: dict[bytes, SymbolVersion | None] = field(default_factory=dict)
    """The symbols that the loader must resolve, each with its required version."""
    weak_imports: set[bytes] = field(default_factory=set)
    exports: set[bytes] = field(default_factory=set)
    versioned_exports: set[tuple[bytes, str]] = field(default_factory=set)
    retired_exports: set[bytes] = field(default_factory=set)
    """Exports with no default version, which a reference without a version does not find."""
    static_tls: set[bytes | None] = field(default_factory=set)
    """The imported variables that must be in the static TLS block, and None if its own must."""

    def defines(self, name: bytes, version: str | None) -> bool:
        if name not in self.exports:
            return False
        if version is None:
            return name not in self.retired_exports
        if (name, version) in self.versioned_exports:
            return True
        # A definition without a version satisfies a reference with any.
        return not any((name, other) in self.versioned_exports for other in self.defined_versions)


def glibc_release(version: str) -> str | None:
    """Return the glibc release that introduced a symbol version."""
    return match[1] if (match := _NUMBERED.fullmatch(version)) else _UNNUMBERED.get(version)
