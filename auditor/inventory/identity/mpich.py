"""Read an MPICH library's version, configuration and datatype engine."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from auditor.core.model.install import series_of
from auditor.inventory.components import deepest_routine, depth
from auditor.inventory.identity.strings import BinaryStrings, IdentityFact, decoded

COMPILERS = ("cc", "cxx", "f77", "fc")
SYMBOLS = {
    "version": "MPII_Version_string",
    "abi": "MPII_Version_ABI",
    "configure": "MPII_Version_configure",
    "device": "MPII_Version_device",
} | {name: f"MPII_Version_{name.upper()}" for name in COMPILERS}
# It starts with letters, not the look behind, so that the search can skip ahead to them.
_DEVICE = re.compile(rb"ch(?<=\0ch)[34](:[a-z0-9_ ,:]+)?(?=\0)")
_ABI = re.compile(r"\d+:\d+:\d+")
_VERSION = re.compile(r"\d+\.\d[\w.+-]*")
# A disabled language leaves nothing or blanks, so the next string may be anything.
_COMPILER = re.compile(
    r"(\S*[/-])?(g?cc|[gc]\+\+|clang(\+\+)?|gfortran|flang|i[cf]\w+|nv\S+|amd\S+|arm\S+|xl\S+"
    r"|pg\w+|ftn|f77|f9[05]|ccache)(-[\w.]+)?( .*)?",
    re.IGNORECASE | re.DOTALL,
)
_REACH, _MAX_CANDIDATES = 1 << 16, 1000
Record = dict[str, str]
_DERIVATIVE = re.compile(rb"\0(MVAPICH2?) Version ?\s*:")
_MAX_VCIS = re.compile(r"--with-ch4-max-vcis=['\"]?(\d{1,4})\b")
_LOCKING = re.compile(r"--enable-thread-cs=['\"]?([\w-]+)")
_YAKSA = re.compile(rb"yaks(?:uri_seqi_|a_(?:init|gpu_driver)\0)")
_DATALOOP = re.compile(rb"MPI[IR]_Dataloop_\w+")


def by_symbol(library: BinaryStrings) -> Record:
    return {key: library.symbols[name] for key, name in SYMBOLS.items() if name in library.symbols}


def by_position(library: BinaryStrings) -> Record:
    """The source has version, date, ABI, configure line, device and then the compilers.

    They stay side by side, but an optimising gcc lays them out backwards.
    """
    for device in islice(_DEVICE.finditer(library.text), _MAX_CANDIDATES):
        before = library.text[max(device.start() - _REACH, 0) : device.start()]
        after = library.text[device.end() : device.end() + _REACH]
        sides = _strings(before)[::-1], _strings(after)
        for head, tail in (sides, sides[::-1]):
            if record := _release(head):
                return {**record, "device": decoded(device.group()), **dict(_compilers(tail))}
    return {}


def _strings(text: bytes) -> list[str]:
    return [decoded(string) for string in text.split(b"\0") if string]


def _release(nearest_first: list[str]) -> Record:
    # An empty configure line cannot be told from the padding around it.
    for strings in (nearest_first, ["", *nearest_first]):
        match strings:
            case [configure, abi, _, version, *_] if _ABI.fullmatch(abi):
                if _VERSION.fullmatch(version):
                    return {"version": version, "abi": abi, "configure": configure}
    return {}


def _compilers(nearest_first: list[str]) -> Iterator[tuple[str, str]]:
    named = takewhile(lambda text: not text or _COMPILER.fullmatch(text), nearest_first)
    for key, command in zip(COMPILERS, named, strict=False):
        if key == "cxx" and re.match(r"\S*(fort|flang|ifx|ftn|xlf|f77|f9)", command):
            return
        yield key, command


def mpich_facts(library: BinaryStrings) -> Iterator[IdentityFact]:
    named = by_symbol(library)
    told = named or by_position(library)
    if not told:
        return
    found = "symbols" if named else "strings side by side in .rodata"
    yield library.claim("implementation", "mpich", f"MPICH's build record, as {found}")
    for key, value in told.items():
        if key not in COMPILERS:
            yield library.claim(key, value, f"symbol {SYMBOLS[key]}" if named else found)
    if compilers := {key: told[key] for key in COMPILERS if _is_named(told, key)}:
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


def _max_vcis(
    library: BinaryStrings, configure: str, series: tuple[int, int] | None
) -> Iterator[IdentityFact]:
    if stated := _MAX_VCIS.findall(configure):
        yield library.claim("max_vcis", int(stated[-1]), "--with-ch4-max-vcis, in the record")
    elif series and series >= (3, 4):
        locks_each = _LOCKING.findall(configure)[-1:] in (["per-vci"], ["per_vci"])
        default = 64 if series >= (4, 1) or (series == (4, 0) and locks_each) else 1
        source = "the default of MPICH {}.{} for this configure line".format(*series)
        yield library.claim("max_vcis", default, source, inferred=True)


def _is_named(told: Record, compiler: str) -> bool:
    return told.get(compiler, "").partition(" ")[0] not in ("", "no")


def datatype_facts(
    library: BinaryStrings, external: Sequence[BinaryStrings]
) -> Iterator[IdentityFact]:
    """`external` holds the install's libyaksa, where MPICH may keep its engine."""
    if mark := _YAKSA.search(library.text):
        name = decoded(mark.group().rstrip(b"\0"))
        yield library.claim("datatype_engine", "yaksa", f"the name {name}")
        for holder in (library, *external):
            if deepest := deepest_routine(holder.text):
                source = f"its most deeply nested routine, {decoded(deepest.group())}*"
                yield holder.claim("yaksa_depth", depth(deepest), source)
                return
    elif mark := _DATALOOP.search(library.text):
        yield library.claim("datatype_engine", "dataloop", f"the name {decoded(mark.group())}")
