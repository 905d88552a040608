"""The datatype engine, from its code's own names. Every build holds both engines' bare names."""

import re
from collections.abc import Iterator, Sequence

from auditor.inventory import yaksa
from auditor.inventory.identity.witness import Claim, Witness, decoded

_YAKSA = re.compile(rb"yaks(?:uri_seqi_|a_(?:init|gpu_driver)\0)")
_DATALOOP = re.compile(rb"MPI[IR]_Dataloop_\w+")


def claims(library: Witness, external: Sequence[Witness]) -> Iterator[Claim]:
    """`external` holds the install's libyaksa, where MPICH may keep its engine."""
    if mark := _YAKSA.search(library.text):
        name = decoded(mark.group().rstrip(b"\0"))
        yield library.claim("datatype_engine", "yaksa", f"the name {name}")
        for holder in (library, *external):
            if deepest := yaksa.deepest_routine(holder.text):
                source = f"its most deeply nested routine, {decoded(deepest.group())}*"
                yield holder.claim("yaksa_depth", yaksa.depth(deepest), source)
                return
    elif mark := _DATALOOP.search(library.text):
        yield library.claim("datatype_engine", "dataloop", f"the name {decoded(mark.group())}")
