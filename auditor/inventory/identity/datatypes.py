"""The datatype engine, from its code's own names. Every build holds both engines' bare names."""

import re
from collections.abc import Iterator, Sequence

from auditor.inventory.identity.witness import Claim, Witness, decoded

_YAKSA = re.compile(rb"yaks(?:uri_seqi_|a_(?:init|gpu_driver)\0)")
_DATALOOP = re.compile(rb"MPI[IR]_Dataloop_\w+")
# One word for each level of nesting. Assertions keep these names in a stripped library.
_ROUTINE = re.compile(
    rb"yaksuri_(?:seqi|cudai|hipi)_(?:kernel_)?(?:op|pack|unpack)_(?:[A-Z]+_)?"
    rb"((?:(?:hvector|blkhindx|hindexed|contig|resized)_)+)"
)


def claims(library: Witness, external: Sequence[Witness]) -> Iterator[Claim]:
    """`external` holds the install's libyaksa, where MPICH may keep its engine."""
    if mark := _YAKSA.search(library.text):
        name = decoded(mark.group().rstrip(b"\0"))
        yield library.claim("datatype_engine", "yaksa", f"the name {name}")
        for holder in (library, *external):
            routines = _ROUTINE.finditer(holder.text)
            if deepest := max(routines, key=_depth, default=None):
                source = f"its most deeply nested routine, {decoded(deepest.group())}*"
                yield holder.claim("yaksa_depth", _depth(deepest), source)
                return
    elif mark := _DATALOOP.search(library.text):
        yield library.claim("datatype_engine", "dataloop", f"the name {decoded(mark.group())}")


def _depth(routine: re.Match[bytes]) -> int:
    return routine[1].count(b"_")
