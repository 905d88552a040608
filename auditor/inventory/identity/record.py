"""The record that MPICH keeps of its own build, read by symbol or, when stripped, by position."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from auditor.inventory.identity.witness import Witness, decoded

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
_REACH, _MOST_CANDIDATES = 1 << 16, 1000

Record = dict[str, str]


def by_symbol(library: Witness) -> Record:
    return {key: library.symbols[name] for key, name in SYMBOLS.items() if name in library.symbols}


def by_position(library: Witness) -> Record:
    """The source has version, date, ABI, configure line, device and then the compilers.

    They stay side by side, but an optimising gcc lays them out backwards.
    """
    for device in islice(_DEVICE.finditer(library.text), _MOST_CANDIDATES):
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
