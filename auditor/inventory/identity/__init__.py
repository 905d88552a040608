"""Identify an MPI from its binaries. A fact is reported only together with its evidence."""

from collections.abc import Sequence
from functools import cache

from auditor.core.model.install import Identity
from auditor.inventory.identity import mpich, open_mpi
from auditor.inventory.identity.embedded import embedded_facts
from auditor.inventory.identity.strings import BinaryStrings, read_strings
from auditor.inventory.scan import ScannedFile

_SYMBOLS = (*mpich.SYMBOLS.values(), *open_mpi.SYMBOLS)


def identify(files: Sequence[ScannedFile]) -> Identity:
    """Return the identity of the first libmpi that reveals any facts."""
    binaries = [scanned for scanned in files if scanned.file.contains_code]
    binaries.sort(key=lambda binary: not binary.file.is_linked)

    @cache
    def read_first(stem: str) -> list[BinaryStrings]:
        matches = [binary for binary in binaries if binary.file.name.startswith(stem)]
        return [read_strings(*matches[0])] if matches else []

    for path, file in (binary for binary in binaries if binary.file.is_core_library):
        library = read_strings(path, file, _SYMBOLS)
        if open_mpi.MARKER_SYMBOL in library.symbols:
            facts = list(open_mpi.open_mpi_facts(library, read_first("ompi_info")))
        else:
            facts = list(mpich.mpich_facts(library))
            facts += mpich.datatype_facts(library, read_first("libyaksa"))
        if facts:
            version = next((fact.value for fact in facts if fact.key == "version"), None)
            facts += embedded_facts(library, version)
            values = {fact.key: fact.value for fact in facts}
            evidence = {fact.key: fact.evidence for fact in facts}
            return Identity.model_validate(values | {"evidence": evidence})
    return Identity()
