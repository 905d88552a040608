"""What a linked file asks of the loader, and how it is protected."""

from typing import Any

from auditor.core.model.flags import Hardening
from auditor.core.model.install import File
from auditor.core.model.symbols import DynamicSymbols, glibc_release
from auditor.core.units import release_series
from auditor.formats.dynamic import dynamic_symbols
from auditor.formats.elf import Elf


def linking_facts(binary: Elf) -> dict[str, Any]:
    if binary.kind not in ("shared-library", "program"):
        return {}
    symbols = dynamic_symbols(binary)
    constructors = sum(s.data.size for s in binary.sections if s.name in (".init_array", ".ctors"))
    return {
        "dynamic_symbols": symbols,
        "glibc": _glibc_floor(symbols) if symbols else None,
        "unknown_glibc_versions": [
            version.name
            for version in (symbols.needed_versions if symbols else ())
            if version.name.startswith("GLIBC_ABI_") and not glibc_release(version.name)
        ],
        # The start-up code brings one.
        "has_constructors": constructors > binary.bits // 8,
        "hardening": Hardening(
            pie=not binary.has_fixed_address, relro=binary.has_relro, now=binary.dynamic.binds_now
        ),
    }


def _glibc_floor(symbols: DynamicSymbols) -> str | None:
    releases = (glibc_release(version.name) for version in symbols.needed_versions)
    return max(filter(None, releases), key=release_series, default=None)


def with_exports(file: File) -> File:
    """An MPI library's are its ABI, which a later release is held against."""
    if not (file.is_mpi_library and file.dynamic_symbols):
        return file
    names = [
        name.decode(errors="backslashreplace") for name in sorted(file.dynamic_symbols.exports)
    ]
    return file.model_copy(update={"exports": names})
