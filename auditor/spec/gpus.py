"""GPU architecture names, and the CUDA and ROCm releases that support each architecture."""

import re
from typing import Literal

from auditor.core.units import release_series

Backend = Literal["none", "cuda", "rocm"]
VENDOR_NAMES = {"cuda": "CUDA", "rocm": "ROCm", "sycl": "SYCL"}
MPICH_NAMES = {"cuda": "cuda", "rocm": "hip"}
"""The name of each backend in MPICH's options and yaksa's directories."""
FIRST_ROCM_THAT_COMPRESSES = (6, 2)
FIRST_MPICH_FOR = {"cuda": (13, "4.3.2"), "rocm": (6, "4.2.3")}
"""A major release that removed a field which MPICH read, and the first MPICH that builds on it."""

_CUDA_ARCH = re.compile(r"sm_\d{2,3}[af]?")
_ROCM_ARCH = re.compile(
    r"gfx([0-9a-f]{3,4}|\d{1,2}(-\d)?-generic)(:(sramecc|xnack)[+-]){0,2}|amdgcnspirv"
)

# Architectures, the CUDA release that added them, and the release that removed them.
_CUDA_ARCHS: list[tuple[str, str, str | None]] = [
    ("35 37", "5.0", "12.0"),
    ("50 52 53", "7.0", "13.0"),
    ("60 61 62", "8.0", "13.0"),
    ("70 72", "9.0", "13.0"),
    ("75", "10.0", None),
    ("80", "11.0", None),
    ("86", "11.1", None),
    ("87", "11.4", None),
    ("89 90", "11.8", None),
    ("90a", "12.0", None),
    ("100 100a 120 120a", "12.8", None),
    ("101 101a", "12.8", "13.0"),
    ("101f", "12.9", "13.0"),
    ("100f 103 103a 103f 120f 121 121a 121f", "12.9", None),
    ("88 110 110a 110f", "13.0", None),
]
# The same for ROCm. 5.2 is the oldest release that the table covers.
_ROCM_ARCHS: list[tuple[str, str, str | None]] = [
    ("600 601 602 700 701 702 703 704 705 801 802 803 805 810", "0", None),
    ("900 902 904 906 908 909 90a 90c 1010 1011 1012 1013", "0", None),
    ("1030 1031 1032 1033 1034 1035 1036", "0", None),
    ("940", "5.2", "7.0"),
    ("1100 1101 1102 1103", "5.3", None),
    ("941", "5.7", "7.0"),
    ("942 1150 1151", "5.7", None),
    ("1200 1201", "6.1", None),
    ("1152 9-generic 10-1-generic 10-3-generic 11-generic 12-generic", "6.2", None),
    ("950 1153 9-4-generic", "6.4", None),
]
_ARCHS = {"cuda": ("sm_", _CUDA_ARCHS), "rocm": ("gfx", _ROCM_ARCHS)}
_NEWEST_KNOWN_ROCM = (6, 4)
# The newest gcc that works from each CUDA release on. 11.1 to 11.3 accept gcc 10 but fail with it.
_NEWEST_GCC = {
    "0": 8,
    "11.0": 9,
    "11.4": 10,
    "11.6": 11,
    "12.0": 12,
    "12.4": 13,
    "12.8": 14,
    "13.0": 15,
}


def backend_of(arch: str) -> Backend | None:
    if _CUDA_ARCH.fullmatch(arch):
        return "cuda"
    return "rocm" if _ROCM_ARCH.fullmatch(arch) else None


def known_archs(backend: str, version: str) -> list[str]:
    """List the architectures that this release of CUDA or ROCm compiles for."""
    (prefix, rows), series = _ARCHS[backend], release_series(version)
    return [
        prefix + number
        for numbers, first, dropped in rows
        if release_series(first) <= series and (not dropped or series < release_series(dropped))
        for number in numbers.split()
    ]


def can_compile(backend: str, version: str, arch: str) -> bool:
    # A later ROCm has architectures that the table lacks, and its compiler will check them.
    if backend == "rocm" and first_release_for(arch) is None:
        return release_series(version) >= _NEWEST_KNOWN_ROCM
    return arch in known_archs(backend, version)


def first_release_for(arch: str) -> str | None:
    """Return the release of CUDA or ROCm that added the architecture."""
    for prefix, rows in _ARCHS.values():
        for numbers, first, _ in rows:
            if arch in (prefix + number for number in numbers.split()):
                return first
    return None


def newest_gcc_for(cuda: str) -> int:
    series = release_series(cuda)
    return max(gcc for first, gcc in _NEWEST_GCC.items() if release_series(first) <= series)


def archs_option_name(backend: str) -> str:
    return f"--with-{MPICH_NAMES[backend]}-sm"


def archs_option(backend: str, archs: list[str]) -> str:
    listed = ",".join(arch.removeprefix("sm_") for arch in archs)
    return f"{archs_option_name(backend)}={listed}"
