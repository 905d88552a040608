"""What an MPICH library tells of itself."""

import re
from collections.abc import Iterator

from auditor.inventory.facts import series_of
from auditor.inventory.identity import record
from auditor.inventory.identity.witness import Claim, Witness, decoded

_DERIVATIVE = re.compile(rb"\0(MVAPICH2?) Version ?\s*:")
_MAX_VCIS = re.compile(r"--with-ch4-max-vcis=['\"]?(\d{1,4})\b")
_LOCKING = re.compile(r"--enable-thread-cs=['\"]?([\w-]+)")


def claims(library: Witness) -> Iterator[Claim]:
    named = record.by_symbol(library)
    told = named or record.by_position(library)
    if not told:
        return
    found = "symbols" if named else "strings side by side in .rodata"
    yield library.claim("implementation", "mpich", f"MPICH's build record, as {found}")
    for key, value in told.items():
        if key not in record.COMPILERS:
            yield library.claim(key, value, f"symbol {record.SYMBOLS[key]}" if named else found)
    if compilers := {key: told[key] for key in record.COMPILERS if _is_named(told, key)}:
        yield library.claim("compilers", compilers, f"the build record, as {found}")
    series = series_of(told.get("version"))
    if banner := _DERIVATIVE.search(library.text):
        yield library.claim("derivative", decoded(banner[1]), "its version banner")
        # The number is the derivative's own, and says nothing of MPICH's defaults.
        series = None
    if series and series >= (3, 3):
        yield library.claim("heterogeneous", False, "MPICH dropped it in 3.3", inferred=True)
    if told.get("device", "").startswith("ch4") and "configure" in told:
        yield from _max_vcis(library, told["configure"], series)


def _max_vcis(library: Witness, configure: str, series: tuple[int, int] | None) -> Iterator[Claim]:
    if stated := _MAX_VCIS.findall(configure):
        yield library.claim("max_vcis", int(stated[-1]), "--with-ch4-max-vcis, in the record")
    elif series and series >= (3, 4):
        locks_each = _LOCKING.findall(configure)[-1:] in (["per-vci"], ["per_vci"])
        default = 64 if series >= (4, 1) or (series == (4, 0) and locks_each) else 1
        source = "the default of MPICH {}.{} for this configure line".format(*series)
        yield library.claim("max_vcis", default, source, inferred=True)


def _is_named(told: record.Record, compiler: str) -> bool:
    return told.get(compiler, "").partition(" ")[0] not in ("", "no")
