"""Read an MPICH library's version, configuration and datatype engine."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from auditor.core.model.install import series_of
from auditor.inventory.components import deepest_routine, nesting_depth
from auditor.inventory.identity.strings import BinaryStrings, IdentityFact, decode

_COMPILERS = ("cc", "cxx", "f77", "fc")
SYMBOLS = {
    "version": "MPII_Version_string",
    "abi": "MPII_Version_ABI",
    "configure": "MPII_Version_configure",
    "device": "MPII_Version_device",
} | {name: f"MPII_Version_{name.upper()}" for name in _COMPILERS}
# The pattern starts with letters, not the lookbehind, so that the search can skip ahead.
_DEVICE = re.compile(rb"ch(?<=\0ch)[34](:[a-z0-9_ ,:]+)?(?=\0)")
_ABI = re.compile(r"\d+:\d+:\d+")
_VERSION = re.compile(r"\d+\.\d[\w.+-]*")
# A disabled language leaves an empty or blank string, so the next string might be unrelated.
_COMPILER = re.compile(
    r"(\S*[/-])?(g?cc|[gc]\+\+|clang(\+\+)?|gfortran|flang|i[cf]\w+|nv\S+|amd\S+|arm\S+|xl\S+"
    r"|pg\w+|ftn|f77|f9[05]|ccache)(-[\w.]+)?( .*)?",
    re.IGNORECASE | re.DOTALL,
)
_WINDOW_BYTES, _MAX_CANDIDATES = 1 << 16, 1000
_DERIVATIVE = re.compile(rb"\0(MVAPICH2?) Version ?\s*:")
_MAX_VCIS = re.compile(r"--with-ch4-max-vcis=['\"]?(\d{1,4})\b")
_THREAD_CS = re.compile(r"--enable-thread-cs=['\"]?([\w-]+)")
_YAKSA = re.compile(rb"yaks(?:uri_seqi_|a_(?:init|gpu_driver)\0)")
_DATALOOP = re.compile(rb"MPI[IR]_Dataloop_\w+")

_BuildRecord = dict[str, str]
"""MPICH's build record, with the keys of SYMBOLS."""


def _find_record_by_position(library: BinaryStrings) -> _BuildRecord:
    """Find the record in a library without symbols, by the strings around the device's name.

    The order is version, date, ABI, configure line, device, compilers. gcc -O may reverse it.
    """
    for device in islice(_DEVICE.finditer(library.text), _MAX_CANDIDATES):
        before = library.text[max(device.start() - _WINDOW_BYTES, 0) : device.start()]
        after = library.text[device.end() : device.end() + _WINDOW_BYTES]
        sides = _split_strings(before)[::-1], _split_strings(after)
        for head, tail in (sides, sides[::-1]):
            if record := _parse_release(head):
                return {**record, "device": decode(device.group()), **dict(_parse_compilers(tail))}
    return {}


def _split_strings(text: bytes) -> list[str]:
    return [decode(string) for string in text.split(b"\0") if string]


def _parse_release(nearest_first: list[str]) -> _BuildRecord:
    # An empty configure line looks just like the padding around it.
    for strings in (nearest_first, ["", *nearest_first]):
        match strings:
            case [configure, abi, _, version, *_] if _ABI.fullmatch(abi):
                if _VERSION.fullmatch(version):
                    return {"version": version, "abi": abi, "configure": configure}
    return {}


def _parse_compilers(nearest_first: list[str]) -> Iterator[tuple[str, str]]:
    commands = takewhile(lambda text: not text or _COMPILER.fullmatch(text), nearest_first)
    for key, command in zip(_COMPILERS, commands, strict=False):
        if key == "cxx" and re.match(r"\S*(fort|flang|ifx|ftn|xlf|f77|f9)", command):
            return
        yield key, command


def mpich_facts(library: BinaryStrings) -> Iterator[IdentityFact]:
    symbols = library.symbols
    from_symbols = {key: symbols[name] for key, name in SYMBOLS.items() if name in symbols}
    record = from_symbols or _find_record_by_position(library)
    if not record:
        return
    source = "symbols" if from_symbols else "adjacent strings in .rodata"
    yield library.fact("implementation", "mpich", f"MPICH's build record, read from {source}")
    for key, value in record.items():
        if key not in _COMPILERS:
            yield library.fact(key, value, f"symbol {SYMBOLS[key]}" if from_symbols else source)
    if compilers := {key: record[key] for key in _COMPILERS if _has_compiler(record, key)}:
        yield library.fact("compilers", compilers, f"the build record, read from {source}")
    series = series_of(record.get("version"))
    if banner := _DERIVATIVE.search(library.text):
        yield library.fact("derivative", decode(banner[1]), "its version banner")
        # A derivative has its own version numbers, which do not imply MPICH's defaults.
        series = None
    if series and series >= (3, 3):
        yield library.fact("heterogeneous", False, "MPICH dropped it in 3.3", inferred=True)
    if record.get("device", "").startswith("ch4") and "configure" in record:
        yield from _max_vcis_facts(library, record["configure"], series)


def _max_vcis_facts(
    library: BinaryStrings, configure: str, series: tuple[int, int] | None
) -> Iterator[IdentityFact]:
    if values := _MAX_VCIS.findall(configure):
        yield library.fact("max_vcis", int(values[-1]), "the configure option --with-ch4-max-vcis")
    elif series and series >= (3, 4):
        locks_per_vci = _THREAD_CS.findall(configure)[-1:] in (["per-vci"], ["per_vci"])
        default = 64 if series >= (4, 1) or (series == (4, 0) and locks_per_vci) else 1
        source = "the default of MPICH {}.{} for this configure line".format(*series)
        yield library.fact("max_vcis", default, source, inferred=True)


def _has_compiler(record: _BuildRecord, compiler: str) -> bool:
    return record.get(compiler, "").partition(" ")[0] not in ("", "no")


def datatype_facts(library: BinaryStrings, libyaksa: list[BinaryStrings]) -> Iterator[IdentityFact]:
    """`libyaksa` is the install's external datatype engine, or empty if it has none."""
    if match := _YAKSA.search(library.text):
        name = decode(match.group().rstrip(b"\0"))
        yield library.fact("datatype_engine", "yaksa", f"the name {name}")
        for binary in (library, *libyaksa):
            if deepest := deepest_routine(binary.text):
                source = f"its most deeply nested routine, {decode(deepest.group())}*"
                yield binary.fact("yaksa_depth", nesting_depth(deepest), source)
                return
    elif match := _DATALOOP.search(library.text):
        yield library.fact("datatype_engine", "dataloop", f"the name {decode(match.group())}")
