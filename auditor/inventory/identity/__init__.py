"""Which MPI this is, from its bytes. Each fact comes with its evidence, or is left out."""

from collections.abc import Callable, Sequence
from functools import cache

from auditor.core.model.install import Identity
from auditor.inventory.identity import mpich, open_mpi
from auditor.inventory.identity.mpich import SYMBOLS, datatype_facts
from auditor.inventory.identity.strings import BinaryStrings, IdentityFact, read_strings
from auditor.inventory.scan import Scanned

_SYMBOLS = (*SYMBOLS.values(), *open_mpi.SYMBOLS)


def identify(files: Sequence[Scanned]) -> Identity:
    """The first libmpi that tells anything speaks for the install."""
    readable = [each for each in files if each.file.contains_code]
    readable.sort(key=lambda each: not each.file.is_linked)

    @cache
    def first_named(stem: str) -> list[BinaryStrings]:
        named = [each for each in readable if each.file.name.startswith(stem)]
        return [read_strings(*each) for each in named[:1]]

    for path, file in (each for each in readable if each.file.is_core_library):
        if told := _claims(read_strings(path, file, _SYMBOLS), first_named):
            evidence = {claim.key: claim.evidence for claim in told}
            return Identity.model_validate({c.key: c.value for c in told} | {"evidence": evidence})
    return Identity()


def _claims(
    library: BinaryStrings, first_named: Callable[[str], list[BinaryStrings]]
) -> list[IdentityFact]:
    if open_mpi.MARK in library.symbols:
        return list(open_mpi.open_mpi_facts(library, first_named("ompi_info")))
    return [*mpich.mpich_facts(library), *datatype_facts(library, first_named("libyaksa"))]
