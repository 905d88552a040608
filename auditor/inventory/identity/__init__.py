"""Which MPI this is, from its bytes. Each fact comes with its evidence, or is left out."""

from collections.abc import Sequence
from pathlib import Path

from auditor.inventory.facts import File, Identity
from auditor.inventory.identity import datatypes, mpich, open_mpi, record
from auditor.inventory.identity.witness import Claim, Witness, read_witness

Located = tuple[Path, File]
_SYMBOLS = (*record.SYMBOLS.values(), *open_mpi.SYMBOLS)


def identify(files: Sequence[Located]) -> Identity:
    """The first libmpi that tells anything speaks for the install."""
    readable = [(path, file) for path, file in files if file.holds_code]
    readable.sort(key=lambda each: not each[1].is_linked)
    for path, file in readable:
        if file.is_core_library and (told := _claims(read_witness(path, file, _SYMBOLS), readable)):
            evidence = {claim.key: claim.evidence for claim in told}
            return Identity.model_validate({c.key: c.value for c in told} | {"evidence": evidence})
    return Identity()


def _claims(library: Witness, files: Sequence[Located]) -> list[Claim]:
    def first_named(stem: str) -> list[Witness]:
        named = [(path, file) for path, file in files if file.name.startswith(stem)]
        return [read_witness(*each) for each in named[:1]]

    if open_mpi.MARK in library.symbols:
        return list(open_mpi.claims(library, first_named("ompi_info")))
    return [*mpich.claims(library), *datatypes.claims(library, first_named("libyaksa"))]
