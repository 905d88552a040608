"""Attribute a stripped library's bytes using its debug file or the static archive next to it."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from auditor.core.model.install import UNATTRIBUTED, Attribution, File
from auditor.formats import elf
from auditor.formats.symbols import has_full_table
from auditor.inventory import attribution
from auditor.inventory.scan import ScannedFile, opened, read_contents, size_breakdown


def attribute_stripped(files: Sequence[ScannedFile]) -> list[File]:
    """Return all the files, with a better size breakdown for stripped ones where possible."""
    debug_files = {
        key: (path, file)
        for path, file in files
        if file.kind == "debug"
        for key in filter(None, (file.build_id, file.name))
    }
    archives = {file.path: file for _, file in files if file.kind == "archive"}
    results = []
    for path, file in files:
        improved = None
        if file.is_linked and file.attribution and file.attribution.source == "exports":
            if debug := debug_files.get(file.build_id or file.debug_link or ""):
                improved = _from_debug_file(path, file, *debug)
            if not improved and (archive := archives.get(_archive_path(file))):
                improved = _from_archive(file, archive)
        results.append(improved or file)
    return results


def _archive_path(library: File) -> str:
    return str(PurePosixPath(library.path).with_name(re.sub(r"\.so(\.\d+)*$", ".a", library.name)))


def _from_debug_file(path: Path, library: File, debug_path: Path, debug: File) -> File | None:
    with opened(path) as region, opened(debug_path) as debug_region:
        binary, debug_binary = elf.read_elf(region), elf.read_elf(debug_region)
        if not has_full_table(debug_binary) or _code_layout(binary) != _code_layout(debug_binary):
            return None
        (sizes,) = attribution.tally([read_contents(binary, debug_binary)])
    source = Attribution(source="debug-file", path=debug.path)
    from_dwarf = [entry for entry in debug.compilations if entry.source == "dwarf"]
    facts = size_breakdown(sizes, library.bytes, source) | {
        "compilations": library.compilations + from_dwarf,
        "flag_symbols": debug.flag_symbols | library.flag_symbols,
    }
    return library.model_copy(update=facts)


def _code_layout(binary: elf.Elf) -> list[tuple[str, int, int]]:
    return [(s.name, s.address, s.declared_size) for s in binary.sections if s.is_executable]


def _from_archive(library: File, archive: File) -> File | None:
    """Estimate the components from the archive's symbols and the library's own GPU images."""
    components = Counter(archive.components) - Counter(archive.gpu_components)
    components += Counter(library.gpu_components)
    del components[UNATTRIBUTED]
    # An archive that contains more than the library is from another build.
    if not components or components.total() > library.bytes:
        return None
    return library.model_copy(
        update={
            "components": attribution.component_rows(components, library.bytes),
            "symbol_count": archive.symbol_count,
            "yaksa_levels": archive.yaksa_levels,
            "attribution": Attribution(source="archive", path=archive.path),
        }
    )
