"""Read what the loader needs from a linked file, and its glibc requirement and hardening."""

import re
from typing import Any

from auditor.core.model.flags import Hardening
from auditor.core.model.install import File, SearchPath, is_core_library_name
from auditor.core.model.symbols import glibc_release
from auditor.core.units import release_series
from auditor.formats.dynamic import dynamic_symbols
from auditor.formats.elf import Elf, section_bytes

_LAUNCHER_NAME = re.compile(r"mpi(exec|run)\b.*|[op]rterun")
_LAUNCHER_LIBRARY = re.compile(r"lib(open-rte|open-pal|prrte)\b")


def machine_facts(binary: Elf) -> dict[str, Any]:
    return {"machine": binary.machine, "bits": binary.bits, "byte_order": binary.byte_order}


def loader_facts(binary: Elf) -> dict[str, Any]:
    """Return the fields with which the loader finds a file, and the file's own libraries."""
    dynamic = binary.dynamic
    run_paths = {"RPATH": dynamic.rpath, "RUNPATH": dynamic.runpath}
    return {
        **machine_facts(binary),
        "soname": dynamic.soname,
        "needed": dynamic.needed,
        # An empty tag names no directory, but an empty entry in a list means the current one.
        "search_paths": [
            SearchPath.model_validate({"tag": tag, "entry": entry})
            for tag, entries in run_paths.items()
            if entries
            for entry in entries.split(":")
        ],
        "has_empty_runpath": dynamic.runpath == "",
        "has_nodefaultlib": dynamic.has_nodefaultlib,
    }


def launcher_facts(binary: Elf, name: str) -> dict[str, Any]:
    if binary.kind == "shared-library" and is_core_library_name(name):
        # This is the client's first message.
        return {"has_pmi_client": b"pmi_version" in section_bytes(binary, ".rodata")}
    if binary.kind != "program" or not _LAUNCHER_NAME.fullmatch(name):
        return {}
    if name.endswith(".hydra") or b"HYDRA build details" in section_bytes(binary, ".rodata"):
        return {"launcher": "hydra"}
    is_open_mpi = name.endswith("rterun") or any(
        map(_LAUNCHER_LIBRARY.match, binary.dynamic.needed)
    )
    return {"launcher": "openmpi"} if is_open_mpi else {}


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
        "interpreter": binary.interpreter if binary.kind == "program" else None,
        "max_page_size": binary.max_page_size,
        "has_misaligned_segment": binary.has_misaligned_segment,
        "tls_bytes": binary.tls_bytes,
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
