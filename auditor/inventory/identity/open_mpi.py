"""Read Open MPI's version, configure line and support for heterogeneous clusters."""

import re
from collections.abc import Iterator, Sequence

from auditor.inventory.identity.strings import BinaryStrings, IdentityFact, decode

MARKER_SYMBOL, _VERSION_SYMBOL = "ompi_mpi_comm_world", "ompi_version_string"
SYMBOLS = (MARKER_SYMBOL, _VERSION_SYMBOL)
_UNSUPPORTED = "heterogeneous-support-unavailable"
_HELP_FILE = b"help-mpi-runtime.txt"
_CONFIGURE = re.compile(rb"\0 '(?:--|\w+=)[^\0]*'(?=\0)")


def open_mpi_facts(
    library: BinaryStrings, ompi_info: Sequence[BinaryStrings]
) -> Iterator[IdentityFact]:
    yield library.fact("implementation", "openmpi", f"symbol {MARKER_SYMBOL}")
    if version := library.symbols.get(_VERSION_SYMBOL):
        yield library.fact("version", version.removeprefix("v"), f"symbol {_VERSION_SYMBOL}")
    if _UNSUPPORTED.encode() in library.text:
        yield library.fact("heterogeneous", False, f"the message {_UNSUPPORTED}")
    elif _HELP_FILE in library.text:
        yield library.fact("heterogeneous", True, f"no message {_UNSUPPORTED}", inferred=True)
    # The configure line in libmpi is ROMIO's, so read the one in ompi_info.
    for program in ompi_info:
        if line := _CONFIGURE.search(program.text):
            yield program.fact("configure", decode(line.group()[1:]), "a string in .rodata")
            return
