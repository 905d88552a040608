"""Read a linked file's dynamic symbols, glibc requirement and hardening."""

from typing import Any

from auditor.core.model.flags import Hardening
from auditor.core.model.install import File
from auditor.core.model.symbols import glibc_release
from auditor.core.units import release_series
from auditor.formats.dynamic import dynamic_symbols
from auditor.formats.elf import Elf


def linking_facts(binary: Elf) -> dict[str, Any]:
    if binary.kind not in ("shared-library", "program"):
        return {}
    symbols = dynamic_symbols(binary)
    versions = [version.name for version in symbols.needed_versions] if symbols else []
    init_bytes = sum(s.data.size for s in binary.sections if s.name in (".init_array", ".ctors"))
    return {
        "dynamic_symbols": symbols,
        "glibc": max(filter(None, map(glibc_release, versions)), key=release_series, default=None),
        "unknown_glibc_versions": [
            name for name in versions if name.startswith("GLIBC_ABI_") and not glibc_release(name)
        ],
        # The start-up code always adds one constructor.
        "has_constructors": init_bytes > binary.bits // 8,
        "hardening": Hardening(
            pie=not binary.has_fixed_address, relro=binary.has_relro, now=binary.dynamic.binds_now
        ),
    }


def with_exports(file: File) -> File:
    """Record an MPI library's exported symbols, to check a later release's ABI against."""
    if not (file.is_mpi_library and file.dynamic_symbols):
        return file
    exports = sorted(file.dynamic_symbols.exports)
    names = [name.decode(errors="backslashreplace") for name in exports]
    return file.model_copy(update={"exports": names})
