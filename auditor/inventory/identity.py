"""Which MPI this is, from what its library says of itself."""

from pathlib import Path

from auditor.formats import elf
from auditor.inventory.facts import Identity
from auditor.inventory.scan import opened

_MPICH_RECORD = {
    "MPII_Version_string": "version",
    "MPII_Version_device": "device",
    "MPII_Version_configure": "configure",
}
_OPEN_MPI_MARK = "ompi_mpi_comm_world"


def identify(library: Path) -> Identity:
    with opened(library) as region:
        found = elf.symbol_contents(elf.read_elf(region), [*_MPICH_RECORD, _OPEN_MPI_MARK])
    if _OPEN_MPI_MARK in found:
        return Identity(implementation="openmpi")
    record = {
        _MPICH_RECORD[symbol]: content.partition(b"\0")[0].decode(errors="backslashreplace")
        for symbol, content in found.items()
    }
    return Identity.model_validate({"implementation": "mpich", **record} if record else {})
