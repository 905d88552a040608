"""What Open MPI's files tell."""

import re
from collections.abc import Iterator, Sequence

from auditor.inventory.identity.strings import BinaryStrings, IdentityFact, decoded

MARK, _VERSION = "ompi_mpi_comm_world", "ompi_version_string"
SYMBOLS = (MARK, _VERSION)
_REFUSAL = "heterogeneous-support-unavailable"
_HELP_FILE = b"help-mpi-runtime.txt"
_CONFIGURE = re.compile(rb"\0 '(?:--|\w+=)[^\0]*'(?=\0)")


def open_mpi_facts(
    library: BinaryStrings, ompi_info: Sequence[BinaryStrings]
) -> Iterator[IdentityFact]:
    yield library.claim("implementation", "openmpi", f"symbol {MARK}")
    if version := library.symbols.get(_VERSION):
        yield library.claim("version", version.removeprefix("v"), f"symbol {_VERSION}")
    if _REFUSAL.encode() in library.text:
        yield library.claim("heterogeneous", False, f"the message {_REFUSAL}")
    elif _HELP_FILE in library.text:
        yield library.claim("heterogeneous", True, f"no message {_REFUSAL}", inferred=True)
    # The configure line in libmpi is ROMIO's.
    for program in ompi_info:
        if line := _CONFIGURE.search(program.text):
            yield program.claim("configure", decoded(line.group()[1:]), "a string in .rodata")
            return
